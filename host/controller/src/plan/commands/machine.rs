//! The commands on single machines.

use reeve_model::control::MachineCommand;
use reeve_model::ids::GroupName;
use reeve_model::ports::backend::{Instance, Provenance};

use super::reply::{Reply, once_free, refused};
use crate::guard;
use crate::plan::notes::count_machines;
use crate::plan::pass::Pass;
use crate::plan::{capacity, observe, retire};
use crate::state::{Machine, Requested, Slot};

/// Takes machines in as they are, at the group's revision. The target grows to make room for
/// them, or adopting one machine would terminate another.
pub fn adopt(pass: &mut Pass, name: &GroupName, found: Vec<Instance>) -> Reply {
    if let Some(wait) = observe::wrong_location(&pass.group) {
        return refused(wait.to_string());
    }
    let (spec, count) = (pass.group.record.spec(), found.len() as u32);
    let (is_sized, target) =
        (spec.members.is_empty(), pass.group.record.target().max(pass.group.counts().staying + count));
    let vacancies =
        if is_sized { vec![None; found.len()] } else { capacity::vacancies(&pass.group, pass.guard) };
    if vacancies.len() < found.len() || spec.clamp(target) != target {
        return refused(format!(
            "group {name} has no room for {}: raise `max`, or add members",
            count_machines(count)
        ));
    }
    if is_sized {
        guard::set_target(&mut pass.group, pass.guard, target);
    }
    let mut adopted = Vec::new();
    for (instance, member) in found.into_iter().zip(vacancies) {
        let (id, revision) = (pass.new_machine_id(), pass.group.record.revision().clone());
        adopted.push(format!("{} as {id}", instance.backend_id.clone().unwrap_or_default()));
        // The marks that it was launched with must not bring it back to that group.
        let old_marks = instance.marks.as_ref().filter(|_| instance.provenance != Provenance::Unproven);
        if let Some(marks) = old_marks.filter(|marks| pass.group.machines.find(&marks.machine).is_none()) {
            pass.group.record_mut().release(marks.machine.clone());
        }
        pass.group.memory_mut().look_alikes.retain(|id| Some(id) != instance.backend_id.as_ref());
        let slot =
            pass.group.add(Machine::found(id, revision, member, &instance).by_adoption(instance.fingerprint));
        observe::take_instance(pass, slot, instance);
    }
    Ok(format!("adopted {}; the target is {}", adopted.join(", "), pass.group.record.target()))
}

pub fn command_machine(pass: &mut Pass, slot: Slot, command: MachineCommand) -> Reply {
    let machine = &pass.group[slot];
    let id = machine.id().clone();
    match command {
        MachineCommand::Replace { .. } if pass.group.record.is_observed() => {
            refused(format!("the group of {id} is only observed"))
        }
        MachineCommand::Replace { force: false } if machine.protected() => {
            refused(format!("{id} is protected: unprotect it, or use --force"))
        }
        MachineCommand::Replace { force } => {
            let requested = if force { Requested::ForcedReplacement } else { Requested::Replacement };
            pass.group.edit(slot, |machine| machine.set_requested(Some(requested)));
            Ok(format!("{id} will be replaced{}", if force { "" } else { once_free(&pass.group) }))
        }
        MachineCommand::Protect => {
            pass.group.edit(slot, Machine::protect);
            Ok(format!("{id} is protected"))
        }
        MachineCommand::Unprotect => {
            pass.group.edit(slot, Machine::unprotect);
            Ok(format!("{id} is no longer protected"))
        }
        MachineCommand::Release if machine.disruption().is_some() || machine.backend_id().is_none() => {
            refused(format!("{id} is being launched or disrupted: wait for that to end"))
        }
        MachineCommand::Release => {
            retire::release(pass, slot);
            Ok(format!(
                "{id} is released and keeps running; the target stays at {}",
                pass.group.record.target()
            ))
        }
    }
}
