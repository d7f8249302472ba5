//! What becomes of the machines that no task needs: parking, spares and termination.

use reeve_sdk::{Machine, State, Timestamp};

use crate::candidate::{Candidate, Stage, has_work, is_due, is_pinned};
use crate::catalog::Catalog;
use crate::plan::{Plan, is_leaving};

/// The machines at one stage that are known to be idle and may be closed, and since when.
fn idle<'a>(candidates: &[Candidate<'a>], stage: Stage) -> impl Iterator<Item = (Machine<'a>, Timestamp)> {
    candidates.iter().filter(move |candidate| candidate.stage == stage && !candidate.packed).filter_map(
        |candidate| {
            let machine = candidate.machine.filter(|machine| !is_pinned(*machine) && !has_work(*machine))?;
            Some((machine, machine.node()?.idle_since?))
        },
    )
}

pub fn park(plan: &mut Plan, candidates: &[Candidate]) {
    for (machine, since) in idle(candidates, Stage::Open) {
        if plan.reached(since + plan.settings.park_after) {
            plan.park(machine);
        }
    }
}

/// Launches until `spare` machines are parked or on their way to it. Any machine that may soon be
/// parked counts, or the one launched in its stead would later be terminated.
pub fn keep_spares(plan: &mut Plan, catalog: &Catalog, candidates: &[Candidate]) {
    let unused = candidates
        .iter()
        .filter(|candidate| !candidate.packed)
        .filter_map(|candidate| Some((candidate.machine?, candidate.stage)));
    let unused = unused.filter(|(machine, stage)| *stage != Stage::Open || !is_pinned(*machine));
    let recovering = (plan.fleet.machines()).filter(|machine| {
        !is_leaving(*machine) && (machine.is_disrupted() || machine.state() == State::Unready)
    });
    let free = unused.map(|(machine, _)| machine).chain(recovering).filter(|machine| !has_work(*machine));
    let missing = plan.settings.spare.saturating_sub(free.count() as u32).saturating_sub(plan.owed);
    let Some(offer) = catalog.offers.iter().find(|offer| !offer.backing_off) else {
        return;
    };
    for _ in 0..missing {
        // Room that a removal makes is for a larger machine.
        if !plan.has_headroom() || !plan.scaling.terminate.is_empty() {
            break;
        }
        plan.launch(&offer.name);
    }
}

/// Terminates the parked machines whose time is up, beyond those that are still wanted.
pub fn terminate(plan: &mut Plan, candidates: &[Candidate]) {
    // At the max, a spare that suits no waiting task stands in the way of a machine that would.
    let spare = (plan.settings.spare as usize).saturating_sub(plan.over_max);
    // The work on a machine that is being replaced will need a node, such as its parked successor.
    let replaced =
        plan.fleet.machines().filter(|machine| machine.is_disrupted() && !is_leaving(*machine)).count();
    let parked = candidates.iter().filter(|candidate| candidate.stage == Stage::Parked && !candidate.packed);
    let parked = parked.filter(|candidate| !candidate.machine.is_some_and(has_work)).count();
    let mut excess = parked.saturating_sub(spare + replaced);

    // One that is to be replaced would get no new work, so it need not wait for any.
    let machines = idle(candidates, Stage::Parked).map(|(machine, _)| machine);
    let (due, others): (Vec<_>, Vec<_>) = machines.partition(|machine| is_due(*machine));
    for machine in due.into_iter().chain(others) {
        if excess == 0 || !plan.can_shrink() {
            break;
        }
        let end = plan.state.parked_at(machine).map(|at| at + plan.settings.terminate_after);
        if is_due(machine) || end.is_some_and(|end| plan.reached(end)) {
            plan.terminate(machine);
            excess -= 1;
        }
    }
}

/// Keeps the target from falling below the machines that have work. The host would not remove them,
/// and the group would be too large for as long as the work lasts.
pub fn keep_busy(plan: &mut Plan) {
    let busy = plan.fleet.machines().filter(|it| !it.is_disrupted() && has_work(*it)).count() as u32;
    let allowed = plan.fleet.group().max.map_or(busy, |max| busy.min(max));
    plan.scaling.target = plan.scaling.target.max(allowed);
}
