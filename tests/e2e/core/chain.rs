//! The chain of update handlers: priority, serial, failure, retry and skip.

use std::fs;

use reeve_support::assert_says;
use reeve_support::host::MachineProcess;

use crate::group_file::web;
use crate::scene::Scene;

/// Starts the rollout of a group of one, and returns its old machine.
fn roll(scene: &Scene) -> MachineProcess {
    let old = scene.settle(web(1)).remove(0);
    scene.apply(web(1).release("2"));
    old
}

#[test]
fn nothing_after_a_serial_handler_runs_while_it_is_pending_even_after_a_crash() {
    let mut scene = Scene::new();
    // The names run against the priorities, so that they cannot be what gives the order.
    scene.hook("z-first", "priority = 2", "");
    scene.hook("serial", "priority = 1\nserial = true", "");
    scene.hook("a-last", "priority = 0", "");
    scene.switch_on("serial-pending");
    let old = roll(&scene);
    scene.await_deeds("serial:pending", 3);

    scene.crash_and_restart();
    scene.await_deeds("serial:pending", scene.ledger().count("serial:pending") + 3);
    assert_eq!(scene.ledger().fate(&old.id), "z-first:done serial:pending");
    scene.await_words("serial is pending");

    scene.switch_off("serial-pending");
    scene.steady();
    assert_eq!(scene.ledger().fate(&old.id), "z-first:done serial:pending serial:done a-last:done stop");
    assert_eq!(scene.ledger().count("z-first:done"), 1);
}

#[test]
fn a_serial_handler_waits_for_all_before_it_while_those_are_pending_together() {
    let scene = Scene::new();
    for name in ["one", "two"] {
        scene.hook(name, "priority = 2", "");
        scene.switch_on(&format!("{name}-pending"));
    }
    scene.hook("serial", "priority = 1\nserial = true", "");
    let old = roll(&scene);
    scene.await_deeds("one:pending", 2);
    scene.await_deeds("two:pending", 2);
    scene.switch_off("two-pending");
    scene.await_deeds("two:done", 1);
    scene.await_deeds("one:pending", scene.ledger().count("one:pending") + 2);
    assert_eq!(scene.ledger().count("serial:done"), 0);
    scene.switch_off("one-pending");
    scene.steady();
    assert!(scene.ledger().fate(&old.id).ends_with("one:done serial:done stop"), "{:?}", scene.ledger());
}

#[test]
fn ties_go_by_name() {
    let scene = Scene::new();
    for name in ["b", "c", "a"] {
        scene.hook(name, "priority = 7\nserial = true", "");
    }
    let old = roll(&scene);
    scene.steady();
    assert_eq!(scene.ledger().fate(&old.id), "a:done b:done c:done stop");
}

#[test]
fn a_failed_handler_halts_the_rollout_with_its_message_until_it_is_retried() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    scene.switch_on("backup-failing");
    let before = scene.settle(web(2));
    assert_says(&scene.halt(web(2).release("2")), &["backup", "the disk is full", "release 1 is starting"]);
    assert_eq!((scene.ledger().count("backup:failed"), scene.ledger().count("stop")), (1, 0));
    let first = scene.ledger().of("backup:failed")[0].to_owned();

    scene.switch_off("backup-failing");
    scene.succeed("rollout retry web");
    assert!(scene.steady().iter().all(|it| !before.contains(it)));
    assert_eq!(scene.ledger().fate(&first), "backup:failed backup:done stop");
}

#[test]
fn skip_passes_over_a_handler_for_one_machine() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    scene.switch_on("backup-failing");
    scene.settle(web(2));
    assert_says(&scene.fail("rollout skip web backup"), &["no disruption"]);
    scene.halt(web(2).release("2"));
    scene.switch_off("backup-failing");
    scene.succeed("rollout skip web backup");
    scene.steady();
    let ledger = scene.ledger();
    let fates: Vec<_> = ledger.of("stop").into_iter().map(|id| ledger.fate(id)).collect();
    assert_eq!(fates, ["backup:failed stop", "backup:done stop"]);
}

#[test]
fn undo_after_a_failed_handler_goes_back_without_dropping_below_the_size() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    scene.switch_on("backup-failing");
    scene.settle(web(2));
    scene.halt(web(2).release("2"));
    scene.switch_off("backup-failing");
    scene.succeed("rollout undo web");
    scene.steady();
    assert_eq!((scene.releases(), scene.ledger().fewest_up()), (vec!["1".to_owned(); 2], 2));
}

#[test]
fn a_vanished_handler_blocks_its_machine_and_a_new_one_joins_at_the_next() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    scene.switch_on("backup-pending");
    scene.settle(web(2));
    scene.apply(web(2).release("2"));
    scene.await_deeds("backup:pending", 1);
    scene.hook("audit", "", "");
    fs::remove_file(scene.policy_file("backup.toml")).unwrap();
    scene.await_words("backup has vanished");
    assert_eq!(scene.ledger().count("stop"), 0);

    scene.succeed("rollout skip web backup");
    scene.steady();
    let ledger = scene.ledger();
    let fates: Vec<_> = ledger.of("stop").into_iter().map(|id| ledger.fate(id)).collect();
    assert_eq!(fates, ["backup:pending stop", "audit:done stop"]);
}

#[test]
fn a_group_can_opt_out_of_a_handler() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    let old = scene.settle(web(1)).remove(0);
    scene.settle(web(1).release("2").with("policies.backup.enabled = false"));
    assert_eq!(scene.ledger().fate(&old.id), "stop");
}
