use reeve_sdk::testing::{self, Builder, FleetParts, duration, fleet, machine};
use reeve_sdk::{State, Verdict, json};

use super::*;

fn group(size: u32) -> Builder<FleetParts> {
    fleet().bounds(0, 20).machines((0..size).map(|number| machine(&format!("m{number}"))))
}

fn settings(measure: &str) -> Settings {
    testing::settings(json!({"signal": "load", "target": 0.1, "measure": measure}))
}

fn decide(group: Builder<FleetParts>, measure: &str, value: f64) -> Answer<Scaling> {
    let fleet = group.signal("load", value, "1s").build();
    TargetTracking::decide(&fleet, &settings(measure), testing::scaling(&fleet))
}

fn size(answer: &Answer<Scaling>) -> Option<u32> {
    answer.amended().map(|scaling| scaling.target)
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
    assert_eq!(size(&decide(group(0), "average", 0.5)), None);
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
        assert!(alone.verdict == Verdict::Keep && alone.message.contains("load"), "{alone:?}");
        assert_eq!(size(&decide(testing::scaling(&fleet).with_target(1))), Some(4));
    }
}

#[test]
fn a_signal_that_the_group_does_not_define_holds_the_decision() {
    let fleet = group(4).build();
    let answer = TargetTracking::decide(&fleet, &settings("total"), testing::scaling(&fleet));
    assert_eq!(answer, Answer::pending("the group file has no [signals.load] table"));
}

#[test]
fn cooldowns_run_from_the_change_that_happened() {
    let proposed = decide(group(2), "total", 0.4);
    assert_eq!(size(&decide(group(2).after(&proposed), "total", 0.4)), Some(4), "it was refused");
    let grown = decide(group(4).after(&proposed), "total", 0.4);
    for (value, cooldown, wanted) in [(0.8, "30s", 8), (0.1, "5m", 1)] {
        let early = decide(group(4).after(&grown), "total", value);
        assert_eq!((size(&early), early.wake_after, &early.state), (None, Some(duration(cooldown)), &None));
        assert_eq!(size(&decide(group(4).after(&grown).later(cooldown), "total", value)), Some(wanted));
    }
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
    assert_eq!([decide(8), decide(5)].each_ref().map(size), [None, Some(6)]);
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
