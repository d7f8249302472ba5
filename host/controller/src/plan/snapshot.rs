//! The group as its policies are shown it.

use std::sync::Arc;

use reeve_model::policy::{
    DisruptionSnapshot, Fleet, GroupSummary, HostSnapshot, MachineSnapshot, MachineType, NodeSnapshot,
    Signal, Subject, SwarmSnapshot,
};
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::ports::swarm::NodeState;
use reeve_model::status::MachineState;
use reeve_model::{Labels, template};

use super::Pass;
use super::launch::placements;
use crate::state::{Disruption, Duty, Entry, Method, Requested, Slot, Step};

impl Pass<'_> {
    pub(super) fn summary(&self) -> GroupSummary {
        let head = &self.group.head;
        GroupSummary {
            name: head.spec.name.clone(),
            backend: head.spec.backend.to_string(),
            revision: head.revision.clone(),
            target: head.target,
            min: head.spec.min,
            max: head.spec.max,
            machines: self.group.machines.len() as u32,
            ready: self.census.ready,
        }
    }

    pub(super) fn signals(&self) -> Vec<Signal> {
        let signal = |name: &String| {
            let seen = self.group.memory.signals.get(name).cloned().unwrap_or_default();
            let age = seen.last.map(|(_, read)| self.now.moment.since(read)).unwrap_or_default();
            Signal { name: name.clone(), value: seen.last.map(|(value, _)| value), age, error: seen.error }
        };
        self.group.head.spec.signals.keys().map(signal).collect()
    }

    pub(super) fn fleet(&mut self) -> Fleet {
        self.share_labels();
        Fleet {
            machines: self.group.machines.map(|machine| self.machine_snapshot(machine)),
            machine_types: self.machine_types(),
            hosts: self.hosts(),
            swarm: self.swarm_snapshot(),
        }
    }

    fn machine_snapshot(&self, machine: &Entry) -> MachineSnapshot {
        let state = match state_of(machine) {
            // So that an autoscaler can still call the parking off.
            MachineState::Ready if machine.node.as_ref().is_some_and(|node| node.duty != Duty::Active) => {
                MachineState::Parked
            }
            state => state,
        };
        MachineSnapshot {
            id: machine.id.clone(),
            launched_at: machine.launched_at,
            state,
            revision: machine.revision.clone(),
            member: machine.member.clone(),
            machine_type: machine.placement.machine_type.clone(),
            reason: machine.reason().or(machine.seen.due),
            outdated: self.is_outdated(machine),
            protected: machine.protected,
            leader: machine.seen.own,
            disrupted: !machine.is_undisturbed() || machine.requested == Some(Requested::Removal),
            unhealthy: machine.seen.unhealthy,
            node: self.node_snapshot(machine).map(Box::new),
            labels: self.labels(machine),
        }
    }

    /// The node as it will be once Reeve's own pending write has landed.
    fn node_snapshot(&self, machine: &Entry) -> Option<NodeSnapshot> {
        let record = machine.node.as_ref()?;
        let Some(reading) = self.reading() else {
            // It is still a node, and not known to be idle.
            return Some(NodeSnapshot { id: record.id.clone(), ..NodeSnapshot::default() });
        };
        let node = reading.node(&record.id)?;
        let wanted = self.wanted_spec(machine, record, node);
        let idle = machine.seen.node.as_ref().filter(|_| self.is_idle(machine));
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
            idle_since: idle.map(|seen| seen.idle_since),
        })
    }

    fn swarm_snapshot(&self) -> Option<SwarmSnapshot> {
        let spec = self.group.head.spec.swarm.as_ref()?;
        let in_doubt =
            |machine: &Entry| self.node_of(machine).is_some_and(|node| node.state == NodeState::Unknown);
        let reading =
            self.reading().filter(|_| !self.group.machines.values().any(|it| it.is_live() && in_doubt(it)));
        let pending = reading.iter().flat_map(|reading| &reading.view.pending);
        Some(SwarmSnapshot {
            stale: reading.is_none(),
            role: spec.role,
            labels: spec.labels.clone(),
            pending: pending.filter(|task| self.world.offered_tasks.contains(&task.id)).cloned().collect(),
        })
    }

    fn machine_types(&self) -> Vec<MachineType> {
        let Some(Ok(offer)) = self.group.memory.offers.get(&(self.group.head.revision.clone(), None)) else {
            return Vec::new();
        };
        let placements = placements(offer);
        let with_backoff = |kind: &MachineType| {
            let mut of_kind =
                placements.iter().filter(|it| it.machine_type.as_ref().is_none_or(|name| *name == kind.name));
            MachineType {
                backing_off: of_kind.all(|placement| self.shortage(placement).is_some()),
                ..kind.clone()
            }
        };
        offer.types.iter().map(with_backoff).collect()
    }

    pub(super) fn hosts(&self) -> Vec<HostSnapshot> {
        let me = &self.world.host;
        let snapshot = |host: &HostRecord| {
            let placed = host.machine.is_some() || host.node.is_some();
            let machine =
                placed.then(|| self.group.machines.values().find(|it| self.runs_on(host, it))).flatten();
            let beside_me = host.id == me.id
                || (host.machine.is_some() && host.machine == me.machine)
                || (host.node.is_some() && host.node == me.node);
            let fit = match machine {
                Some(it) => it.is_undisturbed() && it.is_in_service() && !it.seen.own,
                // A host that was killed stays listed for a while.
                None => !self.group.head.former.iter().any(|id| Some(id.as_str()) == host.machine.as_deref()),
            };
            HostSnapshot {
                id: host.id.clone(),
                machine: machine.map(|machine| machine.id.clone()),
                leader: host.id == me.id,
                eligible: fit && !beside_me && host.problem.is_none(),
            }
        };
        self.world.hosts.iter().map(snapshot).collect()
    }

    pub(super) fn runs_on(&self, host: &HostRecord, machine: &Entry) -> bool {
        let named = |name: &str| {
            name == machine.id.as_str() || machine.backend_id.as_ref().is_some_and(|id| id.as_str() == name)
        };
        host.machine.as_deref().is_some_and(named)
            || machine.node.as_ref().is_some_and(|node| host.node.as_ref() == Some(&node.id))
    }

    pub(super) fn disruption_snapshot(
        &mut self,
        slot: Slot,
        disruption: &Disruption,
    ) -> Arc<DisruptionSnapshot> {
        let machine = self.machine(slot);
        let sighting = machine.seen.sighting.as_ref();
        let subject = Subject {
            id: machine.id.clone(),
            backend_id: machine.backend_id.clone(),
            member: machine.member.clone(),
            revision: machine.revision.clone(),
            machine_type: machine.placement.machine_type.clone(),
            ip: sighting.and_then(|sighting| sighting.ip.as_ref().map(ToString::to_string)),
            port: sighting.and_then(|sighting| sighting.port),
            launched_at: machine.launched_at,
            ready: machine.seen.is_ready(),
            labels: Labels::clone(&self.labels(machine)),
            node: self.node_snapshot(machine),
        };
        Arc::new(DisruptionSnapshot {
            id: disruption.id.clone(),
            reason: disruption.reason,
            started_at: disruption.started_at,
            machine: subject,
            changes: self
                .group
                .changes(&machine.revision, &disruption.to, machine.member.as_ref())
                .unwrap_or_default(),
            in_place: disruption.method == Method::InPlace,
            successor: disruption.successor.clone(),
        })
    }

    /// Works out each revision's labels once, for all its machines to share.
    pub(super) fn share_labels(&mut self) {
        for revision in self.group.templates.keys() {
            let variant = (revision.clone(), None);
            if !self.group.memory.labels.contains_key(&variant) {
                let labels = Arc::new(self.labels_of_variant(&variant));
                self.group.memory.labels.insert(variant, labels);
            }
        }
    }

    fn labels_of_variant(&self, (revision, member): &crate::state::Variant) -> Labels {
        let table = self.group.templates.get(revision).map(|template| template.for_member(member.as_ref()));
        let of_nodes = self.group.head.spec.swarm.iter().flat_map(|swarm| swarm.labels.clone());
        template::labels(&table.unwrap_or_default()).into_iter().chain(of_nodes).collect()
    }

    /// The labels of a machine's spec and node, and those that handlers gave it.
    pub(super) fn labels(&self, machine: &Entry) -> Arc<Labels> {
        let variant = self.variant(&machine.revision, machine.member.as_ref());
        let shared = self.group.memory.labels.get(&variant).cloned();
        let mut labels = shared.unwrap_or_else(|| Arc::new(self.labels_of_variant(&variant)));
        if !machine.labels.is_empty() {
            Arc::make_mut(&mut labels).extend(machine.labels.clone());
        }
        labels
    }
}

pub fn state_of(machine: &Entry) -> MachineState {
    let parked = machine.node.as_ref().is_some_and(|node| node.duty == Duty::Parked && !node.set_duty);
    match &machine.disruption {
        _ if !machine.is_live() => MachineState::Terminating,
        Some(disruption) if disruption.step != Step::Surge => MachineState::Updating,
        _ if !machine.verified && !machine.seen.unhealthy => MachineState::Starting,
        _ if !machine.seen.is_ready() => MachineState::Unready,
        _ if parked => MachineState::Parked,
        _ => MachineState::Ready,
    }
}
