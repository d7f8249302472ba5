//! Halting a group, and what holds its voluntary disruptions.

use reeve_model::event::EventKind;
use reeve_model::ids::Revision;
use reeve_model::policy::Reason;
use reeve_model::status::Failure;

use crate::plan::notes::{Hold, Unsettled};
use crate::plan::pass::Pass;
use crate::plan::probes;
use crate::state::{Entry, KnownRevision, Slot, Stage, SweepChange};

/// Why a voluntary disruption of this machine may neither begin nor go on.
pub fn hold(pass: &Pass, machine: &Entry, reason: Reason) -> Option<Hold> {
    let record = &pass.group.record;
    // Shrinking does not depend on the revision, but it does go through the handlers.
    let is_halted = record.halt().is_some_and(|halt| reason != Reason::ScaleIn || halt.policy.is_some());
    match &pass.missing_policy {
        Some(missing) => Some(Hold::MissingPolicy(missing.clone())),
        None if machine.is_forced() => None,
        None if is_halted => Some(Hold::Halted { can_undo: record.fallback().is_some() }),
        None => record.paused().then_some(Hold::Paused),
    }
}

/// Why none may begin. One that has begun goes on, so that no node is left half drained.
pub fn earlier_group(pass: &Pass) -> Option<Hold> {
    let record = &pass.group.record;
    let earlier = record.spec().after.iter().filter_map(|name| pass.cluster.unsettled.get(name));
    // An undo waits only for what ends by itself, or a release of both groups could not be taken back.
    let holds = |(_, why): &&(_, Unsettled)| record.taken_back().is_none() || *why == Unsettled::Busy;
    earlier.flatten().find(holds).map(|(name, why)| Hold::After(name.clone(), *why))
}

pub fn failure(pass: &Pass, slot: Option<Slot>, cause: String) -> Failure {
    let machine = slot.map(|slot| &pass.group[slot]);
    let has_log = machine.is_some_and(|machine| machine.stage() == Stage::Started);
    Failure {
        at: pass.now.wall,
        cause,
        revision: pass.group.record.revision().clone(),
        machine: machine.map(|machine| machine.id().clone()),
        policy: None,
        // `None` means that it is yet to be read.
        log: (!has_log).then(String::new),
    }
}

/// Stops the rollout. The first cause is the one that is kept.
pub fn halt(pass: &mut Pass, failure: Failure) {
    if pass.group.record.halt().is_none() {
        let slot = failure.machine.as_ref().and_then(|id| pass.group.machines.slot_of(id.as_str()));
        pass.event(EventKind::Halted, slot, &failure.cause);
        pass.group.record_mut().begin_halt(failure);
    }
}

/// Gives everything that has failed another go.
pub fn clear_halt(pass: &mut Pass) {
    pass.group.record_mut().end_halt();
    change_checks(pass, |_, known| known.retry_trial());
    pass.group.memory_mut().crash_loops.clear();
    pass.group.memory_mut().avoided.clear();
    pass.group.record_mut().begin_sweep(SweepChange::RetryHandlers);
}

/// Changes the health checks that revisions are held to, and probes their machines afresh.
pub fn change_checks(pass: &mut Pass, mut change: impl FnMut(&Revision, &mut KnownRevision)) {
    let mut changed = Vec::new();
    for (revision, known) in pass.group.record_mut().revisions_mut() {
        let before = known.in_force().clone();
        change(revision, known);
        changed.extend((*known.in_force() != before).then(|| revision.clone()));
    }
    if changed.is_empty() {
        return;
    }
    for slot in pass.group.machines.select(|it| changed.contains(pass.group.judged_as(it.revision()))) {
        probes::stop(pass, slot);
        let (now, observed) = (pass.now.moment, pass.group.observed_mut(slot));
        observed.proving_since = now;
        // The rest of this pass must not hold the old check's failure against it.
        if observed.is_unready() && !observed.unhealthy {
            observed.readiness_since = now;
        }
    }
}
