//! The rule `own-machine`: a leader never drains, demotes or terminates the machine that it runs on.

use reeve_model::ports::coordinator::HostRecord;

use super::refusal::{Refusal, require};
use super::rules::{Guard, Rule};
use crate::state::{Entry, Group, Machine};

pub fn runs_on(host: &HostRecord, machine: &Machine) -> bool {
    let named = |name: &str| {
        name == machine.id().as_str() || machine.backend_id().is_some_and(|id| id.as_str() == name)
    };
    host.machine.as_deref().is_some_and(named)
        || machine.node().is_some_and(|node| host.node.as_ref() == Some(node.id()))
}

pub fn is_own(guard: Guard, leader: &HostRecord, machine: &Machine) -> bool {
    guard.enforces(Rule::OwnMachine) && runs_on(leader, machine)
}

pub(super) fn check_not_own(machine: &Entry) -> Result<(), Refusal> {
    require(!machine.observed.own, Refusal::OwnMachine)
}

/// Whether the leader runs on a retired machine, and so may not end it. Destroying the group ends
/// it all the same, as the last act, if no other host can.
pub fn must_hand_over(group: &Group, machine: &Entry, can_hand_over: impl FnOnce() -> bool) -> bool {
    let is_last = group.record.destroying() && group.machines.len() == 1;
    machine.observed.own && machine.observed.ended.is_none() && (!is_last || can_hand_over())
}
