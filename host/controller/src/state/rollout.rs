//! The part of a group's record that follows its rollouts: revisions, history, halts and sweeps.

use std::time::Duration;

use reeve_model::ids::{MachineId, Revision};
use reeve_model::spec::Health;
use reeve_model::status::{Failure, RolloutEntry, RolloutOutcome};
use reeve_model::time::Timestamp;

use super::health::KnownRevision;
use super::machines::Slot;
use super::record::GroupRecord;
use super::sweep::{Sweep, SweepChange};

/// How many rollouts the history keeps.
const HISTORY: usize = 10;
/// How much of a machine's log is stored with a failure.
const MAX_LOG: usize = 4 * 1024;

impl GroupRecord {
    pub fn stable(&self) -> Option<&Revision> {
        self.stable.as_ref()
    }

    pub fn halt(&self) -> Option<&Failure> {
        self.halt.as_ref()
    }

    pub fn undone(&self) -> Option<&Failure> {
        self.undone.as_ref()
    }

    /// The revision to fall back on, while the group's own has yet to prove itself.
    pub fn fallback(&self) -> Option<&Revision> {
        self.stable.as_ref().filter(|stable| **stable != self.revision)
    }

    /// Whether this is the revision of a rollout that is under way.
    pub fn is_rolling_out(&self, revision: &Revision) -> bool {
        *revision == self.revision && self.fallback().is_some()
    }

    /// How many machines get the new revision before the rollout holds, if it is to hold.
    pub fn canaries(&self) -> Option<u32> {
        let count = self.spec.disruption.canary.rounded_up(self.target);
        (count > 0 && !self.promoted && self.fallback().is_some()).then_some(count)
    }

    pub fn begin_rollout(&mut self, revision: Revision, changed: Vec<String>, applied_at: Timestamp) {
        self.conclude(RolloutOutcome::InProgress, RolloutOutcome::Superseded);
        let number = self.history.last().map_or(1, |entry| entry.number + 1);
        let health = &self.spec.health;
        let is_proven = !health.has_check() || self.revisions.values().any(|known| known.vouches_for(health));
        self.revisions.entry(revision.clone()).or_insert(KnownRevision::new(
            number,
            health.clone(),
            is_proven,
        ));
        let outcome = RolloutOutcome::InProgress;
        self.history.push(RolloutEntry {
            number,
            revision: revision.clone(),
            applied_at,
            changed,
            outcome,
            cause: None,
        });
        self.history.drain(..self.history.len().saturating_sub(HISTORY));
        (self.revision, self.promoted) = (revision, false);
    }

    pub fn promote(&mut self) {
        self.promoted = true;
    }

    /// The first revision at which a machine is verified is the first to fall back on.
    pub fn record_verified(&mut self, revision: Revision) {
        self.stable.get_or_insert(revision);
    }

    /// Counts a machine of this rollout that was verified and died soon after, if `counts`, and
    /// returns how many have.
    pub fn count_early_failure(&mut self, counts: bool) -> u32 {
        self.early_failures += u32::from(counts);
        self.early_failures
    }

    pub fn begin_halt(&mut self, failure: Failure) {
        if self.fallback().is_some() {
            // Launches go on at another revision, which has done nothing to be held back for.
            self.backoffs.clear();
            let last = self.history.last_mut().into_iter();
            last.for_each(|it| {
                (it.outcome, it.cause) = (RolloutOutcome::Halted, Some(failure.cause.clone()))
            });
        }
        self.halt = Some(failure);
    }

    pub fn end_halt(&mut self) {
        (self.halt, self.early_failures) = (None, 0);
        self.backoffs.clear();
        // Each placement is tried at once, and if it fails again, waits as if nothing had changed.
        self.shortages.retain(|shortage| !shortage.timer.wait.is_zero());
        self.shortages.iter_mut().for_each(|shortage| shortage.timer.wait = Duration::ZERO);
        if let Some(entry) = self.conclude(RolloutOutcome::Halted, RolloutOutcome::InProgress) {
            entry.cause = None;
        }
    }

    /// An undo of an undo leads back to what was applied.
    pub fn take_back(&mut self, to: &Revision) {
        match &self.taken_back {
            Some((applied, _)) if applied == to && *to != self.revision => self.taken_back = None,
            Some(_) => {}
            None => self.taken_back = Some((self.revision.clone(), self.spec.health.digest())),
        }
    }

    pub fn give_up_rollout(&mut self) {
        if self.fallback().is_some() {
            self.history.last_mut().into_iter().for_each(|entry| entry.outcome = RolloutOutcome::Undone);
        }
    }

    pub fn record_undone(&mut self, halt: Failure) {
        self.undone = Some(halt);
    }

    /// Says whether a rollout was in progress. A revision that no machine has is not yet stable.
    pub fn complete_rollout(&mut self, is_stable: bool) -> bool {
        if is_stable {
            self.stable = Some(self.revision.clone());
        }
        let completed = self.conclude(RolloutOutcome::InProgress, RolloutOutcome::Completed).is_some();
        if completed {
            self.early_failures = 0;
        }
        completed
    }

    /// Changes the outcome of the last rollout, if it is `from`.
    fn conclude(&mut self, from: RolloutOutcome, to: RolloutOutcome) -> Option<&mut RolloutEntry> {
        let entry = self.history.last_mut().filter(|entry| entry.outcome == from)?;
        entry.outcome = to;
        Some(entry)
    }

    pub fn revisions_mut(&mut self) -> impl Iterator<Item = (&Revision, &mut KnownRevision)> {
        self.revisions.iter_mut()
    }

    /// Ends the trial of a check that has passed, and says whether it had halted the group.
    pub fn pass_trial(&mut self, health: &Health) -> bool {
        let on_trial = self.revisions.values_mut().filter(|it| it.is_on_trial() && it.health == *health);
        on_trial.fold(false, |had_failed, known| {
            let has_failed = known.has_failed_trial();
            known.trial = None;
            had_failed || has_failed
        })
    }

    /// The health check before the one on trial.
    pub fn previous_check(&self) -> Option<&Health> {
        self.revisions.get(&self.revision).and_then(KnownRevision::previous)
    }

    /// Puts that check back into the spec, and says whether there is one.
    pub fn restore_previous_check(&mut self) -> bool {
        let Some(previous) = self.previous_check().cloned() else { return false };
        self.take_back(&self.revision.clone());
        self.spec.health = previous;
        true
    }

    /// The machines of the stored failures whose logs are yet to be read.
    pub fn missing_logs(&self) -> impl Iterator<Item = &MachineId> {
        let failures = self.halt.iter().chain(self.backoffs.values().map(|backoff| &backoff.last));
        failures.filter(|failure| failure.log.is_none()).flat_map(|failure| &failure.machine)
    }

    pub fn attach_log(&mut self, machine: &MachineId, log: &str) {
        let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG))..];
        let failures =
            self.halt.iter_mut().chain(self.backoffs.values_mut().map(|backoff| &mut backoff.last));
        for failure in failures.filter(|it| it.machine.as_ref() == Some(machine) && it.log.is_none()) {
            failure.log = Some(tail.to_owned());
        }
    }

    pub fn begin_sweep(&mut self, change: SweepChange) {
        self.sweeps.push_back(Sweep { change, next: Slot(0), end: self.next_slot });
    }

    pub fn is_restarting(&self) -> bool {
        self.sweeps.iter().any(|sweep| sweep.change == SweepChange::Restart)
    }

    /// The oldest sweep that has not ended.
    pub fn sweep(&self) -> Option<&Sweep> {
        self.sweeps.front()
    }

    pub fn pause_sweep(&mut self, next: Slot) {
        self.sweeps.front_mut().into_iter().for_each(|sweep| sweep.next = next);
    }

    pub fn end_sweep(&mut self) {
        self.sweeps.pop_front();
    }
}
