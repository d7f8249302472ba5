//! Carrying out each request once, and recording that it was.

use reeve_model::control::{Accepted, ControlError, GroupCommand, MachineCommand, Sender};
use reeve_model::event::EventKind;
use reeve_model::ids::{GroupName, MachineId};
use reeve_model::ports::backend::Instance;

use super::apply::apply;
use super::group::{abandon, destroy, promote, restart, resume, scale, skip, undo, undo_to};
use super::machine::{adopt, command_machine};
use super::reply::{Reply, refused};
use crate::plan::pass::Pass;
use crate::plan::{observe, rollout, sweep};

/// A command, with what had to be looked up for it.
pub enum GroupRequest {
    /// The instances are those that `Adopt` names.
    Group(GroupCommand, Vec<Instance>),
    Machine(MachineId, MachineCommand),
}

impl GroupRequest {
    /// The groups that it would put the group after.
    pub fn after(&self) -> &[GroupName] {
        match self {
            Self::Group(GroupCommand::Apply(file) | GroupCommand::Bootstrap(file), _) => &file.spec.after,
            _ => &[],
        }
    }
}

pub fn run_command(
    pass: &mut Pass,
    Sender { request: id, by, .. }: Sender,
    request: GroupRequest,
) -> Result<Accepted, ControlError> {
    let record = &pass.group.record;
    let name = record.spec().name.clone();
    let message = match request {
        _ if record.requests().contains(id.as_ref()) => "this request was carried out before".to_owned(),
        GroupRequest::Group(GroupCommand::Bootstrap(_), _) if record.exists() => {
            format!("group {name} exists already")
        }
        GroupRequest::Group(GroupCommand::Destroy, _) if record.destroying() => {
            format!("group {name} is being destroyed")
        }
        _ if record.destroying()
            && !matches!(
                request,
                GroupRequest::Group(
                    GroupCommand::Relocate | GroupCommand::Abandon | GroupCommand::Skip(_),
                    _
                )
            ) =>
        {
            refused(format!(
                "group {name} is being destroyed: wait until it is gone, or if its backend is, run `reeve destroy {name} --yes --abandon`"
            ))?
        }
        request => {
            let earlier = pass.out.events.len();
            let message = carry_out(pass, request)?;
            pass.group.record_mut().accept_command(id);
            sweep::resume(pass);
            pass.out.events[earlier..].iter_mut().for_each(|event| event.by.clone_from(&by));
            pass.hurry();
            message
        }
    };
    let (generation, revision) = (pass.group.record.generation(), pass.group.record.revision().clone());
    let health = Some(pass.group.record.spec().health.digest());
    Ok(Accepted {
        message,
        group: Some(name),
        generation: Some(generation),
        revision: Some(revision),
        health,
    })
}

fn carry_out(pass: &mut Pass, request: GroupRequest) -> Reply {
    let (kind, slot, message) = match request {
        GroupRequest::Group(command, found) => {
            let kind = match command {
                GroupCommand::Apply(_) | GroupCommand::Bootstrap(_) => EventKind::Applied,
                GroupCommand::Scale(_) => EventKind::Scaled,
                _ => EventKind::Operator,
            };
            (kind, None, command_group(pass, command, found)?)
        }
        GroupRequest::Machine(id, command) => {
            let slot = pass.group.machines.slot_of(id.as_str()).filter(|&slot| pass.group[slot].is_live());
            let slot = slot.ok_or_else(|| {
                ControlError::NotFound(format!("machine {id} is gone, or being terminated"))
            })?;
            let message = command_machine(pass, slot, command)?;
            (EventKind::Operator, pass.group.machines.get(slot).map(|_| slot), message)
        }
    };
    pass.event(kind, slot, &message);
    Ok(message)
}

fn command_group(pass: &mut Pass, command: GroupCommand, found: Vec<Instance>) -> Reply {
    let name = pass.group.record.spec().name.clone();
    match command {
        GroupCommand::Apply(file) | GroupCommand::Bootstrap(file) => apply(pass, *file),
        _ if !pass.has_group() => Err(ControlError::NotFound(format!("there is no group {name}"))),
        GroupCommand::Scale(size) => scale(pass, &name, size),
        GroupCommand::Destroy => destroy(pass, &name),
        GroupCommand::Abandon => abandon(pass, &name),
        GroupCommand::Pause => {
            pass.group.record_mut().pause();
            Ok(format!("group {name} is paused: only repairs and launches go on"))
        }
        GroupCommand::Resume => resume(pass, &name),
        GroupCommand::Promote => promote(pass, &name),
        GroupCommand::Undo => undo(pass, &name),
        GroupCommand::UndoTo(revision) => undo_to(pass, &name, &revision),
        GroupCommand::Restart => restart(pass, &name),
        GroupCommand::Retry => {
            rollout::clear_halt(pass);
            pass.reload_policies();
            Ok(format!("group {name} tries again"))
        }
        GroupCommand::Skip(policy) => skip(pass, &name, &policy),
        GroupCommand::Adopt(_) => adopt(pass, &name, found),
        GroupCommand::Relocate => match observe::relocate(pass) {
            true => Ok(format!(
                "group {name} now lives where the leader looks; machines that are not there count as lost"
            )),
            false => refused(format!("group {name} is not known to live anywhere else")),
        },
    }
}
