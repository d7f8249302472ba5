//! The commands on a group's size and its rollout.

use reeve_model::ids::{GroupName, PolicyName};
use reeve_model::policy::Kind;
use reeve_model::status::HandlerState;

use super::reply::{Reply, once_free, refused};
use crate::guard;
use crate::plan::pass::Pass;
use crate::plan::{capacity, chain, rollout};
use crate::state::{Editor, Slot, Step};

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

pub fn resume(pass: &mut Pass, name: &GroupName) -> Reply {
    let record = pass.group.record_mut();
    let state = if record.paused() { "is no longer" } else { "was not" };
    let halted = if record.halt().is_some() { ", but its rollout is halted: use retry or undo" } else { "" };
    record.resume();
    Ok(format!("group {name} {state} paused{halted}"))
}

pub fn promote(pass: &mut Pass, name: &GroupName) -> Reply {
    let record = pass.group.record_mut();
    if record.canaries().is_none() {
        return refused(format!("group {name} has no canary to promote"));
    }
    record.promote();
    Ok(format!("revision {} is promoted", record.revision()))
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
    let mut skipped = Vec::new();
    for slot in pass.group.disrupted() {
        if let Some(index) = waits_on_handler(&pass.group, slot, policy) {
            chain::settle(pass, slot, index, HandlerState::Skipped, "skipped by the operator");
            pass.group.observed_mut(slot).deferral = None;
            skipped.push(pass.group[slot].id().to_string());
        }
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
        if skipped.is_empty() { "the machine that it failed on".to_owned() } else { skipped.join(", ") };
    Ok(format!("handler {policy} is skipped for {machines}; later machines go through it again"))
}

/// The handler's place in a machine's chain, if it is what holds the machine up.
fn waits_on_handler(group: &Editor, slot: Slot, policy: &PolicyName) -> Option<usize> {
    let (policies, disruption) = (&group.memory.policies, group.disruption(slot));
    let index = disruption.chain().position(policy)?;
    let (earlier, link) = (&disruption.chain()[..index], &disruption.chain()[index]);
    let is_failing = policies.backoffs.contains_key(&(policy.clone(), Kind::Update, Some(slot)));
    // One that is done can still be deferring at a checkpoint.
    let defers = group[slot].observed.deferral.as_ref().is_some_and(|deferral| deferral.policy == *policy);
    let is_reached = disruption.step() == Step::Chain
        && earlier.iter().all(|it| it.is_finished() || !(it.serial() || link.serial()));
    let waits = match link.progress() {
        HandlerState::Pending | HandlerState::Failed => true,
        HandlerState::Waiting => defers || is_failing || (is_reached && policies.handler(policy).is_none()),
        HandlerState::Done => (defers || is_failing) && !link.claimant(),
        HandlerState::Skipped => false,
    };
    waits.then_some(index)
}
