//! Policies across a cluster, and what a shadow policy reports.

use std::sync::Arc;

use reeve_model::control::{Command, Control, ControlError, PolicyUpload};
use reeve_model::policy::{
    self, Answer, Called, CopyState, Kind, Policy, PolicyFailure, PolicyInfo, PolicyMode, Question, Reply,
    Verdict,
};
use reeve_sim::Host;
use reeve_sim::world::{Call, Fault};

use crate::stage::{POLICIES, Stage, web, with_release};

const GROUP: &str = "size = 2; policies.backup = {}";

/// A steady group, whose leader is the only host with a policy directory. Gives the other host.
fn with_a_bare_follower(fault: Option<Fault>) -> (Stage, Host) {
    let mut stage = Stage::with(&web("docker", GROUP));
    let leader = stage.leader();
    let mut world = stage.world();
    world.live_hosts().into_iter().filter(|it| *it != leader).for_each(|it| world.shut_down(it));
    fault.into_iter().for_each(|fault| world.faults.sometimes(&[Call::CopyModule], fault, 1.0));
    world.bare_hosts = 1.0;
    let follower = world.start_host(None);
    drop(world);
    stage.pass(15);
    (stage, follower)
}

fn copy_on(stage: &mut Stage, host: Host) -> CopyState {
    let backup = stage.status().unwrap().policies.into_iter().find(|it| it.info.name.as_str() == "backup");
    backup.unwrap().hosts[&format!("http://{host}.invalid:7370")]
}

fn assert_rolls_with_the_handler(stage: &mut Stage) {
    let mut machines = stage.live();
    stage.apply(&with_release(&web("docker", GROUP), "2"));
    stage.finish();
    let mut handled = stage.runs_of("backup");
    [&mut machines, &mut handled].into_iter().for_each(|it| it.sort());
    assert_eq!(handled, machines);
}

#[test]
fn a_policy_outlives_every_host_that_had_its_files() {
    let (mut stage, _) = with_a_bare_follower(None);
    for _ in 0..3 {
        stage.crash_leader();
        stage.pass(30);
    }
    assert_rolls_with_the_handler(&mut stage);
}

#[test]
fn a_host_that_gets_only_damaged_copies_is_not_handed_the_lead_until_one_is_whole() {
    let (mut stage, follower) = with_a_bare_follower(Some(Fault::Partial));
    assert_eq!(copy_on(&mut stage, follower), CopyState::Failed);
    assert!(stage.status().unwrap().warnings.concat().contains("another digest"));
    assert!(matches!(stage.submit(Command::StepDown).unwrap(), Err(ControlError::Refused(_))));

    stage.world().faults.clear();
    stage.pass(10);
    stage.submit(Command::StepDown).unwrap().unwrap();
    stage.pass(5);
    assert_eq!(stage.leader(), follower);
    assert_rolls_with_the_handler(&mut stage);
}

#[test]
fn a_host_that_is_still_copying_is_not_handed_the_lead() {
    let (mut stage, follower) = with_a_bare_follower(Some(Fault::SlowReply(crate::stage::seconds(100))));
    assert_eq!(copy_on(&mut stage, follower), CopyState::Copying);
    let refusal = stage.submit(Command::StepDown).unwrap().unwrap_err();
    assert!(refusal.to_string().contains("ready yet"), "{refusal}");
}

#[test]
fn a_policy_that_no_host_can_supply_holds_disruptions_until_it_is_installed() {
    let (mut stage, _) = with_a_bare_follower(Some(Fault::LostRequest));
    let machines = stage.live();
    stage.crash_leader();
    stage.pass(30);
    stage.world().faults.clear();
    stage.replace(&machines[0]);
    stage.pass(600);
    stage.assert_still_running(&machines);
    stage.assert_says(&["no host can supply the module of policy backup"]);

    for name in ["backup", "cmdb", "ledger", "reload"] {
        let upload = PolicyUpload { module: Some(name.as_bytes().into()), sidecar: None };
        stage.submit(Command::Install(name.into(), upload)).unwrap().unwrap();
    }
    stage.finish();
    assert_eq!(stage.runs_of("backup"), machines[..1]);
}

#[test]
fn a_damaged_record_of_the_cluster_loses_no_policy() {
    let (mut stage, _) = with_a_bare_follower(None);
    stage.world().store.records.get_mut("cluster").unwrap().value.clear();
    stage.crash_leader();
    stage.pass(30);
    assert_rolls_with_the_handler(&mut stage);
}

/// Turns the queue round.
struct Reverser(PolicyInfo);

impl Policy for Reverser {
    fn info(&self) -> &PolicyInfo {
        &self.0
    }

    fn validate(&self, _: &reeve_model::Table) -> Result<(), PolicyFailure> {
        Ok(())
    }

    fn call(&self, call: &policy::Call) -> Called {
        let Question::Order { proposal, .. } = &call.question else { panic!("it has one kind") };
        let mut proposal = proposal.clone();
        proposal.queue.reverse();
        let answer = Answer::Order(Verdict::Amend(proposal));
        Called {
            result: Ok(Reply { answer, message: String::new(), state: None, wake_after: None }),
            log: String::new(),
        }
    }
}

#[test]
fn a_shadow_policy_that_reorders_the_queue_reports_both_orders() {
    let file = web("docker", "size = 3");
    let mut stage = Stage::with(&file);
    let (kinds, mode) = (vec![Kind::SelfUpdate], PolicyMode::Shadow);
    let info = PolicyInfo { name: "reverser".into(), kinds, mode, ..PolicyInfo::default() };
    stage.set_policies(&[POLICIES.clone(), vec![Arc::new(Reverser(info))]].concat());
    stage.apply(&with_release(&file, "2"));
    stage.finish();
    let (events, _) = stage.ask(|controller| async move { controller.events().await }).unwrap().unwrap();
    let message =
        events.iter().find_map(|it| it.message.split_once("would have answered: queue ")).unwrap().1;
    let (its, actual) = message.trim_end_matches(')').split_once(" (in place of: queue ").unwrap();
    assert_eq!(its.split(' ').count(), 3);
    assert!(its.split(' ').rev().eq(actual.split(' ')), "{message}");
}
