//! The rule `proven-check`: only a machine can fail its check.

use reeve_model::ports::backend::InstanceState;
use reeve_model::ports::local::ProbeResult;

use super::rules::{Guard, Rule};
use crate::state::{Editor, Readiness, Slot};

pub fn probe_readiness(guard: Guard, probe: Option<&ProbeResult>) -> Readiness {
    match probe {
        None => Readiness::default(),
        Some(ProbeResult::Passed) => Readiness::Ready,
        Some(ProbeResult::Unknown(why)) if guard.enforces(Rule::ProvenCheck) => {
            Readiness::Unknown(format!("it cannot be checked: {why}").into())
        }
        Some(ProbeResult::Failed(output) | ProbeResult::Unknown(output)) => {
            Readiness::Unready(output.as_str().into())
        }
    }
}

/// Whether the machine has never been verified only for a check that may be wrong. It may be doing its work.
pub fn may_serve_unseen(group: &Editor, guard: Guard, slot: Slot) -> bool {
    let machine = &group[slot];
    // Until its change is given up, that holds for one that tries a change too.
    let is_current = !group.is_outdated(machine) && group.predecessor(slot).is_none();
    // See `a_member_that_fails_only_a_wrong_check_waits_for_the_one_before_it`.
    let may_count = is_current || machine.member().is_some();
    !machine.verified()
        && !machine.needs_repair()
        && !machine.is_forced()
        && (fails_unproven_check(group, guard, slot) || (may_count && fails_trial(group, guard, slot)))
}

fn fails_trial(group: &Editor, guard: Guard, slot: Slot) -> bool {
    let machine = &group[slot];
    // A superseded revision gets no more machines to end its trial with, so another revision's proof counts.
    let is_proven_elsewhere = || {
        let (health, mut known) = (group.health(machine.revision()), group.record.revisions().values());
        machine.revision() != group.record.revision()
            && known.any(|it| !it.is_on_trial() && it.health() == health)
    };
    group.is_on_trial(machine.revision())
        && !is_proven_elsewhere()
        && guard.enforces(Rule::ProvenCheck)
        && matches!(machine.observed.probe, Some(ProbeResult::Failed(_)))
        && machine.observed.state() == Some(InstanceState::Running)
}

/// Whether the machine fails a check that has never passed, and so is not condemned by it. One that
/// was launched to try a change, and has never been ready, goes with that change.
pub fn fails_unproven_check(group: &Editor, guard: Guard, slot: Slot) -> bool {
    let machine = &group[slot];
    let tries_a_change = || {
        group.record.stable().is_some_and(|it| it != machine.revision()) || group.predecessor(slot).is_some()
    };
    fails_trial(group, guard, slot) && (machine.served() || !tries_a_change())
}
