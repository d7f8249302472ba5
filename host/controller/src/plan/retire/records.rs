//! Taking a machine out of its group, and tidying up after it.

use reeve_model::event::EventKind;
use reeve_model::policy::DepartureReason;

use crate::guard::{self, Cause, Refusal};
use crate::plan::io::{Action, Lane};
use crate::plan::pass::Pass;
use crate::plan::{cancel, probes};
use crate::state::{Entry, Slot, Step};

/// Asks the guard to retire a machine. If it does, all that was under way for the machine ends.
pub fn retire(pass: &mut Pass, slot: Slot, cause: Cause) -> Result<(), Refusal> {
    let (reason, was_staying) = (pass.group[slot].reason(), pass.group[slot].is_staying());
    guard::retire(&mut pass.group, pass.guard, slot, cause)?;
    let mut announce =
        |message: &str, reason| pass.event(EventKind::Retired, Some(slot), message).reason = reason;
    match (cause, reason) {
        (Cause::NotStarted(due), _) => {
            announce(&format!("it has not started, and is no longer wanted ({due})"), None)
        }
        (Cause::NeverReady, _) => announce("it has never been ready, and is no longer needed", None),
        (Cause::Disrupted, Some(why)) => announce(&format!("its handlers are done ({why})"), reason),
        _ => {}
    }
    let departs_for = match (cause, reason) {
        (Cause::Lost, _) => DepartureReason::Lost,
        (Cause::Destroyed, _) => DepartureReason::Destroyed,
        (Cause::Disrupted, Some(reason)) if pass.group[slot].served() => reason.into(),
        _ => DepartureReason::LaunchFailed,
    };
    pass.group.edit(slot, |machine| machine.set_departure_reason(departs_for));
    if was_staying {
        leave_vacancy(pass, slot, &fate(&pass.group[slot], cause));
    }
    cancel::drop_as_successor(pass, slot);
    cancel::end_disruption(pass, slot);
    probes::stop(pass, slot);
    pass.group.observed_mut(slot).due = None;
    Ok(())
}

fn fate(machine: &Entry, cause: Cause) -> String {
    match cause {
        Cause::Lost => format!("lost: {}", machine.observed.cause_of_end()),
        Cause::LaunchRefused => "refused by the backend".into(),
        _ => "given up before it was ready".into(),
    }
}

/// A successor leaves none while its predecessor serves on.
fn leave_vacancy(pass: &mut Pass, slot: Slot, fate: &str) {
    if pass.group.predecessor(slot).is_none_or(|it| pass.group.disruption(it).step() != Step::Surge) {
        let vacancy = pass.group[slot].vacancy(fate);
        pass.group.record_mut().add_vacancy(vacancy);
    }
}

/// Stops counting on a new machine. One that has never served is simply retired; any other is
/// left to be repaired or removed through the handlers.
pub fn give_up_on(pass: &mut Pass, slot: Slot) {
    if retire(pass, slot, Cause::NeverReady).is_err() {
        cancel::drop_as_successor(pass, slot);
    }
}

/// Drops the record of a machine that has gone. If it shows up after all, it is retired on sight.
pub fn forget(pass: &mut Pass, slot: Slot) {
    let id = pass.group[slot].id().clone();
    pass.group.record_mut().remember_former(id);
    drop_record(pass, slot);
}

/// Lets a machine run on by itself. Its marks do not bring it back.
pub fn release(pass: &mut Pass, slot: Slot) {
    let id = pass.group[slot].id().clone();
    pass.group.record_mut().release(id);
    leave_vacancy(pass, slot, "released");
    cancel::drop_as_successor(pass, slot);
    drop_record(pass, slot);
}

pub fn drop_record(pass: &mut Pass, slot: Slot) {
    cancel::stop_chain(pass, slot);
    probes::stop(pass, slot);
    let id = pass.group[slot].id().clone();
    pass.group.record_mut().attach_log(&id, "");
    pass.group.remove(slot);
    pass.out.actions.extend([Lane::Backend, Lane::Node].map(|lane| Action::Stop(slot, lane)));
    pass.wake_now();
}
