//! The group as its policies are shown it.

use std::sync::Arc;

use reeve_model::Labels;
use reeve_model::ids::Digest;
use reeve_model::policy::{
    DisruptionSnapshot, Fleet, GroupSummary, HostSnapshot, LifecycleSnapshot, MachineSnapshot, MachineType,
    NodeSnapshot, Signal, Subject, SwarmSnapshot,
};
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::ports::swarm::{NodeState, SwarmView};
use reeve_model::status::MachineState;
use serde_json::json;

use crate::guard;
use crate::plan::pass::Pass;
use crate::plan::swarm::wanted_spec;
use crate::state::{
    Disruption, Editor, Entry, Life, Method, ParkingState, Requested, Slot, Step, placements,
};

pub fn group_summary(group: &Editor) -> GroupSummary {
    let spec = group.record.spec();
    GroupSummary {
        name: spec.name.clone(),
        backend: spec.backend.to_string(),
        revision: group.record.revision().clone(),
        target: group.record.target(),
        min: spec.min,
        max: spec.max,
        machines: group.machines.len() as u32,
        ready: group.counts().ready,
    }
}

pub fn signals(group: &Editor) -> Vec<Signal> {
    let signal = |name: &String| {
        let observed = group.memory.signals.get(name).cloned().unwrap_or_default();
        let age = observed.last.map(|(_, read)| group.now().moment.since(read)).unwrap_or_default();
        Signal {
            name: name.clone(),
            value: observed.last.map(|(value, _)| value),
            age,
            error: observed.error,
        }
    };
    group.record.spec().signals.keys().map(signal).collect()
}

pub fn fleet(pass: &Pass) -> Fleet {
    Fleet {
        machines: pass.group.machines.map(|machine| machine_snapshot(&pass.group, machine)),
        machine_types: machine_types(&pass.group),
        hosts: host_snapshots(pass),
        swarm: swarm_snapshot(pass),
    }
}

/// The word that users and policies have for where a machine is in its life.
pub fn machine_state(machine: &Entry) -> MachineState {
    let parked =
        machine.node().is_some_and(|node| node.parking() == ParkingState::Parked && !node.pending_label());
    match machine.life() {
        Life::Retired(_) => MachineState::Terminating,
        Life::Disrupted(disruption) if disruption.step() != Step::Surge => MachineState::Updating,
        _ if !machine.verified() && !machine.observed.unhealthy => MachineState::Starting,
        _ if !machine.observed.is_ready() => MachineState::Unready,
        _ if parked => MachineState::Parked,
        _ => MachineState::Ready,
    }
}

fn machine_snapshot(group: &Editor, machine: &Entry) -> MachineSnapshot {
    let state = match machine_state(machine) {
        // So that an autoscaler can still call the parking off.
        MachineState::Ready if machine.node().is_some_and(|node| !node.is_active()) => MachineState::Parked,
        state => state,
    };
    MachineSnapshot {
        id: machine.id().clone(),
        launched_at: machine.launched_at(),
        state,
        revision: machine.revision().clone(),
        member: machine.member().cloned(),
        machine_type: machine.placement().machine_type.clone(),
        reason: machine.reason().or(machine.observed.due),
        outdated: group.is_outdated(machine),
        protected: machine.protected(),
        leader: machine.observed.own,
        disrupted: !machine.is_undisturbed() || machine.requested() == Some(Requested::Removal),
        unhealthy: machine.observed.unhealthy,
        node: machine.node().and_then(|_| node_snapshot(group, machine).map(Box::new)),
        labels: group.labels(machine),
    }
}

/// The node as it will be once Reeve's own pending write has landed.
fn node_snapshot(group: &Editor, machine: &Entry) -> Option<NodeSnapshot> {
    let (record, nodes) = (machine.node()?, group.nodes());
    let Some(reading) = nodes.reading else {
        // It is still a node, and not known to be idle.
        return Some(NodeSnapshot { id: record.id().clone(), ..NodeSnapshot::default() });
    };
    let node = reading.node(record.id())?;
    let wanted = wanted_spec(group, machine, record, node);
    let idle = machine.observed.node.as_ref().filter(|_| nodes.is_idle(machine));
    Some(NodeSnapshot {
        id: node.id.clone(),
        hostname: node.hostname.clone(),
        role: node.spec.role,
        availability: wanted.availability,
        platform: node.platform.clone(),
        capacity: node.capacity.clone(),
        labels: wanted.labels,
        engine_labels: node.engine_labels.clone(),
        tasks: node.tasks.clone(),
        idle_since: idle.map(|observed| observed.idle_since),
        closed: record.is_closed(),
        due: group.memory.due_nodes.contains(machine.id()),
    })
}

fn swarm_snapshot(pass: &Pass) -> Option<SwarmSnapshot> {
    let (spec, nodes) = (pass.group.record.spec().swarm.as_ref()?, pass.group.nodes());
    let in_doubt =
        |it: &Entry| it.is_live() && nodes.of(it).is_some_and(|node| node.state == NodeState::Unknown);
    let reading = nodes.reading.filter(|_| !pass.group.machines.values().any(in_doubt));
    let pending = reading.iter().flat_map(|reading| &reading.view.pending);
    Some(SwarmSnapshot {
        stale: reading.is_none(),
        role: spec.role,
        labels: spec.labels.clone(),
        pending: pending.filter(|task| pass.cluster.offered_tasks.contains(&task.id)).cloned().collect(),
        global_services: reading.map(|it| sum_up_global_services(&it.view)).unwrap_or_default(),
    })
}

fn sum_up_global_services(view: &SwarmView) -> String {
    let global = view.services.iter().filter(|service| service.global);
    let mut needs: Vec<_> =
        global.map(|it| json!([it.reservations, it.host_ports, it.constraints]).to_string()).collect();
    needs.sort();
    if needs.is_empty() { String::new() } else { format!("{:.12}", Digest::of(needs.concat().as_bytes())) }
}

fn machine_types(group: &Editor) -> Vec<MachineType> {
    let Some(Ok(offer)) = group.memory.offers.get(&(group.record.revision().clone(), None)) else {
        return Vec::new();
    };
    let mut placements = placements(offer);
    // With fallback, a type can be had for as long as it can be had on demand.
    placements
        .iter_mut()
        .for_each(|it| it.on_demand = group.record.spec().spot.is_some_and(|spot| spot.fallback));
    let with_backoff = |kind: &MachineType| {
        let mut of_kind =
            placements.iter().filter(|it| it.machine_type.as_ref().is_none_or(|name| *name == kind.name));
        let backing_off =
            of_kind.all(|placement| group.record.shortage(placement, group.now().wall).is_some());
        MachineType { backing_off, ..kind.clone() }
    };
    offer.types.iter().map(with_backoff).collect()
}

pub fn host_snapshots(pass: &Pass) -> Vec<HostSnapshot> {
    let (me, group) = (&pass.cluster.host, &pass.group);
    let snapshot = |host: &HostRecord| {
        let placed = host.machine.is_some() || host.node.is_some();
        let machine = placed.then(|| group.machines.values().find(|it| guard::runs_on(host, it))).flatten();
        let beside_me = host.id == me.id
            || (host.machine.is_some() && host.machine == me.machine)
            || (host.node.is_some() && host.node == me.node);
        let fit = match machine {
            Some(it) => it.is_undisturbed() && it.is_in_service() && !it.observed.own,
            // A host that was killed stays listed for a while.
            None => !group.record.former().iter().any(|id| Some(id.as_str()) == host.machine.as_deref()),
        };
        HostSnapshot {
            id: host.id.clone(),
            machine: machine.map(|machine| machine.id().clone()),
            leader: host.id == me.id,
            eligible: fit && !beside_me && host.can_lead(),
        }
    };
    pass.cluster.hosts.iter().map(snapshot).collect()
}

fn subject(group: &Editor, machine: &Entry) -> Subject {
    let (ip, port) = machine.address();
    Subject {
        id: machine.id().clone(),
        backend_id: machine.backend_id().cloned(),
        member: machine.member().cloned(),
        revision: machine.revision().clone(),
        machine_type: machine.placement().machine_type.clone(),
        ip: ip.map(|ip| ip.to_string()),
        port,
        launched_at: machine.launched_at(),
        ready: machine.observed.is_ready(),
        labels: Labels::clone(&group.labels(machine)),
        node: node_snapshot(group, machine),
    }
}

/// For a machine whose arrival or departure is under way.
pub fn lifecycle_snapshot(group: &Editor, slot: Slot) -> Arc<LifecycleSnapshot> {
    let machine = &group[slot];
    let run = machine.hook_run().expect("an arrival or a departure");
    let passes_check = machine.observed.is_ready() || machine.observed.arriving;
    Arc::new(LifecycleSnapshot {
        id: run.id.clone(),
        event: run.event,
        reason: machine.lifecycle().and_then(|lifecycle| lifecycle.reason()),
        started_at: run.started_at,
        machine: Subject { ready: passes_check && !machine.observed.is_lost(), ..subject(group, machine) },
    })
}

pub fn disruption_snapshot(group: &Editor, slot: Slot, disruption: &Disruption) -> Arc<DisruptionSnapshot> {
    let machine = &group[slot];
    Arc::new(DisruptionSnapshot {
        id: disruption.id().clone(),
        reason: disruption.reason(),
        started_at: disruption.started_at(),
        machine: subject(group, machine),
        changes: group.changes(machine.revision(), disruption.to(), machine.member()).unwrap_or_default(),
        in_place: disruption.method() == Method::InPlace,
        successor: disruption.successor().cloned(),
    })
}
