use proptest::prelude::*;
use reeve_sdk::testing::{self, NOW, disruption, duration};
use reeve_sdk::{Reason, Stance, Timestamp, json};

use super::*;

const DAYS: [&str; 7] = ["Mon", "tue", "Wednesday", "THU", "Fri", "Sat", "Sun"];
const MINUTES_A_DAY: u64 = 24 * 60;

fn window(timezone: &str, allow: &[&str]) -> Settings {
    testing::settings(json!({"timezone": timezone, "allow": allow}))
}

fn assess(settings: &Settings, time: &str) -> Assessment {
    Window::assess(&disruption(Reason::Update).at(time.parse().unwrap()).build(), settings, Checkpoint::Start)
}

#[test]
fn a_range_over_midnight_belongs_to_the_day_it_starts_on() {
    let settings = window("Europe/Zurich", &["Mon-Fri 19:00-06:00"]);
    for (time, wait) in [
        ("2030-01-07T05:00+01:00", Some("14h")),
        ("2030-01-07T18:59:30+01:00", Some("30s")),
        ("2030-01-07T19:00+01:00", None),
        ("2030-01-12T05:59+01:00", None),
        ("2030-01-12T06:00+01:00", Some("2d13h")),
        ("2030-07-01T17:00Z", None),
    ] {
        let assessment = assess(&settings, time);
        assert_eq!(assessment.wake_after, wait.map(duration), "{time}");
        assert_eq!(assessment.verdict, if wait.is_some() { Stance::Defer } else { Stance::TakePart });
    }
}

#[test]
fn the_wait_follows_daylight_saving() {
    for (allow, time, wait) in [
        // On 31 March Zurich's clocks go from 02:00 to 03:00.
        ("Sun 09:00-10:00", "2030-03-30T09:00+01:00", "23h"),
        ("Sun 02:30-04:00", "2030-03-31T01:00+01:00", "1h"),
        ("Sun 02:10-02:50", "2030-03-31T01:00+01:00", "7d10m"),
        // On 27 October they go from 03:00 back to 02:00.
        ("Sun 09:00-10:00", "2030-10-26T09:00+02:00", "25h"),
        ("Sun 02:00-02:30", "2030-10-27T02:45+02:00", "15m"),
    ] {
        assert_eq!(
            assess(&window("Europe/Zurich", &[allow]), time).wake_after,
            Some(duration(wait)),
            "{allow}"
        );
    }
}

#[test]
fn it_defers_at_every_checkpoint_and_says_until_when() {
    let settings = window("america/new_york", &["Sat-Sun"]);
    for checkpoint in [Checkpoint::Start, Checkpoint::Drain, Checkpoint::InPlace, Checkpoint::Terminate] {
        let assessment = Window::assess(&disruption(Reason::ScaleIn).build(), &settings, checkpoint);
        assert_eq!(assessment.verdict, Stance::Defer);
        assert_eq!(assessment.message, "the window is closed until Sat 00:00 America/New_York");
    }
}

#[test]
fn ranges_that_touch_are_one() {
    let closes_in = |allow| window("UTC", allow).hours.closes_in(NOW);
    assert_eq!(closes_in(&["Mon", "Tue 00:00-06:00", "Tue 05:00-07:00"]), duration("19h"));
    assert_eq!(closes_in(&["Tue"]), Duration::ZERO);
    assert!(window("Europe/Zurich", &["Mon-Sun"]).hours.closes_in(NOW) >= duration("7d"));
}

#[test]
fn other_reasons_pass() {
    let updates = testing::settings(json!({"allow": ["Sun"], "reasons": ["update"]}));
    for (settings, reason) in [(window("UTC", &["Sun"]), Reason::Unhealthy), (updates, Reason::Manual)] {
        let assessment = Window::assess(&disruption(reason).build(), &settings, Checkpoint::Start);
        assert_eq!(assessment.verdict, Stance::Abstain);
    }
}

#[test]
fn senseless_settings_are_refused_with_the_cause() {
    for (settings, key, cause) in [
        (json!({"allow": ["Sun"], "timezone": "Mars/Olympus"}), "timezone:", "not a time zone"),
        (json!({"allow": []}), "allow:", "at least one"),
        (json!({"allow": ["Sun", "Mon-Fry"]}), "allow[1]:", "\"Fry\" is not a day"),
        (json!({"allow": ["Mon 19:00-25:00"]}), "allow[0]:", "\"25:00\" is not a time"),
        (json!({"allow": ["Mon 19:00"]}), "allow[0]:", "a start and an end"),
        (json!({"allow": ["09:00-09:00"]}), "allow[0]:", "whole days"),
        (json!({"allow": ["Sun"], "reasons": ["unhealthy"]}), "reasons:", "repair"),
    ] {
        let error = testing::validate::<Window>(settings).unwrap_err();
        assert!(error.starts_with(key) && error.contains(cause), "{error}");
    }
}

proptest! {
    #[test]
    fn any_entry_is_refused_by_key_or_opens_within_a_week(
        entry in r"(Mon|sun|Fri|[-,: ]|[0-9]{1,2}|09:30|24:00|\PC){0,8}",
    ) {
        match testing::validate::<Window>(json!({"allow": [entry]})) {
            Ok(()) => prop_assert!(window("UTC", &[&entry]).hours.opens_in(NOW) < duration("7d")),
            Err(error) => prop_assert!(error.starts_with("allow[0]: "), "{}", error),
        }
    }

    #[test]
    fn an_entry_covers_the_minutes_that_it_names(
        (first, days) in (0..7u64, 1..=7u64),
        (start, length) in (0..MINUTES_A_DAY, 1..MINUTES_A_DAY),
        minute in 0..7 * MINUTES_A_DAY,
    ) {
        let clock = |minute: u64| format!("{}:{:02}", minute / 60 % 24, minute % 60);
        let day = |day: u64| DAYS[day as usize % 7];
        let entry = format!("{}-{} {}-{}", day(first), day(first + days - 1), clock(start), clock(start + length));
        let mut covered = (first..first + days).flat_map(|day| (0..length).map(move |it| day * MINUTES_A_DAY + start + it));
        let expected = covered.any(|it| it % (7 * MINUTES_A_DAY) == minute);
        let time = NOW - duration("12h") + Duration::from_mins(minute);
        prop_assert_eq!(window("UTC", &[&entry]).hours.contains(time), expected, "{}", entry);
    }

    #[test]
    fn the_wait_ends_at_the_first_open_moment(
        zone in prop::sample::select(&["Europe/Zurich", "America/Santiago", "Australia/Lord_Howe"][..]),
        allow in prop::sample::select(&["Sun 02:10-02:50", "Sat 23:30-00:30", "01:45-02:15"][..]),
        (minute, fraction) in (0..365 * MINUTES_A_DAY, 0..1000u64),
    ) {
        let (hours, now) = (window(zone, &[allow]).hours, NOW + Duration::from_mins(minute));
        let wait = hours.opens_in(now).as_millis();
        prop_assert!(hours.contains(Timestamp(now.0 + wait)));
        prop_assert!(wait == 0 || !hours.contains(Timestamp(now.0 + wait - 1)));
        prop_assert!(wait == 0 || !hours.contains(Timestamp(now.0 + wait * fraction / 1000)));
    }

    #[test]
    fn no_clock_makes_it_fail(millis: u64) {
        prop_assert!(window("Europe/Zurich", &["Sun"]).hours.opens_in(Timestamp(millis)) < duration("8d"));
    }
}
