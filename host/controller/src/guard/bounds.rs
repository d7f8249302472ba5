//! The rule `bounds`: the target stays within `min` and `max`, and launches in flight are capacity.

use reeve_model::spec::{GroupSpec, MAX_GROUP_SIZE};

use super::budget::Budget;
use super::permit::PERMIT;
use super::rules::{Guard, Rule};
use crate::state::{Editor, Machine};

pub fn clamp(guard: Guard, spec: &GroupSpec, target: u32) -> u32 {
    if guard.enforces(Rule::Bounds) { spec.clamp(target) } else { target.min(MAX_GROUP_SIZE) }
}

/// Sets the target, or the nearest one within the bounds.
pub fn set_target(group: &mut Editor, guard: Guard, wanted: u32) {
    let target = clamp(guard, group.record.spec(), wanted);
    group.record_mut().set_target(PERMIT, target);
}

/// Sets the target to 0 for good, unless a machine is protected. Then it returns that machine.
pub fn begin_destroying<'a>(group: &'a mut Editor) -> Result<(), &'a Machine> {
    let protected = group.machines.select(|machine| machine.protected() && machine.is_live());
    if let Some(&slot) = protected.first().filter(|_| !group.record.is_observed()) {
        return Err(&group[slot]);
    }
    group.record_mut().begin_destroying(PERMIT);
    Ok(())
}

/// How many machines a sized group may launch now, not counting successors.
pub fn allowed_launches(group: &Editor, guard: Guard) -> u32 {
    let (counts, budget) = (group.counts(), Budget::of(group));
    let uncounted = if guard.enforces(Rule::Bounds) { 0 } else { counts.launching.min(1) };
    // A machine must have ended before the next one takes its volume or its port.
    let free = group.exclusive().map(|_| budget.target.saturating_sub(counts.live + counts.leaving));
    budget.launches(counts).min(free.unwrap_or(u32::MAX)) + uncounted
}
