//! Which of a Swarm's tasks occupy a node, which wait for one, and which are history.

use std::collections::HashMap;

use bollard::models::{
    self, EndpointPortConfigPublishModeEnum, ServiceSpec, TaskSpec,
    TaskSpecRestartPolicyConditionEnum as Restart, TaskState,
};
use reeve_model::policy::Task;
use reeve_model::ports::swarm::Service;

use super::node::{platform, resources};
use crate::engine::timestamp;

/// Stands for the service of a task that only attaches a plain container to an overlay network.
const NO_SERVICE: &str = "(container)";

/// A service's id, and the number of one of its replicas.
type Slot<'a> = (&'a str, i64);

/// The tasks on each node by its id, and the pending ones. All are oldest first.
pub fn sort<'a>(
    tasks: &'a [models::Task],
    services: &[models::Service],
) -> (HashMap<&'a str, Vec<Task>>, Vec<Task>) {
    let specs: HashMap<_, _> =
        services.iter().filter_map(|service| service.id.as_deref().zip(service.spec.as_ref())).collect();
    let mut tasks: Vec<_> = tasks.iter().collect();
    tasks.sort_by_cached_key(|task| (timestamp(task.created_at.as_deref()), task.id.clone()));
    let (mut placed, mut pending) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    let mut last_node = HashMap::<Slot, &str>::new();
    for task in tasks {
        let spec = task.service_id.as_deref().and_then(|id| specs.get(id).copied());
        let node = task.node_id.as_deref().filter(|node| !node.is_empty());
        let slot = task.service_id.as_deref().zip(task.slot);
        let state = task.status.as_ref().and_then(|status| status.state).unwrap_or(TaskState::NEW);
        last_node.extend(slot.zip(node));
        let home = match (node, task.desired_state) {
            (Some(_), desired) => node.filter(|_| occupies(state, desired)),
            // It waits out a restart delay, and has no node yet but that of the task it follows.
            (None, Some(TaskState::READY)) => slot.and_then(|slot| last_node.get(&slot).copied()),
            // A job's tasks are meant to complete. Any other wish marks an obsolete task.
            (None, Some(TaskState::RUNNING | TaskState::COMPLETE)) => {
                pending.extend((state == TaskState::PENDING && spec.is_some()).then(|| read(task, spec)));
                None
            }
            (None, _) => None,
        };
        if let Some(home) = home {
            placed.entry(home).or_default().push(read(task, spec));
        }
    }
    (placed, pending)
}

fn occupies(state: TaskState, desired: Option<TaskState>) -> bool {
    use TaskState::*;
    match state {
        ASSIGNED | ACCEPTED | PREPARING | READY | STARTING | RUNNING => true,
        // It has just ended, and Swarm has yet to make its successor.
        COMPLETE | FAILED | REJECTED => desired == Some(RUNNING),
        NEW | ALLOCATED | PENDING | SHUTDOWN | REMOVE | ORPHANED => false,
    }
}

fn read(task: &models::Task, service: Option<&ServiceSpec>) -> Task {
    let placement = task.spec.as_ref().and_then(|spec| spec.placement.as_ref());
    let reservations = task.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.reservations.as_ref());
    let service_id = task.service_id.clone().filter(|id| !id.is_empty());
    // A task is placed by its own constraints, but evicted by its service's present ones.
    let present = service.and_then(|service| service.task_template.as_ref());
    let is_placed = task.node_id.as_ref().is_some_and(|node| !node.is_empty());
    let status = task.status.as_ref();
    let looks_global = service_id.is_some() && task.slot.is_none() && task.job_iteration.is_none();
    let global = service.map_or(looks_global, is_global);
    Task {
        id: task.id.clone().unwrap_or_default(),
        global,
        // A global service's task never ends, whatever its restart condition.
        job: !global && is_job(task),
        service: service.and_then(|it| it.name.clone()).or(service_id).unwrap_or_else(|| NO_SERVICE.into()),
        created_at: timestamp(task.created_at.as_deref()).unwrap_or_default(),
        reservations: reservations.map(resources).unwrap_or_default(),
        constraints: constraints(present.filter(|_| is_placed).or(task.spec.as_ref())),
        platforms: placement.iter().flat_map(|it| it.platforms.iter().flatten()).map(platform).collect(),
        max_per_node: placement.and_then(|it| it.max_replicas?.try_into().ok()).filter(|most| *most > 0),
        host_ports: service.map(host_ports).unwrap_or_default(),
        labels: service.and_then(|service| service.labels.clone()).into_iter().flatten().collect(),
        message: status.and_then(|it| it.err.clone().or_else(|| it.message.clone())).unwrap_or_default(),
    }
}

/// Whether the task runs to an end, and Swarm is not stopping it already.
fn is_job(task: &models::Task) -> bool {
    let restart = task.spec.as_ref().and_then(|spec| spec.restart_policy.as_ref()?.condition);
    // Only the tasks of replicated and global jobs have an iteration.
    let ends = task.job_iteration.is_some() || matches!(restart, Some(Restart::NONE | Restart::ON_FAILURE));
    ends && !matches!(task.desired_state, Some(TaskState::SHUTDOWN | TaskState::REMOVE))
}

pub fn service(service: &models::Service) -> Service {
    let Some(spec) = &service.spec else { return Service::default() };
    Service {
        name: spec.name.clone().unwrap_or_default(),
        global: is_global(spec),
        constraints: constraints(spec.task_template.as_ref()),
    }
}

/// A global job is not: its tasks are work, which would be lost with their node.
fn is_global(service: &ServiceSpec) -> bool {
    service.mode.as_ref().is_some_and(|mode| mode.global.is_some())
}

fn constraints(spec: Option<&TaskSpec>) -> Vec<String> {
    spec.and_then(|spec| spec.placement.as_ref()?.constraints.clone()).unwrap_or_default()
}

fn host_ports(service: &ServiceSpec) -> Vec<String> {
    let ports = service.endpoint_spec.iter().flat_map(|endpoint| endpoint.ports.iter().flatten());
    let bound = ports.filter(|port| port.publish_mode == Some(EndpointPortConfigPublishModeEnum::HOST));
    let named = bound.filter_map(|port| {
        let protocol = port.protocol.map_or_else(|| "tcp".into(), |protocol| protocol.to_string());
        Some(format!("{}/{protocol}", port.published_port.filter(|number| *number > 0)?))
    });
    named.collect()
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
        let (placed, pending) = sort(&tasks, &[from_value(json!({"ID": "web", "Spec": {}})).unwrap()]);
        let ids = |tasks: &[Task]| tasks.iter().map(|task| task.id.clone()).collect::<Vec<_>>();
        assert_eq!(ids(&placed["n1"]), ["just-failed", "orphan", "stopping"]);
        assert_eq!(ids(&pending), ["waiting"]);
    }
}
