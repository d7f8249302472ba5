//! The rule `unknown-reads`: a failed, partial or stale read is unknown, not empty.

use reeve_model::time::Moment;

use super::refusal::{Refusal, require};
use super::rules::{Guard, Rule};
use crate::state::{Editor, Group, Observed, Readiness, Slot};

/// Whether enough is known of the group to launch or disrupt anything.
pub fn is_known(group: &Group, guard: Guard) -> bool {
    (group.memory.listed && !group.record.unconfirmed()) || !guard.enforces(Rule::UnknownReads)
}

/// Whether the group has no machine, here or anywhere. One that has never recorded a launch needs
/// no listing to show that.
pub fn is_empty(group: &Group, guard: Guard) -> bool {
    let is_sure = is_known(group, guard)
        || (group.record.next_slot() == Slot(0) && group.memory.listing_error.is_some());
    is_sure && group.machines.is_empty() && group.memory.unrecorded.is_empty()
}

/// A Swarm at rest is seldom read, and has no event for a manager that drops out or a replica that ends.
/// See `no_manager_goes_on_the_word_of_an_old_reading`.
pub(super) fn check_recent(group: &Editor, guard: Guard) -> Result<(), Refusal> {
    require(!group.has_old_reading() || !guard.enforces(Rule::UnknownReads), Refusal::OldReading)
}

pub fn takes_failure_for_empty(guard: Guard) -> bool {
    !guard.enforces(Rule::UnknownReads)
}

/// A listing that began at `began` lacks the machine. That proves nothing: the backend is asked about it.
pub fn record_unlisted(guard: Guard, machine: &mut Observed, began: Moment) {
    machine.suspect = true;
    machine.ended = machine.ended.or(takes_failure_for_empty(guard).then_some(began));
}

/// The readiness of a machine about which the Swarm says nothing.
pub fn unreadable(guard: Guard, why: &'static str) -> Readiness {
    if guard.enforces(Rule::UnknownReads) {
        Readiness::Unknown(why.into())
    } else {
        Readiness::Unready(why.into())
    }
}
