//! Which of a Swarm's tasks occupy a node, which wait for one, and which are history.

use std::collections::{HashMap, HashSet};

use reeve_model::policy::Task;
use reeve_model::ports::swarm::{NO_SERVICE, Service};

use super::node::{platform, resources};
use super::wire::{self, ServiceSpec};
use crate::engine::timestamp;

/// A service's id, and the number of one of its replicas.
type Slot<'a> = (&'a str, i64);

/// All are oldest first.
#[derive(Default)]
pub struct Tasks<'a> {
    /// By the id of their node.
    pub placed: HashMap<&'a str, Vec<Task>>,
    pub pending: Vec<Task>,
    /// The ids of the services with a replica that has lost its node, or is starting on one.
    warming_up: HashSet<&'a str>,
}

pub fn sort<'a>(tasks: &'a [wire::Task], services: &[wire::Service]) -> Tasks<'a> {
    let specs: HashMap<_, _> = services.iter().map(|service| (service.id.as_str(), &service.spec)).collect();
    let mut tasks: Vec<_> = tasks.iter().collect();
    tasks.sort_by_cached_key(|task| (timestamp(Some(&task.created_at)), task.id.clone()));
    let (mut sorted, mut last_node) = (Tasks::default(), HashMap::<Slot, &str>::new());
    for task in tasks {
        let spec = specs.get(task.service_id.as_str()).copied();
        let node = Some(task.node_id.as_str()).filter(|node| !node.is_empty());
        let slot = task.slot.map(|slot| (task.service_id.as_str(), slot));
        let (state, desired) = (task.status.state.as_str(), task.desired_state.as_str());
        last_node.extend(slot.zip(node));
        let former_node = slot.and_then(|slot| last_node.get(&slot).copied());
        if former_node.is_some()
            && matches!(desired, "ready" | "running")
            && state != "running"
            && !is_job(task)
        {
            sorted.warming_up.insert(&task.service_id);
        }
        let home = match (node, desired) {
            (Some(_), _) => node.filter(|_| occupies(state, desired)),
            // It waits out a restart delay, and has no node yet but that of the task it follows.
            (None, "ready") => former_node,
            // A job's tasks are meant to complete. Any other wish marks an obsolete task.
            (None, "running" | "complete") => {
                sorted.pending.extend((state == "pending" && spec.is_some()).then(|| read(task, spec)));
                None
            }
            (None, _) => None,
        };
        if let Some(home) = home {
            sorted.placed.entry(home).or_default().push(read(task, spec));
        }
    }
    sorted
}

/// A state that is not known here may well be work.
fn occupies(state: &str, desired: &str) -> bool {
    match state {
        // It has just ended, and Swarm has yet to make its successor.
        "complete" | "failed" | "rejected" => desired == "running",
        "" | "new" | "allocated" | "pending" | "shutdown" | "remove" | "orphaned" => false,
        _ => true,
    }
}

fn read(task: &wire::Task, service: Option<&ServiceSpec>) -> Task {
    let (placement, has_service) = (&task.spec.placement, !task.service_id.is_empty());
    // A task is placed by its own constraints, but evicted by its service's present ones.
    let in_force =
        service.filter(|_| !task.node_id.is_empty()).map_or(placement, |it| &it.task_template.placement);
    let looks_global = has_service && task.slot.is_none() && task.job_iteration.is_none();
    let global = service.map_or(looks_global, is_global);
    Task {
        id: task.id.clone(),
        global,
        // A global service's task never ends, whatever its restart condition.
        job: !global && is_job(task),
        service: match service {
            Some(service) => service.name.clone(),
            None if has_service => task.service_id.clone(),
            None => NO_SERVICE.into(),
        },
        created_at: timestamp(Some(&task.created_at)).unwrap_or_default(),
        reservations: resources(&task.spec.resources.reservations),
        constraints: in_force.constraints.clone(),
        platforms: placement.platforms.iter().map(platform).collect(),
        max_per_node: placement.max_replicas.try_into().ok().filter(|most| *most > 0),
        host_ports: service.map(host_ports).unwrap_or_default(),
        labels: service.map(|service| service.labels.clone()).unwrap_or_default(),
        message: task.status.err.clone().unwrap_or_else(|| task.status.message.clone()),
    }
}

/// Whether the task runs to an end, and Swarm is not stopping it already.
fn is_job(task: &wire::Task) -> bool {
    // Only the tasks of replicated and global jobs have an iteration.
    let ends = task.job_iteration.is_some()
        || matches!(task.spec.restart_policy.condition.as_str(), "none" | "on-failure");
    ends && !matches!(task.desired_state.as_str(), "shutdown" | "remove")
}

pub fn service(wire::Service { id, spec }: &wire::Service, tasks: &Tasks) -> Service {
    Service {
        name: spec.name.clone(),
        global: is_global(spec),
        constraints: spec.task_template.placement.constraints.clone(),
        reservations: resources(&spec.task_template.resources.reservations),
        host_ports: host_ports(spec),
        warming_up: tasks.warming_up.contains(id.as_str()),
    }
}

/// A global job is not: its tasks are work, which would be lost with their node.
fn is_global(service: &ServiceSpec) -> bool {
    service.mode.global.is_some()
}

fn host_ports(service: &ServiceSpec) -> Vec<String> {
    let bound =
        service.endpoint_spec.ports.iter().filter(|it| it.publish_mode == "host" && it.published_port > 0);
    bound
        .map(|port| format!("{}/{}", port.published_port, port.protocol.as_deref().unwrap_or("tcp")))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// The states that a real Swarm passes through too quickly for a test to catch.
    #[test]
    fn only_live_tasks_count_and_each_once() {
        let tasks = [
            ("stopping", "web", "n1", "running", "shutdown"),
            ("just-failed", "web", "n1", "failed", "running"),
            ("history", "web", "n1", "failed", "shutdown"),
            ("finished-job", "web", "n1", "complete", "complete"),
            ("orphan", "removed", "n1", "running", "remove"),
            ("obsolete", "web", "", "pending", "shutdown"),
            ("serviceless", "removed", "", "pending", "running"),
            ("waiting", "web", "", "pending", "running"),
        ]
        .map(|(id, service, node, state, desired)| {
            let status = json!({"State": state});
            from_value(json!({"ID": id, "ServiceID": service, "Slot": 1, "NodeID": node, "Status": status, "DesiredState": desired}))
                .unwrap()
        });
        let Tasks { placed, pending, .. } =
            sort(&tasks, &[from_value(json!({"ID": "web", "Spec": {}})).unwrap()]);
        let ids = |tasks: &[Task]| tasks.iter().map(|task| task.id.clone()).collect::<Vec<_>>();
        assert_eq!(ids(&placed["n1"]), ["just-failed", "orphan", "stopping"]);
        assert_eq!(ids(&pending), ["waiting"]);
    }
}
