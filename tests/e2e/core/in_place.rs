//! Updates in place, dirty machines and the four update modes.

use reeve_support::assert_says;
use reeve_support::host::MachineProcess;

use crate::group_file::{GroupFile, web};
use crate::harness::{Harness, ids};

/// Two machines, and handlers that claim `env.LEVEL` and `env.COLOUR`.
fn claimed() -> (Harness, Vec<MachineProcess>) {
    let harness = Harness::new();
    harness.hook("level", "priority = 2\nserial = true", "claims = ['env.LEVEL']");
    harness.hook("colour", "priority = 1", "claims = ['env.COLOUR']");
    let machines = harness.settle(web(2).env("LEVEL = 'info'").env("COLOUR = 'red'"));
    (harness, machines)
}

/// Changes both claimed fields.
fn changed(mode: &str) -> GroupFile {
    web(2).env("LEVEL = 'debug'").env("COLOUR = 'blue'").with(&format!("disruption.update_mode = '{mode}'"))
}

#[track_caller]
fn assert_histories(harness: &Harness, machines: &[MachineProcess], history_of: &str) {
    for id in ids(machines) {
        assert_eq!(harness.ledger().history_of(id), history_of);
    }
}

#[test]
fn two_claimants_update_in_place_and_a_third_field_makes_it_a_replacement() {
    let (harness, before) = claimed();
    assert_eq!(harness.settle(changed("auto")), before, "the pids are kept");
    assert_histories(&harness, &before, "level:done colour:done");
    assert_eq!(
        harness.ledger().actions().iter().filter(|action| **action == "level:done").count(),
        2,
        "one at a time"
    );
    assert_eq!(harness.read("level.told").trim(), r#"update true {"env.COLOUR":"blue","env.LEVEL":"debug"}"#);
    assert_eq!(harness.group()["updated"], 2);

    let after = harness.settle(web(2).env("LEVEL = 'warn'").env("COLOUR = 'green'").release("2"));
    assert_histories(&harness, &before, "level:done colour:done stop");
    assert!(after.iter().all(|it| it.env["LEVEL"] == "warn"), "{after:?}");
}

#[test]
fn only_the_claimant_of_a_changed_field_runs_and_undo_is_in_place_too() {
    let (harness, before) = claimed();
    harness.settle(web(2).env("LEVEL = 'info'").env("COLOUR = 'blue'"));
    harness.succeed("rollout undo web");
    assert_eq!(harness.steady(), before);
    assert_eq!((harness.ledger().count("level:done"), harness.ledger().count("colour:done")), (0, 4));
    assert_eq!(harness.read("colour.told").trim(), r#"update true {"env.COLOUR":"red"}"#);
}

#[test]
fn the_mode_replace_ignores_claims() {
    let (harness, before) = claimed();
    harness.settle(changed("replace"));
    assert_histories(&harness, &before, "stop");
}

#[test]
fn the_mode_in_place_halts_rather_than_replace() {
    let (harness, before) = claimed();
    assert_says(&harness.halt(changed("in-place").release("2")), &["no handler claims env.RELEASE"]);
    assert_histories(&harness, &before, "");
    assert_eq!(harness.settle(changed("in-place")), before);
    assert_histories(&harness, &before, "level:done colour:done");
}

#[test]
fn the_mode_on_replace_changes_only_new_launches() {
    let (harness, before) = claimed();
    assert_eq!(harness.settle(changed("on-replace").release("2")), before);
    before[0].kill();
    harness.await_actions("up", 3);
    harness.steady();
    assert_eq!(harness.releases(), ["1", "2"]);
    assert_histories(&harness, &before, "");
}

#[test]
fn a_machine_left_dirty_is_replaced_even_by_an_undo() {
    let (mut harness, before) = claimed();
    harness.switch_on("colour-failing");
    assert_says(&harness.halt(changed("auto")), &["colour", "the disk is full"]);
    let dirty = harness.ledger().of("colour:failed")[0].to_owned();
    harness.crash_and_restart();
    assert_says(&harness.succeed(&format!("explain {dirty}")), &["it is dirty"]);

    harness.succeed("rollout undo web");
    let after = harness.steady();
    assert_eq!(harness.ledger().history_of(&dirty), "level:done colour:failed stop");
    assert_eq!(after.iter().filter(|it| before.contains(it)).count(), 1);
    assert!(after.iter().all(|it| it.env["LEVEL"] == "info"), "{after:?}");
}

#[test]
fn an_update_in_place_resumes_after_a_crash() {
    let (mut harness, before) = claimed();
    harness.switch_on("colour-pending");
    harness.apply(changed("auto"));
    harness.await_actions("colour:pending", 1);
    harness.crash_and_restart();
    harness.switch_off("colour-pending");
    assert_eq!((harness.steady(), harness.ledger().count("level:done")), (before, 2));
}

#[test]
fn in_the_mode_in_place_a_failed_claimant_is_retried() {
    let (harness, before) = claimed();
    harness.switch_on("colour-failing");
    harness.halt(changed("in-place"));
    harness.switch_off("colour-failing");
    harness.succeed("rollout retry web");
    assert_eq!((harness.steady(), harness.ledger().count("level:done")), (before, 2));
}

#[test]
fn an_update_in_place_that_breaks_its_machine_halts_and_spares_the_rest() {
    let (harness, before) = claimed();
    harness.switch_on("colour-pending");
    harness.apply(changed("auto").with("health.start_timeout = '2s'"));
    harness.await_actions("colour:pending", 1);
    let first = harness.ledger().of("colour:pending")[0].to_owned();
    let (broken, spared): (Vec<_>, Vec<_>) = before.into_iter().partition(|it| it.id == first);
    harness.make_unhealthy(&broken[0]);
    harness.switch_off("colour-pending");
    harness.await_waiting_on("halted");
    harness.await_actions("stop", 1);
    harness.await_actions("up", 3);
    assert_histories(&harness, &spared, "");
    assert!(harness.running().iter().all(|it| it.env["LEVEL"] == "info"));
}
