//! Rolling to a new revision: the budget, halts, canaries and the `rollout` commands.

use std::fs;

use reeve_support::{assert_says, wait_until};

use crate::group_file::{GroupFile, web};
use crate::harness::Harness;

fn never_healthy(size: u32) -> GroupFile {
    web(size).release("broken").with("health.start_timeout = '1500ms'")
}

fn outcomes(harness: &Harness) -> Vec<String> {
    let history = harness.json("rollout history web");
    history.as_array().unwrap().iter().map(|entry| entry["outcome"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_changed_machine_table_rolls_without_dropping_below_the_size() {
    let harness = Harness::new();
    (1..=3).for_each(|size| drop(harness.settle(web(size))));
    harness.settle(web(3).release("2"));
    assert_eq!(harness.releases(), ["2", "2", "2"]);
    let ledger = harness.ledger();
    assert_eq!((ledger.fewest_up(), ledger.count("start")), (3, 6), "{ledger:?}");
    assert_eq!(ledger.of("stop"), ledger.of("start")[..3], "the oldest goes first");
    assert_eq!(outcomes(&harness), ["completed", "completed"]);
}

#[test]
fn the_budget_says_how_many_are_launched_and_stopped_ahead() {
    let harness = Harness::new();
    harness.settle(web(4));
    harness.switch_on("slow-start");
    harness.apply(web(4).release("2").with("disruption = { max_surge = '25%', max_unavailable = 2 }"));
    harness.await_actions("start", 4 + 3);
    harness.await_waiting_on("waits its turn");
    wait_until("two to go", || harness.releases() == ["1", "1", "2", "2", "2"]);
    harness.switch_off("slow-start");
    harness.steady();
    assert_eq!((harness.releases(), harness.ledger().fewest_up()), (vec!["2".to_owned(); 4], 2));
}

#[test]
fn a_revision_that_never_turns_healthy_halts_after_one_machine_and_is_undone() {
    let harness = Harness::new();
    let before = harness.settle(web(3));
    let said = harness.halt(never_healthy(3));
    assert_says(&said, &["not ready within", "the gauge reads zero", "release broken is starting"]);
    wait_until("the failed machine to go", || harness.running() == before);
    assert_eq!((harness.ledger().count("start"), harness.group()["phase"].as_str()), (4, Some("blocked")));
    assert_says(&harness.succeed("status web"), &["the gauge reads zero", "release broken is starting"]);

    harness.succeed("rollout undo web");
    assert_eq!(harness.steady(), before);
    assert_eq!(outcomes(&harness), ["completed", "undone", "completed"]);
    assert_says(&harness.succeed("rollout history web"), &["env.RELEASE", "the gauge reads zero"]);
    assert_says(&harness.fail("rollout undo web"), &["no earlier revision that has not failed"]);
}

#[test]
fn a_successor_that_the_backend_refuses_halts_a_rollout_and_backs_off_a_replacement() {
    let harness = Harness::new();
    // The placeholder keeps `apply` from seeing whether the folder exists.
    let inside = |folder: &str| web(1).with(&format!("machine.dir = '{folder}-{{{{reeve.group}}}}'"));
    fs::create_dir(harness.path("old-web")).unwrap();
    let before = harness.settle(inside("old"));
    assert_says(&harness.halt(inside("new")), &["cannot run", "/new-"]);
    harness.succeed("rollout undo web --wait");

    fs::remove_dir(harness.path("old-web")).unwrap();
    assert_says(&harness.fail(&format!("machine replace {} --wait", before[0].id)), &["cannot run", "/old-"]);
    assert_eq!(harness.running(), before);
    fs::create_dir(harness.path("old-web")).unwrap();
    assert_ne!(harness.steady(), before);
}

#[test]
fn a_halted_group_repairs_and_grows_at_its_last_good_revision_also_after_a_restart() {
    let mut harness = Harness::new();
    let before = harness.settle(web(2));
    harness.halt(web(2).release("crash"));
    harness.crash_and_restart();
    before[0].kill();
    harness.succeed("scale web 3");
    harness.await_actions("up", 4);
    assert_eq!(harness.releases(), ["1", "1", "1"]);
    assert_says(&harness.succeed("status web"), &["blocked", "release crash is starting"]);
}

#[test]
fn a_machine_that_is_healthy_only_briefly_halts_the_rollout() {
    let harness = Harness::new();
    let before = harness.settle(web(2));
    harness.apply(
        web(2).release("2").with("health.stable_for = '10m'").with("health.unhealthy_after = '200ms'"),
    );
    harness.await_waiting_on("has to stay ready");
    harness.running().iter().filter(|it| !before.contains(it)).for_each(|it| harness.make_unhealthy(it));
    harness.await_waiting_on("halted");
    wait_until("the new machine to go", || harness.running() == before);
}

#[test]
fn on_failure_undo_goes_back_by_itself_and_still_reports_the_failure() {
    let harness = Harness::new();
    let before = harness.settle(web(2));
    let said = harness.halt(never_healthy(2).with("disruption.on_failure = 'undo'"));
    assert_says(&said, &["the gauge reads zero"]);
    assert_eq!(harness.steady(), before);
    assert_eq!(outcomes(&harness), ["completed", "undone", "completed"]);
}

#[test]
fn undo_does_not_hold_the_old_machines_to_a_check_that_came_with_the_failed_revision() {
    let harness = Harness::new();
    let before = harness.settle(web(2));
    harness.halt(web(2).release("2").check("exec = ['false']").with("health.start_timeout = '300ms'"));
    harness.succeed("rollout undo web --wait");
    assert_eq!(harness.running(), before);
}

#[test]
fn machines_that_keep_failing_after_they_were_verified_halt_the_rollout() {
    let harness = at_a_canary();
    for replaced in 0..3 {
        harness.await_actions("up", 4 + replaced);
        harness.await_waiting_on("the canary is out");
        harness.running().iter().filter(|it| it.env["RELEASE"] == "2").for_each(|it| it.kill());
    }
    harness.await_waiting_on("halted");
    wait_until("the last good revision to fill in", || harness.releases() == ["1"; 3]);
}

#[test]
fn undo_after_a_finished_rollout_restores_the_machine_table_and_not_the_size() {
    let harness = Harness::new();
    harness.settle(web(1));
    assert_says(&harness.fail("rollout undo web"), &["no earlier revision"]);
    harness.settle(web(2).release("2"));
    harness.succeed("rollout undo web");
    harness.steady();
    assert_eq!(harness.releases(), ["1", "1"]);
}

#[test]
fn a_new_revision_removes_the_successor_that_was_never_ready() {
    let harness = Harness::new();
    harness.settle(web(2));
    harness.apply(web(2).release("broken"));
    harness.await_actions("start", 3);
    harness.settle(web(2).release("3"));
    assert_eq!((harness.releases(), harness.ledger().fewest_up()), (vec!["3".to_owned(); 2], 2));
    assert_eq!(outcomes(&harness), ["completed", "superseded", "completed"]);
}

fn at_a_canary() -> Harness {
    let harness = Harness::new();
    harness.settle(web(3));
    assert_says(&harness.fail("rollout promote web"), &["no canary"]);
    harness.apply(web(3).release("2").with("disruption.canary = 1"));
    harness.await_waiting_on("the canary is out");
    assert_eq!(harness.releases(), ["1", "1", "2"]);
    harness
}

#[test]
fn a_canary_holds_the_rollout_until_it_is_promoted() {
    let harness = at_a_canary();
    harness.succeed("scale web 4");
    harness.await_actions("up", 5);
    harness.await_waiting_on("the canary is out");
    assert_eq!(harness.releases(), ["1", "1", "1", "2"]);
    harness.succeed("rollout promote web");
    harness.steady();
    assert_eq!(harness.releases(), ["2"; 4]);
}

#[test]
fn undo_takes_a_canary_back() {
    let harness = at_a_canary();
    harness.succeed("rollout undo web");
    harness.steady();
    assert_eq!(harness.releases(), ["1"; 3]);
    assert_eq!((harness.ledger().count("start"), harness.ledger().fewest_up()), (5, 3));
}

#[test]
fn a_pause_holds_the_rollout_across_a_restart_but_not_repair() {
    let mut harness = Harness::new();
    let before = harness.settle(web(2));
    harness.succeed("rollout pause web");
    harness.apply(web(2).release("2"));
    harness.crash_and_restart();
    before[0].kill();
    harness.await_actions("up", 3);
    wait_until("the replacement to be ready", || harness.group()["ready"] == 2);
    assert_eq!((harness.group()["phase"].as_str(), harness.ledger().count("start")), (Some("paused"), 3));

    harness.succeed("rollout resume web");
    harness.steady();
    assert_eq!(harness.releases(), ["2", "2"]);
}
