//! Why a rollout is waiting: each candidate in the queue is admitted, or has what keeps it out noted.

use std::time::Duration;

use reeve_model::policy::{Ordering, OwnMachine, Reason};

use super::assess::{assess, record_assessment};
use super::begin::begin;
use super::candidates::{Candidate, Queue, queue};
use super::due_nodes;
use super::handlers::{defer, poll_deferral};
use super::retag::retag;
use crate::guard::{self, Cause, Refusal};
use crate::plan::hand_over::{block_on_next_leader, eligible_host};
use crate::plan::notes::{Hold, MachineWait, Wait, Warning};
use crate::plan::pass::Pass;
use crate::plan::{capacity, retire, rollout};
use crate::state::{Method, Stage};

/// How many machines' handlers are assessed in one pass, so that a pass stays short.
const MAX_ASSESSMENTS: usize = 64;
/// How often a group looks whether those that it comes after have become steady.
const AFTER_POLL: Duration = Duration::from_millis(500);

/// What keeps a candidate waiting before the budget is looked at, or any handler asked.
pub enum Obstacle {
    /// The leader runs on it, and never gives it up.
    Exempt,
    Refused(Refusal),
    Held(Hold),
    Canary,
    /// The leader runs on it, and gives it up last.
    GoesLast,
}

/// `reeve plan` asks this too.
pub fn obstacle(pass: &Pass, candidate: Candidate, ordering: &Ordering, at_canary: bool) -> Option<Obstacle> {
    let (machine, reason) = (&pass.group[candidate.slot], candidate.reason);
    let refusal = guard::check_protection(pass.guard, machine).err().map(Obstacle::Refused);
    match ordering.own_machine {
        _ if !reason.is_voluntary() => refusal,
        OwnMachine::Exempt if machine.observed.own => Some(Obstacle::Exempt),
        _ if refusal.is_some() => refusal,
        _ if let Some(hold) = rollout::hold(pass, machine, reason) => Some(Obstacle::Held(hold)),
        _ if let Some(hold) = rollout::earlier_group(pass).filter(|_| !machine.is_forced()) => {
            Some(Obstacle::Held(hold))
        }
        _ if reason == Reason::Update && at_canary && !machine.dirty() => Some(Obstacle::Canary),
        OwnMachine::Wait if machine.observed.own => Some(Obstacle::GoesLast),
        _ => None,
    }
}

/// What one walk along the queue has found so far.
#[derive(Default)]
struct Walk {
    assessed: usize,
    /// A machine was deferred, so the next pass skips it and gets further along the queue.
    deferred: bool,
    /// How many more machines may get the new revision before the rollout holds.
    canaries_left: Option<u32>,
    /// A machine turned out to need a replacement while there was room only in place. Those
    /// behind it are not let past.
    replacement_waits: bool,
    /// A machine that is due is protected.
    protected: bool,
    queued: u32,
    refusal: Option<Refusal>,
}

/// Begins as many disruptions as the handlers and the guard allow. Returns what the self-update
/// policies decided, if they were asked and did decide.
pub fn begin_voluntary(pass: &mut Pass) -> Option<Ordering> {
    let Some(Queue { ordering, candidates, .. }) = queue(pass) else {
        due_nodes::announce(pass, &[]);
        return None;
    };
    let group = &pass.group;
    let missing = group.record.target().saturating_sub(group.counts().staying);
    let canaries_left =
        group.record.canaries().map(|count| count.saturating_sub(group.count_updated() + missing));
    let mut walk = Walk { canaries_left, ..Walk::default() };
    let mut unhindered = Vec::new();
    for candidate in candidates {
        if let Some(obstacle) = obstacle(pass, candidate, &ordering, walk.canaries_left == Some(0)) {
            note_obstacle(pass, candidate, obstacle, &mut walk);
            continue;
        }
        unhindered.push(candidate);
        if !poll_deferral(pass, candidate.slot) {
            admit(pass, candidate, &ordering, &mut walk);
        }
    }
    due_nodes::announce(pass, &unhindered);
    let counts = *pass.group.counts();
    pass.notes.blocked |= walk.protected && counts.disrupted + counts.proving + counts.leaving == 0;
    if walk.queued > 0 {
        // Behind a disruption that is under way, waiting needs no explanation.
        pass.notes.wait(Wait::Queue(walk.queued, walk.refusal.filter(|_| counts.disrupted == 0)));
    }
    Some(ordering)
}

fn note_obstacle(
    pass: &mut Pass,
    Candidate { slot, reason }: Candidate,
    obstacle: Obstacle,
    walk: &mut Walk,
) {
    match obstacle {
        Obstacle::Exempt => {
            pass.notes.exempt = Some(slot);
            pass.notes.warn(Warning::Exempt(pass.group[slot].id().clone(), reason));
        }
        Obstacle::Refused(refusal) => {
            walk.protected = true;
            pass.record_refusal(Some(slot), format!("not disrupted ({reason}): {refusal}"));
            pass.wait_on(slot, MachineWait::DueButRefused(reason, refusal));
        }
        Obstacle::Held(hold) => {
            if matches!(hold, Hold::After(..)) {
                pass.wake_in(AFTER_POLL);
            }
            pass.notes.hold(hold);
        }
        Obstacle::Canary => pass.notes.at_canary = true,
        Obstacle::GoesLast => pass.wait_on(slot, MachineWait::LeaderGoesLast),
    }
}

/// Asks the guard whether there is room, and then the handlers.
fn admit(pass: &mut Pass, candidate: Candidate, ordering: &Ordering, walk: &mut Walk) {
    let Candidate { slot, reason } = candidate;
    let is_unstarted = pass.group[slot].stage() != Stage::Started && pass.group.has_room();
    // Its replacement would be launched at once, beside the machines that are being removed.
    let counts = pass.group.counts();
    let is_crowded = reason != Reason::ScaleIn && counts.present > counts.occupying;
    // One whose node has work has started after all, which the backend will confirm.
    if is_unstarted && (is_crowded || guard::may_have_work(&pass.group, pass.guard, slot)) {
        walk.queued += 1;
        return;
    }
    if is_unstarted && retire::retire(pass, slot, Cause::NotStarted(reason)).is_ok() {
        return;
    }
    let (group, guard, removes) = (&pass.group, pass.guard, reason == Reason::ScaleIn);
    let may_serve = !group[slot].is_out_of_service() || guard::may_serve_unseen(group, guard, slot);
    let may_surge = !removes && may_serve && guard::may_surge(group, guard);
    let take = guard::check_begin(group, guard, slot, if removes { Method::Remove } else { Method::Replace });
    let may_update_in_place = reason == Reason::Update
        && !walk.replacement_waits
        && guard::check_begin(group, guard, slot, Method::InPlace).is_ok();
    let may_replace = if may_surge { capacity::has_launch_room(group) } else { take.is_ok() };
    if !(may_replace || may_update_in_place) || !group.has_room() || !pass.poll_handler_time() {
        walk.queued += 1;
        walk.refusal = walk.refusal.take().or(take.err());
        return;
    }
    if walk.assessed == MAX_ASSESSMENTS {
        walk.queued += 1;
        if walk.deferred {
            pass.wake_now();
        }
        return;
    }

    let assessment = assess(pass, candidate, false);
    if let Some(failure) = assessment.failure {
        record_assessment(pass, slot, &assessment.answers, "held".into());
        pass.notes.blocked = true;
        return pass.notes.waits.push_shared(Wait::Policy(failure));
    }
    if let Some(deferral) = assessment.deferral {
        (walk.assessed, walk.deferred) = (walk.assessed + 1, true);
        record_assessment(pass, slot, &assessment.answers, "deferred".into());
        return defer(pass, slot, deferral, assessment.answers);
    }
    if let Some(cause) = assessment.forbidden {
        return rollout::halt(pass, rollout::failure(pass, None, cause));
    }
    // At the new revision, one that has never been ready would pass for a failed attempt at it.
    if assessment.only_retags && !pass.group[slot].served() {
        (walk.assessed, walk.queued) = (walk.assessed + 1, walk.queued + 1);
        return;
    }
    if assessment.only_retags {
        walk.canaries_left = walk.canaries_left.map(|left| left.saturating_sub(1));
        return retag(pass, slot);
    }
    if due_nodes::is_news(pass, candidate) {
        (walk.assessed, walk.queued) = (walk.assessed + 1, walk.queued + 1);
        return;
    }
    let method = assessment.draft.method();
    let surges = may_surge && method == Method::Replace;
    let has_room = if method == Method::InPlace { may_update_in_place } else { surges || take.is_ok() };
    if has_room && !surges && pass.group[slot].observed.own && eligible_host(pass, Some(ordering)).is_none() {
        return block_on_next_leader(pass, slot);
    }
    if has_room && begin(pass, slot, assessment, surges, None) {
        walk.canaries_left =
            walk.canaries_left.map(|left| left.saturating_sub((reason == Reason::Update).into()));
    } else {
        (walk.assessed, walk.queued) = (walk.assessed + 1, walk.queued + 1);
        walk.replacement_waits |= method != Method::InPlace;
    }
}
