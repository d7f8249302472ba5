//! The commands on a group's size and its rollout.

use reeve_model::ids::{GroupName, PolicyName, Revision};

use super::reply::{Reply, once_free, refused};
use crate::guard;
use crate::plan::pass::Pass;
use crate::plan::sweep::waits_on_handler;
use crate::plan::{capacity, rollout};
use crate::state::SweepChange;

/// How many machines an answer names.
const NAMED: usize = 200;

pub fn scale(pass: &mut Pass, name: &GroupName, size: u32) -> Reply {
    let (spec, before) = (pass.group.record.spec(), pass.group.record.target());
    if !spec.members.is_empty() {
        return refused(format!("group {name} has named members: change `members` in its file and apply it"));
    }
    if capacity::is_autoscaled(pass) {
        return refused(format!(
            "group {name} is autoscaled: change `min` or `max` in its file and apply it"
        ));
    }
    if guard::clamp(pass.guard, spec, size) != size {
        return refused(format!(
            "the size of group {name} must be from {} to {}",
            spec.min,
            spec.clamp(u32::MAX)
        ));
    }
    guard::set_target(&mut pass.group, pass.guard, size);
    Ok(format!("the target of group {name} goes from {before} to {size}"))
}

pub fn destroy(pass: &mut Pass, name: &GroupName) -> Reply {
    if let Err(id) = guard::begin_destroying(&mut pass.group).map_err(|protected| protected.id()) {
        return refused(format!("{id} is protected: run `reeve machine unprotect {id}` first"));
    }
    rollout::clear_halt(pass);
    let spared = if pass.group.record.is_observed() {
        "; it is only observed, so its machines are left running"
    } else {
        ""
    };
    Ok(format!("group {name} is being destroyed{spared}"))
}

pub fn abandon(pass: &mut Pass, name: &GroupName) -> Reply {
    pass.group.record_mut().abandon();
    let left = pass.group.machines.map(|machine| match machine.backend_id() {
        Some(backend_id) => format!("{} ({backend_id})", machine.id()),
        None => machine.id().to_string(),
    });
    Ok(match left.is_empty() {
        true => format!("group {name} is abandoned, and leaves no machine"),
        false => format!("group {name} is abandoned, and these are left as they are: {}", list(&left)),
    })
}

fn list(names: &[String]) -> String {
    let (named, rest) = names.split_at(names.len().min(NAMED));
    if rest.is_empty() { named.join(", ") } else { format!("{} and {} more", named.join(", "), rest.len()) }
}

pub fn resume(pass: &mut Pass, name: &GroupName) -> Reply {
    let record = pass.group.record_mut();
    let state = if record.paused() { "is no longer" } else { "was not" };
    let halted = if record.halt().is_some() { ", but its rollout is halted: use retry or undo" } else { "" };
    record.resume();
    Ok(format!("group {name} {state} paused{halted}"))
}

pub fn restart(pass: &mut Pass, name: &GroupName) -> Reply {
    if pass.group.record.is_observed() {
        return refused(format!("group {name} is only observed"));
    }
    pass.group.record_mut().begin_sweep(SweepChange::Restart);
    Ok(format!("each machine of group {name} will be replaced{}", once_free(&pass.group)))
}

pub fn promote(pass: &mut Pass, name: &GroupName) -> Reply {
    let record = &pass.group.record;
    if record.canaries().is_none() {
        return refused(format!("group {name} has no canary to promote"));
    }
    if let Some(halt) = record.halt() {
        return refused(format!(
            "the canary of group {name} has failed, so retry or undo the rollout: {}",
            halt.cause
        ));
    }
    if !pass.group.has_proven_canary() {
        return refused(format!(
            "no canary of group {name} has proved itself yet: `reeve status {name}` shows what it waits on"
        ));
    }
    let record = pass.group.record_mut();
    record.promote();
    Ok(format!("revision {} is promoted", record.revision()))
}

/// For a sender who has been shown where it leads, and may have been overtaken since.
pub fn undo_to(pass: &mut Pass, name: &GroupName, to: &Revision) -> Reply {
    match rollout::undo_target(&pass.group) {
        Some(target) if target == *to => undo(pass, name),
        _ => refused(format!(
            "group {name} has changed, and an undo no longer leads to revision {to}: it is at revision {}",
            pass.group.record.revision()
        )),
    }
}

pub fn undo(pass: &mut Pass, name: &GroupName) -> Reply {
    if rollout::undo_check(pass) {
        return Ok(format!("group {name} goes back to the health check before, and stays at its revision"));
    }
    let Some(revision) = rollout::undo_revision(&pass.group) else {
        return refused(format!("group {name} has no earlier revision that has not failed"));
    };
    rollout::undo(pass, revision.clone());
    Ok(format!("group {name} goes back to revision {revision}{}", once_free(&pass.group)))
}

pub fn skip(pass: &mut Pass, name: &GroupName, policy: &PolicyName) -> Reply {
    let waiting =
        pass.group.machines.iter().filter(|(slot, _)| waits_on_handler(&pass.group, *slot, policy).is_some());
    let skipped: Vec<_> = waiting.map(|(_, machine)| machine.id().to_string()).collect();
    if !skipped.is_empty() {
        pass.group.record_mut().begin_sweep(SweepChange::Skip(policy.clone()));
    }
    if pass.group.record.halt().is_some_and(|halt| halt.policy.as_ref() == Some(policy)) {
        rollout::clear_halt(pass);
    } else if skipped.is_empty() {
        return refused(format!(
            "no disruption of group {name} has begun and waits on a handler {policy}: to do without it, \
             set `enabled = false` under [policies.{policy}]"
        ));
    }
    let machines =
        if skipped.is_empty() { "the machine that it failed on".to_owned() } else { list(&skipped) };
    Ok(format!("handler {policy} is skipped for {machines}; later machines go through it again"))
}
