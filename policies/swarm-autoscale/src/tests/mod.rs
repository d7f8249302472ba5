//! The policy's behaviour, call by call and against a small model of a Swarm.

mod closing;
mod cycles;
mod idleness;
mod model;
mod packing;

use reeve_sdk::testing::{self, Builder, FleetParts, MachineBuilder, NOW, duration, fleet, labels, machine};
use reeve_sdk::{
    Availability, MachineType, Node, Parking, Platform, Reason, Resources, State, Swarm, Task, Value, json,
};

use super::*;

const GIB: u64 = 1 << 30;
const NONE: [&str; 0] = [];

fn resources(cpus: u64, memory: u64) -> Resources {
    Resources { nano_cpus: cpus * 1_000_000_000, memory, ..Resources::default() }
}

/// A task of the service `job`, with the parking constraint.
fn task(id: &str, cpus: u64) -> Task {
    let constraints = vec!["node.labels.reeve.ready==true".into()];
    Task {
        id: id.into(),
        service: "job".into(),
        reservations: resources(cpus, 0),
        constraints,
        ..Task::default()
    }
}

fn tasks(count: usize, cpus: u64) -> Vec<Task> {
    (0..count).map(|number| task(&format!("t{number}"), cpus)).collect()
}

fn constrained(constraint: &str) -> Task {
    Task { constraints: vec![constraint.into()], ..task("t0", 0) }
}

/// A node of two CPUs. If it has no work, it has been idle since `NOW`.
fn node(tasks: Vec<Task>) -> Node {
    Node {
        platform: Platform { os: "linux".into(), architecture: "x86_64".into() },
        capacity: resources(2, 4 * GIB),
        idle_since: tasks.iter().all(|task| task.global).then_some(NOW),
        tasks,
        ..Node::default()
    }
}

fn open(id: &str, tasks: Vec<Task>) -> MachineBuilder {
    machine(id).node(node(tasks))
}

fn parked(id: &str) -> MachineBuilder {
    machine(id).state(State::Parked).node(Node { labels: labels([("reeve.ready", "false")]), ..node(vec![]) })
}

fn kind(name: &str, cpus: u64, memory: u64) -> MachineType {
    MachineType { name: name.into(), capacity: Some(resources(cpus, memory)), ..MachineType::default() }
}

fn group(pending: Vec<Task>) -> Builder<FleetParts> {
    fleet().bounds(0, 10).swarm(Swarm { fresh: true, pending, ..Swarm::default() })
}

fn decide(group: Builder<FleetParts>, settings: Value) -> Answer<Scaling> {
    let fleet = group.build();
    SwarmAutoscale::decide(&fleet, &testing::settings(settings), testing::scaling(&fleet))
}

fn scale(group: Builder<FleetParts>, settings: Value) -> Scaling {
    decide(group, settings).amended().unwrap().clone()
}

#[test]
fn it_always_says_how_the_group_parks() {
    let label = Parking::Label { key: "open".into(), active: "true".into(), parked: "false".into() };
    assert_eq!(scale(fleet(), json!({"label": {"key": "open"}})).parking, Some(label));
    assert_eq!(scale(group(vec![]), json!({"park": "drain"})).parking, Some(Parking::Drain));
}

#[test]
fn senseless_settings_are_refused_by_key() {
    for (settings, key) in [
        (json!({"cpus": 0}), "cpus:"),
        (json!({"memory": 4}), "memory:"),
        (json!({"spare": -1}), "spare:"),
        (json!({"park": "pause"}), "park:"),
        (json!({"prices": {"small": -1}}), "prices:"),
        (json!({"label": {"parked": "TRUE"}}), "label:"),
        (json!({"label": {"active": ""}}), "label:"),
    ] {
        assert!(testing::validate::<SwarmAutoscale>(settings).unwrap_err().starts_with(key), "{key}");
    }
}
