//! Updates in place, dirty machines and the four update modes.

use reeve_support::assert_says;
use reeve_support::host::MachineProcess;

use crate::group_file::{GroupFile, web};
use crate::scene::{Scene, ids};

/// Two machines, and handlers that claim `env.LEVEL` and `env.COLOUR`.
fn claimed() -> (Scene, Vec<MachineProcess>) {
    let scene = Scene::new();
    scene.hook("level", "priority = 2\nserial = true", "claims = ['env.LEVEL']");
    scene.hook("colour", "priority = 1", "claims = ['env.COLOUR']");
    let machines = scene.settle(web(2).env("LEVEL = 'info'").env("COLOUR = 'red'"));
    (scene, machines)
}

/// Changes both claimed fields.
fn changed(mode: &str) -> GroupFile {
    web(2).env("LEVEL = 'debug'").env("COLOUR = 'blue'").with(&format!("disruption.update_mode = '{mode}'"))
}

#[track_caller]
fn assert_fates(scene: &Scene, machines: &[MachineProcess], fate: &str) {
    for id in ids(machines) {
        assert_eq!(scene.ledger().fate(id), fate);
    }
}

#[test]
fn two_claimants_update_in_place_and_a_third_field_makes_it_a_replacement() {
    let (scene, before) = claimed();
    assert_eq!(scene.settle(changed("auto")), before, "the pids are kept");
    assert_fates(&scene, &before, "level:done colour:done");
    assert_eq!(
        scene.ledger().deeds().iter().filter(|deed| **deed == "level:done").count(),
        2,
        "one at a time"
    );
    assert_eq!(scene.read("level.told").trim(), r#"update true {"env.COLOUR":"blue","env.LEVEL":"debug"}"#);
    assert_eq!(scene.group()["updated"], 2);

    let after = scene.settle(web(2).env("LEVEL = 'warn'").env("COLOUR = 'green'").release("2"));
    assert_fates(&scene, &before, "level:done colour:done stop");
    assert!(after.iter().all(|it| it.env["LEVEL"] == "warn"), "{after:?}");
}

#[test]
fn only_the_claimant_of_a_changed_field_runs_and_undo_is_in_place_too() {
    let (scene, before) = claimed();
    scene.settle(web(2).env("LEVEL = 'info'").env("COLOUR = 'blue'"));
    scene.succeed("rollout undo web");
    assert_eq!(scene.steady(), before);
    assert_eq!((scene.ledger().count("level:done"), scene.ledger().count("colour:done")), (0, 4));
    assert_eq!(scene.read("colour.told").trim(), r#"update true {"env.COLOUR":"red"}"#);
}

#[test]
fn the_mode_replace_ignores_claims() {
    let (scene, before) = claimed();
    scene.settle(changed("replace"));
    assert_fates(&scene, &before, "stop");
}

#[test]
fn the_mode_in_place_halts_rather_than_replace() {
    let (scene, before) = claimed();
    assert_says(&scene.halt(changed("in-place").release("2")), &["no handler claims env.RELEASE"]);
    assert_fates(&scene, &before, "");
    assert_eq!(scene.settle(changed("in-place")), before);
    assert_fates(&scene, &before, "level:done colour:done");
}

#[test]
fn the_mode_on_replace_changes_only_new_launches() {
    let (scene, before) = claimed();
    assert_eq!(scene.settle(changed("on-replace").release("2")), before);
    before[0].kill();
    scene.await_deeds("up", 3);
    scene.steady();
    assert_eq!(scene.releases(), ["1", "2"]);
    assert_fates(&scene, &before, "");
}

#[test]
fn a_machine_left_dirty_is_replaced_even_by_an_undo() {
    let (mut scene, before) = claimed();
    scene.switch_on("colour-failing");
    assert_says(&scene.halt(changed("auto")), &["colour", "the disk is full"]);
    let dirty = scene.ledger().of("colour:failed")[0].to_owned();
    scene.crash_and_restart();
    assert_says(&scene.succeed(&format!("explain {dirty}")), &["it is dirty"]);

    scene.succeed("rollout undo web");
    let after = scene.steady();
    assert_eq!(scene.ledger().fate(&dirty), "level:done colour:failed stop");
    assert_eq!(after.iter().filter(|it| before.contains(it)).count(), 1);
    assert!(after.iter().all(|it| it.env["LEVEL"] == "info"), "{after:?}");
}

#[test]
fn an_update_in_place_resumes_after_a_crash() {
    let (mut scene, before) = claimed();
    scene.switch_on("colour-pending");
    scene.apply(changed("auto"));
    scene.await_deeds("colour:pending", 1);
    scene.crash_and_restart();
    scene.switch_off("colour-pending");
    assert_eq!((scene.steady(), scene.ledger().count("level:done")), (before, 2));
}

#[test]
fn in_the_mode_in_place_a_failed_claimant_is_retried() {
    let (scene, before) = claimed();
    scene.switch_on("colour-failing");
    scene.halt(changed("in-place"));
    scene.switch_off("colour-failing");
    scene.succeed("rollout retry web");
    assert_eq!((scene.steady(), scene.ledger().count("level:done")), (before, 2));
}

#[test]
fn an_update_in_place_that_breaks_its_machine_halts_and_spares_the_rest() {
    let (scene, before) = claimed();
    scene.switch_on("colour-pending");
    scene.apply(changed("auto").with("health.start_timeout = '2s'"));
    scene.await_deeds("colour:pending", 1);
    let first = scene.ledger().of("colour:pending")[0].to_owned();
    let (broken, spared): (Vec<_>, Vec<_>) = before.into_iter().partition(|it| it.id == first);
    scene.sicken(&broken[0]);
    scene.switch_off("colour-pending");
    scene.await_words("halted");
    scene.await_deeds("stop", 1);
    scene.await_deeds("up", 3);
    assert_fates(&scene, &spared, "");
    assert!(scene.running().iter().all(|it| it.env["LEVEL"] == "info"));
}
