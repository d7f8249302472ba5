//! Which machines a group that is too large gives up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use reeve_model::ids::MachineId;

use crate::guard::{self, Guard};
use crate::plan::notes::{Notes, Wait};
use crate::state::{Disruption, Editor, NodeRecord, Slot};

pub fn surplus(group: &Editor, guard: Guard, notes: &mut Notes) -> BTreeSet<Slot> {
    let (is_sized, mut chosen) = (group.record.spec().members.is_empty(), group.extra_members());
    let excess = if is_sized {
        group.counts().staying.saturating_sub(group.record.target()) as usize
    } else {
        chosen.len()
    };
    if excess == 0 {
        return BTreeSet::new();
    }
    if is_sized {
        chosen = group.machines.select(|machine| machine.is_undisturbed());
    }
    let successors = successors(group, |_| true);
    chosen.retain(|&slot| guard::may_scale_in(group, guard, slot, successors.contains(group[slot].id())));
    let (revision_to_keep, ranks) = (group.launch_revision(Some(0)), ranks_in_subnets(group));
    // Those on demand cost more, so they go first, down to the base.
    let on_demand = group.machines.select(|it| it.is_staying() && it.placement().on_demand);
    let base = group.record.spec().spot.map(|spot| spot.on_demand_base as usize);
    let rank_by_market = |slot| {
        Some(on_demand.binary_search(&slot).map_or(1, |nth| if Some(nth) < base { 2 } else { 0 }))
            .filter(|_| base.is_some())
    };
    chosen.sort_by_cached_key(|&slot| {
        let machine = &group[slot];
        (
            machine.observed.own,
            // While it stays, the budget may let no other go.
            !(machine.served() && machine.is_out_of_service()),
            machine.requested().is_none(),
            machine.is_in_service(),
            !machine.observed.overdue,
            *machine.revision() == revision_to_keep && !machine.dirty(),
            machine.failed_by().is_none(),
            machine.node().is_none_or(NodeRecord::is_active),
            rank_by_market(slot),
            Reverse((ranks.get(&slot).copied(), slot)),
        )
    });
    // One that seems idle is waited for until that is certain, and no other goes in its place.
    chosen.truncate(excess);
    chosen.retain(|&slot| !guard::may_have_work(group, guard, slot));
    if chosen.len() < excess {
        notes.wait(Wait::Surplus((excess - chosen.len()) as u32));
    }
    chosen.into_iter().collect()
}

pub fn successors(group: &Editor, of: impl Fn(&Disruption) -> bool) -> BTreeSet<MachineId> {
    let disruptions = group.disrupted().into_iter().map(|slot| group.disruption(slot));
    disruptions.filter(|it| of(it)).filter_map(|it| it.successor().cloned()).collect()
}

/// Each staying machine's number within its subnet. Removing the highest first keeps the spread.
fn ranks_in_subnets(group: &Editor) -> BTreeMap<Slot, u32> {
    let mut counts = BTreeMap::<_, u32>::new();
    let mut number = |subnet| *counts.entry(subnet).and_modify(|count| *count += 1).or_default();
    let staying = group.machines.iter().filter(|(_, machine)| machine.is_staying());
    staying.filter_map(|(slot, it)| Some((slot, number(it.placement().subnet.as_ref()?)))).collect()
}
