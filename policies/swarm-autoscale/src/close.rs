//! Keeping new work off the nodes that should empty: those that are to be replaced, and those that
//! the group could do without. Swarm spreads tasks and never moves one, so only this packs them.

use std::cmp::Reverse;

use reeve_sdk::{Duration, Machine, Node, Resources, Timestamp};

use crate::candidate::{Candidate, Stage, has_work, is_due, is_pinned};
use crate::catalog::Catalog;
use crate::plan::Plan;
use crate::settings::Consolidate;
use crate::state::digest;

/// A whole node, in the unit in which its use is measured.
const WHOLE: u64 = 1000;
/// How much room nodes with older jobs must have in all, for a well-used node to be closed.
const ROOM: u64 = WHOLE / 5;
/// Jobs that began within the same period count as equally old, and a younger job shows nothing yet.
const PERIOD: Duration = Duration::from_mins(10);

/// How much a node is worth filling. A job that has run long is likely to go on, so its node stays anyway.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// The period in which its oldest work began. A service's replica never ends, and counts as oldest.
    oldest: Option<Reverse<u64>>,
    /// The largest share of it that is reserved, of any resource.
    used: u64,
}

impl Rank {
    pub fn of(node: &Node, now: Timestamp) -> Self {
        let lasting = node.work().filter(|task| !task.is_job() || now.since(task.created_at) >= PERIOD);
        let periods =
            lasting.map(|task| if task.is_job() { task.created_at.0 / PERIOD.as_millis() } else { 0 });
        let share = |amount: &dyn Fn(&Resources) -> u64| {
            let reserved: u128 = node.tasks.iter().map(|task| u128::from(amount(&task.reservations))).sum();
            (reserved * u128::from(WHOLE)).checked_div(amount(&node.capacity).into()).unwrap_or(0)
        };
        let generic =
            node.capacity.generic.keys().map(|kind| share(&|it| it.generic.get(kind).copied().unwrap_or(0)));
        let used = generic.chain([share(&|it| it.nano_cpus), share(&|it| it.memory)]).max().unwrap_or(0);
        Self { oldest: periods.min().map(Reverse), used: used.min(WHOLE.into()) as u64 }
    }
}

/// The busy machines at one stage that no waiting task needs.
fn busy<'a>(candidates: &[Candidate<'a>], stage: Stage) -> impl Iterator<Item = (Machine<'a>, &'a Node)> {
    let unneeded = candidates.iter().filter(move |candidate| candidate.stage == stage && !candidate.packed);
    let machines = unneeded.filter_map(|candidate| candidate.machine).filter(|machine| has_work(*machine));
    machines.filter_map(|machine| Some((machine, machine.node()?)))
}

fn has_job(node: &Node) -> bool {
    node.work().any(|task| task.is_job())
}

/// Closes the nodes that are to be replaced, as soon as others can take new work. A job can also wait
/// for a machine to be launched.
pub fn due_nodes(plan: &mut Plan, catalog: &Catalog, candidates: &[Candidate]) {
    let stays = |it: &Candidate| it.stage != Stage::Starting && it.machine.is_some_and(|it| !is_due(it));
    let has_others = candidates.iter().any(stays);
    let can_launch = plan.has_headroom() && catalog.offers.iter().any(|offer| !offer.backing_off);
    for (machine, node) in busy(candidates, Stage::Open) {
        if node.is_due() && !is_pinned(machine) && (has_others || (can_launch && has_job(node))) {
            plan.close(machine);
        }
    }
    if plan.settings.consolidate == Consolidate::Off {
        // An outdated one is due again as soon as the rollout goes on, or a new leader has looked.
        for (machine, _) in
            busy(candidates, Stage::Closed).filter(|(it, node)| !node.is_due() && !it.is_outdated())
        {
            plan.activate(machine);
        }
    }
}

/// Closes the node that is least worth filling, once it has been that for `close_after`.
pub fn consolidate(plan: &mut Plan, candidates: &[Candidate]) {
    let is_growing =
        !plan.scaling.claimed.is_empty() || candidates.iter().any(|it| it.stage == Stage::Starting);
    let is_on = plan.settings.consolidate == Consolidate::Close && !is_growing;
    let before = plan.state.next_to_close.take();
    let Some(machine) = is_on.then(|| least_worth_filling(plan, candidates)).flatten() else { return };
    let key = digest(machine.id());
    let since = before.filter(|(its, _)| *its == key).map_or(plan.fleet.now(), |(_, since)| since);
    plan.state.next_to_close = Some((key, since));
    if plan.reached(since + plan.settings.close_after) {
        plan.close(machine);
    }
}

/// Of the nodes that are thinly used, or whose jobs are younger than those of nodes with room.
fn least_worth_filling<'a>(plan: &Plan, candidates: &[Candidate<'a>]) -> Option<Machine<'a>> {
    let ranked = |stage| {
        let staying = busy(candidates, stage).filter(|(_, node)| !node.is_due());
        staying.map(|(machine, node)| (Rank::of(node, plan.fleet.now()), machine, node)).collect::<Vec<_>>()
    };
    let (mut open, closed) = (ranked(Stage::Open), ranked(Stage::Closed));
    let ranks: Vec<_> = open.iter().chain(&closed).map(|(rank, ..)| *rank).collect();
    // The group would keep an emptied machine, so nothing is gained.
    let kept = plan.fleet.group().min.max(plan.scaling.at_least) as usize;
    if open.len() <= kept {
        return None;
    }
    open.sort_by_key(|(rank, ..)| *rank);
    open.pop();
    let room_before = |rank: &Rank| -> u64 {
        ranks.iter().filter(|other| other.oldest > rank.oldest).map(|other| WHOLE - other.used).sum()
    };
    let should_empty = |(rank, machine, node): &(Rank, Machine, &Node)| {
        let is_thin = (rank.used as f64) < plan.settings.close_below * WHOLE as f64;
        !is_pinned(*machine)
            && (is_thin || (node.work().all(|task| task.is_job()) && room_before(rank) >= ROOM))
    };
    open.into_iter().find(should_empty).map(|(_, machine, _)| machine)
}
