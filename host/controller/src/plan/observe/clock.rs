//! Keeping ages and waits true when the wall clock is stepped.

use reeve_model::event::EventKind;

use crate::plan::pass::Pass;

/// A smaller difference between the two clocks is drift, or the time between reading them.
const LEAST_STEP: u32 = 2;

/// Moves what is dated by the wall clock along with it. Launch times move only in this leader's
/// memory, since the next leader's clock may not have been stepped.
pub fn follow_clock(pass: &mut Pass) {
    let now = pass.now;
    let Some(before) = pass.group.memory_mut().clock.replace(now) else {
        // The leader before may have had a clock that was ahead.
        for (_, machine) in pass.group.entries_mut() {
            let ahead = machine.launched_at().since(now.wall).as_secs();
            machine.observed.clock_step = -i32::try_from(ahead).unwrap_or(i32::MAX);
        }
        return;
    };
    let step = now.step_since(before);
    if step.unsigned_abs() < LEAST_STEP {
        return;
    }
    pass.event(EventKind::Leader, None, format!("the leader's clock was stepped by {step:+} s"));
    pass.group.record_mut().step_timers(step);
    for (_, machine) in pass.group.entries_mut() {
        let observed = &mut machine.observed;
        observed.clock_step = observed.clock_step.saturating_add(step);
        observed.node.iter_mut().for_each(|node| node.idle_since = node.idle_since.stepped(step));
        // It may have been for the time of day.
        observed.deferral = None;
    }
}
