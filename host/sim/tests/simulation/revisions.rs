//! What applying a file changes, and what it leaves.

use reeve_model::control::GroupCommand;
use reeve_model::status::Phase;
use reeve_sim::world::{Flaw, World};

use crate::stage::{Stage, live, seconds, web, with_release};

#[test]
fn a_size_changes_only_when_someone_changes_it() {
    let mut stage = Stage::with(&web("docker", "size = 2"));
    stage.tell(GroupCommand::Scale(5));
    let old_size = with_release(&web("docker", "size = 2"), "2");
    assert_eq!(stage.plan(&old_size).target, 5);
    stage.apply(&old_size);
    stage.settle();
    assert_eq!(stage.live().len(), 5);
    stage.apply(&with_release(&web("docker", "size = 3"), "2"));
    stage.finish();
    assert_eq!(stage.live().len(), 3);
}

#[test]
fn a_file_without_a_size_leaves_the_target_within_its_bounds() {
    let mut stage = Stage::with(&web("docker", "min = 1; max = 9"));
    stage.tell(GroupCommand::Scale(5));
    for (file, target) in [("min = 2; max = 9", 5), ("max = 4", 4), ("size = 0", 0)] {
        stage.apply(&web("docker", file));
        assert_eq!(stage.web().target, target, "{file}");
    }
}

#[test]
fn another_spelling_keeps_the_revision_and_the_machines() {
    let mut stage = Stage::with(&web("docker", "size = 2; machine.memory = '64MiB'; machine.ports = [80]"));
    let (revision, equivalent) =
        (stage.web().revision, web("docker", "size = 2; machine.memory = '64m'; machine.ports = ['80/tcp']"));
    let plan = stage.plan(&equivalent);
    assert_eq!((plan.revision, plan.changes, plan.steps), (revision.clone(), vec![], vec![]));
    stage.apply(&equivalent);
    stage.finish();
    assert_eq!((stage.web().revision, stage.made()), (revision, 2));
}

#[test]
fn a_release_without_a_check_that_dies_after_some_seconds_halts_and_costs_no_machine() {
    for (size, life) in [(1, 2), (3, 2), (3, 8)] {
        let mut file = web("docker", &format!("size = {size}"));
        file.spec.health.check = None;
        let mut stage = Stage::with(&file);
        let machines = stage.live();
        stage.apply(&with_release(&file, "2"));
        stage.until(|world| live(world).len() > size);
        let new = stage.live().remove(size);
        stage.world().after(seconds(life), move |world| world.kill(&new));
        stage.pass(60);
        assert_eq!((stage.web().phase, stage.live()), (Phase::Blocked, machines));
    }
}

fn running(world: &World) -> usize {
    world
        .machines_of("web")
        .filter(|it| {
            !it.has_ended() && it.instance.state != reeve_model::ports::backend::InstanceState::Created
        })
        .count()
}

#[test]
fn a_writable_volume_has_one_writer_through_a_rollout_a_repair_and_a_bad_release() {
    let file = web("docker", "size = 1; machine.mounts = ['data:/data']");
    let mut stage = Stage::with(&file);
    assert!(stage.plan(&with_release(&file, "2")).notes.concat().contains("does not surge"));
    stage.world().cloud.flaws.insert("3".into(), Flaw::NeverHealthy);
    let watch = |stage: &mut Stage| {
        let doubled = stage.run_until(seconds(500), |world| running(world) > 1).unwrap();
        assert!(!doubled && stage.web().ready == 1);
    };
    stage.apply(&with_release(&file, "2"));
    watch(&mut stage);
    let machine = stage.live().remove(0);
    stage.world().set_health(&machine, false);
    watch(&mut stage);
    stage.apply(&with_release(&file, "3"));
    watch(&mut stage);
    assert_eq!(stage.made(), 5);
}

#[test]
fn a_revision_that_arrives_while_a_ready_successor_waits_keeps_within_the_surge() {
    let file = web("docker", "size = 2; policies.backup = {}; health.stable_for = '20s'");
    let mut stage = Stage::with(&file);
    stage.slow_down("backup", 6);
    stage.apply(&with_release(&file, "2"));
    stage.pass(10);
    stage.apply(&with_release(&file, "3"));
    assert!(!stage.run_until(seconds(200), |world| live(world).len() > 3).unwrap());
    stage.finish();
}
