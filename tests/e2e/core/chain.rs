//! The chain of update handlers: priority, serial, failure, retry and skip.

use std::fs;

use reeve_support::assert_says;
use reeve_support::host::MachineProcess;

use crate::group_file::web;
use crate::harness::Harness;

/// Starts the rollout of a group of one, and returns its old machine.
fn roll(harness: &Harness) -> MachineProcess {
    let old = harness.settle(web(1)).remove(0);
    harness.apply(web(1).release("2"));
    old
}

#[test]
fn nothing_after_a_serial_handler_runs_while_it_is_pending_even_after_a_crash() {
    let mut harness = Harness::new();
    // The names run against the priorities, so that they cannot be what gives the order.
    harness.hook("z-first", "priority = 2", "");
    harness.hook("serial", "priority = 1\nserial = true", "");
    harness.hook("a-last", "priority = 0", "");
    harness.switch_on("serial-pending");
    let old = roll(&harness);
    harness.await_actions("serial:pending", 3);

    harness.crash_and_restart();
    harness.await_actions("serial:pending", harness.ledger().count("serial:pending") + 3);
    assert_eq!(harness.ledger().history_of(&old.id), "z-first:done serial:pending");
    harness.await_waiting_on("serial is pending");

    harness.switch_off("serial-pending");
    harness.steady();
    assert_eq!(
        harness.ledger().history_of(&old.id),
        "z-first:done serial:pending serial:done a-last:done stop"
    );
    assert_eq!(harness.ledger().count("z-first:done"), 1);
}

#[test]
fn a_serial_handler_waits_for_all_before_it_while_those_are_pending_together() {
    let harness = Harness::new();
    for name in ["one", "two"] {
        harness.hook(name, "priority = 2", "");
        harness.switch_on(&format!("{name}-pending"));
    }
    harness.hook("serial", "priority = 1\nserial = true", "");
    let old = roll(&harness);
    harness.await_actions("one:pending", 2);
    harness.await_actions("two:pending", 2);
    harness.switch_off("two-pending");
    harness.await_actions("two:done", 1);
    harness.await_actions("one:pending", harness.ledger().count("one:pending") + 2);
    assert_eq!(harness.ledger().count("serial:done"), 0);
    harness.switch_off("one-pending");
    harness.steady();
    assert!(
        harness.ledger().history_of(&old.id).ends_with("one:done serial:done stop"),
        "{:?}",
        harness.ledger()
    );
}

#[test]
fn ties_go_by_name() {
    let harness = Harness::new();
    for name in ["b", "c", "a"] {
        harness.hook(name, "priority = 7\nserial = true", "");
    }
    let old = roll(&harness);
    harness.steady();
    assert_eq!(harness.ledger().history_of(&old.id), "a:done b:done c:done stop");
}

#[test]
fn a_failed_handler_halts_the_rollout_with_its_message_until_it_is_retried() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    harness.switch_on("backup-failing");
    let before = harness.settle(web(2));
    assert_says(&harness.halt(web(2).release("2")), &["backup", "the disk is full", "release 1 is starting"]);
    assert_eq!((harness.ledger().count("backup:failed"), harness.ledger().count("stop")), (1, 0));
    let first = harness.ledger().of("backup:failed")[0].to_owned();

    harness.switch_off("backup-failing");
    harness.succeed("rollout retry web");
    assert!(harness.steady().iter().all(|it| !before.contains(it)));
    assert_eq!(harness.ledger().history_of(&first), "backup:failed backup:done stop");
}

#[test]
fn skip_passes_over_a_handler_for_one_machine() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    harness.switch_on("backup-failing");
    harness.settle(web(2));
    assert_says(&harness.fail("rollout skip web backup"), &["no disruption"]);
    harness.halt(web(2).release("2"));
    harness.switch_off("backup-failing");
    harness.succeed("rollout skip web backup");
    harness.steady();
    let ledger = harness.ledger();
    let fates: Vec<_> = ledger.of("stop").into_iter().map(|id| ledger.history_of(id)).collect();
    assert_eq!(fates, ["backup:failed stop", "backup:done stop"]);
}

#[test]
fn undo_after_a_failed_handler_goes_back_without_dropping_below_the_size() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    harness.switch_on("backup-failing");
    harness.settle(web(2));
    harness.halt(web(2).release("2"));
    harness.switch_off("backup-failing");
    harness.succeed("rollout undo web");
    harness.steady();
    assert_eq!((harness.releases(), harness.ledger().fewest_up()), (vec!["1".to_owned(); 2], 2));
}

#[test]
fn a_vanished_handler_blocks_its_machine_and_a_new_one_joins_at_the_next() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    harness.switch_on("backup-pending");
    harness.settle(web(2));
    harness.apply(web(2).release("2"));
    harness.await_actions("backup:pending", 1);
    harness.hook("audit", "", "");
    fs::remove_file(harness.policy_file("backup.toml")).unwrap();
    harness.await_waiting_on("backup has vanished");
    assert_eq!(harness.ledger().count("stop"), 0);

    harness.succeed("rollout skip web backup");
    harness.steady();
    let ledger = harness.ledger();
    let fates: Vec<_> = ledger.of("stop").into_iter().map(|id| ledger.history_of(id)).collect();
    assert_eq!(fates, ["backup:pending stop", "audit:done stop"]);
}

#[test]
fn a_group_can_opt_out_of_a_handler() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    let old = harness.settle(web(1)).remove(0);
    harness.settle(web(1).release("2").with("policies.backup.enabled = false"));
    assert_eq!(harness.ledger().history_of(&old.id), "stop");
}
