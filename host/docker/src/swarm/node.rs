//! Reading Docker's description of a node.

use std::net::SocketAddr;

use reeve_model::ids::NodeId;
use reeve_model::policy::{Platform, Resources, Task};
use reeve_model::ports::swarm::{Availability, Node, NodeSpec, NodeState, Voter};

use super::wire;

pub fn read(node: wire::Node, mut tasks: Vec<Task>) -> Node {
    let wire::Node { id, version, spec, description, status, manager_status } = node;
    let state = match status.state.as_str() {
        "ready" => NodeState::Ready,
        "down" => NodeState::Down,
        _ => NodeState::Unknown,
    };
    // A node that is down never reports that its tasks have ended, and Swarm has given them up.
    tasks.iter_mut().for_each(|task| task.job &= state != NodeState::Down);
    // A manager may give its own address as 0.0.0.0 or loopback. Raft has the one it advertises.
    let advertised = manager_status.as_ref().and_then(|raft| raft.addr.parse::<SocketAddr>().ok());
    let advertised = advertised.map(|address| address.ip()).filter(|ip| !ip.is_unspecified());
    Node {
        id: id.into(),
        version: version.index,
        spec: NodeSpec {
            role: spec.role.parse().unwrap_or_default(),
            availability: spec.availability.parse().unwrap_or(Availability::Active),
            labels: spec.labels,
        },
        state,
        voter: manager_status
            .map(|raft| if is_reachable(&raft) { Voter::Reachable } else { Voter::Unreachable }),
        hostname: description.hostname,
        address: advertised.map_or(status.addr, |ip| ip.to_string()),
        engine_labels: description.engine.labels,
        platform: platform(&description.platform),
        capacity: resources(&description.resources),
        tasks,
    }
}

fn is_reachable(raft: &wire::Raft) -> bool {
    raft.reachability == "reachable"
}

/// The addresses of the managers that are reachable and are not being demoted, with `own` first.
pub fn inviting_managers(nodes: &[wire::Node], own: Option<&NodeId>) -> Vec<String> {
    let staying = nodes.iter().filter(|node| node.spec.role == "manager").filter_map(|node| {
        let raft = node.manager_status.as_ref().filter(|raft| is_reachable(raft))?;
        Some((own.is_some_and(|own| own.as_str() == node.id), &raft.addr))
    });
    let mut staying: Vec<_> = staying.collect();
    staying.sort();
    staying.into_iter().rev().map(|(_, address)| address.clone()).collect()
}

pub fn platform(platform: &wire::Platform) -> Platform {
    Platform { os: platform.os.clone(), architecture: platform.architecture.clone() }
}

pub fn resources(object: &wire::Resources) -> Resources {
    let amount = |signed: i64| u64::try_from(signed).unwrap_or(0);
    let mut resources = Resources {
        nano_cpus: amount(object.nano_cpus),
        memory: amount(object.memory_bytes),
        ..Resources::default()
    };
    for item in &object.generic_resources {
        // A named resource, such as a GPU with its serial number, is one of its kind.
        let named = item.named_resource_spec.iter().map(|named| (&named.kind, 1));
        let counted =
            item.discrete_resource_spec.iter().map(|counted| (&counted.kind, amount(counted.value)));
        for (kind, count) in named.chain(counted) {
            let total = resources.generic.entry(kind.clone()).or_default();
            *total = total.saturating_add(count);
        }
    }
    resources
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_node_that_is_down_loses_its_jobs() {
        for (state, job) in [("ready", true), ("unknown", true), ("disconnected", true), ("down", false)] {
            let node = serde_json::from_value(serde_json::json!({"Status": {"State": state}})).unwrap();
            assert_eq!(read(node, vec![Task { job: true, ..Task::default() }]).tasks[0].job, job, "{state}");
        }
    }

    #[test]
    fn an_invitation_avoids_managers_that_are_unreachable_or_being_demoted() {
        let nodes = [
            ("a", "manager", "reachable"),
            ("b", "manager", "reachable"),
            ("c", "manager", "unreachable"),
            ("d", "worker", "reachable"),
        ]
        .map(|(id, role, reachability)| {
            let raft = serde_json::json!({"Reachability": reachability, "Addr": id});
            serde_json::from_value(
                serde_json::json!({"ID": id, "Spec": {"Role": role}, "ManagerStatus": raft}),
            )
            .unwrap()
        });
        for (own, expected) in [("a", "ab"), ("b", "ba"), ("c", "ba"), ("d", "ba")] {
            assert_eq!(inviting_managers(&nodes, Some(&own.into())).concat(), expected);
        }
        assert!(inviting_managers(&nodes[2..], None).is_empty());
    }
}
