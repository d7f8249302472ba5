//! Making a change to all machines, in as many commits as that takes.
//!
//! A sweep stops only when the commit is full, and a full commit begins and advances no disruption.
//! So none goes on as if the change had not been made.
//! See `a_large_broken_rollout_undoes_itself_and_notices_losses`.

use reeve_model::ids::PolicyName;
use reeve_model::status::HandlerState;

use super::pass::Pass;
use super::{chain, rollout};
use crate::state::{Chain, Editor, Requested, Slot, Step, Sweep, SweepChange};

pub fn resume(pass: &mut Pass) {
    while let Some(Sweep { change, next, end }) = pass.group.record.sweep().cloned() {
        let machines = pass.group.machines.range(next, end);
        let concerned = machines.filter(|(_, it)| match change {
            SweepChange::Restart => it.is_live() && it.requested().is_none(),
            _ => it.chain().is_some() || it.failed_by().is_some(),
        });
        for slot in concerned.map(|(slot, _)| slot).collect::<Vec<_>>() {
            if !pass.group.has_room() {
                return pass.group.record_mut().pause_sweep(slot);
            }
            change_machine(pass, slot, &change);
        }
        pass.group.record_mut().end_sweep();
    }
}

fn change_machine(pass: &mut Pass, slot: Slot, change: &SweepChange) {
    match change {
        SweepChange::Revision { halted_by } => rollout::reconsider(pass, slot, halted_by.as_ref()),
        SweepChange::RetryHandlers => pass.group.edit(slot, |it| it.edit_chain(Chain::retry_failed)),
        SweepChange::Restart => pass.group.edit(slot, |it| it.set_requested(Some(Requested::Replacement))),
        SweepChange::Skip(policy) => {
            if let Some(index) = waits_on_handler(&pass.group, slot, policy) {
                chain::settle(pass, slot, index, HandlerState::Skipped, "skipped by the operator");
                pass.group.observed_mut(slot).deferral = None;
            }
        }
        SweepChange::Reconfigure(policy) => chain::reconfigure(pass, slot, policy),
    }
}

/// The handler's place in a machine's chain, if it is what holds the machine up.
pub fn waits_on_handler(group: &Editor, slot: Slot, policy: &PolicyName) -> Option<usize> {
    let (policies, (_, chain), kind) =
        (&group.memory.policies, group[slot].chain()?, group[slot].chain_kind());
    let index = chain.position(policy)?;
    let (earlier, link) = (&chain[..index], &chain[index]);
    let is_failing = policies.backoffs.contains_key(&(policy.clone(), kind, Some(slot)));
    // One that is done can still be deferring at a checkpoint.
    let defers = group[slot].observed.deferral.as_ref().is_some_and(|deferral| deferral.policy == *policy);
    let is_reached = group[slot].disruption().is_none_or(|disruption| disruption.step() == Step::Chain)
        && earlier.iter().all(|it| it.is_finished() || !(it.serial() || link.serial()));
    let waits = match link.progress() {
        HandlerState::Pending | HandlerState::Failed => true,
        HandlerState::Waiting => {
            defers || is_failing || (is_reached && policies.handler(kind, policy).is_none())
        }
        HandlerState::Done => (defers || is_failing) && !link.claimant(),
        HandlerState::Skipped => false,
    };
    waits.then_some(index)
}
