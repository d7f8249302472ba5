//! Priority and serial: who is asked in one round. Every kind of policy goes through this.

/// What came of one policy's turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Done,
    Pending,
    /// It has failed, so nothing after it starts.
    Stuck,
}

/// Gives turns in order, and says whether all are done. Each policy comes with whether it is serial.
/// A serial one is a barrier on both sides: it waits for all before it, and all after it wait for it.
pub fn round<P>(
    unfinished: impl IntoIterator<Item = (P, bool)>,
    mut give_turn: impl FnMut(P) -> Turn,
) -> bool {
    let mut all_done = true;
    for (policy, serial) in unfinished {
        if serial && !all_done {
            return false;
        }
        match give_turn(policy) {
            Turn::Done => {}
            Turn::Pending if !serial => all_done = false,
            Turn::Pending | Turn::Stuck => return false,
        }
    }
    all_done
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Runs rounds until all are done. Each policy is serial or not, and pending so many times.
    /// Returns who was called in each round.
    fn rounds(policies: &[(bool, u32)]) -> Vec<Vec<usize>> {
        let mut calls_left: Vec<u32> = policies.iter().map(|(_, pending)| pending + 1).collect();
        let mut called = Vec::new();
        loop {
            let all = policies.iter().enumerate().map(|(index, &(serial, _))| (index, serial));
            let unfinished: Vec<_> = all.filter(|(index, _)| calls_left[*index] > 0).collect();
            let mut now = Vec::new();
            let done = round(unfinished, |index| {
                now.push(index);
                calls_left[index] -= 1;
                if calls_left[index] == 0 { Turn::Done } else { Turn::Pending }
            });
            assert_eq!(done, calls_left.iter().all(|&left| left == 0));
            called.push(now);
            if done {
                return called;
            }
        }
    }

    #[test]
    fn a_serial_policy_waits_and_is_waited_for() {
        assert_eq!(rounds(&[(false, 1), (true, 2), (false, 0)]), [vec![0], vec![0, 1], vec![1], vec![1, 2]]);
    }

    #[test]
    fn nothing_starts_after_a_failure() {
        let policies = [(0, false), (1, false)];
        assert!(!round(policies, |index| if index == 0 { Turn::Stuck } else { panic!("it was asked") }));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn barriers_hold_and_nothing_else_waits(policies in prop::collection::vec((any::<bool>(), 0..4u32), 0..8)) {
            let rounds = rounds(&policies);
            let calls: Vec<_> = rounds.iter().enumerate().flat_map(|(n, round)| round.iter().map(move |&index| (n, index))).collect();
            let first = |index| *calls.iter().find(|call| call.1 == index).unwrap();
            let last = |index| *calls.iter().rfind(|call| call.1 == index).unwrap();
            for later in 0..policies.len() {
                for earlier in 0..later {
                    prop_assert!(first(earlier) < first(later));
                    if policies[earlier..=later].iter().any(|(serial, _)| *serial) {
                        prop_assert!(last(earlier) < first(later));
                    } else {
                        prop_assert_eq!(first(earlier).0, first(later).0);
                    }
                }
            }
        }
    }
}
