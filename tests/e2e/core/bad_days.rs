//! Days on which a machine that looks broken is not, and changes that must not cost one.

use std::fs;

use reeve_model::status::Phase;
use reeve_support::{assert_says, wait_until};

use crate::group_file::{GroupFile, web};
use crate::harness::Harness;

/// Machines whose check also fails while the switch `outage` is on.
fn needing_a_database(harness: &Harness, file: GroupFile) -> GroupFile {
    let outage = harness.path("switches/outage");
    file.check(&format!("exec = ['/bin/sh', '-c', 'test ! -e \"$0\"', '{}']", outage.display()))
        .with("health.unhealthy_after = '500ms'")
        .with("health.start_timeout = '1s'")
}

#[test]
fn a_group_of_ten_whose_checks_all_fail_keeps_every_machine_and_says_why() {
    let harness = Harness::new();
    let before = harness.settle(needing_a_database(&harness, web(10)));
    harness.switch_on("outage");
    harness.await_actions("stop", 3);
    harness.await_waiting_on("reeve machine replace --force");
    harness.fail("status --check");
    harness.switch_off("outage");
    assert_eq!(harness.steady(), before);
    assert_eq!(harness.ledger().most_running(), 11);
}

#[test]
fn members_whose_checks_all_fail_give_up_one_place() {
    let harness = Harness::new();
    let before = harness.settle(needing_a_database(&harness, web(0).members("['a', 'b', 'c']")));
    harness.switch_on("outage");
    harness.await_actions("stop", 3);
    harness.switch_off("outage");
    assert_eq!(harness.steady().iter().filter(|machine| before.contains(machine)).count(), 2);
}

#[test]
fn a_wrong_check_is_planned_halts_and_is_undone_without_a_rollout() {
    let harness = Harness::new();
    harness.settle(web(2));
    let before = harness.settle(web(2).release("2"));
    let wrong = || {
        web(2).release("2").check("tcp = '127.0.0.1:{{reeve.port}}'").with("health.unhealthy_after = '300ms'")
    };
    assert_says(
        &harness.succeed(&format!("plan {}", harness.write(wrong()))),
        &["+ health.tcp", "- health.exec"],
    );
    assert_says(&harness.halt(wrong()), &["passed for no machine", "refused"]);
    harness.succeed("rollout undo web --wait");
    assert_eq!(harness.running(), before);
}

#[test]
fn a_handler_that_fails_a_rollout_is_not_asked_about_the_undo() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    let file = |release| web(2).release(release).with("disruption.on_failure = 'undo'");
    let before = harness.settle(file("1"));
    harness.switch_on("backup-failing");
    assert_says(&harness.halt(file("2")), &["the disk is full"]);
    assert_eq!((harness.steady(), harness.ledger().count("backup:failed")), (before, 1));
}

#[test]
fn a_hook_that_a_group_names_holds_it_when_its_file_is_deleted() {
    let harness = Harness::new();
    harness.hook("backup", "scope = 'named'", "");
    let old = harness.settle(web(1).with("policies.backup = {}")).remove(0);
    fs::remove_file(harness.policy_file("backup.toml")).unwrap();
    wait_until("the policy to go", || harness.policy("backup").is_null());
    harness.succeed(&format!("machine replace {}", old.id));
    harness.await_waiting_on("names policy backup");
    harness.hook("backup", "scope = 'named'", "");
    harness.await_actions("stop", 1);
    assert_eq!(harness.ledger().history_of(&old.id), "backup:done stop");
}

#[test]
fn a_release_without_a_check_that_dies_after_two_seconds_halts() {
    let harness = Harness::new();
    let file =
        |life| format!("name = 'web'\nbackend = 'process'\nsize = 2\nmachine.command = ['sleep', '{life}']");
    harness.host.client().apply(&file(600), &["--wait"]).success();
    let before = harness.running();
    harness.host.client().apply(&file(2), &["--wait"]).failure(1, "halted");
    assert_eq!(harness.running(), before);
}

#[test]
fn a_new_release_with_the_old_size_keeps_a_scale() {
    let harness = Harness::new();
    harness.settle(web(1));
    harness.succeed("scale web 3 --wait");
    harness.settle(web(1).release("2"));
    assert_eq!(harness.releases(), ["2"; 3]);
}

#[test]
fn a_backup_in_another_state_directory_launches_nothing_until_the_group_is_relocated() {
    let mut harness = Harness::new();
    let before = harness.settle(web(1));
    harness.succeed("backup backup.json");
    harness.host.kill();
    harness.host = harness.stage.host().args(&["--state-dir", "other"]).start();
    let run = |line| harness.succeed(line);
    run("restore backup.json");
    wait_until("the group to be held", || run("status web").contains("reeve relocate web --yes"));
    assert_says(&run("status web"), &[Phase::Blocked.as_str()]);
    assert_eq!(harness.running(), before);
    run("relocate web --yes");
    harness.await_actions("up", 2);
}
