//! `target-tracking` on signals that are wrong for a while, and beside other autoscale policies.

use std::sync::Arc;

use reeve_model::Table;
use reeve_model::policy::{
    Answer, Call as PolicyCall, Called, Kind, Policy, PolicyFailure, PolicyInfo, Question, Reply, Scaling,
    Verdict,
};
use reeve_sim::Options;
use reeve_sim::world::{Call, Fault};

use crate::stage::{POLICIES, Stage, copy_of, web};

/// A group of six with the signals `a` and `b`, and these policies beside the built-in ones.
fn six(policies: impl IntoIterator<Item = Arc<dyn Policy>>, loads: [Option<f64>; 2], rest: &str) -> Stage {
    let policies = POLICIES.iter().cloned().chain(policies).collect();
    let mut stage = Stage::with_options(Options { policies, ..Options::default() });
    let loads =
        ["a", "b"].into_iter().zip(loads).filter_map(|(name, load)| Some((format!("http://{name}/"), load?)));
    stage.world().local.signals.extend(loads);
    let signals = "signals.a.url = 'http://a/'; signals.b.url = 'http://b/'";
    stage.apply(&web("ec2", &format!("size = 6; max = 20; {signals}; {rest}")));
    stage
}

fn tracking(name: &str, priority: i32) -> Arc<dyn Policy> {
    let settings = format!("settings = {{ signal = '{name}', measure = 'total', target = 100 }}");
    copy_of(name, &format!("module = 'builtin:target-tracking'\npriority = {priority}\n{settings}"))
}

/// A user's policy, which answers with a target or keeps the one that it is shown.
struct Rule(PolicyInfo, fn(u32) -> Option<u32>);

impl Policy for Rule {
    fn info(&self) -> &PolicyInfo {
        &self.0
    }

    fn validate(&self, _: &Table) -> Result<(), PolicyFailure> {
        Ok(())
    }

    fn call(&self, call: &PolicyCall) -> Called {
        let Question::Scale { proposal, .. } = &call.question else { unreachable!("it has one kind") };
        let amend = |target| Verdict::Amend(Scaling { target, ..proposal.clone() });
        let answer = Answer::Scale(self.1(proposal.target).map_or(Verdict::Keep, amend));
        let reply = Reply { answer, message: String::new(), state: None, wake_after: None };
        Called { result: Ok(reply), log: String::new() }
    }
}

fn rule(name: &str, priority: i32, wish: fn(u32) -> Option<u32>) -> Arc<dyn Policy> {
    let info =
        PolicyInfo { name: name.into(), kinds: vec![Kind::Autoscale], priority, ..PolicyInfo::default() };
    Arc::new(Rule(info, wish))
}

fn size_in_the_end(mut stage: Stage) -> (usize, u32) {
    stage.pass(900);
    (stage.live().len(), stage.made())
}

#[test]
fn one_low_reading_and_any_number_of_partial_ones_stop_no_machine() {
    for (count, fault) in [(2, Fault::Empty), (10_000, Fault::Partial)] {
        let mut stage = six([tracking("a", 100)], [Some(600.0), Some(0.0)], "");
        stage.pass(900);
        stage.world().faults.next(count, &[Call::Signal], fault);
        assert_eq!(size_in_the_end(stage), (6, 6), "{fault:?}");
    }
}

#[test]
fn partial_readings_shrink_nothing_from_the_start_and_can_still_grow_the_group() {
    for (load, size) in [(600.0, 6), (3200.0, 8)] {
        let mut stage = six([tracking("a", 100)], [None, None], "");
        stage.world().faults.next(10_000, &[Call::Signal], Fault::Partial);
        // A read that is under way would be whole.
        stage.pass(20);
        stage.world().local.signals.insert("http://a/".into(), load);
        stage.pass(60);
        stage.assert_says(&["signal a", "partial"]);
        assert_eq!(size_in_the_end(stage), (size, size as u32));
    }
}

#[test]
fn the_larger_wish_of_two_signals_wins_in_any_order_and_at_any_priority() {
    for (busy, size) in [(None, 6), (Some(600.0), 6), (Some(900.0), 9), (Some(400.0), 4)] {
        for (loads, priority) in
            [([busy, Some(200.0)], 100), ([Some(200.0), busy], 100), ([busy, Some(200.0)], 5)]
        {
            let stage = six([tracking("a", 100), tracking("b", priority)], loads, "");
            assert_eq!(size_in_the_end(stage), (size, size.max(6) as u32), "{loads:?}");
        }
    }
}

#[test]
fn two_schedules_take_back_what_they_added_and_a_busy_signal_keeps_it() {
    let schedule = |name: &str, hours: &str, size: u32| {
        let settings = format!("settings.at_least = [{{ when = 'Mon {hours}', size = {size} }}]");
        copy_of(name, &format!("module = 'builtin:schedule'\n{settings}"))
    };
    for (first, second) in [("00:00-00:05", "00:02-00:08"), ("00:00-00:08", "00:02-00:05")] {
        for sizes in [[8, 9], [9, 8]] {
            let both = [schedule("a", first, sizes[0]), schedule("b", second, sizes[1])];
            assert_eq!(size_in_the_end(six(both, [None, None], "")).0, 6, "{first} {sizes:?}");
        }
    }
    let stage = six([tracking("a", 100), schedule("b", "00:00-00:05", 9)], [Some(800.0), None], "");
    assert_eq!(size_in_the_end(stage).0, 8);
}

#[test]
fn names_decide_nothing_among_users_policies_and_a_lower_priority_has_the_last_word() {
    let (wants_two, wants_five): (fn(_) -> _, fn(_) -> _) = (|_| Some(2), |_| Some(5));
    let floor_of_four: fn(u32) -> _ = |target| (target < 4).then_some(4);
    for (one, other, size) in
        [(wants_two, wants_five, 5), (wants_two, floor_of_four, 4), (wants_two, |_| None, 2)]
    {
        for [first, second] in [["x", "y"], ["y", "x"]] {
            let stage = six([rule(first, 0, one), rule(second, 0, other)], [Some(0.0); 2], "");
            assert_eq!(size_in_the_end(stage).0, size);
        }
    }
    assert_eq!(
        size_in_the_end(six([rule("x", -1, wants_two), rule("y", 0, wants_five)], [Some(0.0); 2], "")).0,
        2
    );
}

#[test]
fn a_schedule_is_a_floor_under_a_signal_and_alone_takes_back_what_it_added() {
    let schedule = "policies.schedule.at_least = [{ when = 'Mon 00:10-00:30', size = 8 }]";
    for (policies, outside) in [(vec![tracking("a", 100)], 2), (vec![tracking("a", 5)], 2), (Vec::new(), 6)] {
        let mut stage = six(policies, [Some(200.0); 2], schedule);
        let sizes = [540, 120, 1080, 120].map(|span| {
            stage.pass(span);
            stage.live().len()
        });
        assert_eq!((sizes, stage.made() as usize), ([outside, 8, 8, outside], 14 - outside));
    }
}
