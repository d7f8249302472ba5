//! Reading Docker's description of a node.

use std::net::SocketAddr;

use bollard::models::{self, NodeSpecAvailabilityEnum, NodeSpecRoleEnum, Reachability};
use reeve_model::ids::NodeId;
use reeve_model::policy::{Platform, Resources, Task};
use reeve_model::ports::swarm::{Availability, Node, NodeSpec, NodeState, Voter};
use reeve_model::spec::Role;

pub fn read(node: models::Node, mut tasks: Vec<Task>) -> Node {
    let version = version(&node);
    let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
    let description = node.description.unwrap_or_default();
    // A node that is down never reports that its tasks have ended, and Swarm has given them up.
    if status.state == Some(models::NodeState::DOWN) {
        tasks.iter_mut().for_each(|task| task.job = false);
    }
    // A manager may give its own address as 0.0.0.0 or loopback. Raft has the one it advertises.
    let advertised =
        node.manager_status.as_ref().and_then(|raft| raft.addr.as_ref()?.parse::<SocketAddr>().ok());
    let advertised = advertised.map(|address| address.ip()).filter(|ip| !ip.is_unspecified());
    Node {
        id: node.id.unwrap_or_default().into(),
        version,
        spec: NodeSpec {
            role: if spec.role == Some(NodeSpecRoleEnum::MANAGER) { Role::Manager } else { Role::Worker },
            availability: match spec.availability {
                Some(NodeSpecAvailabilityEnum::PAUSE) => Availability::Pause,
                Some(NodeSpecAvailabilityEnum::DRAIN) => Availability::Drain,
                _ => Availability::Active,
            },
            labels: spec.labels.into_iter().flatten().collect(),
        },
        state: match status.state {
            Some(models::NodeState::READY) => NodeState::Ready,
            Some(models::NodeState::DOWN) => NodeState::Down,
            _ => NodeState::Unknown,
        },
        voter: node.manager_status.map(|raft| match raft.reachability {
            Some(Reachability::REACHABLE) => Voter::Reachable,
            _ => Voter::Unreachable,
        }),
        hostname: description.hostname.unwrap_or_default(),
        address: advertised.map(|ip| ip.to_string()).or(status.addr).unwrap_or_default(),
        engine_labels: description.engine.and_then(|engine| engine.labels).into_iter().flatten().collect(),
        platform: description.platform.as_ref().map(platform).unwrap_or_default(),
        capacity: description.resources.as_ref().map(resources).unwrap_or_default(),
        tasks,
    }
}

pub fn version(node: &models::Node) -> u64 {
    node.version.as_ref().and_then(|version| version.index).unwrap_or(0)
}

/// The address of a manager that is reachable and is not being demoted: `own` if it is one.
pub fn inviting_manager(nodes: &[models::Node], own: Option<&NodeId>) -> Option<String> {
    let staying = nodes.iter().filter_map(|node| {
        let raft =
            node.manager_status.as_ref().filter(|raft| raft.reachability == Some(Reachability::REACHABLE))?;
        let is_own = node.id.as_deref() == own.map(NodeId::as_str);
        (node.spec.as_ref()?.role? == NodeSpecRoleEnum::MANAGER).then_some((is_own, raft.addr.as_ref()?))
    });
    staying.max().map(|(_, address)| address.clone())
}

pub fn platform(platform: &models::Platform) -> Platform {
    Platform {
        os: platform.os.clone().unwrap_or_default(),
        architecture: platform.architecture.clone().unwrap_or_default(),
    }
}

pub fn resources(object: &models::ResourceObject) -> Resources {
    let amount = |signed: Option<i64>| signed.and_then(|amount| amount.try_into().ok()).unwrap_or(0u64);
    let mut resources = Resources {
        nano_cpus: amount(object.nano_cpus),
        memory: amount(object.memory_bytes),
        ..Resources::default()
    };
    for item in object.generic_resources.iter().flatten() {
        // A named resource, such as a GPU with its serial number, is one of its kind.
        let named = item.named_resource_spec.iter().map(|named| (&named.kind, 1));
        let counted =
            item.discrete_resource_spec.iter().map(|counted| (&counted.kind, amount(counted.value)));
        for (kind, count) in named.chain(counted) {
            let total = resources.generic.entry(kind.clone().unwrap_or_default()).or_default();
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
        for (own, expected) in [("a", "a"), ("b", "b"), ("c", "b"), ("d", "b")] {
            assert_eq!(inviting_manager(&nodes, Some(&own.into())).as_deref(), Some(expected));
        }
        assert_eq!(inviting_manager(&nodes[2..], None), None);
    }
}
