//! Rolling to a new revision: the budget, halts, canaries and the `rollout` commands.

use std::fs;

use reeve_support::{assert_says, wait_until};

use crate::group_file::{GroupFile, web};
use crate::scene::Scene;

fn never_healthy(size: u32) -> GroupFile {
    web(size).release("broken").with("health.start_timeout = '1500ms'")
}

fn outcomes(scene: &Scene) -> Vec<String> {
    let history = scene.json("rollout history web");
    history.as_array().unwrap().iter().map(|entry| entry["outcome"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_changed_machine_table_rolls_without_dropping_below_the_size() {
    let scene = Scene::new();
    (1..=3).for_each(|size| drop(scene.settle(web(size))));
    scene.settle(web(3).release("2"));
    assert_eq!(scene.releases(), ["2", "2", "2"]);
    let ledger = scene.ledger();
    assert_eq!((ledger.fewest_up(), ledger.count("start")), (3, 6), "{ledger:?}");
    assert_eq!(ledger.of("stop"), ledger.of("start")[..3], "the oldest goes first");
    assert_eq!(outcomes(&scene), ["completed", "completed"]);
}

#[test]
fn the_budget_says_how_many_are_launched_and_stopped_ahead() {
    let scene = Scene::new();
    scene.settle(web(4));
    scene.switch_on("slow-start");
    scene.apply(web(4).release("2").with("disruption = { max_surge = '25%', max_unavailable = 2 }"));
    scene.await_deeds("start", 4 + 3);
    scene.await_words("waits its turn");
    wait_until("two to go", || scene.releases() == ["1", "1", "2", "2", "2"]);
    scene.switch_off("slow-start");
    scene.steady();
    assert_eq!((scene.releases(), scene.ledger().fewest_up()), (vec!["2".to_owned(); 4], 2));
}

#[test]
fn a_revision_that_never_turns_healthy_halts_after_one_machine_and_is_undone() {
    let scene = Scene::new();
    let before = scene.settle(web(3));
    let said = scene.halt(never_healthy(3));
    assert_says(&said, &["not ready within", "the gauge reads zero", "release broken is starting"]);
    wait_until("the failed machine to go", || scene.running() == before);
    assert_eq!((scene.ledger().count("start"), scene.group()["phase"].as_str()), (4, Some("blocked")));
    assert_says(&scene.succeed("status web"), &["the gauge reads zero", "release broken is starting"]);

    scene.succeed("rollout undo web");
    assert_eq!(scene.steady(), before);
    assert_eq!(outcomes(&scene), ["completed", "undone", "completed"]);
    assert_says(&scene.succeed("rollout history web"), &["env.RELEASE", "the gauge reads zero"]);
    assert_says(&scene.fail("rollout undo web"), &["no earlier revision that has not failed"]);
}

#[test]
fn a_successor_that_the_backend_refuses_halts_a_rollout_and_backs_off_a_replacement() {
    let scene = Scene::new();
    // The placeholder keeps `apply` from seeing whether the folder exists.
    let inside = |folder: &str| web(1).with(&format!("machine.dir = '{folder}-{{{{reeve.group}}}}'"));
    fs::create_dir(scene.path("old-web")).unwrap();
    let before = scene.settle(inside("old"));
    assert_says(&scene.halt(inside("new")), &["cannot run", "in new-"]);
    scene.succeed("rollout undo web --wait");

    fs::remove_dir(scene.path("old-web")).unwrap();
    assert_says(&scene.fail(&format!("machine replace {} --wait", before[0].id)), &["cannot run", "in old-"]);
    assert_eq!(scene.running(), before);
    fs::create_dir(scene.path("old-web")).unwrap();
    assert_ne!(scene.steady(), before);
}

#[test]
fn a_halted_group_repairs_and_grows_at_its_last_good_revision_also_after_a_restart() {
    let mut scene = Scene::new();
    let before = scene.settle(web(2));
    scene.halt(web(2).release("crash"));
    scene.crash_and_restart();
    before[0].kill();
    scene.succeed("scale web 3");
    scene.await_deeds("up", 4);
    assert_eq!(scene.releases(), ["1", "1", "1"]);
    assert_says(&scene.succeed("status web"), &["blocked", "release crash is starting"]);
}

#[test]
fn a_machine_that_is_healthy_only_briefly_halts_the_rollout() {
    let scene = Scene::new();
    let before = scene.settle(web(2));
    scene.apply(
        web(2).release("2").with("health.stable_for = '10m'").with("health.unhealthy_after = '200ms'"),
    );
    scene.await_words("has to stay ready");
    scene.running().iter().filter(|it| !before.contains(it)).for_each(|it| scene.sicken(it));
    scene.await_words("halted");
    wait_until("the new machine to go", || scene.running() == before);
}

#[test]
fn on_failure_undo_goes_back_by_itself_and_still_reports_the_failure() {
    let scene = Scene::new();
    let before = scene.settle(web(2));
    let said = scene.halt(never_healthy(2).with("disruption.on_failure = 'undo'"));
    assert_says(&said, &["the gauge reads zero"]);
    assert_eq!(scene.steady(), before);
    assert_eq!(outcomes(&scene), ["completed", "undone", "completed"]);
}

#[test]
fn undo_does_not_hold_the_old_machines_to_a_check_that_came_with_the_failed_revision() {
    let scene = Scene::new();
    let before = scene.settle(web(2));
    scene.halt(web(2).release("2").check("exec = ['false']").with("health.start_timeout = '300ms'"));
    scene.succeed("rollout undo web --wait");
    assert_eq!(scene.running(), before);
}

#[test]
fn machines_that_keep_failing_after_they_were_verified_halt_the_rollout() {
    let scene = at_a_canary();
    for replaced in 0..3 {
        scene.await_deeds("up", 4 + replaced);
        scene.await_words("the canary is out");
        scene.running().iter().filter(|it| it.env["RELEASE"] == "2").for_each(|it| it.kill());
    }
    scene.await_words("halted");
    wait_until("the last good revision to fill in", || scene.releases() == ["1"; 3]);
}

#[test]
fn undo_after_a_finished_rollout_restores_the_machine_table_and_not_the_size() {
    let scene = Scene::new();
    scene.settle(web(1));
    assert_says(&scene.fail("rollout undo web"), &["no earlier revision"]);
    scene.settle(web(2).release("2"));
    scene.succeed("rollout undo web");
    scene.steady();
    assert_eq!(scene.releases(), ["1", "1"]);
}

#[test]
fn a_new_revision_removes_the_successor_that_was_never_ready() {
    let scene = Scene::new();
    scene.settle(web(2));
    scene.apply(web(2).release("broken"));
    scene.await_deeds("start", 3);
    scene.settle(web(2).release("3"));
    assert_eq!((scene.releases(), scene.ledger().fewest_up()), (vec!["3".to_owned(); 2], 2));
    assert_eq!(outcomes(&scene), ["completed", "superseded", "completed"]);
}

fn at_a_canary() -> Scene {
    let scene = Scene::new();
    scene.settle(web(3));
    assert_says(&scene.fail("rollout promote web"), &["no canary"]);
    scene.apply(web(3).release("2").with("disruption.canary = 1"));
    scene.await_words("the canary is out");
    assert_eq!(scene.releases(), ["1", "1", "2"]);
    scene
}

#[test]
fn a_canary_holds_the_rollout_until_it_is_promoted() {
    let scene = at_a_canary();
    scene.succeed("scale web 4");
    scene.await_deeds("up", 5);
    scene.await_words("the canary is out");
    assert_eq!(scene.releases(), ["1", "1", "1", "2"]);
    scene.succeed("rollout promote web");
    scene.steady();
    assert_eq!(scene.releases(), ["2"; 4]);
}

#[test]
fn undo_takes_a_canary_back() {
    let scene = at_a_canary();
    scene.succeed("rollout undo web");
    scene.steady();
    assert_eq!(scene.releases(), ["1"; 3]);
    assert_eq!((scene.ledger().count("start"), scene.ledger().fewest_up()), (5, 3));
}

#[test]
fn a_pause_holds_the_rollout_across_a_restart_but_not_repair() {
    let mut scene = Scene::new();
    let before = scene.settle(web(2));
    scene.succeed("rollout pause web");
    scene.apply(web(2).release("2"));
    scene.crash_and_restart();
    before[0].kill();
    scene.await_deeds("up", 3);
    wait_until("the replacement to be ready", || scene.group()["ready"] == 2);
    assert_eq!((scene.group()["phase"].as_str(), scene.ledger().count("start")), (Some("paused"), 3));

    scene.succeed("rollout resume web");
    scene.steady();
    assert_eq!(scene.releases(), ["2", "2"]);
}
