//! Groups that wait for one another, and notices, while leaders and receivers fail.

use std::collections::BTreeSet;

use reeve_model::control::GroupCommand;
use reeve_model::spec::GroupFile;
use reeve_sim::Options;
use reeve_sim::world::{Call, Fault, World};

use crate::stage::*;

const CHAT: &str = "https://chat/";

fn stage(seed: u64) -> Stage {
    Stage::with_options(Options { seed, policies: POLICIES.clone(), ..Options::default() })
}

fn is_at(world: &World, group: &str, release: &str) -> bool {
    world.machines_of(group).filter(|it| it.is_live()).all(|it| it.table["env"]["RELEASE"] == release)
}

#[test]
fn a_group_is_untouched_until_the_one_before_it_has_rolled_whenever_the_leader_dies() {
    let workers = web("docker", "size = 3; after = ['unchanged']");
    let (mut managers, mut unchanged) =
        (web("docker", "size = 3"), web("docker", "size = 1; after = ['managers']"));
    unchanged.spec.name = "unchanged".into();
    managers.spec.name = "managers".into();
    for seed in 0..12 {
        let mut stage = stage(seed);
        for file in [&managers, &unchanged, &workers] {
            stage.apply(file);
        }
        stage.settle();
        for file in [&managers, &workers] {
            stage.apply(&with_release(file, "2"));
        }
        let is_over = |world: &mut World| {
            assert!(is_at(world, "managers", "2") || is_at(world, "web", "1"), "seed {seed}");
            is_at(world, "web", "2")
        };
        stage.run_until(seconds(seed), is_over).unwrap();
        stage.crash_leader();
        stage.until(is_over);
        stage.finish();
    }
}

#[test]
fn a_group_that_waits_is_still_repaired_and_says_what_is_missing() {
    let file = web("docker", "size = 2; after = ['managers']");
    let mut stage = Stage::with(&file);
    stage.apply(&with_release(&file, "2"));
    let machines = stage.live();
    stage.world().kill(&machines[0]);
    stage.pass(300);
    stage.assert_says(&["after group managers, which does not exist"]);
    stage.assert_still_running(&machines[1..]);
    assert_eq!(stage.live().len(), 2);
    stage.apply(&with_release(&web("docker", "size = 2"), "2"));
    stage.finish();
    assert!(is_at(&stage.world(), "web", "2"));
}

#[test]
fn a_restart_replaces_each_machine_once_through_a_change_of_leader() {
    let mut stage = Stage::with(&web("docker", "size = 4"));
    let before = stage.live();
    stage.tell(GroupCommand::Restart);
    stage.crash_leader();
    assert_eq!(stage.fewest_serving_until(|world| live(world).iter().all(|it| !before.contains(it))), 4);
    stage.finish();
    assert_eq!(stage.made(), 8);
}

fn notifying() -> GroupFile {
    web("docker", &format!("size = 2; notify.chat.url = '{CHAT}'"))
}

/// The ids of the notices that the receiver has taken.
fn taken(world: &World) -> BTreeSet<String> {
    world
        .local
        .runs
        .iter()
        .filter(|it| it.program == CHAT && it.exit_code == 0)
        .map(|it| it.key.clone())
        .collect()
}

#[test]
fn each_finished_rollout_is_told_whatever_becomes_of_its_first_posts() {
    for fault in
        [Fault::LostRequest, Fault::LostReply, Fault::Refusal, Fault::Crash, Fault::Freeze(seconds(20))]
    {
        let mut stage = stage(0);
        stage.world().faults.next(if fault == Fault::Crash { 1 } else { 3 }, &[Call::Notify], fault);
        for release in ["1", "2", "3"] {
            stage.apply(&with_release(&notifying(), release));
            stage.settle();
        }
        stage.pass(600);
        stage.finish();
        assert_eq!(taken(&stage.world()).len(), 3, "{fault:?}");
    }
}

#[test]
fn a_full_outbox_drops_small_news_first_and_says_so() {
    let mut file = notifying();
    file.spec.notify.get_mut("chat").unwrap().events.insert(reeve_model::event::EventKind::Operator);
    let mut stage = stage(0);
    stage.world().faults.sometimes(&[Call::Notify], Fault::Refusal, 1.0);
    stage.apply(&file);
    stage.settle();
    stage.pass(5);
    let completed = stage.world().local.runs[0].key.clone();
    (0..120).for_each(|_| stage.tell(GroupCommand::Resume));
    stage.assert_says(&["notify.chat takes no notice, so 100 wait, and 21 had no room"]);
    stage.world().faults.clear();
    stage.pass(600);
    stage.finish();
    let taken = taken(&stage.world());
    assert_eq!((taken.len(), taken.contains(&completed)), (100, true));
}
