//! Slowing down the launches of machines that come up, and end soon after.
//!
//! They serve while they last, so they are launched together, and at least once a minute.

use std::time::Duration;

use reeve_model::ids::MemberName;
use reeve_model::ports::backend::{EndedBy, InstanceState};

use crate::plan::notes::{Wait, Warning};
use crate::plan::pass::Pass;
use crate::state::{CrashLoop, FIRST_BACKOFF, PERSISTENT_FAILURES, Slot, YOUNG, doubled};

/// A machine that has run for this long has not crashed at its start.
const SHORT_LIFE: Duration = Duration::from_secs(60);

/// Takes note of a lost machine, if it ended soon. One that was too young to serve is a failed launch
/// instead. One that was killed may have run out of memory, so it counts, but it delays no launch.
pub fn count_crash(pass: &mut Pass, slot: Slot, cause: &str) {
    let (machine, now) = (&pass.group[slot], pass.now.moment);
    let (observed, member) = (&machine.observed, machine.member().cloned());
    let lived = now.since(observed.known_since);
    let ended = observed.instance.as_ref().filter(|it| observed.launched && it.state == InstanceState::Ended);
    let ended_by = ended.map(|it| it.ended_by);
    let crashed = matches!(ended_by, Some(EndedBy::Itself | EndedBy::Operator));
    let before = pass.group.memory.crash_loops.get(&member);
    // Machines that were launched together count once.
    if !crashed || !(YOUNG..SHORT_LIFE).contains(&lived) || before.is_some_and(|it| slot < it.since) {
        return;
    }
    let crashes = before.map_or(1, |it| it.crashes.saturating_add(1));
    let wait = match crashes.checked_sub(PERSISTENT_FAILURES).filter(|_| ended_by == Some(EndedBy::Itself)) {
        Some(times) => doubled(2 * FIRST_BACKOFF, times, SHORT_LIFE - lived),
        None => Duration::ZERO,
    };
    let crash_loop = CrashLoop {
        crashes,
        since: pass.group.record.next_slot(),
        cause: format!("{} ran for {}s: {cause}", machine.id(), lived.as_secs()),
        wait,
        not_before: now + wait,
        // The next machine may be slow to start, and has then to outlast this one clearly.
        over_at: now + wait + 3 * lived,
    };
    pass.group.memory_mut().crash_loops.insert(member, crash_loop);
}

/// Forgets the crashes that later machines have outlasted, and warns of the rest.
pub fn follow_crash_loops(pass: &mut Pass) {
    for (member, crash_loop) in pass.group.memory.crash_loops.clone() {
        if pass.poll_timer(crash_loop.over_at) {
            pass.group.memory_mut().crash_loops.remove(&member);
        } else if crash_loop.crashes >= PERSISTENT_FAILURES {
            pass.notes.warn(Warning::CrashLoop(crash_loop.crashes, crash_loop.cause));
        }
    }
}

/// Says whether a launch has to wait. If so, it notes why.
pub fn wait_after_crashes(pass: &mut Pass, member: &Option<MemberName>) -> bool {
    let Some(crash_loop) = pass.group.memory.crash_loops.get(member).cloned() else { return false };
    let waits = !pass.poll_timer(crash_loop.not_before);
    if waits {
        pass.notes.waits.push_shared(Wait::Backoff { wait: crash_loop.wait, cause: crash_loop.cause });
    }
    waits
}
