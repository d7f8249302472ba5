//! What a disruption makes of its chain: the checkpoints at which handlers may defer, the budget
//! that a drain or an update in place needs, and a handler's failure.

use reeve_model::effect::EffectResult;
use reeve_model::event::{EventKind, PolicyAnswer};
use reeve_model::policy::{Answer, Checkpoint, Kind, Question, Stance};
use reeve_model::spec::UpdateMode;
use reeve_model::status::{Failure, HandlerState};

use super::assess::DEFAULT_DEFERRAL;
use crate::guard::{self, Refusal};
use crate::plan::cancel::cancel;
use crate::plan::notes::MachineWait;
use crate::plan::pass::Pass;
use crate::plan::{chain, policies, rollout};
use crate::state::{Deferral, Disruption, Editor, Link, Machine, Slot};

/// A handler's run of deferrals is one event, however many machines it puts off.
pub const DEFERRAL_SUBJECT: &str = "deferral";

pub struct UpdateChain;

impl chain::Owner for UpdateChain {
    fn admit(&self, pass: &mut Pass, slot: Slot, link: &Link) -> bool {
        if !link.claimant() {
            return true;
        }
        if link.progress() == HandlerState::Waiting && !ask_at(pass, slot, Checkpoint::InPlace) {
            return false;
        }
        let verdict = guard::withdraw(&mut pass.group, pass.guard, slot);
        note_take_out(pass, slot, verdict)
    }

    fn question(&self, group: &Editor, slot: Slot, results: Vec<EffectResult>) -> Question {
        Question::Handle {
            disruption: policies::disruption_snapshot(group, slot, group.disruption(slot)),
            results,
        }
    }

    fn record_effects(&self, group: &mut Editor, slot: Slot, link: &Link) {
        group.edit_disruption(slot, Disruption::record_effects);
        if link.claimant() {
            group.edit(slot, Machine::mark_dirty);
            group.edit_disruption(slot, Disruption::charge);
        }
    }

    fn drain(&self, pass: &mut Pass, slot: Slot, has_begun: bool) -> bool {
        if !has_begun && !ask_at(pass, slot, Checkpoint::Drain) {
            return false;
        }
        let verdict = guard::drain(&mut pass.group, pass.guard, slot);
        note_take_out(pass, slot, verdict)
    }

    /// A handler can hardly work on a machine that does not, and its failure must not keep that machine.
    /// While most fail together, the cause may be one that fails the handler too, and will pass.
    fn excuse(&self, group: &Editor, slot: Slot) -> Option<&'static str> {
        if !group[slot].is_urgent() {
            return None;
        }
        let is_shared = (group.counts().failing > 1 && group.counts().is_mostly_failing())
            || guard::may_be_recovering(group, slot);
        let is_outlasted = group.successor(slot).is_some_and(|successor| group[successor].is_in_service());
        let is_own_fault = group[slot].observed.unhealthy && (is_outlasted || !is_shared);
        (group[slot].interrupted() || is_own_fault).then_some("the machine is unhealthy")
    }

    fn fail(&self, pass: &mut Pass, slot: Slot, link: &Link, message: &str) {
        let (name, record) = (link.policy(), &pass.group.record);
        // An update to a revision that has been given up says nothing against the present one.
        let is_superseded = link.claimant() && pass.group.disruption(slot).to() != record.revision();
        // Where replacing is ruled out, the disruption stays, so that the handler can be retried.
        let retries = record.spec().disruption.update_mode == UpdateMode::InPlace && !is_superseded;
        if rollout::abandon_update(pass, slot, name) {
            return pass.wake_now();
        }
        if !is_superseded {
            let cause = format!("handler {name} failed on {}: {message}", pass.group[slot].id());
            rollout::halt(
                pass,
                Failure { policy: Some(name.clone()), ..rollout::failure(pass, Some(slot), cause) },
            );
            pass.block_on(slot, MachineWait::HandlerFailed(name.clone(), message.to_owned()));
        }
        if link.claimant() && !retries {
            pass.group.edit(slot, Machine::mark_dirty);
            cancel(pass, slot, "its update in place failed, so it is dirty and will be replaced");
        }
    }
}

/// Says whether the guard lets a handler take the machine out of service, and notes it if not.
fn note_take_out(pass: &mut Pass, slot: Slot, verdict: Result<(), Refusal>) -> bool {
    let Err(refusal) = verdict else { return true };
    refusal.until().into_iter().for_each(|until| pass.wake_at(until));
    if matches!(refusal, Refusal::Polled(_) | Refusal::Draining { .. }) {
        pass.wait_on(slot, MachineWait::Refused(refusal));
        return false;
    }
    pass.record_refusal(Some(slot), format!("not taken out of service yet: {refusal}"));
    let is_for_replicas = matches!(refusal, Refusal::ReplicasMoving { .. });
    pass.wait_on(
        slot,
        if is_for_replicas { MachineWait::Refused(refusal) } else { MachineWait::TakeOutRefused(refusal) },
    );
    false
}

/// Asks the handlers of a machine's chain again, before a step that cannot be undone, and says
/// whether all agree.
pub fn ask_at(pass: &mut Pass, slot: Slot, checkpoint: Checkpoint) -> bool {
    if pass.group[slot].is_urgent() || pass.group[slot].is_forced() {
        return true;
    }
    if poll_deferral(pass, slot) {
        return false;
    }
    let disruption = pass.group.disruption(slot).clone();
    let snapshot = policies::disruption_snapshot(&pass.group, slot, &disruption);
    for link in disruption.chain().iter().filter(|link| link.progress() != HandlerState::Skipped) {
        let Some(handler) = pass.group.memory.policies.handler(Kind::Update, link.policy()) else { continue };
        let question = Question::Assess { disruption: snapshot.clone(), checkpoint };
        match policies::call(pass, &handler, Some(slot), None, question) {
            Ok(reply) if reply.answer == Answer::Assess(Stance::Defer) => {
                let until = pass.now.moment + policies::requested_wait(&reply, DEFAULT_DEFERRAL);
                let (answer, policy) = (handler.answered("defer", &reply.message), link.policy().clone());
                let deferral =
                    Deferral { policy, until, checkpoint: Some(checkpoint), message: reply.message };
                defer(pass, slot, deferral, vec![answer]);
                return false;
            }
            Err(failure) if handler.blocks() => {
                pass.block_on(slot, MachineWait::Policy(failure));
                return false;
            }
            Ok(_) | Err(_) => {}
        }
    }
    true
}

pub fn defer(pass: &mut Pass, slot: Slot, deferral: Deferral, answers: Vec<PolicyAnswer>) {
    let deferring: Vec<_> =
        answers.iter().filter(|it| it.answer == "defer").map(|it| it.policy.as_str()).collect();
    if pass.update_message(DEFERRAL_SUBJECT, &deferring.join(" ")) {
        pass.event(EventKind::Decision, Some(slot), deferral.to_string()).answers = answers;
    }
    pass.group.observed_mut(slot).deferral = Some(Box::new(deferral));
    poll_deferral(pass, slot);
}

/// Says whether a handler's "not now" still stands. If so, it notes that.
pub fn poll_deferral(pass: &mut Pass, slot: Slot) -> bool {
    let Some(deferral) = pass.group.observed_mut(slot).deferral.take() else { return false };
    if pass.poll_timer(deferral.until) || pass.group[slot].is_forced() {
        return false;
    }
    pass.wait_on(slot, MachineWait::Deferred(Deferral::clone(&deferral)));
    pass.group.observed_mut(slot).deferral = Some(deferral);
    true
}
