//! Ending a disruption whose handlers are done: the machine is retired, or has been updated in place.

use reeve_model::event::EventKind;
use reeve_model::policy::{Checkpoint, Reason};
use reeve_model::status::HandlerState;

use super::handlers::ask_at;
use super::retag::want_tags_of;
use crate::guard::{self, Cause, Refusal};
use crate::plan::cancel::{cancel, end_disruption};
use crate::plan::notes::MachineWait;
use crate::plan::pass::Pass;
use crate::plan::{probes, retire, swarm};
use crate::state::{Machine, Method, NodeRecord, Slot};

pub fn finish(pass: &mut Pass, slot: Slot) {
    if pass.group.disruption(slot).method() == Method::InPlace {
        finish_in_place(pass, slot);
    } else if let Err(refusal) = finish_by_retiring(pass, slot) {
        refusal.until().into_iter().for_each(|until| pass.wake_at(until));
        pass.record_refusal(Some(slot), format!("not terminated yet: {refusal}"));
        pass.wait_on(slot, MachineWait::RetirementRefused(refusal));
    }
}

fn finish_by_retiring(pass: &mut Pass, slot: Slot) -> Result<(), Refusal> {
    // The handlers are asked for their last word only once the guard would agree.
    guard::check_spare(&pass.group, pass.guard, slot)?;
    if guard::must_wait_for_jobs(&pass.group, slot) {
        swarm::cordon(&mut pass.group, slot);
        let verdict = guard::check_jobs(&pass.group, slot);
        pass.out.wants_reading |= !matches!(verdict, Err(Refusal::Job { .. }));
        if let Err(refusal) = verdict {
            pass.wait_on(slot, MachineWait::Refused(refusal));
            return Ok(());
        }
    }
    if ask_at(pass, slot, Checkpoint::Terminate) {
        retire::retire(pass, slot, Cause::Disrupted)
    } else {
        Ok(())
    }
}

fn finish_in_place(pass: &mut Pass, slot: Slot) {
    pass.wake_now();
    let disruption = pass.group.disruption(slot);
    if disruption.chain().iter().any(|link| link.claimant() && link.progress() != HandlerState::Done) {
        pass.group.edit(slot, Machine::mark_dirty);
        return cancel(pass, slot, "a handler did not apply its fields, so the machine is dirty");
    }
    let revision = disruption.to().clone();
    let event =
        pass.event(EventKind::Updated, Some(slot), format!("updated in place to revision {revision}"));
    event.reason = Some(Reason::Update);
    end_disruption(pass, slot);
    pass.group.edit_node(slot, NodeRecord::uncordon);
    want_tags_of(pass, slot, &revision);
    pass.group.edit(slot, |machine| machine.finish_update(revision));
    let observed = pass.group.observed_mut(slot);
    (observed.was_ready, observed.due) = (false, None);
    probes::forget_readiness(pass, slot);
}
