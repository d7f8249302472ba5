use reeve_sdk::testing::{self, Builder, FleetParts, duration, fleet, machine};
use reeve_sdk::{State, json};

use super::*;

fn group(size: u32) -> Builder<FleetParts> {
    fleet().bounds(0, 20).machines((0..size).map(|number| machine(&format!("m{number}"))))
}

/// It shrinks at once.
fn settings(measure: &str) -> Settings {
    testing::settings(json!({"signal": "load", "target": 0.1, "measure": measure, "scale_in_cooldown": "0s"}))
}

fn decide(group: Builder<FleetParts>, measure: &str, value: f64) -> Answer<Scaling> {
    let fleet = group.signal("load", value, "1s").build();
    TargetTracking::decide(&fleet, &settings(measure), testing::scaling(&fleet))
}

/// The new size, if it changes.
fn size(answer: &Answer<Scaling>) -> Option<u32> {
    answer.amended().filter(|scaling| scaling.grows() || scaling.shrinks()).map(|scaling| scaling.target)
}

/// A group's sizes under the default cooldowns, after each of these readings, which are a minute apart.
fn follow(mut present: u32, readings: &[Option<f64>]) -> Vec<u32> {
    let settings = testing::settings(json!({"signal": "load", "target": 100, "measure": "total"}));
    let mut state = json!(null);
    let sizes = readings.iter().enumerate().map(|(minute, value)| {
        let group = group(present).bounds(0, 500).state(&state).later(&format!("{minute}m"));
        let fleet = group.signal("load", *value, "0s").build();
        let answer = TargetTracking::decide(&fleet, &settings, testing::scaling(&fleet));
        present = size(&answer).unwrap_or(present);
        state = answer.state.unwrap_or(state.take());
        assert!(state.to_string().len() < 4096);
        present
    });
    sizes.collect()
}

#[test]
fn it_shrinks_only_to_the_most_that_was_wanted_during_the_cooldown() {
    let mut dip = vec![Some(500.0); 20];
    dip[12] = Some(0.0);
    assert_eq!(follow(5, &dip), [5; 20]);
    let falling = [800.0, 300.0, 0.0, 500.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0].map(Some);
    assert_eq!(follow(8, &falling), [8, 8, 8, 8, 8, 8, 5, 5, 5, 0]);
}

#[test]
fn the_first_reading_and_the_first_after_an_outage_shrink_nothing() {
    assert_eq!(follow(5, &[Some(0.0); 6]), [5, 5, 5, 5, 5, 0]);
    let outage = [[Some(0.0)].as_slice(), &[None; 9], &[Some(0.0); 6]].concat();
    assert_eq!(follow(5, &outage), [[5; 15].as_slice(), &[0]].concat());
}

#[test]
fn one_low_reading_is_not_enough_however_long_it_is_the_last() {
    let settings = json!({"signal": "load", "target": 1, "measure": "total", "max_signal_age": "2h"});
    let decide = |group: Builder<FleetParts>, age| {
        let fleet = group.signal("load", 0.0, age).build();
        TargetTracking::decide(&fleet, &testing::settings(settings.clone()), testing::scaling(&fleet))
    };
    let later = || group(5).after(&decide(group(5), "0s")).later("1h");
    assert_eq!([decide(later(), "1h"), decide(later(), "0s")].each_ref().map(size), [None, Some(0)]);
}

#[test]
fn a_signal_that_is_read_seldom_shrinks_the_group_too() {
    let settings = testing::settings(json!({"signal": "load", "target": 1, "measure": "total"}));
    let decide = |group: Builder<FleetParts>, age| {
        let fleet = group.signal("load", 2.0, age).build();
        TargetTracking::decide(&fleet, &settings, testing::scaling(&fleet))
    };
    let first = decide(group(5), "0s");
    let between = decide(group(5).after(&first).later("4m"), "4m");
    assert_eq!((size(&between), &between.state), (None, &None));
    assert_eq!(size(&decide(group(5).after(&first).later("5m"), "0s")), Some(2));
}

#[test]
fn a_long_decline_fits_in_the_state_and_shrinks_no_sooner_for_that() {
    let (mut history, cooldown) = (History::default(), duration("1h"));
    for second in 0..500 {
        history.record_wish(500 - second, 501, testing::NOW + Duration::from_secs(second.into()), cooldown);
    }
    history.record_wish(1, 501, testing::NOW + cooldown + duration("400s"), cooldown);
    assert!(json!(history).to_string().len() < 4096 && history.highest_earlier_wish().unwrap().size >= 100);
}

#[test]
fn an_average_keeps_one_machine() {
    assert_eq!(size(&decide(group(4), "average", 0.0)), Some(1));
    assert_eq!(size(&decide(group(0), "average", f64::NAN)), Some(1));
}

#[test]
fn a_total_is_shared_out_from_and_to_zero() {
    for (present, value, wanted) in [
        (0, 0.001, Some(1)),
        (0, 0.0, None),
        (1, 3.0 * 0.1, Some(3)),
        (4, 0.0, Some(0)),
        (10, 1.09, None),
        (10, 1.11, Some(12)),
        (10, 1e300, Some(20)),
    ] {
        assert_eq!(size(&decide(group(present), "total", value)), wanted, "{present} at {value}");
    }
    assert_eq!(size(&decide(group(4).bounds(2, 9), "total", 0.0)), Some(2));
}

#[test]
fn an_average_counts_ready_machines_only() {
    assert_eq!(size(&decide(group(4), "average", 0.15)), Some(6));
    assert_eq!(size(&decide(group(4), "average", 0.05)), Some(2));
    let growing = || group(4).machines(["a", "b"].map(|id| machine(id).state(State::Starting)));
    assert_eq!(size(&decide(growing(), "average", 0.15)), None);
    assert_eq!(size(&decide(growing(), "average", 0.05)), None);
}

#[test]
fn an_average_over_fewer_machines_is_not_applied_to_more() {
    let before = decide(group(4).target(6), "average", 0.15);
    let joined = decide(group(6).after(&before), "average", 0.15);
    assert_eq!((size(&joined), joined.wake_after), (None, Some(POLL)));
    assert_eq!(size(&decide(group(6).after(&joined).later("2s"), "average", 0.15)), Some(9));
}

#[test]
fn a_stale_or_missing_signal_never_shrinks_the_group() {
    for group in [
        group(4).signal("load", None, "0s"),
        group(4).signal("load", 0.0, "3m"),
        group(4).signal("load", f64::NAN, "0s"),
        group(4).signal("load", -1.0, "0s"),
    ] {
        let fleet = group.build();
        let decide = |proposal| TargetTracking::decide(&fleet, &settings("total"), proposal);
        let alone = decide(testing::scaling(&fleet));
        assert!(size(&alone).is_none() && alone.message.contains("load"), "{alone:?}");
        assert_eq!(decide(testing::scaling(&fleet).with_target(1)).amended().unwrap().target, 4);
    }
}

#[test]
fn a_signal_that_the_group_does_not_define_holds_the_decision() {
    let fleet = group(4).build();
    let answer = TargetTracking::decide(&fleet, &settings("total"), testing::scaling(&fleet));
    assert_eq!(answer, Answer::pending("the group file has no [signals.load] table"));
}

#[test]
fn the_cooldown_of_growth_runs_from_the_change_that_happened() {
    let proposed = decide(group(2), "total", 0.4);
    assert_eq!(size(&decide(group(2).after(&proposed), "total", 0.4)), Some(4), "it was refused");
    let grown = decide(group(4).after(&proposed), "total", 0.4);
    assert_eq!(decide(group(4).after(&grown).later("1m"), "total", 0.41).state, None);
    let early = decide(group(4).after(&grown), "total", 0.8);
    assert_eq!((size(&early), early.wake_after), (None, Some(duration("30s"))));
    assert_eq!(size(&decide(group(4).after(&early).later("30s"), "total", 0.8)), Some(8));
}

#[test]
fn shrinking_does_not_delay_growth() {
    let shrunk = decide(group(1).after(&decide(group(4), "total", 0.1)), "total", 0.1);
    assert_eq!(size(&decide(group(1).after(&shrunk), "total", 0.5)), Some(5));
}

#[test]
fn the_larger_wish_of_two_autoscalers_wins() {
    let fleet = group(4).signal("load", 0.6, "1s").build();
    let decide = |target| {
        TargetTracking::decide(&fleet, &settings("total"), testing::scaling(&fleet).with_target(target))
    };
    assert_eq!([decide(8), decide(5)].each_ref().map(size), [Some(8), Some(6)]);
    let idle = group(4).signal("load", 0.0, "1s").build();
    let needed = TargetTracking::decide(&idle, &settings("total"), testing::scaling(&idle).with_floor(3));
    assert_eq!(size(&needed), Some(3));
}

#[test]
fn senseless_settings_are_refused_by_key() {
    for (settings, key) in [
        (json!({"signal": "load", "target": 1}), "measure"),
        (json!({"signal": "load", "target": 0, "measure": "total"}), "target:"),
        (json!({"signal": "load", "target": 1, "measure": "total", "tolerance": 10}), "tolerance:"),
    ] {
        assert!(testing::validate::<TargetTracking>(settings).unwrap_err().contains(key), "{key}");
    }
}

#[test]
fn the_tolerance_is_a_fraction_or_a_percentage() {
    for tolerance in [json!(0.25), json!("25%")] {
        let given = json!({"signal": "load", "target": 1, "measure": "total", "tolerance": tolerance});
        assert_eq!(testing::settings::<Settings>(given).tolerance, 0.25);
    }
}
