//! From the generated types to the SDK's. Strings are moved, never copied.

use serde_json::Value;

use crate::bindings::{autoscale, lifetime, self_update, types as wit, update};
use crate::*;

fn each<A, B>(items: Vec<A>, lift: impl FnMut(A) -> B) -> Vec<B> {
    items.into_iter().map(lift).collect()
}

fn labels(pairs: Vec<wit::Pair>) -> Labels {
    // Not `collect`, which would link a sorting routine into every component.
    let mut labels = Labels::new();
    labels.extend(pairs.into_iter().map(|pair| (pair.key, pair.value)));
    labels
}

fn value(json: &str) -> Value {
    serde_json::from_str(json).expect("the host sends valid JSON")
}

fn context(context: wit::Context) -> Context {
    let group = context.group;
    Context {
        now: Timestamp(context.now),
        state: context.state,
        group: Group {
            name: group.name,
            backend: group.backend,
            revision: group.revision,
            target: group.target,
            min: group.min,
            max: group.max,
            machines: group.machines,
            ready: group.ready,
            attributes: labels(group.attributes),
        },
        signals: each(context.signals, |signal| Signal {
            name: signal.name,
            value: signal.value,
            age: Duration::from_millis(signal.age),
            error: signal.error,
        }),
        attributes: labels(context.attributes),
    }
}

fn resources(offered: wit::Resources) -> Resources {
    let mut resources =
        Resources { nano_cpus: offered.nano_cpus, memory: offered.memory, ..Resources::default() };
    resources.generic.extend(offered.generic.into_iter().map(|generic| (generic.kind, generic.count)));
    resources
}

fn platform(platform: wit::Platform) -> Platform {
    Platform { os: platform.os, architecture: platform.architecture }
}

fn task(task: wit::Task) -> Task {
    Task {
        id: task.id,
        service: task.service,
        global: task.global,
        created_at: Timestamp(task.created_at),
        reservations: resources(task.reservations),
        constraints: task.constraints,
        platforms: each(task.platforms, platform),
        max_per_node: task.max_per_node,
        host_ports: task.host_ports,
        labels: labels(task.labels),
        message: task.message,
        attributes: labels(task.attributes),
    }
}

fn node(node: wit::Node) -> Node {
    Node {
        id: node.id,
        hostname: node.hostname,
        role: node.role.as_str().into(),
        availability: node.availability.as_str().into(),
        platform: platform(node.platform),
        capacity: resources(node.capacity),
        labels: labels(node.labels),
        engine_labels: labels(node.engine_labels),
        tasks: each(node.tasks, task),
        idle_since: node.idle_since.map(Timestamp),
        attributes: labels(node.attributes),
    }
}

pub(crate) fn fleet(call: wit::Context, fleet: wit::Fleet) -> Fleet {
    let (rows, pairs) = crate::rows::take(&fleet.machines, &fleet.pairs);
    Fleet {
        context: context(call),
        rows,
        ids: fleet.ids,
        words: fleet.words,
        pairs,
        pair_indexes: fleet.pair_indexes,
        nodes: each(fleet.nodes, node),
        machine_types: each(fleet.machine_types, |kind| MachineType {
            name: kind.name,
            capacity: kind.capacity.map(resources),
            platform: platform(kind.platform),
            backing_off: !kind.available,
            attributes: labels(kind.attributes),
        }),
        hosts: each(fleet.hosts, |host| Host {
            id: host.id,
            machine: host.machine.map(Position),
            leader: host.leader,
            eligible: host.eligible,
            attributes: labels(host.attributes),
        }),
        swarm: fleet.swarm.map(|swarm| Swarm {
            fresh: swarm.fresh,
            role: swarm.role.as_str().into(),
            labels: labels(swarm.labels),
            pending: each(swarm.pending, task),
            attributes: labels(swarm.attributes),
        }),
        attributes: labels(fleet.attributes),
    }
}

pub(crate) fn disruption(call: wit::Context, disruption: update::Disruption) -> Disruption {
    let machine = disruption.machine;
    Disruption {
        context: context(call),
        id: disruption.id,
        reason: disruption.reason.as_str().into(),
        started_at: Timestamp(disruption.started_at),
        machine: Subject {
            id: machine.id,
            backend_id: machine.backend_id,
            member: machine.member,
            revision: machine.revision,
            machine_type: machine.machine_type,
            ip: machine.ip,
            port: machine.port,
            launched_at: Timestamp(machine.launched_at),
            ready: machine.ready,
            labels: labels(machine.labels),
            node: machine.node.map(node),
            attributes: labels(machine.attributes),
        },
        changes: each(disruption.changes, |change| Change {
            field: change.field,
            before: change.before.as_deref().map(value),
            after: change.after.as_deref().map(value),
        }),
        in_place: disruption.in_place,
        successor: disruption.successor,
        attributes: labels(disruption.attributes),
    }
}

pub(crate) fn effect_result(result: update::EffectResult) -> EffectResult {
    let kind = result.kind;
    let typed = result.outcome.and_then(|json| match kind.as_str() {
        "exec" => settings::parse(&json).map(EffectResult::Exec),
        "http" => settings::parse(&json).map(EffectResult::Http),
        "label" => Ok(EffectResult::Label),
        "cordon" => Ok(EffectResult::Cordon),
        "drain" => Ok(EffectResult::Drain),
        _ => Ok(EffectResult::Other { kind: kind.clone(), output: value(&json) }),
    });
    typed.unwrap_or_else(|message| EffectResult::Error { kind, message })
}

pub(crate) fn ordering(ordering: self_update::Ordering) -> Ordering {
    Ordering {
        queue: each(ordering.queue, Position),
        own_machine: match ordering.own_machine {
            self_update::OwnMachine::HandOver => OwnMachine::HandOver,
            self_update::OwnMachine::Wait => OwnMachine::Wait,
            self_update::OwnMachine::Exempt => OwnMachine::Exempt,
        },
        successor: ordering.successor,
        attributes: labels(ordering.attributes),
    }
}

pub(crate) fn expiry(expiry: lifetime::Expiry) -> Expiry {
    Expiry {
        overdue: each(expiry.overdue, Position),
        rotate: expiry.rotate,
        attributes: labels(expiry.attributes),
    }
}

pub(crate) fn scaling(scaling: autoscale::Scaling, present: u32) -> Scaling {
    let mut attributes = labels(scaling.attributes);
    Scaling {
        present,
        at_least: attributes.remove("at_least").and_then(|count| count.parse().ok()).unwrap_or(0),
        close: attributes.remove("close").iter().flat_map(|ids| ids.split(' ')).map(String::from).collect(),
        target: scaling.target,
        launch: scaling.launch,
        activate: scaling.activate,
        park: scaling.park,
        terminate: scaling.terminate,
        parking: scaling.parking.map(|parking| match parking {
            autoscale::Parking::Label(autoscale::ParkingLabel { key, active, parked }) => {
                Parking::Label { key, active, parked }
            }
            autoscale::Parking::Drain => Parking::Drain,
        }),
        claimed: scaling.claimed,
        unplaceable: each(scaling.unplaceable, |it| Unplaceable { task: it.task, reason: it.reason }),
        attributes,
    }
}
