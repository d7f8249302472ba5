//! Reading a group just as it comes or goes.

use std::time::Duration;

use reeve_model::control::{Command, Control, ControlError, GroupCommand, Sender};
use reeve_sim::world::{Call, Fault};
use reeve_sim::{Options, Simulation};

use crate::stage::{Stage, seconds, web};

const STEP: Duration = Duration::from_millis(100);

/// A stage with the group `db`, a slow store, and this command for `web` on its way.
fn begin(has_web: bool, command: GroupCommand) -> Stage {
    let mut stage = Stage::with_options(Options { referee: false, ..Options::default() });
    let mut db = web("docker", "size = 0");
    db.spec.name = "db".into();
    stage.apply(&db);
    if has_web {
        stage.apply(&web("docker", "size = 0"));
    }
    stage.settle();
    stage.world().faults.sometimes(&[Call::ReadStore, Call::WriteStore], Fault::SlowReply(5 * STEP), 1.0);
    let command = Command::Group("web".into(), command);
    let answer = stage.on_leader(STEP, |it| async move { it.submit(Sender::default(), command).await });
    assert!(answer.unwrap().is_none());
    stage
}

/// The answers to a question that is asked over and over, and never retried. Repeats are left out.
fn answers(mut ask: impl FnMut(&mut Simulation) -> String, mut stage: Stage) -> Vec<String> {
    let mut answers = Vec::new();
    for _ in 0..100 {
        answers.push(ask(&mut stage));
        stage.run_for(STEP).unwrap();
    }
    answers.dedup();
    answers
}

fn backup(simulation: &mut Simulation) -> String {
    let answer = simulation.on_leader(seconds(30), |it| async move { it.backup().await });
    let backup = answer.unwrap().unwrap().unwrap();
    let groups = backup["content"]["groups"].as_array().unwrap().iter();
    groups.map(|it| it["head"]["spec"]["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn file(simulation: &mut Simulation) -> String {
    let answer = simulation.on_leader(seconds(30), |it| async move { it.file(&"web".into()).await });
    match answer.unwrap().unwrap() {
        Err(ControlError::NotFound(_)) => "none".into(),
        file => file.unwrap().spec.name.to_string(),
    }
}

#[test]
fn a_backup_leaves_out_a_group_that_goes_meanwhile() {
    assert_eq!(answers(backup, begin(true, GroupCommand::Destroy)).last().unwrap(), "db");
}

#[test]
fn a_group_that_goes_while_it_is_read_is_not_found() {
    assert_eq!(answers(file, begin(true, GroupCommand::Destroy)).last().unwrap(), "none");
}

#[test]
fn a_group_that_is_being_created_is_not_called_damaged() {
    let apply = || begin(false, GroupCommand::Apply(Box::new(web("docker", "size = 0"))));
    assert_eq!(answers(file, apply()), ["none", "web"]);
    assert_eq!(answers(backup, apply()), ["db web"]);
}
