//! `max-lifetime`.

use reeve_support::wait_until;

use crate::group_file::{GroupFile, web};
use crate::harness::Harness;

fn overdue(size: u32) -> GroupFile {
    web(size).with("policies.max-lifetime.max_age = '200ms'").with("disruption.max_surge = 3")
}

fn await_answer(harness: &Harness, words: &str) {
    wait_until(words, || harness.succeed("explain web").contains(words));
}

#[test]
fn the_oldest_machine_is_rotated_first_and_one_at_a_time() {
    let harness = Harness::new();
    (1..=3).for_each(|size| drop(harness.settle(web(size))));
    harness.apply(overdue(3));
    harness.await_actions("stop", 4);
    let ledger = harness.ledger();
    assert_eq!(ledger.of("stop")[..4], ledger.of("start")[..4]);
    // The budget would allow three at once.
    assert_eq!((ledger.fewest_up(), ledger.most_running()), (3, 4), "{ledger:?}");
}

#[test]
fn rotation_stands_still_while_the_group_is_short() {
    let harness = Harness::new();
    let before = harness.settle(web(2));
    harness.make_unhealthy(&before[1]);
    harness.await_waiting_on("gauge reads zero");
    harness.apply(overdue(2));
    await_answer(&harness, "2 over 200ms; rotation waits");
    assert_eq!(harness.running(), before);

    harness.switch_on("slow-start");
    harness.succeed("scale web 3");
    harness.make_healthy(&before[1]);
    wait_until("the sick machine to recover", || harness.group()["ready"] == 2);
    await_answer(&harness, "3 over 200ms; rotation waits");
    assert_eq!((harness.ledger().count("start"), harness.ledger().count("stop")), (3, 0));

    harness.switch_off("slow-start");
    harness.await_actions("stop", 1);
}

#[test]
fn rotation_stands_still_while_the_group_shrinks() {
    let harness = Harness::new();
    harness.hook("farewell", "", "reasons = ['scale-in']");
    harness.switch_on("farewell-pending");
    harness.settle(web(3));
    harness.apply(overdue(2));
    await_answer(&harness, "3 over 200ms; rotation waits");
    harness.await_actions("farewell:pending", harness.ledger().count("farewell:pending") + 3);
    assert_eq!(harness.ledger().count("start"), 3);

    harness.switch_off("farewell-pending");
    harness.await_actions("start", 4);
    let ledger = harness.ledger();
    let actions = ledger.actions();
    let rest = &actions[actions.iter().position(|action| *action == "farewell:pending").unwrap()..];
    assert_eq!(rest[..4], ["farewell:pending", "farewell:done", "stop", "start"]);
}

#[test]
fn age_survives_a_restart_and_an_update_in_place() {
    let mut harness = Harness::new();
    harness.hook("reload", "", "claims = ['env']");
    let launched = |harness: &Harness| harness.group()["machines"][0]["launched_at"].clone();
    let (before, at) = (harness.settle(web(1)), launched(&harness));
    harness.settle(web(1).release("2"));
    harness.crash_and_restart();
    assert_eq!((harness.steady(), launched(&harness)), (before, at));
}
