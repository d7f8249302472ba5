//! Beginning the repairs that the guard allows. No policy orders them, and no handler can put one off.

use reeve_model::policy::Reason;

use super::assess::assess;
use super::begin::begin;
use super::candidates::{Candidate, unhealthy};
use crate::guard::{self, Evidence, Refusal, Repair};
use crate::plan::cancel::cancel;
use crate::plan::capacity;
use crate::plan::hand_over::is_stranded;
use crate::plan::notes::{Hold, MachineWait, Wait};
use crate::plan::pass::Pass;
use crate::state::{Method, Slot};

pub fn begin_repairs(pass: &mut Pass) {
    if pass.group.counts().failing == 0 {
        return;
    }
    let (evidence, mut spared) = (Evidence::gather(&pass.group, count_stalled(pass)), 0);
    for candidate @ Candidate { slot, .. } in unhealthy(&pass.group) {
        let repair = match guard::check_repair(&pass.group, pass.guard, &evidence, slot) {
            Ok(repair) => repair,
            Err(refusal) => {
                pass.notes.blocked |= refusal == Refusal::Protected;
                pass.record_refusal(Some(slot), format!("not repaired: {refusal}"));
                match refusal {
                    Refusal::Unearned => spared += 1,
                    refusal => pass.wait_on(slot, MachineWait::RepairRefused(refusal)),
                }
                continue;
            }
        };
        let surges = repair == Repair::Surge;
        if surges && (!capacity::has_launch_room(&pass.group) || capacity::wait_for_backoff(pass, None)) {
            spared += 1;
        } else if !wait_for_consent(pass, slot) || surges {
            if !pass.group.has_room() || !pass.poll_handler_time() {
                break;
            }
            let mut assessment = assess(pass, candidate, true);
            if repair == Repair::Remove {
                assessment.draft = assessment.draft.with_method(Method::Remove);
            }
            let has_begun = begin(pass, slot, assessment, surges, Some(&evidence));
            spared += u32::from(!has_begun);
            // The evidence still counts the repair that has given way.
            if has_begun && !surges && give_way(pass, slot) {
                pass.wake_now();
                break;
            }
        }
    }
    if spared > 0 {
        pass.notes.blocked |= pass.group.counts().is_mostly_failing();
        pass.notes.headline = Some(Wait::Spared(spared));
        evidence.changes_at().into_iter().for_each(|moment| pass.wake_at(moment));
    }
}

/// Says whether it has called off the repair of the leader's own machine, in whose place another has `begun`.
/// The next leader would finish that too. See `a_leader_that_cannot_hand_over_costs_no_second_machine`.
fn give_way(pass: &mut Pass, begun: Slot) -> bool {
    for slot in pass.group.disrupted().into_iter().filter(|&it| it != begun) {
        let (machine, disruption) = (&pass.group[slot], pass.group.disruption(slot));
        let is_optional =
            machine.reason() == Some(Reason::Unhealthy) && !machine.is_forced() && !machine.interrupted();
        let is_idle = !disruption.touched() && disruption.successor().is_none();
        if is_optional && is_idle && is_stranded(pass, slot) {
            cancel(pass, slot, "no host can take over, so another machine is repaired first");
            return true;
        }
    }
    false
}

/// Says whether the machine has to stay because a policy is missing. If so, it notes that.
pub fn wait_for_consent(pass: &mut Pass, slot: Slot) -> bool {
    let Some(missing) =
        pass.missing_policy.clone().filter(|_| guard::lacks_consent(pass.guard, &pass.group[slot]))
    else {
        return false;
    };
    pass.block_on(slot, MachineWait::RepairLacksConsent);
    pass.notes.hold(Hold::MissingPolicy(missing));
    true
}

/// The repairs that may be waiting for another, which must therefore not wait for them: the
/// machine has recovered, or the leader runs on it and no host can take over.
fn count_stalled(pass: &Pass) -> u32 {
    let is_stalled = |&slot: &Slot| {
        let machine = &pass.group[slot];
        machine.reason() == Some(Reason::Unhealthy) && (machine.is_in_service() || is_stranded(pass, slot))
    };
    pass.group.disrupted().into_iter().filter(is_stalled).count() as u32
}
