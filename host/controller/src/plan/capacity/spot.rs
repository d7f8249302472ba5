//! The `[spot]` table: which machines of a Spot group are bought on demand, and for how long.

use std::time::Duration;

use reeve_model::ports::backend::Placement;
use reeve_model::spec::SpotSpec;
use reeve_model::template::is_spot;

use super::offer::choices;
use crate::guard::{self, Budget};
use crate::plan::pass::Pass;
use crate::state::{Editor, Entry, Slot, TemplateKey};

/// For how long after a shortage has run out a missing machine still goes straight to on-demand.
/// Meanwhile only successors try Spot, as the group loses nothing when those are refused.
const CAUTION: Duration = Duration::from_secs(300);
/// Without surge, a machine is given up before it is known whether Spot can be had. So that is tried
/// only this long after a shortage.
const CAUTION_WITHOUT_SURGE: Duration = Duration::from_secs(1800);

/// The group's `[spot]` table, if this `[machine]` table is for Spot instances.
fn spot_spec(group: &Editor, (revision, member): &TemplateKey) -> Option<SpotSpec> {
    group.record.spec().spot.filter(|_| is_spot(&group.table(revision, member.as_ref())))
}

/// The placements for a launch, in tiers. A tier is used only if those before it have no capacity.
pub fn in_order(
    group: &Editor,
    key: &TemplateKey,
    choices: &[Placement],
    replacing: Option<Slot>,
) -> Vec<Vec<Placement>> {
    let Some(spot) = spot_spec(group, key) else { return vec![choices.to_vec()] };
    let on_demand = choices.iter().map(|it| Placement { on_demand: true, ..it.clone() }).collect();
    let others = group.machines.iter().filter(|(slot, it)| it.is_staying() && Some(*slot) != replacing);
    if others.filter(|(_, it)| it.placement().on_demand).count() < spot.on_demand_base as usize {
        return vec![on_demand];
    }
    if !spot.fallback {
        return vec![choices.to_vec()];
    }
    let caution =
        if replacing.is_some_and(|it| group[it].placement().on_demand) { Duration::ZERO } else { CAUTION };
    let likely =
        choices.iter().filter(|it| group.record.shortage_left(it, caution, group.now().wall).is_zero());
    vec![likely.cloned().collect(), on_demand, choices.to_vec()]
}

/// The machines to rotate so that exactly the base is on demand.
pub fn due_for_market(pass: &mut Pass) -> Vec<Slot> {
    let group = &pass.group;
    let is_whole = group.counts().staying == group.record.target();
    let Some(spot) = group.record.spec().spot.filter(|_| is_whole) else { return Vec::new() };
    let on_demand = group.machines.values().filter(|it| it.is_staying() && it.placement().on_demand).count();
    let (base, key) =
        (spot.on_demand_base as usize, |it: &Entry| group.template_key(it.revision(), it.member()));
    let to_spot = on_demand > base;
    let may_go = |it: &Entry| {
        it.is_undisturbed() && it.verified() && !it.protected() && it.placement().on_demand == to_spot
    };
    let mut due = if on_demand == base { Vec::new() } else { group.machines.select(may_go) };
    // Moving a node's work makes an autoscaler add a node, and then remove the idle one, which is the base.
    let follows_work = !to_spot && group.record.spec().max.is_some() && group.record.spec().swarm.is_some();
    due.retain(|&slot| !follows_work || !guard::shows_work(group, pass.guard, slot));
    due.sort_by_key(|&slot| group[slot].observed.own);
    let due = due.into_iter().filter(|&slot| spot_spec(group, &key(&group[slot])).is_some());
    let due: Vec<_> = due.take(on_demand.abs_diff(base)).collect();
    let Some(&first) = due.first().filter(|_| to_spot) else { return due };

    let caution = if Budget::of(group).surge > 0 { Duration::ZERO } else { CAUTION_WITHOUT_SURGE };
    let key = group.template_key(&group.launch_revision(None), group[first].member());
    let Some(choices) = choices(pass, &key) else { return Vec::new() };
    let wait = choices.iter().map(|it| pass.group.record.shortage_left(it, caution, pass.now.wall)).min();
    if pass.poll_timer(pass.now.moment + wait.unwrap_or_default()) { due } else { Vec::new() }
}
