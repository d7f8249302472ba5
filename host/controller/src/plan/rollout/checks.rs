//! Changing a group's health check. A new one is on trial until it has passed for some machine.

use std::time::Duration;

use reeve_model::event::EventKind;

use super::halt::{change_checks, clear_halt, failure, halt};
use crate::plan::pass::Pass;
use crate::state::Slot;

/// Machines that work pass a right check at once, so it gets no longer than this.
pub const LONGEST_TRIAL: Duration = Duration::from_secs(10);

/// Holds the machines of the group's revision to the group's health check, and with them those
/// whose own check has never passed.
pub fn apply_check(pass: &mut Pass) {
    let (current, health) = (pass.group.record.revision().clone(), pass.group.record.spec().health.clone());
    change_checks(pass, |revision, known| {
        if (*revision == current || known.is_on_trial()) && *known.health() != health {
            known.set_health(health.clone());
        }
    });
    // No machine of a superseded revision may ever pass it, and its trial would have no end.
    let record = &pass.group.record;
    if !pass.group.is_on_trial(&current)
        && record.revisions().values().any(|it| it.is_on_trial() && *it.health() == health)
    {
        pass.group.record_mut().pass_trial(&health);
    }
}

/// Ends the trial of the check that a machine has just passed.
pub fn pass_trial(pass: &mut Pass, slot: Slot) {
    let revision = pass.group[slot].revision();
    if !pass.group.is_on_trial(revision) {
        return;
    }
    let health = pass.group.health(revision).clone();
    if pass.group.record_mut().pass_trial(&health) {
        pass.event(EventKind::Ready, Some(slot), "the health check has passed after all");
        clear_halt(pass);
        // The others ran out of time for a check that was not believed, and their probes may lag.
        for slot in pass.group.machines.select(|it| !it.verified() && !it.observed.unhealthy) {
            pass.group.observed_mut(slot).proving_since = pass.now.moment;
        }
    }
}

/// Halts the group because its check has passed for no machine.
pub fn fail_trial(pass: &mut Pass, slot: Slot, detail: &str) {
    let (record, machine) = (&pass.group.record, &pass.group[slot]);
    let revision = record.revision().clone();
    let has_previous = record.revisions()[&revision].previous().is_some();
    if *pass.group.judged_as(machine.revision()) != revision || (record.halt().is_some() && !has_previous) {
        return;
    }
    let way_out = match has_previous {
        true => "the one before is in force again; correct [health], or run `reeve rollout undo`",
        false => "correct the file, or run `reeve machine replace --force ID`",
    };
    let cause = format!("the health check has passed for no machine ({way_out}): {}: {detail}", machine.id());
    halt(pass, failure(pass, Some(slot), cause));
    change_checks(pass, |of, known| {
        if *of == revision {
            known.fail_trial();
        }
    });
    pass.wake_now();
}

/// Goes back to the health check before the one on trial, and says whether there was one.
pub fn undo_check(pass: &mut Pass) -> bool {
    let has_previous = pass.group.record_mut().restore_previous_check();
    if has_previous {
        pass.event(EventKind::Undone, None, "going back to the health check before");
        change_checks(pass, |_, known| known.revert());
        clear_halt(pass);
    }
    has_previous
}
