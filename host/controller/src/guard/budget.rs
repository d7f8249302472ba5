//! A group's budget, in machines.

use reeve_model::spec::GroupSpec;

use super::Census;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub target: u32,
    pub surge: u32,
    pub unavailable: u32,
}

impl Budget {
    /// Percentages round towards more capacity. If that leaves no room at all, one machine may be
    /// unavailable, or nothing could ever be replaced.
    pub fn new(spec: &GroupSpec, target: u32, exclusive: bool) -> Self {
        let overlaps = spec.members.is_empty() && !exclusive;
        let surge = if overlaps { spec.disruption.max_surge.rounded_up(target) } else { 0 };
        let unavailable = spec.disruption.max_unavailable.rounded_down(target);
        Self { target, surge, unavailable: unavailable.max((surge == 0).into()) }
    }

    /// How many machines to launch so that `target` are staying, as far as the ceiling allows.
    pub fn launches(&self, census: &Census) -> u32 {
        self.target.saturating_sub(census.staying).min(self.ceiling().saturating_sub(census.occupying))
    }

    /// Whether one more machine fits, with none missing that would need the room more.
    pub fn has_surge_room(&self, census: &Census) -> bool {
        census.staying >= self.target && census.present < self.ceiling()
    }

    fn ceiling(&self) -> u32 {
        self.target.saturating_add(self.surge)
    }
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
            let launches = budget.launches(&Census { staying, occupying, ..Census::default() });
            if launches > 0 {
                prop_assert!(staying + launches <= target && occupying + launches <= target + surge);
            }
            prop_assert!(staying + launches >= target || occupying + launches >= target + surge);
        }
    }
}
