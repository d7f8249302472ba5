//! Taking each disruption through its steps: surge, hand-over, closing and chain.

use reeve_model::policy::{Checkpoint, Ordering, OwnMachine, Reason};
use reeve_model::status::HandlerState;

use super::assess::assess;
use super::call_off::keep_for_work;
use super::candidates::Candidate;
use super::finish::finish;
use super::handlers::{UpdateChain, ask_at};
use super::repair::wait_for_consent;
use crate::guard::{self, Refusal};
use crate::plan::cancel::cancel;
use crate::plan::hand_over::hand_over;
use crate::plan::notes::MachineWait;
use crate::plan::pass::Pass;
use crate::plan::{chain, rollout};
use crate::state::{Slot, Step};

/// Moves on the machines whose successors have proved themselves. The room that a successor
/// makes is its predecessor's, and a machine behind it in the queue must not take it first.
pub fn end_surges(pass: &mut Pass) {
    for slot in pass.group.disrupted() {
        let (group, machine) = (&pass.group, &pass.group[slot]);
        let has_surged = machine.disruption().is_some_and(|it| it.step() == Step::Surge)
            && group.successor(slot).is_some_and(|successor| group[successor].is_in_service());
        if has_surged && !machine.observed.own && group.has_room() && pass.poll_handler_time() {
            advance(pass, slot, None);
        }
    }
}

/// The first machine has its turn however long handlers have taken, so that a queue cannot starve it.
pub fn advance_all(pass: &mut Pass, ordering: Option<&Ordering>) {
    let (mut slots, first) =
        (pass.group.disrupted(), std::mem::take(&mut pass.group.memory_mut().next_to_advance));
    let start = slots.partition_point(|slot| *slot < first);
    slots.rotate_left(start);
    let mut left_waiting = None;
    for (turn, slot) in slots.into_iter().enumerate() {
        // Retiring one machine can call off the disruption of another.
        if pass.group[slot].disruption().is_none() || !pass.group.has_room() {
            continue;
        }
        if (turn == 0 && !pass.is_hurried()) || pass.poll_handler_time() {
            advance(pass, slot, ordering);
        } else {
            left_waiting.get_or_insert(slot);
            pass.wait_on(slot, MachineWait::Turn);
        }
    }
    pass.group.memory_mut().next_to_advance = left_waiting.unwrap_or_default();
}

fn advance(pass: &mut Pass, slot: Slot, ordering: Option<&Ordering>) {
    let (machine, disruption) = (&pass.group[slot], pass.group.disruption(slot));
    let (is_urgent, is_own) = (machine.is_urgent(), machine.observed.own);
    let (step, is_provisional) = (disruption.step(), disruption.provisional());
    if let Err(refusal) = guard::check_protection(pass.guard, machine) {
        return pass.block_on(slot, MachineWait::DisruptionRefused(refusal));
    }
    if let Some(hold) = rollout::hold(pass, machine, disruption.reason()).filter(|_| !is_urgent) {
        return pass.notes.hold(hold);
    }
    let is_exempt = is_own && ordering.is_some_and(|it| it.own_machine == OwnMachine::Exempt);
    if is_exempt && !is_urgent && !disruption.touched() {
        pass.wake_now();
        return cancel(pass, slot, "the leader runs on it, and it is exempt");
    }
    if step == Step::Surge
        && let Err(refusal) = guard::check_surge_end(&pass.group, pass.guard, slot)
    {
        return wait_on_guard(pass, slot, refusal);
    }
    if is_provisional && wait_for_consent(pass, slot) {
        return;
    }
    if is_provisional && pass.missing_policy.is_none() {
        let whole = assess(pass, Candidate { slot, reason: Reason::Unhealthy }, true).draft.chain().clone();
        pass.group.edit_disruption(slot, |disruption| disruption.complete_chain(whole));
    }
    if is_own {
        if is_urgent || ordering.is_some() {
            hand_over(pass, slot, ordering);
        }
        return;
    }
    if step == Step::Closing {
        // Its node may have work, which only a repair that has been earned may stop.
        if is_urgent {
            pass.wake_now();
            return cancel(pass, slot, "it is unhealthy, and is left to repair");
        }
        if guard::shows_work(&pass.group, pass.guard, slot) {
            return keep_for_work(pass, slot);
        }
        pass.out.wants_reading = true;
    }
    if !renew_consent(pass, slot) {
        return;
    }
    match guard::start_chain(&mut pass.group, pass.guard, slot) {
        Err(refusal) => wait_on_guard(pass, slot, refusal),
        Ok(()) if chain::run(pass, &UpdateChain, slot) => finish(pass, slot),
        Ok(()) => {}
    }
}

/// A successor, a pause or a halt may have outlasted the hours in which the handlers agreed. So
/// they are asked again before the first of them acts.
fn renew_consent(pass: &mut Pass, slot: Slot) -> bool {
    let disruption = pass.group.disruption(slot);
    let has_begun = disruption.chain().iter().any(|link| {
        matches!(link.progress(), HandlerState::Pending | HandlerState::Done | HandlerState::Failed)
    });
    let is_fresh = disruption.started_at() == pass.now.wall || disruption.step() == Step::Closing;
    has_begun || disruption.touched() || is_fresh || ask_at(pass, slot, Checkpoint::Start)
}

fn wait_on_guard(pass: &mut Pass, slot: Slot, refusal: Refusal) {
    refusal.until().into_iter().for_each(|until| pass.wake_at(until));
    let wait =
        if refusal == Refusal::MayHaveWork { MachineWait::Closing } else { MachineWait::Refused(refusal) };
    pass.wait_on(slot, wait);
}
