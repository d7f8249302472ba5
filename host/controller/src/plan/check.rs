//! Changing a group's health check. A new one is on trial until it has passed for some machine.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ids::Revision;
use reeve_model::ports::backend::InstanceState;
use reeve_model::ports::local::ProbeResult;

use super::Pass;
use crate::guard::Rule;
use crate::state::{Entry, KnownRevision, Readiness, Slot, Trial};

/// Machines that work pass a right check at once, so it gets no longer than this.
pub const LONGEST_TRIAL: Duration = Duration::from_secs(10);

impl Pass<'_> {
    /// Holds the machines of the group's revision to the group's health check, and with them those
    /// whose own check has never passed.
    pub(super) fn hold_to_health(&mut self) {
        let (current, health) = (self.group.head.revision.clone(), self.group.head.spec.health.clone());
        self.change_checks(|revision, known| {
            if (*revision == current || known.is_on_trial()) && known.health != health {
                known.set_health(health.clone());
            }
        });
    }

    /// Changes what revisions are held to, and probes their machines afresh.
    pub(super) fn change_checks(&mut self, mut change: impl FnMut(&Revision, &mut KnownRevision)) {
        let mut changed = Vec::new();
        for (revision, known) in &mut self.group.head.revisions {
            let before = known.in_force().clone();
            change(revision, known);
            changed.extend((*known.in_force() != before).then(|| revision.clone()));
        }
        if changed.is_empty() {
            return;
        }
        for slot in self.group.machines.select(|it| changed.contains(self.group.judged_as(&it.revision))) {
            self.stop_probe(slot);
            self.seen(slot).proving_since = self.now.moment;
        }
    }

    /// Ends the trial of the check that a machine has just passed.
    pub(super) fn check_passed(&mut self, slot: Slot) {
        let revision = &self.machine(slot).revision;
        if !self.group.is_on_trial(revision) {
            return;
        }
        let (health, mut had_failed) = (self.group.health(revision).clone(), false);
        for known in
            self.group.head.revisions.values_mut().filter(|it| it.is_on_trial() && it.health == health)
        {
            had_failed |= known.has_failed_trial();
            known.trial = None;
        }
        if had_failed {
            self.event(EventKind::Ready, Some(slot), "the health check has passed after all");
            self.clear_halt();
        }
    }

    /// Whether nothing speaks against the machine but a check that has never passed. One that was
    /// launched to try a change, and has never been ready, goes with that change.
    pub(super) fn fails_only_a_trial(&self, slot: Slot) -> bool {
        let (machine, head): (&Entry, _) = (self.machine(slot), &self.group.head);
        let is_new = machine.revision == head.revision && head.fallback().is_some();
        self.group.is_on_trial(&machine.revision)
            && self.guard.enforces(Rule::ProvenCheck)
            && matches!(machine.seen.probe, Some(ProbeResult::Failed(_)))
            && machine.seen.state() == Some(InstanceState::Running)
            && !matches!(self.node_readiness(machine), Readiness::Unready(_))
            && (machine.served || !(is_new || self.predecessor(slot).is_some()))
    }

    /// Halts the group because its check has passed for no machine.
    pub(super) fn fail_trial(&mut self, slot: Slot, detail: &str) {
        let (head, machine) = (&self.group.head, self.machine(slot));
        let revision = head.revision.clone();
        let has_previous = head.revisions[&revision].previous().is_some();
        if *self.group.judged_as(&machine.revision) != revision || (head.halt.is_some() && !has_previous) {
            return;
        }
        let way_out = match has_previous {
            true => "the one before is in force again; correct [health], or run `reeve rollout undo`",
            false => "correct the file, or run `reeve machine replace --force ID`",
        };
        let cause =
            format!("the health check has passed for no machine ({way_out}): {}: {detail}", machine.id);
        self.halt(self.failure(Some(slot), cause));
        self.change_checks(|of, known| {
            if let Some(Trial { failed, .. }) = known.trial.as_mut().filter(|_| *of == revision) {
                *failed = true;
            }
        });
        self.wake_in(Duration::ZERO);
    }

    /// Goes back to the health check before the one on trial, and says whether there was one.
    pub(super) fn undo_check(&mut self) -> bool {
        let head = &mut self.group.head;
        let Some(previous) = head.revisions.get(&head.revision).and_then(KnownRevision::previous) else {
            return false;
        };
        head.spec.health = previous.clone();
        self.event(EventKind::Undone, None, "going back to the health check before");
        self.change_checks(|_, known| known.revert());
        self.clear_halt();
        true
    }
}
