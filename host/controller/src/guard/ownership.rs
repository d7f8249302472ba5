//! The rules `ownership` and `provenance`: which machines are Reeve's to touch.

use reeve_model::ids::{MachineId, StoreId};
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
        Provenance::Unproven => Origin::LookAlike,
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
