//! What the leader says when it cannot do its work, and of work that goes wrong.

use reeve_model::control::{Command, Control, ControlError, GroupCommand, MachineCommand};
use reeve_model::ids::BackendId;
use reeve_model::status::{ConditionKind, MachineState, Phase, PlanAction};
use reeve_sim::Invariant;
use reeve_sim::world::{Call, Fault, Flaw};

use crate::stage::{Stage, live, seconds, serving, web, with_release};

fn send_once(stage: &mut Stage, command: GroupCommand) -> Result<(), ControlError> {
    let send = |controller: std::sync::Arc<reeve_controller::Controller>| async move {
        controller.submit(Default::default(), Command::Group("web".into(), command)).await
    };
    stage.on_leader(seconds(5), send).unwrap().expect("an answer within five seconds").map(drop)
}

fn explain(stage: &mut Stage, machine: &BackendId) -> String {
    let id = stage.world().machine(machine).unwrap().marks().unwrap().machine.to_string();
    let explanation = stage.ask(|controller| {
        let id = id.clone();
        async move { controller.explain(&id).await }
    });
    explanation.unwrap().unwrap().summary.join("\n")
}

#[test]
fn a_leader_that_cannot_commit_says_so_and_keeps_no_command_for_later() {
    let mut stage = Stage::with(&web("docker", "size = 3"));
    stage.world().fill_store(None, seconds(11));
    assert!(matches!(send_once(&mut stage, GroupCommand::Scale(9)), Err(ControlError::Stalled(_))));
    stage.live().iter().for_each(|id| stage.world().kill(id));
    stage.pass(3);
    let status = stage.status().unwrap();
    assert!(status.unmanaged["web"].contains("No space left"), "{status:#?}");
    assert_eq!((status.groups[0].phase, status.groups[0].ready), (Phase::Blocked, 0));
    let before = stage.world().now();
    assert!(matches!(send_once(&mut stage, GroupCommand::Scale(9)), Err(ControlError::Stalled(_))));
    assert_eq!(stage.world().now(), before, "it is refused at once");
    stage.pass(30);
    stage.finish();
    assert_eq!(stage.web().target, 3);
}

#[test]
fn a_leader_that_cannot_commit_yields_to_a_host_that_can() {
    let mut stage = Stage::with(&web("docker", "size = 3"));
    let (leader, machines) = (stage.leader(), stage.live());
    stage.world().fill_store(Some(leader), seconds(600));
    stage.world().kill(&machines[0]);
    stage.pass(30);
    assert_ne!(stage.leader(), leader);
    assert_eq!(serving(&stage.world()), 3);
}

#[test]
fn a_group_whose_backend_does_not_answer_is_not_steady() {
    let mut stage = Stage::with(&web("docker", "size = 2"));
    stage.world().faults.sometimes(Call::BACKEND, Fault::LostRequest, 1.0);
    stage.pass(35);
    let status = stage.status().unwrap();
    assert!(status.unmanaged["web"].contains("cannot be listed"));
    assert_eq!(status.groups[0].phase, Phase::Blocked);
    stage.world().faults.clear();
    stage.finish();
    assert!(stage.status().unwrap().unmanaged.is_empty());
}

#[test]
fn a_status_that_the_world_contradicts_is_caught() {
    let mut stage = Stage::with(&web("docker", "size = 1"));
    let machine = stage.live().remove(0);
    stage.pass(5);
    // No probe is told of this.
    stage.world().machine_mut(&machine).unwrap().healthy = false;
    assert_eq!(stage.run_for(seconds(60)).unwrap_err().invariant, Invariant::Truth);
}

#[test]
fn machines_that_keep_ending_soon_after_their_start_back_off_with_a_warning() {
    for (shape, life) in [("size = 3", 2), ("members = ['a', 'b', 'c']", 7), ("size = 3", 25)] {
        let (file, mut stage) = (web("docker", shape), Stage::new());
        stage.world().cloud.flaws.insert("1".into(), Flaw::ExitsAfter(seconds(life)));
        stage.apply(&file);
        stage.pass(600);
        let before = stage.made();
        stage.pass(600);
        assert!(
            (27..=36).contains(&(stage.made() - before)),
            "{} starts in ten minutes",
            stage.made() - before
        );
        assert!(stage.web().condition(ConditionKind::CrashLoop).unwrap().contains("exited with code 1"));
        stage.apply(&with_release(&file, "2"));
        stage.finish();
        assert!(stage.web().warnings.is_empty());
    }
}

#[test]
fn a_rotation_without_a_check_halts_when_new_machines_no_longer_last() {
    let mut file = web("docker", "size = 4; policies.max-lifetime.max_age = '1h'");
    file.spec.health.check = None;
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    stage.pass(60);
    stage.world().cloud.flaws.insert("1".into(), Flaw::ExitsAfter(seconds(2)));
    stage.pass(7200);
    assert_eq!((stage.live(), stage.web().halted.is_some()), (machines, true));
}

#[test]
fn a_machine_that_is_killed_again_and_again_is_replaced_at_once_each_time() {
    let mut stage = Stage::with(&web("docker", "size = 1"));
    for _ in 0..10 {
        stage.pass(4);
        let machine = stage.live().remove(0);
        stage.world().kill(&machine);
        stage.pass(1);
        assert_eq!(stage.live().len(), 1);
    }
    assert!(stage.web().condition(ConditionKind::CrashLoop).is_some());
}

#[test]
fn a_rollout_excuses_only_what_its_budget_allows() {
    let file = web(
        "docker",
        "size = 3; disruption.max_unavailable = 1; disruption.max_surge = 0; policies.backup = {}",
    );
    let mut stage = Stage::with(&file);
    let first = stage.web().revision;
    stage.slow_down("backup", 200);
    stage.apply(&with_release(&file, "2"));
    stage.pass(10);
    let group = stage.web();
    assert_eq!((group.phase, group.is_short(), group.undo_to), (Phase::Updating, false, Some(first)));
    stage.world().begin_outage("web", seconds(30));
    stage.pass(10);
    assert_eq!((stage.web().phase, stage.web().is_short()), (Phase::Updating, true));
    stage.finish();
    assert_eq!(stage.web().undo_to, None);
}

#[test]
fn a_machine_that_passes_its_check_is_ready_while_it_proves_itself() {
    let mut stage = Stage::new();
    stage.apply(&web("docker", "size = 1; health.stable_for = '20s'"));
    stage.pass(10);
    let group = stage.web();
    assert_eq!((group.machines[0].state, group.phase), (MachineState::Ready, Phase::Scaling));
}

#[test]
fn a_pause_shows_behind_a_halt_and_only_a_proven_canary_is_promoted() {
    let file = web("docker", "size = 3; disruption.canary = 1");
    let mut stage = Stage::with(&file);
    stage.world().cloud.flaws.insert("2".into(), Flaw::NeverHealthy);
    stage.apply(&with_release(&file, "2"));
    assert!(send_once(&mut stage, GroupCommand::Promote).unwrap_err().to_string().contains("proved itself"));
    stage.until_status(|group| group.halted.is_some());
    assert!(send_once(&mut stage, GroupCommand::Promote).unwrap_err().to_string().contains("has failed"));
    stage.tell(GroupCommand::Pause);
    stage.assert_says(&["halted", "reeve rollout resume"]);

    stage.world().cloud.flaws.clear();
    stage.tell(GroupCommand::Resume);
    stage.tell(GroupCommand::Retry);
    let group = stage.until_status(|group| group.condition(ConditionKind::AtCanary).is_some());
    assert_eq!(group.updated, 1);
}

#[test]
fn each_replacement_names_the_machine_that_it_makes_up_for_under_any_leader() {
    let mut stage = Stage::with(&web("docker", "size = 11"));
    let machines = stage.live();
    let name = |id| stage.world().machine(id).unwrap().marks().unwrap().machine.to_string();
    let names: Vec<_> = machines.iter().map(name).collect();
    machines[1..].iter().for_each(|id| stage.world().kill(id));
    stage.pass(10);
    stage.command(&machines[0], MachineCommand::Release).unwrap();
    stage.pass(10);
    stage.crash_leader();
    stage.pass(20);
    let new = stage.live().into_iter().filter(|id| !machines.contains(id));
    let explanations: Vec<_> = new.collect::<Vec<_>>().iter().map(|id| explain(&mut stage, id)).collect();
    for (index, name) in names.iter().enumerate() {
        let cause = format!("in place of {name}, which was {}", if index == 0 { "released" } else { "lost" });
        assert_eq!(explanations.iter().filter(|it| it.contains(&cause)).count(), 1, "{explanations:#?}");
    }
}

#[test]
fn every_waiting_machine_has_its_own_reason() {
    let file = web("docker", "size = 30; disruption.max_surge = '100%'; policies.backup = {}");
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    stage.slow_down("backup", 200);
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| world.local.runs.len() == 30);
    for machine in &machines {
        let said = explain(&mut stage, machine);
        assert!(said.contains("backup is pending") && !said.contains(" more"), "{said}");
    }
}

#[test]
fn a_plan_shows_every_key_that_changes() {
    let mut stage = Stage::with(&web("docker", "size = 2; policies.max-lifetime.max_age = '9d'"));
    let plan = stage.plan(&web("docker", "size = 3; disruption.max_surge = '50%'; policies.backup = {}"));
    let fields: Vec<_> = plan.changes.iter().map(|change| change.field.as_str()).collect();
    let policies =
        ["policies.backup.enabled", "policies.max-lifetime.enabled", "policies.max-lifetime.max_age"];
    assert_eq!(fields, [&["disruption.max_surge"][..], &policies, &["size"]].concat());
}

#[test]
fn a_plan_asks_the_autoscaler() {
    let mut stage = Stage::new();
    let spare =
        "max = 5; swarm.role = 'worker'; policies.swarm-autoscale = { cpus = 2, memory = '4GiB', spare = 2 }";
    let plan = stage.plan(&web("docker", spare));
    assert_eq!((plan.target, plan.launches), (2, 2), "{plan:#?}");
    let plan = stage.plan(&web(
        "docker",
        "max = 5; policies.target-tracking = { signal = 'laod', target = 1, measure = 'total' }",
    ));
    assert!(plan.notes.concat().contains("[signals.laod]"), "{plan:#?}");
}

#[test]
fn a_plan_lists_the_machine_of_a_leader_that_is_exempt() {
    let file = web("docker", "size = 2; policies.self-update.mode = 'never'");
    let mut stage = Stage::new();
    stage.world().cloud.behaviour.entry("web".into()).or_default().runs_host = true;
    stage.apply(&file);
    stage.until(|world| live(world).len() == 2 && world.live_hosts().len() == 4);

    let first_hosts = stage.world().live_hosts();
    first_hosts[..2].iter().for_each(|host| stage.world().shut_down(*host));
    stage.pass(30);
    let actions: Vec<_> = stage.plan(&with_release(&file, "2")).steps.iter().map(|it| it.action).collect();
    assert_eq!(actions, [PlanAction::Replace, PlanAction::Leave]);
}
