//! The rules `ownership` and `provenance`: which machines are Reeve's to touch.

use reeve_model::exclusive::Exclusive;
use reeve_model::ids::{MachineId, MemberName, StoreId};
use reeve_model::ports::backend::{Instance, InstanceState, Marks, Provenance};

use super::rules::{Guard, Rule};
use crate::state::{Group, Machine};

pub fn has_marks_of(guard: Guard, store: &StoreId, marks: &Marks) -> bool {
    marks.store == *store || !guard.enforces(Rule::Ownership)
}

fn provenance(guard: Guard, instance: &Instance) -> Provenance {
    if guard.enforces(Rule::Provenance) { instance.provenance } else { Provenance::LaunchToken }
}

/// Whether a listed instance that has a machine's id in its marks is that machine.
pub fn is_instance_of(guard: Guard, machine: &Machine, instance: &Instance) -> bool {
    match (machine.backend_id(), &instance.backend_id) {
        (Some(recorded), Some(listed)) => recorded == listed,
        _ => provenance(guard, instance) != Provenance::Unproven,
    }
}

/// A running machine of another store that a launch would double: it is the same member, or writes
/// to the same volume. So it is when a file is applied after the store was lost.
/// See `a_member_or_a_writer_of_a_lost_store_is_not_launched_again`.
pub fn doubled_by_launch<'a>(
    group: &Group,
    foreign: &'a [Instance],
    member: Option<&MemberName>,
) -> Option<&'a Instance> {
    let is_doubled = |it: &&Instance| match member {
        Some(_) => it.marks.as_ref().is_some_and(|marks| marks.member.as_ref() == member),
        None => matches!(group.exclusive(), Some(Exclusive::Mount(_))),
    };
    let made_by_reeve = |it: &&Instance| matches!(it.provenance, Provenance::Name | Provenance::LaunchToken);
    foreign.iter().filter(made_by_reeve).find(is_doubled)
}

/// What an instance is that has the group's marks and no record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    LookAlike,
    /// A launch that is still in doubt may turn out to be this one.
    Undecided,
    /// Reeve launched it, and has given that launch up.
    Superseded,
    /// Reeve launched it, and the store has lost its record.
    Forgotten,
}

pub fn origin(group: &Group, guard: Guard, id: &MachineId, instance: &Instance) -> Origin {
    let (namesake, unstarted) = (group.machines.find(id), instance.state == InstanceState::Created);
    let is_repeat = namesake.is_some() || group.record.former().contains(id);
    let in_doubt = namesake.is_some_and(|it| it.backend_id().is_none() || instance.backend_id.is_none());
    match provenance(guard, instance) {
        // Where a listing cannot prove a machine, the reply to its launch will.
        Provenance::Unproven if namesake.is_some_and(|it| it.backend_id().is_none()) => Origin::Undecided,
        Provenance::Unproven | Provenance::Released => Origin::LookAlike,
        _ if in_doubt => Origin::Undecided,
        _ if unstarted => Origin::Superseded,
        // Reeve starts only what it has recorded, so someone else has made this one again.
        Provenance::Name if is_repeat => Origin::LookAlike,
        _ if (is_repeat && !group.record.restored()) || !guard.enforces(Rule::Ownership) => {
            Origin::Superseded
        }
        _ => Origin::Forgotten,
    }
}
