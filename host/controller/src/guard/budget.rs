//! The rules `budget` and `one-at-a-time`: how many machines may be out, and how many extra.

use std::time::Duration;

use reeve_model::spec::GroupSpec;

use super::health::may_serve_unseen;
use super::reads::check_recent;
use super::refusal::{Refusal, require};
use super::rules::{Guard, Rule};
use crate::state::{Counts, Disruption, Editor, Entry, Group, Method, Slot};

/// For how long an interrupted machine is kept while the group is short, unless its backend ends it sooner.
const LAST_SERVICE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub target: u32,
    pub surge: u32,
    pub unavailable: u32,
}

impl Budget {
    pub fn of(group: &Group) -> Self {
        Self::new(group.record.spec(), group.record.target(), group.exclusive().is_some())
    }

    /// Percentages round towards more capacity. If that leaves no room at all, one machine may be
    /// unavailable, or nothing could ever be replaced.
    fn new(spec: &GroupSpec, target: u32, exclusive: bool) -> Self {
        let overlaps = spec.members.is_empty() && !exclusive;
        let surge = if overlaps { spec.disruption.max_surge.rounded_up(target) } else { 0 };
        let unavailable = spec.disruption.max_unavailable.rounded_down(target);
        Self { target, surge, unavailable: unavailable.max((surge == 0).into()) }
    }

    /// How many machines to launch so that `target` are staying, as far as the ceiling allows.
    /// A machine in its departure takes up surge, but keeps no group below its target.
    pub(super) fn launches(&self, counts: &Counts) -> u32 {
        let ceiling = self.target.saturating_add(self.surge.saturating_sub(counts.departing));
        self.target.saturating_sub(counts.staying).min(ceiling.saturating_sub(counts.occupying))
    }

    /// Whether one more machine fits, with none missing that would need the room more.
    fn has_surge_room(&self, counts: &Counts) -> bool {
        counts.staying >= self.target && counts.present < self.ceiling()
    }

    fn ceiling(&self) -> u32 {
        self.target.saturating_add(self.surge)
    }
}

pub(super) fn goes_one_at_a_time(group: &Group, guard: Guard) -> bool {
    let spec = group.record.spec();
    (!spec.members.is_empty() || spec.is_managers()) && guard.enforces(Rule::OneAtATime)
}

/// Whether a successor may be launched while the machine that it replaces serves on.
pub fn may_surge(group: &Editor, guard: Guard) -> bool {
    has_room_beside(group, guard, group.counts().disrupted == 0)
}

/// An update in place may be waiting for the repair, so it does not keep that from surging.
pub(super) fn may_surge_for_repair(group: &Editor, guard: Guard) -> bool {
    let is_in_place = |slot| group.disruption(slot).method() == Method::InPlace;
    let is_alone = !goes_one_at_a_time(group, guard) || group.disrupted().into_iter().all(is_in_place);
    has_room_beside(group, guard, is_alone)
}

fn has_room_beside(group: &Editor, guard: Guard, is_alone: bool) -> bool {
    let counts = group.counts();
    guard.enforces(Rule::Budget)
        && ((is_alone && counts.leaving == 0) || !goes_one_at_a_time(group, guard))
        && Budget::of(group).has_surge_room(counts)
}

/// Whether a voluntary disruption may begin without a successor.
pub fn check_begin(group: &Editor, guard: Guard, slot: Slot, method: Method) -> Result<(), Refusal> {
    let (counts, target) = (group.counts(), group.record.target());
    if method == Method::Remove {
        // An update that began earlier in this pass may have taken the one too many.
        let is_sized = group.record.spec().members.is_empty() && guard.enforces(Rule::Budget);
        require(!is_sized || counts.staying > target, Refusal::Needed)?;
    } else if may_serve_unseen(group, guard, slot) {
        // See `machines_that_fail_only_a_check_that_never_passed_go_within_the_budget`.
        let can_surge = method == Method::Replace && Budget::of(group).surge > 0;
        let is_idle = counts.disrupted + counts.leaving == 0 && counts.staying >= target;
        let is_new = |it: &Entry| it.is_staying() && !it.verified() && !group.is_outdated(it);
        require(!can_surge && is_idle && !group.machines.values().any(is_new), Refusal::Unproven)?;
    }
    check_take(group, guard, slot, method)?;
    // A replacement is launched at once if there is surge, which removals may still take up.
    let crowded = method == Method::Replace && group.counts().present > group.counts().occupying;
    let passes_surge = crowded && Budget::of(group).surge > 0 && guard.enforces(Rule::Budget);
    if passes_surge { Err(Refusal::Crowded) } else { Ok(()) }
}

/// Whether a machine may be taken out of service for a voluntary reason.
pub(super) fn check_take(group: &Editor, guard: Guard, slot: Slot, method: Method) -> Result<(), Refusal> {
    let others = group.counts().without(&group[slot]);
    if goes_one_at_a_time(group, guard) && (others.out > 0 || others.leaving > 0) {
        return Err(Refusal::OneAtATime);
    }
    if group[slot].is_out_of_service() {
        return Ok(());
    }
    let unavailable = Budget::of(group).unavailable;
    if method == Method::InPlace && unavailable == 0 && guard.enforces(Rule::Budget) {
        if others.disrupted > 0 || others.proving > 0 {
            return Err(Refusal::OneInPlace);
        }
        return check_rest(group, guard, &others, 1);
    }
    check_rest(group, guard, &others, unavailable)
}

/// Whether a disrupted machine may be drained or changed in place. A disruption that began at no
/// cost has to wait for the budget here, if the machine has come into service since.
/// See `workers_that_recover_in_their_repairs_are_drained_within_the_budget`.
pub(super) fn check_take_out(group: &Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    let disruption = group[slot].disruption().ok_or(Refusal::NotDisrupted)?;
    if !disruption.free() || group[slot].is_out_of_service() {
        return Ok(());
    }
    let mut others = group.counts().without(&group[slot]);
    others.available += others.recovered;
    if goes_one_at_a_time(group, guard) && (others.out > others.recovered || others.leaving > 0) {
        return Err(Refusal::OneAtATime);
    }
    check_rest(group, guard, &others, allowance_for(group, disruption))
}

/// How many machines may be unavailable while this disruption's is. An update in place may always take its own.
fn allowance_for(group: &Editor, disruption: &Disruption) -> u32 {
    let least = u32::from(disruption.method() == Method::InPlace);
    Budget::of(group).unavailable.max(disruption.allowance()).max(least)
}

/// Whether a machine may leave the serving set for a handler. Earlier handlers or its jobs may have taken
/// hours, in which the group has lost other machines, or its successor.
/// See `a_node_is_not_drained_once_its_successor_is_lost` and `a_machine_is_not_updated_in_place_once_another_is_lost`.
pub(super) fn check_withdrawal(group: &Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    check_take_out(group, guard, slot)?;
    let (machine, disruption) = (&group[slot], group.disruption(slot));
    match disruption.method() {
        _ if disruption.withdrawn() || machine.is_urgent() => Ok(()),
        Method::Replace | Method::Remove => check_spare(group, guard, slot),
        Method::InPlace if disruption.free() || machine.dirty() || machine.is_out_of_service() => Ok(()),
        Method::InPlace => {
            // Those may be waiting for this one. See `an_update_in_place_does_not_wait_for_a_repair_that_waits_for_it`.
            let mut others = group.counts().without(machine);
            others.available += others.undrained;
            check_rest(group, guard, &others, allowance_for(group, disruption))
        }
    }
}

/// Whether the rest of the group can spare a machine whose chain has finished. The chain may have
/// taken hours, so they are looked at again.
pub fn check_spare(group: &Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    let allowance = group[slot].disruption().ok_or(Refusal::NotDisrupted)?.allowance();
    let (counts, budget) = (group.counts(), Budget::of(group));
    let others = counts.without(&group[slot]);
    if goes_one_at_a_time(group, guard) && others.leaving > 0 {
        return Err(Refusal::OneAtATime);
    }
    let left = LAST_SERVICE.saturating_sub(group.now().wall.since(group.disruption(slot).started_at()));
    // A member's successor needs its name, and a manager has to leave Raft while it still can.
    let may_serve_on =
        group[slot].interrupted() && group[slot].observed.is_ready() && !goes_one_at_a_time(group, guard);
    if may_serve_on && others.available < budget.target && !left.is_zero() && !group[slot].is_forced() {
        return Err(Refusal::ServesOn { until: group.now().moment + left });
    }
    if group[slot].is_out_of_service() {
        return Ok(());
    }
    // If the ceiling is what keeps the missing machines from being launched, waiting cannot help.
    let settled = counts.proving == 0 && counts.leaving == 0 && others.failing == 0;
    let in_the_way = settled && counts.staying < budget.target && budget.launches(counts) == 0;
    match check_rest(group, guard, &others, budget.unavailable.max(allowance)) {
        Err(Refusal::Floor { .. }) if in_the_way => Ok(()),
        verdict => verdict,
    }
}

fn check_rest(group: &Editor, guard: Guard, others: &Counts, allowance: u32) -> Result<(), Refusal> {
    check_recent(group, guard)?;
    let target = group.record.target();
    if goes_one_at_a_time(group, guard) && (others.in_service < others.live || others.live + 1 < target) {
        return Err(Refusal::OneAtATime);
    }
    let floor = target.saturating_sub(allowance);
    if guard.enforces(Rule::Budget) && others.available < floor {
        return Err(Refusal::Floor { floor, available: others.available });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use reeve_model::spec::{Amount, BackendKind, MAX_GROUP_SIZE};

    use super::*;

    fn budget(target: u32, surge: Amount, unavailable: Amount) -> Budget {
        let mut spec = GroupSpec::new("web".into(), BackendKind::Process, target);
        spec.disruption.max_surge = surge;
        spec.disruption.max_unavailable = unavailable;
        Budget::new(&spec, target, false)
    }

    fn amount() -> impl Strategy<Value = Amount> {
        prop_oneof![
            (0..4u32).prop_map(Amount::Count),
            any::<u32>().prop_map(Amount::Count),
            (0..=100u32).prop_map(Amount::Percent)
        ]
    }

    #[test]
    fn a_quarter_of_ten_surges_three_and_spares_two() {
        let quarter = Amount::Percent(25);
        assert_eq!(budget(10, quarter, quarter), Budget { target: 10, surge: 3, unavailable: 2 });
    }

    #[test]
    fn a_departure_holds_up_a_successor_and_never_a_missing_machine() {
        let budget = budget(4, Amount::Count(1), Amount::Count(0));
        let launches = |occupying, departing| {
            budget.launches(&Counts { staying: 3, occupying, departing, ..Counts::default() })
        };
        assert_eq!([launches(4, 0), launches(4, 1), launches(3, 5)], [1, 0, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn there_is_always_room_to_replace_a_machine(target in 0..=MAX_GROUP_SIZE, surge in amount(), unavailable in amount()) {
            let budget = budget(target, surge, unavailable);
            prop_assert!(budget.surge > 0 || budget.unavailable > 0);
        }

        #[test]
        fn percentages_round_towards_capacity(target in 1..=MAX_GROUP_SIZE, percent in 1..=100u32) {
            let budget = budget(target, Amount::Percent(percent), Amount::Percent(percent));
            let hundredths = target * percent;
            prop_assert!(budget.unavailable * 100 <= hundredths && hundredths <= budget.surge * 100);
            prop_assert!(budget.surge - budget.unavailable <= 1);
        }

        #[test]
        fn launches_reach_the_target_or_the_ceiling_and_pass_neither(
            target in 0..40u32, surge in 0..5u32, staying in 0..50u32, replaced in 0..8u32,
        ) {
            let budget = budget(target, Amount::Count(surge), Amount::Count(1));
            let occupying = staying + replaced;
            let launches = budget.launches(&Counts { staying, occupying, ..Counts::default() });
            if launches > 0 {
                prop_assert!(staying + launches <= target && occupying + launches <= target + surge);
            }
            prop_assert!(staying + launches >= target || occupying + launches >= target + surge);
        }
    }
}
