use reeve_sdk::testing::{self, Builder, FleetParts, MachineBuilder, NOW, duration, fleet, ids, machine};
use reeve_sdk::{Verdict, json};

use super::*;

fn decide(fleet: Builder<FleetParts>, concurrency: usize) -> Answer<Expiry> {
    let settings = testing::settings(json!({"max_age": "24h", "concurrency": concurrency}));
    MaxLifetime::decide(&fleet.build(), &settings, Expiry::default())
}

fn rotated(answer: &Answer<Expiry>) -> Vec<&str> {
    answer.amended().unwrap().rotate.iter().map(String::as_str).collect()
}

fn three_old() -> [MachineBuilder; 3] {
    [machine("a").age("25h"), machine("b").age("27h"), machine("c").age("26h").state(State::Parked)]
}

#[test]
fn the_oldest_go_first_and_all_are_reported() {
    let group = fleet().machines(three_old()).machine(machine("young").age("1h"));
    let answer = decide(group.clone(), 1);
    assert_eq!(rotated(&answer), ["b"]);
    assert_eq!(ids(&group.clone().build(), &answer.amended().unwrap().overdue), ["a", "b", "c"]);
    assert_eq!(rotated(&decide(group, 2)), ["b", "c"]);
}

#[test]
fn it_wakes_when_the_next_machine_expires() {
    let group = fleet().machines([machine("a").age("1h"), machine("b").age("20h")]);
    let answer = decide(group.clone(), 1);
    assert_eq!((answer.verdict, answer.wake_after), (Verdict::Keep, Some(duration("4h"))));
    assert_eq!(rotated(&decide(group.later("4h"), 1)), ["b"]);
}

#[test]
fn an_unsteady_group_stands_still_and_says_why() {
    let old = || fleet().machines(three_old());
    for (group, why) in [
        (old().target(4), "3 machines and a target of 4"),
        (old().target(2), "3 machines and a target of 2"),
        (old().machine(machine("d").state(State::Starting)), "not ready"),
        (old().machine(machine("d").disrupted(Reason::Update)).target(3), "another reason"),
    ] {
        let answer = decide(group, 3);
        assert!(rotated(&answer).is_empty() && answer.message.contains(why), "{answer:?}");
        assert_eq!(answer.amended().unwrap().overdue.len(), 3);
    }
}

#[test]
fn a_falling_count_must_settle_first() {
    let four = decide(fleet().machines(three_old()).machine(machine("d")), 1);
    let three = fleet().machines(three_old());
    let fallen = decide(three.clone().after(&four), 1);
    assert_eq!((rotated(&fallen), fallen.wake_after), (vec![], Some(SETTLE)));
    assert!(rotated(&decide(three.clone().after(&fallen).later("1s"), 1)).is_empty());
    assert_eq!(rotated(&decide(three.after(&fallen).at(NOW + SETTLE), 1)), ["b"]);
}

#[test]
fn a_clock_set_back_does_not_lengthen_the_settling() {
    let state = Observed { count: 3, fell_at: Some(NOW + duration("2d")) };
    assert_eq!(decide(fleet().machines(three_old()).state(&state), 1).wake_after, Some(SETTLE));
}

#[test]
fn its_own_surge_is_no_fall_and_writes_no_state() {
    let others = || fleet().machines([machine("a").age("25h"), machine("c").age("26h")]).target(3);
    let first = decide(others().machine(machine("b").age("27h")), 1);
    let going = machine("b").age("27h").disrupted(Reason::Expired);
    for group in [others().machine(going.clone()), others().machines([going, machine("new")])] {
        let answer = decide(group.after(&first), 1);
        assert_eq!((rotated(&answer), &answer.state), (vec![], &None));
    }
    let next = decide(others().machine(machine("new")).after(&first), 1);
    assert_eq!((rotated(&next), &next.state), (vec!["c"], &None));
}

#[test]
fn rotations_under_way_count_against_concurrency() {
    let going = [machine("d").age("30h").disrupted(Reason::Expired), machine("new").state(State::Starting)];
    let group = fleet().machines(three_old()).machines(going).target(4);
    assert!(rotated(&decide(group.clone(), 1)).is_empty());
    assert_eq!(rotated(&decide(group, 2)), ["b"]);
}

#[test]
fn neither_the_leader_nor_a_protected_machine_blocks_the_others() {
    let group =
        fleet().machines([machine("own").age("40h").leader(), machine("kept").age("50h").protected()]);
    assert_eq!(rotated(&decide(group.clone().machine(machine("a").age("25h")), 3)), ["a"]);
    assert_eq!(rotated(&decide(group, 3)), ["own"]);
}

#[test]
fn an_earlier_proposal_is_added_to() {
    let fleet = fleet().machines([machine("a").age("25h"), machine("b")]).build();
    let overdue = fleet.machines().map(Machine::position).collect();
    let proposal = Expiry { overdue, rotate: vec!["b".into(), "a".into()], ..Expiry::default() };
    let answer = MaxLifetime::decide(&fleet, &testing::settings(json!({"max_age": "24h"})), proposal.clone());
    assert_eq!(answer.amended(), Some(&proposal));
}

#[test]
fn senseless_settings_are_refused_by_key() {
    for (settings, key) in [
        (json!({}), "max_age"),
        (json!({"max_age": 24}), "max_age"),
        (json!({"max_age": "0s"}), "max_age"),
        (json!({"max_age": "1h", "concurrency": 0}), "concurrency"),
    ] {
        assert!(testing::validate::<MaxLifetime>(settings).unwrap_err().contains(key));
    }
}
