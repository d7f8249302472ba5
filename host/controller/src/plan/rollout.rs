//! The course of a rollout: a new revision, a halt, an undo, and its end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reeve_model::Table;
use reeve_model::event::EventKind;
use reeve_model::ids::{PolicyName, Revision};
use reeve_model::policy::Reason;
use reeve_model::spec::{OnRolloutFailure, UpdateMode};
use reeve_model::status::{Failure, HandlerState, RolloutEntry, RolloutOutcome};

use super::Pass;
use super::launch::{PERSISTENT_FAILURES, YOUNG};
use crate::state::{Entry, KnownRevision, Method, Retirement, Slot, Stage, Trial};

/// How many rollouts the history keeps.
const HISTORY: usize = 10;
/// A verified machine that stops being ready this soon after it got a new revision counts against
/// the rollout. It includes the time to start, which on EC2 is minutes.
const PROBATION: Duration = Duration::from_secs(600);
/// How much of a machine's log is stored with a failure.
const MAX_LOG: usize = 4 * 1024;
/// How many changed fields the history names for one rollout.
const MAX_CHANGED_FIELDS: usize = 32;

/// How a machine let the group down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    Refused,
    Lost,
    Unhealthy,
}

impl Pass<'_> {
    /// Draws the consequences for launches and the rollout. The machine itself is the caller's.
    pub(super) fn machine_failed(&mut self, slot: Slot, mishap: Mishap, cause: &str) {
        let (head, machine) = (&self.group.head, self.machine(slot));
        if !machine.is_staying() || head.destroying || self.is_observed() {
            return;
        }
        let verified = machine.verified;
        let is_new = machine.revision == head.revision && head.fallback().is_some();
        let age = self.now.wall.since(machine.launched_at);
        let died_young = mishap == Mishap::Lost && age < YOUNG && machine.launched_at <= self.now.wall;
        let failed_at = if mishap == Mishap::Lost { self.now.moment } else { machine.seen.readiness_since };
        let on_probation = failed_at.since(machine.seen.proving_since) < PROBATION;
        let predecessor = self.predecessor(slot);
        let by_choice = predecessor.is_some_and(|it| self.disruption(it).reason.is_voluntary());
        let already_halted = is_new && head.halt.is_some();
        let failure = self.failure(Some(slot), format!("{}: {cause}", machine.id));

        let mut failures = 0;
        if (!verified || died_young) && !already_halted {
            failures = self.count_failure(slot, failure.clone(), mishap == Mishap::Unhealthy);
        }
        if verified && is_new && on_probation {
            self.group.head.casualties += 1;
        }
        let halts = match mishap {
            Mishap::Refused => is_new && failures >= PERSISTENT_FAILURES,
            _ if verified => is_new && self.group.head.casualties >= PERSISTENT_FAILURES,
            _ => is_new || by_choice,
        };
        if halts {
            self.halt(failure);
        }
        if mishap == Mishap::Unhealthy && (predecessor.is_some() || (is_new && !verified)) {
            self.give_up_on(slot);
        }
    }

    /// Stops counting on a new machine. One that has never served is simply retired; any other is
    /// left to be repaired or removed through the handlers.
    pub(super) fn give_up_on(&mut self, slot: Slot) {
        let machine = self.machine(slot);
        let in_use = machine.served || self.may_have_work(machine);
        if in_use || machine.disruption.is_some() || self.guard.check_protection(machine).is_err() {
            return self.unlink(slot);
        }
        self.event(EventKind::Retired, Some(slot), "it has never been ready, and is no longer needed");
        self.retire(slot, Retirement { replaced_for: Some(Reason::Update), ..Retirement::default() });
    }

    pub(super) fn failure(&self, slot: Option<Slot>, cause: String) -> Failure {
        let machine = slot.map(|slot| self.machine(slot));
        let has_log = machine.is_some_and(|machine| machine.stage == Stage::Started);
        Failure {
            at: self.now.wall,
            cause,
            revision: self.group.head.revision.clone(),
            machine: machine.map(|machine| machine.id.clone()),
            policy: None,
            // `None` means that it is yet to be read.
            log: (!has_log).then(String::new),
        }
    }

    pub(super) fn attach_log(&mut self, slot: Slot, log: &str) {
        let id = Some(self.machine(slot).id.clone());
        let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG))..];
        for failure in self.group.head.failures_mut().filter(|it| it.machine == id && it.log.is_none()) {
            failure.log = Some(tail.to_owned());
        }
    }

    /// Stops the rollout. The first cause is the one that is kept.
    pub(super) fn halt(&mut self, failure: Failure) {
        if self.group.head.halt.is_some() {
            return;
        }
        let slot = failure.machine.as_ref().and_then(|id| self.group.machines.slot_of(id.as_str()));
        self.event(EventKind::Halted, slot, &failure.cause);
        let head = &mut self.group.head;
        if head.fallback().is_some() {
            // Launches go on at another revision, which has done nothing to be held back for.
            head.backoffs.clear();
            self.set_outcome(RolloutOutcome::Halted, Some(&failure.cause));
        }
        self.group.head.halt = Some(failure);
    }

    /// Gives everything that has failed another go.
    pub(super) fn clear_halt(&mut self) {
        let head = &mut self.group.head;
        (head.halt, head.casualties) = (None, 0);
        head.backoffs.clear();
        head.shortages.clear();
        if let Some(entry) = head.history.last_mut().filter(|entry| entry.outcome == RolloutOutcome::Halted) {
            (entry.outcome, entry.cause) = (RolloutOutcome::InProgress, None);
        }
        self.change_checks(|_, known| known.trial.iter_mut().for_each(|trial| trial.failed = false));
        for slot in self.group.machines.select(|machine| machine.disruption.is_some()) {
            self.edit_disruption(slot, |disruption| {
                let failed = disruption.chain.iter_mut().filter(|link| link.progress == HandlerState::Failed);
                failed.for_each(|link| link.settle(HandlerState::Waiting));
            });
        }
    }

    fn set_outcome(&mut self, outcome: RolloutOutcome, cause: Option<&str>) {
        if let Some(entry) = self.group.head.history.last_mut() {
            entry.outcome = outcome;
            entry.cause = cause.map(str::to_owned).or(entry.cause.take());
        }
    }

    /// Makes a revision, whose content is in `templates`, the one that machines should have.
    pub(super) fn roll_to(&mut self, revision: Revision) {
        let last = self.group.head.history.last().map(|entry| (entry.number, entry.outcome));
        if last.is_some_and(|(_, outcome)| outcome == RolloutOutcome::InProgress) {
            self.set_outcome(RolloutOutcome::Superseded, None);
        }
        let number = last.map_or(1, |(number, _)| number + 1);
        let changed = self.changed_fields(&self.group.head.revision, &revision);
        self.change_checks(|_, known| known.revert());
        let head = &mut self.group.head;
        let health = head.spec.health.clone();
        let proven =
            health.check.is_none() || head.revisions.values().any(|known| known.vouches_for(&health));
        let trial = (!proven).then(Trial::default);
        let known = KnownRevision { record: number, health, trial, unknown: Table::new() };
        head.revisions.entry(revision.clone()).or_insert(known);
        head.history.push(RolloutEntry {
            number,
            revision: revision.clone(),
            applied_at: self.now.wall,
            changed,
            outcome: RolloutOutcome::InProgress,
            cause: None,
        });
        head.history.drain(..head.history.len().saturating_sub(HISTORY));
        (head.revision, head.promoted) = (revision, false);
        let halted_by = head.halt.as_ref().and_then(|halt| halt.policy.clone());
        self.renew_guard();

        for slot in self.group.machines.select(|it| it.failed_by.is_some() && !self.is_outdated(it)) {
            self.edit(slot, |machine| machine.failed_by = None);
        }
        for slot in self.group.machines.select(|machine| machine.disruption.is_some()) {
            if halted_by.as_ref().is_some_and(|policy| self.abandon_update(slot, policy)) {
                continue;
            }
            let Some(disruption) = self.group.machines[slot].disruption.clone() else { continue };
            let successor =
                disruption.successor.as_ref().and_then(|id| self.group.machines.slot_of(id.as_str()));
            if let Some(successor) =
                successor.filter(|&it| !self.machine(it).served && !self.machine(it).seen.own)
            {
                self.give_up_on(successor);
            }
            let failed = disruption.chain.iter().any(|link| link.progress == HandlerState::Failed);
            if disruption.method != Method::Remove && !disruption.touched {
                self.cancel(slot, "the group has a new revision");
            } else if disruption.method == Method::InPlace && failed {
                self.cancel(slot, "its update in place failed, and the group has a new revision");
            }
        }
        self.clear_halt();
    }

    /// Keeps a machine whose replacement has been undone, rather than have a handler that failed it
    /// run again. Its successor is then one too many. Says whether this is such a machine.
    pub(super) fn abandon_update(&mut self, slot: Slot, failed: &PolicyName) -> bool {
        let machine = self.machine(slot);
        let Some(disruption) = machine.disruption.as_deref() else { return false };
        let is_undone = disruption.reason == Reason::Update && !self.is_outdated(machine);
        let needs_it = disruption.chain.iter().any(|link| link.policy == *failed && !link.is_finished());
        if !is_undone || !needs_it || disruption.method != Method::Replace {
            return false;
        }
        let successor = disruption.successor.as_ref().and_then(|id| self.group.machines.slot_of(id.as_str()));
        self.cancel(slot, &format!("handler {failed} failed the update, which is undone"));
        if let Some(successor) = successor.filter(|&it| self.is_outdated(self.machine(it))) {
            self.edit(successor, |machine| machine.failed_by = Some(Box::new(failed.clone())));
        }
        true
    }

    /// The fields that differ for any member.
    fn changed_fields(&self, from: &Revision, to: &Revision) -> Vec<String> {
        let members = self.group.head.spec.members.iter().map(Some).chain([None]);
        let changes = members.filter_map(|member| self.group.changes(from, to, member)).flatten();
        changes
            .map(|change| change.field)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(MAX_CHANGED_FIELDS)
            .collect()
    }

    /// The revision that `undo` goes back to: the last that proved itself, else the last that has not failed.
    pub(super) fn undo_revision(&self) -> Option<Revision> {
        let head = &self.group.head;
        let last = |outcome| {
            head.history.iter().rev().find(|it| it.revision != head.revision && it.outcome == outcome)
        };
        let earlier = last(RolloutOutcome::Completed).or(last(RolloutOutcome::Superseded));
        let fallback = head.fallback().or(earlier.map(|entry| &entry.revision));
        fallback.filter(|revision| self.group.templates.contains_key(*revision)).cloned()
    }

    /// The revision keeps the health check that it last had. The file's may be what failed, or may
    /// look for something that only the undone revision offers, and would condemn every machine.
    pub(super) fn undo(&mut self, revision: Revision) {
        let message = format!("going back from revision {} to {revision}", self.group.head.revision);
        self.event(EventKind::Undone, None, message);
        if self.group.head.fallback().is_some() {
            self.set_outcome(RolloutOutcome::Undone, None);
        }
        self.roll_to(revision);
        // It has run here before, so it needs no canary.
        self.group.head.promoted = true;
    }

    pub(super) fn advance_rollout(&mut self) {
        let machines = &self.group.machines;
        for failure in self.group.head.failures_mut().filter(|failure| failure.log.is_none()) {
            if failure.machine.as_ref().is_none_or(|id| machines.find(id).is_none()) {
                failure.log = Some(String::new());
            }
        }
        let head = &self.group.head;
        let automatic = head.spec.disruption.on_failure == OnRolloutFailure::Undo;
        if let Some(halt) = head.halt.clone().filter(|halt| automatic && halt.log.is_some() && !head.paused) {
            let revision = self.undo_revision().filter(|_| head.fallback().is_some());
            if head.revisions[&head.revision].has_failed_trial() && self.undo_check() {
                self.group.head.undone = Some(halt);
            } else if let Some(revision) = revision {
                self.undo(revision);
                self.group.head.undone = Some(halt);
            }
        }
        self.carry_over();
    }

    /// Gives the group's revision to machines for which it changes nothing, as when only another
    /// member's overrides differ.
    pub(super) fn carry_over(&mut self) {
        let revision = self.group.head.revision.clone();
        let mut same = BTreeMap::new();
        for slot in self
            .group
            .machines
            .select(|it| it.revision != revision && it.is_undisturbed() && it.stage == Stage::Started)
        {
            let machine = self.machine(slot);
            let unchanged =
                *same.entry((machine.revision.clone(), machine.member.clone())).or_insert_with(|| {
                    self.group
                        .changes(&machine.revision, &revision, machine.member.as_ref())
                        .is_some_and(|it| it.is_empty())
                });
            if unchanged && self.group.machines.has_room() {
                if self.group.health(&machine.revision) != self.group.health(&revision) {
                    self.stop_probe(slot);
                }
                self.edit(slot, |machine| machine.revision = revision.clone());
            }
        }
    }

    pub(super) fn is_outdated(&self, machine: &Entry) -> bool {
        machine.dirty || machine.revision != self.group.head.revision
    }

    /// Whether the machine is to be disrupted for its revision.
    pub(super) fn needs_update(&self, machine: &Entry) -> bool {
        machine.dirty
            || (self.is_outdated(machine)
                && self.group.head.spec.disruption.update_mode != UpdateMode::OnReplace)
    }

    /// Records the end of the rollout. Called when the group has converged.
    pub(super) fn complete_rollout(&mut self) {
        let revision = self.group.head.revision.clone();
        if self.group.head.stable.as_ref() != Some(&revision)
            && self.group.machines.values().any(|it| it.revision == revision)
        {
            self.group.head.stable = Some(revision.clone());
        }
        if self.group.head.history.last().is_some_and(|entry| entry.outcome == RolloutOutcome::InProgress) {
            self.set_outcome(RolloutOutcome::Completed, None);
            self.event(EventKind::Completed, None, format!("steady at revision {revision}"));
            self.group.head.casualties = 0;
        }
    }

    /// Drops the revisions that nothing refers to any more.
    pub(super) fn prune_revisions(&mut self) {
        let head = &self.group.head;
        let named = |revision: &Revision| {
            head.stable.as_ref() == Some(revision) || head.history.iter().any(|it| it.revision == *revision)
        };
        let used = |revision: &Revision| {
            let uses = |it: &Entry| {
                it.revision == *revision || it.disruption.as_ref().is_some_and(|it| it.to == *revision)
            };
            self.group.machines.values().any(uses)
        };
        let unused: Vec<_> = head.revisions.keys().filter(|it| !named(it) && !used(it)).cloned().collect();
        for revision in unused {
            self.group.head.revisions.remove(&revision);
            self.group.templates.remove(&revision);
            self.group.memory.labels.retain(|(of, _), _| *of != revision);
        }
    }

    /// Why a voluntary disruption of this machine may not go on, and whether that blocks the group.
    pub(super) fn hold_on(&self, machine: &Entry, reason: Reason) -> Option<(&str, bool)> {
        let head = &self.group.head;
        // Shrinking does not depend on the revision, but it does go through the handlers.
        let halted =
            head.halt.as_ref().is_some_and(|halt| reason != Reason::ScaleIn || halt.policy.is_some());
        match () {
            () if self.hold.is_some() => self.hold.as_deref().map(|hold| (hold, true)),
            () if machine.is_forced() => None,
            // With no rollout under way, `undo` would leave a revision that has done nothing wrong.
            () if halted && head.fallback().is_none() => {
                Some(("disruptions are halted: `reeve rollout retry` ends that", true))
            }
            () if halted => Some(("the rollout is halted: `reeve rollout retry` or `undo` ends that", true)),
            () if head.paused => Some(("the group is paused: `reeve rollout resume` ends that", false)),
            () => None,
        }
    }
}
