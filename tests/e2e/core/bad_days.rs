//! Days on which a machine that looks broken is not, and changes that must not cost one.

use std::fs;

use reeve_model::status::Phase;
use reeve_support::{assert_says, wait_until};

use crate::group_file::{GroupFile, web};
use crate::scene::{Scene, launch};

/// Machines whose check also fails while the switch `outage` is on.
fn needing_a_database(scene: &Scene, file: GroupFile) -> GroupFile {
    let outage = scene.path("switches/outage");
    file.check(&format!("exec = ['/bin/sh', '-c', 'test ! -e \"$0\"', '{}']", outage.display()))
        .with("health.unhealthy_after = '500ms'")
        .with("health.start_timeout = '1s'")
}

#[test]
fn a_group_of_ten_whose_checks_all_fail_keeps_every_machine_and_says_why() {
    let scene = Scene::new();
    let before = scene.settle(needing_a_database(&scene, web(10)));
    scene.switch_on("outage");
    scene.await_deeds("stop", 3);
    scene.await_words("reeve machine replace --force");
    scene.fail("status --check");
    scene.switch_off("outage");
    assert_eq!(scene.steady(), before);
    assert_eq!(scene.ledger().most_running(), 11);
}

#[test]
fn members_whose_checks_all_fail_give_up_one_place() {
    let scene = Scene::new();
    let before = scene.settle(needing_a_database(&scene, web(0).members("['a', 'b', 'c']")));
    scene.switch_on("outage");
    scene.await_deeds("stop", 3);
    scene.switch_off("outage");
    assert_eq!(scene.steady().iter().filter(|machine| before.contains(machine)).count(), 2);
}

#[test]
fn a_wrong_check_is_planned_halts_and_is_undone_without_a_rollout() {
    let scene = Scene::new();
    scene.settle(web(2));
    let before = scene.settle(web(2).release("2"));
    let wrong = || {
        web(2).release("2").check("tcp = '127.0.0.1:{{reeve.port}}'").with("health.unhealthy_after = '300ms'")
    };
    assert_says(
        &scene.succeed(&format!("plan {}", scene.write(wrong()))),
        &["+ health.tcp", "- health.exec"],
    );
    assert_says(&scene.halt(wrong()), &["passed for no machine", "refused"]);
    scene.succeed("rollout undo web --wait");
    assert_eq!(scene.running(), before);
}

#[test]
fn a_handler_that_fails_a_rollout_is_not_asked_about_the_undo() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    let file = |release| web(2).release(release).with("disruption.on_failure = 'undo'");
    let before = scene.settle(file("1"));
    scene.switch_on("backup-failing");
    assert_says(&scene.halt(file("2")), &["the disk is full"]);
    assert_eq!((scene.steady(), scene.ledger().count("backup:failed")), (before, 1));
}

#[test]
fn a_hook_that_a_group_names_holds_it_when_its_file_is_deleted() {
    let scene = Scene::new();
    scene.hook("backup", "scope = 'named'", "");
    let old = scene.settle(web(1).with("policies.backup = {}")).remove(0);
    fs::remove_file(scene.policy_file("backup.toml")).unwrap();
    wait_until("the policy to go", || scene.policy("backup").is_null());
    scene.succeed(&format!("machine replace {}", old.id));
    scene.await_words("names policy backup");
    scene.hook("backup", "scope = 'named'", "");
    scene.await_deeds("stop", 1);
    assert_eq!(scene.ledger().fate(&old.id), "backup:done stop");
}

#[test]
fn a_release_without_a_check_that_dies_after_two_seconds_halts() {
    let scene = Scene::new();
    let file =
        |life| format!("name = 'web'\nbackend = 'process'\nsize = 2\nmachine.command = ['sleep', '{life}']");
    scene.host.client().apply(&file(600), &["--wait"]).success();
    let before = scene.running();
    scene.host.client().apply(&file(2), &["--wait"]).failure(1, "halted");
    assert_eq!(scene.running(), before);
}

#[test]
fn a_new_release_with_the_old_size_keeps_a_scale() {
    let scene = Scene::new();
    scene.settle(web(1));
    scene.succeed("scale web 3 --wait");
    scene.settle(web(1).release("2"));
    assert_eq!(scene.releases(), ["2"; 3]);
}

#[test]
fn a_backup_in_another_state_directory_launches_nothing_until_the_group_is_relocated() {
    let mut scene = Scene::new();
    let before = scene.settle(web(1));
    scene.succeed("backup backup.json");
    scene.host.kill();
    scene.host = launch(&scene.stage).args(&["--state-dir", "other"]).start();
    let run = |line| scene.succeed(line);
    run("restore backup.json");
    wait_until("the group to be held", || run("status web").contains("reeve relocate web --yes"));
    assert_says(&run("status web"), &[Phase::Blocked.as_str()]);
    assert_eq!(scene.running(), before);
    run("relocate web --yes");
    scene.await_deeds("up", 2);
}
