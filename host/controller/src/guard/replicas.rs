//! Part of the rule `budget`: a node is not drained while a service on it is still short of the
//! replicas that an earlier drain moved. A machine is ready long before those run again.

use reeve_model::ports::swarm::{Availability, NO_SERVICE, Node};

use super::reads::check_recent;
use super::refusal::Refusal;
use super::rules::{Guard, Rule};
use crate::state::{Editor, Entry, Slot};

fn is_emptying(machine: &Entry, node: &Node) -> bool {
    let is_to_drain = machine.node().is_some_and(|it| it.pending_availability() == Some(Availability::Drain));
    is_to_drain || !machine.is_live() || node.spec.availability == Availability::Drain
}

/// Takes note that a machine is about to be drained or retired, if that moves any task.
pub(super) fn record_move(group: &mut Editor, slot: Slot) {
    let machine = &group[slot];
    if group
        .nodes()
        .of(machine)
        .is_some_and(|node| !is_emptying(machine, node) && node.work().next().is_some())
    {
        group.memory_mut().tasks_moved_at = Some(group.now().moment);
    }
}

/// A service that never comes up holds each drain for `start_timeout`, and no longer.
/// See `the_next_drain_waits_until_the_moved_replica_runs`.
pub(super) fn check_replicas(group: &Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    check_recent(group, guard)?;
    let (machine, nodes) = (&group[slot], group.nodes());
    let may_wait = !machine.is_urgent() && !machine.is_forced() && guard.enforces(Rule::Budget);
    let Some((reading, node)) = nodes.reading.zip(nodes.of(machine)) else { return Ok(()) };
    // An earlier leader may have drained a node just before this one took over.
    let taken_over_at = (!machine.observed.launched).then_some(machine.observed.known_since);
    let until = group
        .memory
        .tasks_moved_at
        .max(taken_over_at)
        .map(|at| at + group.record.spec().health.start_timeout);
    let Some(until) =
        until.filter(|until| *until > group.now().moment && may_wait && !is_emptying(machine, node))
    else {
        return Ok(());
    };
    let emptying = group.machines.values().filter_map(|it| nodes.of(it).filter(|node| is_emptying(it, node)));
    let emptying: Vec<_> = emptying.map(|node| &node.id).collect();
    let is_short = |service: &str| {
        let others = reading
            .view
            .nodes
            .iter()
            .filter(|it| it.id != node.id && it.work().any(|task| task.service == service));
        // A drain that has only just begun does not show in the service yet.
        let are_all_leaving = others.map(|it| emptying.contains(&&it.id)).min() == Some(true);
        are_all_leaving || reading.view.services.iter().any(|it| it.name == service && it.warming_up)
    };
    match node.work().find(|task| !task.job && task.service != NO_SERVICE && is_short(&task.service)) {
        Some(task) => Err(Refusal::ReplicasMoving { service: task.service.clone(), until }),
        None => Ok(()),
    }
}
