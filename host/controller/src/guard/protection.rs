//! The rule `protection`: protected machines stay, and work on a node is not thrown away.

use reeve_model::ports::swarm::Availability;

use super::refusal::{Refusal, require};
use super::rules::{Guard, Rule};
use crate::state::{Editor, Entry, SETTLE, Slot};

pub fn check_protection(guard: Guard, machine: &Entry) -> Result<(), Refusal> {
    require(
        !machine.protected() || machine.is_forced() || !guard.enforces(Rule::Protection),
        Refusal::Protected,
    )
}

/// Whether it is not certain that the machine's node has no work.
pub fn may_have_work(group: &Editor, guard: Guard, slot: Slot) -> bool {
    let (machine, nodes) = (&group[slot], group.nodes());
    let joined = machine.node().is_some() || machine.served();
    guard.enforces(Rule::Protection) && joined && !nodes.has_no_node(machine) && !nodes.is_idle(machine)
}

/// Whether the latest reading shows work on it.
pub fn shows_work(group: &Editor, guard: Guard, slot: Slot) -> bool {
    let node = group.nodes().of(&group[slot]).filter(|_| guard.enforces(Rule::Protection));
    node.is_some_and(|node| node.work().next().is_some())
}

/// Whether scale-in may choose the machine. `is_successor` says that another's disruption needs it.
pub fn may_scale_in(group: &Editor, guard: Guard, slot: Slot, is_successor: bool) -> bool {
    let is_needed = is_successor || group[slot].protected() || shows_work(group, guard, slot);
    !is_needed || !guard.enforces(Rule::Protection)
}

/// Whether an autoscaler may name the machine for removal.
pub fn check_removal(group: &Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    let machine = &group[slot];
    require(machine.is_undisturbed() && machine.requested().is_none(), Refusal::Leaving)?;
    check_protection(guard, machine)?;
    require(!may_have_work(group, guard, slot), Refusal::MayHaveWork)
}

/// Whether retiring the machine would be the first thing to drain its node. If a handler has
/// drained it, that was the handler's to decide.
pub fn must_wait_for_jobs(group: &Editor, slot: Slot) -> bool {
    let machine = &group[slot];
    let is_drained =
        group.nodes().of(machine).is_some_and(|node| node.spec.availability == Availability::Drain);
    machine.node().is_some() && !is_drained && !machine.is_forced()
}

/// Whether it is certain that retiring the machine stops no job.
pub fn check_jobs(group: &Editor, slot: Slot) -> Result<(), Refusal> {
    if !must_wait_for_jobs(group, slot) {
        return Ok(());
    }
    let (machine, nodes) = (&group[slot], group.nodes());
    match nodes.of(machine).and_then(|node| node.tasks.iter().find(|task| task.job)) {
        Some(job) => Err(Refusal::Job {
            task: job.id.clone(),
            service: job.service.clone(),
            machine: machine.id().clone(),
        }),
        None => require(nodes.has_been_closed(machine, SETTLE), Refusal::JobMayArrive),
    }
}
