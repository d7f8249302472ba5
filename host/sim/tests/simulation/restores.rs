//! Backups that are older than what has happened since.

use reeve_model::control::{Command, Control, GroupCommand, MachineCommand};
use reeve_model::ports::swarm::Availability;
use reeve_sim::world::{Call, Fault};
use serde_json::Value;

use crate::stage::{Stage, seconds, web, with_release};

fn back_up(stage: &mut Stage) -> Value {
    stage.ask(|controller| async move { controller.backup().await }).unwrap().unwrap()
}

fn restore(stage: &mut Stage, backup: Value, into_empty_store: bool) {
    if into_empty_store {
        stage.crash_leader();
        stage.pass(1);
        stage.world().store.records.clear();
    }
    stage.submit(Command::Restore(backup)).unwrap().unwrap();
    stage.pass(60);
}

#[test]
fn a_machine_that_was_released_after_the_backup_stays_released() {
    for (backend, into_empty_store) in [("docker", false), ("docker", true), ("ec2", false), ("ec2", true)] {
        let file = web(backend, "size = 2");
        let mut stage = Stage::with(&file);
        let (backup, released) = (back_up(&mut stage), stage.live().remove(0));
        stage.world().cloud.read_lag = reeve_sim::world::millis(0, 0);
        stage.command(&released, MachineCommand::Release).unwrap();
        // The referee fails the test if it is touched from now on.
        stage.world().machine_mut(&released).unwrap().ours = false;
        stage.settle();
        restore(&mut stage, backup, into_empty_store);
        stage.tell(GroupCommand::Resume);
        stage.apply(&with_release(&file, "2"));
        stage.finish();
        stage.assert_still_running(&[released]);
    }
}

#[test]
fn a_release_that_is_refused_releases_nothing() {
    let mut stage = Stage::with(&web("docker", "size = 1; policies.backup = {}"));
    let (backup, machine) = (back_up(&mut stage), stage.live().remove(0));
    stage.slow_down("backup", 100);
    stage.replace(&machine);
    stage.pass(10);
    stage.command(&machine, MachineCommand::Release).unwrap_err();
    assert!(stage.world().store.records["cluster"].value.contains(r#""released":[]"#));
    restore(&mut stage, backup, false);
    assert!(stage.web().machines.iter().any(|it| it.backend_id.as_ref() == Some(&machine)));
}

#[test]
fn a_restored_group_is_not_repaired_until_it_is_resumed_and_keeps_later_protection() {
    let file = web("docker", "size = 3");
    let mut stage = Stage::with(&file);
    let (backup, machines) = (back_up(&mut stage), stage.live());
    stage.command(&machines[0], MachineCommand::Protect).unwrap();
    restore(&mut stage, backup, false);
    stage.world().set_health(&machines[1], false);
    stage.pass(1000);
    assert_eq!(stage.live(), machines);
    stage.assert_says(&["restored", "reeve rollout resume"]);
    stage.tell(GroupCommand::Resume);
    stage.finish();
    assert_eq!(stage.made(), 4);
    assert_eq!(stage.web().machines.iter().filter(|machine| machine.protected).count(), 1);
}

#[test]
fn a_node_that_a_drain_had_closed_is_opened_by_a_restore() {
    for (during_the_drain, into_empty_store) in [(true, true), (true, false), (false, false)] {
        let mut stage =
            Stage::with(&web("docker", "size = 1; swarm.role = 'worker'; policies.drain.max_wait = '1h'"));
        stage.world().deploy(reeve_model::policy::Task { service: "jobs".into(), ..Default::default() });
        stage.world().scale_service("jobs", 1);
        stage.pass(5);
        let (before, machine) = (back_up(&mut stage), stage.live().remove(0));
        let node = stage.node_of(&machine);
        stage.replace(&machine);
        stage.until(|world| world.swarm.node(&node).unwrap().spec.availability == Availability::Pause);
        stage.pass(5);
        let backup = if during_the_drain { back_up(&mut stage) } else { before };
        restore(&mut stage, backup, into_empty_store);
        assert_eq!(stage.world().swarm.node(&node).unwrap().spec.availability, Availability::Active);
    }
}

#[test]
fn a_released_machine_survives_a_resume_that_comes_before_the_backend_has_shown_it() {
    for backend in ["docker", "ec2"] {
        let mut stage = Stage::with(&web(backend, "size = 2"));
        let (backup, released) = (back_up(&mut stage), stage.live().remove(0));
        stage.world().cloud.read_lag = reeve_sim::world::millis(0, 0);
        stage.command(&released, MachineCommand::Release).unwrap();
        stage.world().machine_mut(&released).unwrap().ours = false;
        stage.settle();
        stage.world().faults.sometimes(&[Call::Inspect], Fault::SlowReply(seconds(100)), 1.0);
        restore(&mut stage, backup, true);
        stage.tell(GroupCommand::Resume);
        stage.pass(300);
        stage.assert_still_running(&[released]);
    }
}
