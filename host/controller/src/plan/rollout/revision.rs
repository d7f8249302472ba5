//! Moving the group to another revision: forwards, or back by an undo.

use std::collections::{BTreeMap, BTreeSet};

use reeve_model::event::EventKind;
use reeve_model::ids::{PolicyName, Revision};
use reeve_model::policy::Reason;
use reeve_model::ports::local::ProbeResult;
use reeve_model::spec::OnRolloutFailure;
use reeve_model::status::RolloutOutcome;

use super::checks::{pass_trial, undo_check};
use super::halt::{change_checks, clear_halt};
use crate::plan::cancel::cancel;
use crate::plan::pass::Pass;
use crate::plan::{probes, retire};
use crate::state::{Entry, Group, Method, Slot, Stage, SweepChange};

/// How many changed fields the history names for one rollout.
const MAX_CHANGED_FIELDS: usize = 32;

/// Undoes a halted rollout if the file says so, once the failure's log is in.
pub fn advance(pass: &mut Pass) {
    let is_gone = |id: &&_| pass.group.machines.find(id).is_none();
    for id in pass.group.record.missing_logs().filter(is_gone).cloned().collect::<Vec<_>>() {
        pass.group.record_mut().attach_log(&id, "");
    }
    let record = &pass.group.record;
    if let Some(halt) = record.halt().filter(|halt| will_undo(&pass.group) && halt.log.is_some()).cloned() {
        let revision = undo_revision(&pass.group).filter(|_| record.fallback().is_some());
        if record.revisions()[record.revision()].has_failed_trial() && undo_check(pass) {
            pass.group.record_mut().record_undone(halt);
        } else if let Some(revision) = revision {
            undo(pass, revision);
            pass.group.record_mut().record_undone(halt);
        }
    }
}

/// Whether the group is halted, and goes back by itself.
pub fn will_undo(group: &Group) -> bool {
    let record = &group.record;
    let is_automatic = record.spec().disruption.on_failure == OnRolloutFailure::Undo && !record.paused();
    let has_failed_check =
        || record.revisions()[record.revision()].has_failed_trial() && record.previous_check().is_some();
    is_automatic
        && record.halt().is_some()
        && (has_failed_check() || (record.fallback().is_some() && undo_revision(group).is_some()))
}

/// Makes a revision, whose content the group has, the one that machines should have.
pub fn roll_to(pass: &mut Pass, revision: Revision) {
    let changed = changed_fields(&pass.group, &revision);
    change_checks(pass, |_, known| known.revert());
    pass.group.record_mut().begin_rollout(revision, changed, pass.now.wall);
    let halted_by = pass.group.record.halt().and_then(|halt| halt.policy.clone());

    pass.group.record_mut().begin_sweep(SweepChange::Revision { halted_by });
    clear_halt(pass);
}

/// Ends what is under way for a machine, as far as the group's new revision has made it pointless.
pub fn reconsider(pass: &mut Pass, slot: Slot, halted_by: Option<&PolicyName>) {
    if !pass.group.is_outdated(&pass.group[slot]) {
        pass.group.edit(slot, |machine| machine.set_failed_by(None));
    }
    if halted_by.is_some_and(|policy| abandon_update(pass, slot, policy)) {
        return;
    }
    let Some(disruption) = pass.group[slot].disruption().cloned() else { return };
    let is_unused = |it: &Entry| !it.served() && !it.observed.own;
    if let Some(successor) = pass.group.successor(slot).filter(|&it| is_unused(&pass.group[it])) {
        retire::give_up_on(pass, successor);
    }
    let (machine, method) = (&pass.group[slot], disruption.method());
    let is_taken_back = disruption.reason() == Reason::Update
        && machine.revision() == pass.group.record.revision()
        && disruption.to() != machine.revision();
    if method != Method::Remove && !disruption.touched() {
        cancel(pass, slot, "the group has a new revision");
    } else if method == Method::InPlace && disruption.chain().has_failed() {
        cancel(pass, slot, "its update in place failed, and the group has a new revision");
    } else if is_taken_back
        && (method == Method::InPlace || !disruption.chain().has_finished_work())
        && !machine.is_urgent()
    {
        cancel(pass, slot, "the change that it waits on has been taken back");
    }
}

/// Keeps a machine whose replacement has been undone, rather than have a handler that failed it
/// run again. Its successor is then one too many. Says whether this is such a machine.
pub fn abandon_update(pass: &mut Pass, slot: Slot, failed: &PolicyName) -> bool {
    let machine = &pass.group[slot];
    let Some(disruption) = machine.disruption() else { return false };
    let is_undone = disruption.reason() == Reason::Update && !pass.group.is_outdated(machine);
    let needs_it = disruption.chain().iter().any(|link| link.policy() == failed && !link.is_finished());
    if !is_undone || !needs_it || disruption.method() != Method::Replace {
        return false;
    }
    let successor = pass.group.successor(slot).filter(|&it| pass.group.is_outdated(&pass.group[it]));
    cancel(pass, slot, &format!("handler {failed} failed the update, which is undone"));
    if let Some(successor) = successor {
        pass.group.edit(successor, |machine| machine.set_failed_by(Some(failed.clone())));
    }
    true
}

/// The fields in which a revision differs from the group's, for any member.
fn changed_fields(group: &Group, to: &Revision) -> Vec<String> {
    let members = group.record.spec().members.iter().map(Some).chain([None]);
    let changes = members.filter_map(|member| group.changes(group.record.revision(), to, member)).flatten();
    let fields: BTreeSet<_> = changes.map(|change| change.field).collect();
    fields.into_iter().take(MAX_CHANGED_FIELDS).collect()
}

/// The revision that `undo` goes back to: the last that proved itself, else the last that has not failed.
pub fn undo_revision(group: &Group) -> Option<Revision> {
    let record = &group.record;
    let last = |outcome| {
        record.history().iter().rfind(|it| it.revision != *record.revision() && it.outcome == outcome)
    };
    let earlier = last(RolloutOutcome::Completed).or(last(RolloutOutcome::Superseded));
    let fallback = record.fallback().or(earlier.map(|entry| &entry.revision));
    fallback.filter(|revision| group.templates.contains_key(*revision)).cloned()
}

/// Where the command `undo` leads: to the group's own revision, if only a health check would go.
pub fn undo_target(group: &Group) -> Option<Revision> {
    match group.record.previous_check() {
        Some(_) => Some(group.record.revision().clone()),
        None => undo_revision(group),
    }
}

/// The revision keeps the health check that it last had. The file's may be what failed, or may
/// look for something that only the undone revision offers, and would condemn every machine.
pub fn undo(pass: &mut Pass, revision: Revision) {
    let message = format!("going back from revision {} to {revision}", pass.group.record.revision());
    pass.event(EventKind::Undone, None, message);
    pass.group.record_mut().take_back(&revision);
    pass.group.record_mut().give_up_rollout();
    roll_to(pass, revision);
    // It has run here before, so it needs no canary.
    pass.group.record_mut().promote();
}

/// Gives the group's revision to machines for which it changes nothing, as when only another
/// member's overrides differ.
pub fn carry_over(pass: &mut Pass) {
    let (revision, mut is_same) = (pass.group.record.revision().clone(), BTreeMap::new());
    let may_carry =
        |it: &Entry| *it.revision() != revision && it.is_undisturbed() && it.stage() == Stage::Started;
    for slot in pass.group.select_eventful(may_carry) {
        let (group, from, member) = (&pass.group, pass.group[slot].revision(), pass.group[slot].member());
        let compare = || group.changes(from, &revision, member).is_some_and(|changes| changes.is_empty());
        if *is_same.entry((from.clone(), member.cloned())).or_insert_with(compare) && group.has_room() {
            carry_over_machine(pass, slot);
        }
    }
}

/// The machine keeps its image, so that is the image of the group's revision too.
pub fn carry_over_machine(pass: &mut Pass, slot: Slot) {
    let (group, machine) = (&pass.group, &pass.group[slot]);
    let [from, to] =
        [machine.revision(), group.record.revision()].map(|it| group.template_key(it, machine.member()));
    let image = group.record.image(&from).filter(|_| group.record.image(&to).is_none()).cloned();
    if group.health(&from.0) != group.health(&to.0) {
        probes::stop(pass, slot);
    }
    image.into_iter().for_each(|image| pass.group.record_mut().set_image(&to, image));
    pass.group.edit(slot, |machine| machine.carry_over(to.0));
    // Its probe goes on, and says nothing until its result changes.
    if pass.group[slot].observed.probe == Some(ProbeResult::Passed) {
        pass_trial(pass, slot);
    }
}
