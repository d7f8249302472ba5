//! Holding launches back while they keep failing.

use reeve_model::ids::MemberName;

use crate::plan::notes::Wait;
use crate::plan::pass::Pass;
use crate::state::YOUNG;

/// Says whether a launch has to wait. If so, it notes why.
pub fn wait_for_backoff(pass: &mut Pass, member: Option<&MemberName>) -> bool {
    let Some(backoff) = pass.group.record.backoff(member).filter(|backoff| backoff.persistent) else {
        return false;
    };
    let wait = Wait::Backoff { wait: backoff.timer.wait, cause: backoff.last.cause.clone() };
    let ends = pass.now.moment + backoff.timer.remaining(pass.now.wall);
    // Until one has succeeded, launches go one at a time.
    let is_trying = (pass.group.machines.range(backoff.since, pass.group.record.next_slot()))
        .any(|(_, machine)| machine.is_live() && machine.member() == member);
    let waits = !pass.poll_timer(ends) || is_trying;
    if waits {
        pass.notes.waits.push_shared(wait);
    }
    waits
}

/// Forgets failures once a later launch has lasted.
pub fn end_backoffs(pass: &mut Pass) {
    for (member, backoff) in pass.group.record.backoffs().clone() {
        let lasts_at = (pass.group.machines.range(backoff.since, pass.group.record.next_slot()))
            .filter(|(_, it)| {
                it.is_live() && it.verified() && it.member().cloned().unwrap_or_default() == member
            })
            .map(|(_, machine)| machine.observed.proving_since + YOUNG)
            .min();
        if lasts_at.is_some_and(|moment| pass.poll_timer(moment)) {
            pass.group.record_mut().end_backoff(&member);
        }
    }
}
