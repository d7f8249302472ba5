//! `max-lifetime`.

use reeve_support::wait_until;

use crate::group_file::{GroupFile, web};
use crate::scene::Scene;

fn overdue(size: u32) -> GroupFile {
    web(size).with("policies.max-lifetime.max_age = '200ms'").with("disruption.max_surge = 3")
}

fn await_answer(scene: &Scene, words: &str) {
    wait_until(words, || scene.succeed("explain web").contains(words));
}

#[test]
fn the_oldest_machine_is_rotated_first_and_one_at_a_time() {
    let scene = Scene::new();
    (1..=3).for_each(|size| drop(scene.settle(web(size))));
    scene.apply(overdue(3));
    scene.await_deeds("stop", 4);
    let ledger = scene.ledger();
    assert_eq!(ledger.of("stop")[..4], ledger.of("start")[..4]);
    // The budget would allow three at once.
    assert_eq!((ledger.fewest_up(), ledger.most_running()), (3, 4), "{ledger:?}");
}

#[test]
fn rotation_stands_still_while_the_group_is_short() {
    let scene = Scene::new();
    let before = scene.settle(web(2));
    scene.sicken(&before[1]);
    scene.await_words("gauge reads zero");
    scene.apply(overdue(2));
    await_answer(&scene, "2 over 200ms; rotation waits");
    assert_eq!(scene.running(), before);

    scene.switch_on("slow-start");
    scene.succeed("scale web 3");
    scene.heal(&before[1]);
    wait_until("the sick machine to recover", || scene.group()["ready"] == 2);
    await_answer(&scene, "3 over 200ms; rotation waits");
    assert_eq!((scene.ledger().count("start"), scene.ledger().count("stop")), (3, 0));

    scene.switch_off("slow-start");
    scene.await_deeds("stop", 1);
}

#[test]
fn rotation_stands_still_while_the_group_shrinks() {
    let scene = Scene::new();
    scene.hook("farewell", "", "reasons = ['scale-in']");
    scene.switch_on("farewell-pending");
    scene.settle(web(3));
    scene.apply(overdue(2));
    await_answer(&scene, "3 over 200ms; rotation waits");
    scene.await_deeds("farewell:pending", scene.ledger().count("farewell:pending") + 3);
    assert_eq!(scene.ledger().count("start"), 3);

    scene.switch_off("farewell-pending");
    scene.await_deeds("start", 4);
    let ledger = scene.ledger();
    let deeds = ledger.deeds();
    let rest = &deeds[deeds.iter().position(|deed| *deed == "farewell:pending").unwrap()..];
    assert_eq!(rest[..4], ["farewell:pending", "farewell:done", "stop", "start"]);
}

#[test]
fn age_survives_a_restart_and_an_update_in_place() {
    let mut scene = Scene::new();
    scene.hook("reload", "", "claims = ['env']");
    let launched = |scene: &Scene| scene.group()["machines"][0]["launched_at"].clone();
    let (before, at) = (scene.settle(web(1)), launched(&scene));
    scene.settle(web(1).release("2"));
    scene.crash_and_restart();
    assert_eq!((scene.steady(), launched(&scene)), (before, at));
}
