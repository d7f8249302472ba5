use reeve_sdk::json;
use reeve_sdk::testing::{self, Builder, FleetParts, duration, fleet};

use super::*;

fn group(target: u32, time: &str) -> Builder<FleetParts> {
    fleet().bounds(1, 10).target(target).at(time.parse().unwrap())
}

fn decide(group: Builder<FleetParts>, proposed: Option<u32>) -> Answer<Scaling> {
    let floors = json!([
        {"when": "Mon-Fri 07:45-18:00", "size": 6},
        {"when": ["Mon 12:00-13:00", "Sat"], "size": 99},
    ]);
    let (settings, fleet) =
        (testing::settings(json!({"timezone": "Europe/Zurich", "at_least": floors})), group.build());
    let proposal = testing::scaling(&fleet).with_target(proposed.unwrap_or(fleet.group().target));
    Schedule::decide(&fleet, &settings, proposal)
}

fn target(answer: &Answer<Scaling>) -> Option<u32> {
    answer.amended().map(|scaling| scaling.target)
}

#[test]
fn the_highest_floor_of_the_hour_holds_up_to_max_and_the_next_change_wakes_it() {
    for (time, proposed, wanted, wake) in [
        ("2030-01-07T06:44:00Z", 2, None, "1m"),
        ("2030-01-07T06:45:00Z", 2, Some(6), "255m"),
        ("2030-01-07T06:45:00Z", 8, Some(8), "255m"),
        ("2030-01-07T11:30:00Z", 2, Some(10), "30m"),
        ("2030-01-07T17:00:00Z", 2, None, "825m"),
        ("2030-07-02T05:45:00Z", 2, Some(6), "615m"),
    ] {
        let answer = decide(group(4, time), Some(proposed));
        assert_eq!((target(&answer), answer.wake_after), (wanted, Some(duration(wake))), "{time}");
    }
}

#[test]
fn it_takes_back_what_it_added_and_nothing_that_another_policy_did() {
    for (before, meanwhile, after) in [(2, 6, Some(2)), (2, 4, Some(2)), (8, 8, None), (2, 7, None)] {
        let morning = decide(group(before, "2030-01-08T07:00:00Z"), None);
        let evening = decide(group(meanwhile, "2030-01-08T17:00:00Z").after(&morning), None);
        assert_eq!((target(&morning), target(&evening)), (Some(before.max(6)), after));
    }
}

#[test]
fn senseless_settings_are_refused_by_key() {
    for (settings, words) in [
        (json!({"at_least": []}), "at_least:"),
        (json!({"at_least": [{"when": "Mon-Fry", "size": 1}]}), "\"Fry\" is not a day"),
        (json!({"at_least": [{"when": "Mon", "size": -1}]}), "size"),
        (json!({"timezone": "Mars", "at_least": [{"when": "Mon", "size": 1}]}), "timezone:"),
    ] {
        let error = testing::validate::<Schedule>(settings).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}
