//! Which machine goes next: those that are due, and the order that the policies give them.

use std::collections::BTreeSet;

use reeve_model::policy::{Expiry, Ordering, OwnMachine, Reason};

use super::scale_in::{successors, surplus};
use crate::plan::notes::{NoAnswer, Wait, Warning};
use crate::plan::pass::Pass;
use crate::plan::{capacity, policies};
use crate::state::{Entry, Group, Requested, Slot, Step};

#[derive(Clone, Copy)]
pub struct Candidate {
    pub slot: Slot,
    pub reason: Reason,
}

#[derive(Default)]
pub struct Queue {
    pub ordering: Ordering,
    pub candidates: Vec<Candidate>,
    /// Due, and left out by a self-update policy.
    pub held_back: Vec<Candidate>,
}

/// The machines to repair. Those that never worked come first: if nothing new turns healthy, the
/// same place is tried again and the others are spared.
pub fn unhealthy(group: &Group) -> Vec<Candidate> {
    let mut slots = group.select_eventful(|it| it.needs_repair() && it.is_undisturbed());
    slots.sort_by_key(|&slot| {
        let machine = &group.machines[slot];
        (!machine.is_forced(), machine.has_been_verified(), machine.observed.own)
    });
    slots.into_iter().map(|slot| Candidate { slot, reason: Reason::Unhealthy }).collect()
}

/// The machines that are due by choice, as the self-update policies order them. `None` if those
/// were not asked, or have not decided.
pub fn queue(pass: &mut Pass) -> Option<Queue> {
    let due = mark_due(pass);
    if due.is_empty() && !pass.group.disrupted().into_iter().any(|slot| pass.group[slot].observed.own) {
        return None;
    }
    let queue = due.iter().map(|&slot| pass.group[slot].id().clone()).collect();
    let ordering = match policies::decide(pass, Ordering { queue, ..Ordering::default() }) {
        Ok(ordering) => ordering,
        Err(holds) => {
            pass.notes.blocked |= holds.iter().any(|hold| matches!(hold, NoAnswer::Failed(..)));
            holds.into_iter().for_each(|hold| pass.notes.wait(Wait::Policy(hold)));
            return None;
        }
    };
    let (group, mut left) = (&pass.group, BTreeSet::from_iter(due));
    let named = ordering.queue.iter().filter_map(|id| group.machines.slot_of(id.as_str()));
    let mut queue: Vec<_> = named.filter(|slot| left.remove(slot)).collect();
    // The leader's machine is accounted for even if it was left out.
    queue.extend(
        left.extract_if(.., |&slot| group[slot].observed.own && ordering.own_machine != OwnMachine::HandOver),
    );
    if !left.is_empty() {
        pass.notes.wait(Wait::HeldBack(left.len() as u32));
    }
    let candidate = |slot| Some(Candidate { slot, reason: group[slot].observed.due? });
    let candidates = queue.into_iter().filter_map(candidate).collect();
    Some(Queue { ordering, candidates, held_back: left.into_iter().filter_map(candidate).collect() })
}

/// The machines that are due: removals, those asked for by name, dirty ones, then the oldest. Nodes
/// with work come after idle ones, and those with a job last, as the rest would wait behind them.
fn mark_due(pass: &mut Pass) -> Vec<Slot> {
    let (mut expired, surplus) = (ask_lifetime(pass), surplus(&pass.group, pass.guard, &mut pass.notes));
    expired.extend(capacity::due_for_market(pass));
    if !pass.group.memory.notices.is_empty() {
        expired.extend(pass.group.machines.select(|machine| pass.group.notice(machine).is_some()));
    }
    let group = &mut pass.group;
    expired.iter().chain(&surplus).for_each(|&slot| group.stir(slot));
    let at_canary = group.record.canaries().is_some_and(|count| group.count_updated() >= count);
    let successors = successors(group, |disruption| disruption.step() == Step::Surge);
    let reason = |slot: Slot, machine: &Entry| match machine.requested() {
        _ if !machine.is_undisturbed() || machine.needs_repair() => None,
        _ if surplus.contains(&slot) => Some(Reason::ScaleIn),
        Some(Requested::Replacement | Requested::ForcedReplacement) => Some(Reason::Manual),
        // Taking it would call off its predecessor's disruption, which would only begin again.
        _ if successors.contains(machine.id()) => None,
        _ if group.needs_update(machine) && !(at_canary && expired.contains(&slot)) => Some(Reason::Update),
        _ => expired.contains(&slot).then_some(Reason::Expired),
    };
    let mut due: Vec<_> = group.eventful().filter_map(|(slot, it)| Some((slot, reason(slot, it)?))).collect();
    due.sort_by_cached_key(|&(slot, reason)| {
        let machine = &group[slot];
        let work = group.nodes().of(machine).and_then(|node| node.work().map(|task| task.job).max());
        (
            reason != Reason::ScaleIn,
            machine.requested().is_none(),
            !machine.dirty(),
            work,
            machine.launched_at(),
        )
    });
    due.iter().for_each(|&(slot, reason)| group.observed_mut(slot).due = Some(reason));
    due.into_iter().map(|(slot, _)| slot).collect()
}

/// Asks the lifetime policies, and returns the machines to rotate now.
fn ask_lifetime(pass: &mut Pass) -> BTreeSet<Slot> {
    let expiry = match policies::decide(pass, Expiry::default()) {
        Ok(expiry) => expiry,
        Err(holds) => {
            holds.into_iter().for_each(|hold| pass.notes.warn(Warning::NotRotated(hold)));
            return BTreeSet::new();
        }
    };
    let group = &mut pass.group;
    for slot in group.select_eventful(|machine| machine.observed.overdue) {
        group.observed_mut(slot).overdue = false;
    }
    for id in &expiry.overdue {
        if let Some(slot) = group.machines.slot_of(id.as_str()) {
            group.observed_mut(slot).overdue = true;
        }
    }
    // What has not come up cannot have lived too long, and rotating it would never end.
    let rotate = expiry.rotate.iter().filter_map(|id| group.machines.slot_of(id.as_str()));
    rotate.filter(|&slot| group[slot].verified()).collect()
}
