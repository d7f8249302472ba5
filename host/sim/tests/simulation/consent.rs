//! Handlers that are missing, skipped or failing, and jobs that no file has given up.

use reeve_model::control::{ControlError, GroupCommand, MachineCommand};
use reeve_model::policy::Task;
use reeve_model::status::HandlerState;
use reeve_sim::world::{Call, Fault};

use crate::stage::{Stage, live, serving, web, with_release};

#[test]
fn a_named_handler_that_is_deleted_holds_updates_and_the_end_of_a_repair() {
    let file = web("docker", "size = 2; policies.backup = {}");
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    stage.withhold_policy(Some("backup")).unwrap();
    stage.replace(&machines[0]);
    stage.world().set_health(&machines[1], false);
    stage.pass(1000);
    stage.assert_still_running(&machines);
    stage.assert_says(&["names policy backup", "put it back"]);
    assert_eq!(serving(&stage.world()), 2, "the successor serves meanwhile");
    stage.withhold_policy(None).unwrap();
    stage.finish();
    assert_eq!(stage.runs_of("backup"), [machines[1].clone(), machines[0].clone()]);
}

#[test]
fn a_file_may_opt_out_of_a_missing_policy_but_not_of_a_mistyped_one() {
    let mut stage = Stage::with(&web("docker", "size = 1; policies.backup = {}"));
    stage.withhold_policy(Some("backup")).unwrap();
    stage.apply(&web("docker", "size = 1; policies.backup.enabled = false"));
    let mistyped = web("docker", "size = 1; policies.drian.enabled = false");
    let answer = reeve_sim::Simulation::apply(&mut stage, &mistyped).unwrap();
    assert!(
        matches!(&answer, Err(ControlError::Invalid { message, .. }) if message.contains("`drain`")),
        "{answer:?}"
    );
}

#[test]
fn undoing_a_rollout_that_a_handler_failed_keeps_the_good_machines() {
    for (surge, on_failure) in [(1, "undo"), (2, "undo"), (1, "halt"), (0, "undo")] {
        let budget = format!("disruption = {{ max_surge = {surge}, on_failure = '{on_failure}' }}");
        let file = web("docker", &format!("size = 3; policies.backup = {{}}; {budget}"));
        let mut stage = Stage::with(&file);
        let machines = stage.live();
        stage.world().faults.sometimes(&[Call::Effect], Fault::Refusal, 1.0);
        stage.apply(&with_release(&file, "2"));
        stage.until_status(|group| group.halted.is_some() || group.undone.is_some());
        if on_failure == "halt" {
            stage.tell(GroupCommand::Undo);
        }
        stage.finish();
        assert_eq!(stage.live(), machines, "{budget}");
        assert!(stage.runs_of("backup").len() <= surge.max(1), "the handler is not run again");
    }
}

#[test]
fn skip_passes_over_a_handler_only_for_the_machines_that_wait_on_it() {
    let file = web("docker", "size = 2; policies.backup = {}; disruption.max_surge = 2");
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    stage.slow_down("backup", 200);
    stage.world().faults.next(1, &[Call::Start], Fault::SlowRequest(crate::stage::seconds(60)));
    stage.apply(&with_release(&file, "2"));
    let group = stage.until_status(|group| {
        group.disruptions.iter().any(|it| it.handlers[0].state == HandlerState::Pending)
    });
    assert_eq!(group.disruptions.len(), 2);
    stage.tell(GroupCommand::Skip("backup".into()));
    stage.finish();
    let mut backed_up = stage.runs_of("backup");
    backed_up.sort();
    assert_eq!(backed_up, machines);
}

/// One node, which runs a job that needs its label.
fn running_a_job(rest: &str) -> Stage {
    let mut stage = Stage::with(&web("docker", &format!("size = 1; swarm.labels.tier = 'a'; {rest}")));
    let constraints = vec!["node.labels.tier == a".into()];
    stage.world().deploy(Task { service: "report".into(), job: true, constraints, ..Task::default() });
    stage.world().scale_service("report", 1);
    stage.pass(5);
    stage
}

#[test]
fn a_job_holds_its_node_until_it_ends_whether_or_not_a_handler_drains() {
    for (rest, is_sick) in [("", false), ("", true), ("policies.drain.enabled = false", false)] {
        let mut stage = running_a_job(rest);
        let machine = stage.live().remove(0);
        if is_sick {
            stage.world().set_health(&machine, false)
        } else {
            stage.replace(&machine)
        }
        stage.pass(3000);
        stage.assert_says(&["report"]);
        stage.world().scale_service("report", 0);
        stage.finish();
        assert_eq!((stage.live().contains(&machine), stage.world().swarm.evictions()), (false, 0), "{rest}");
    }
}

#[test]
fn a_job_is_stopped_if_the_file_or_the_operator_says_so() {
    for (rest, force) in [("policies.drain.max_wait = '1m'", false), ("policies.drain.enabled = false", true)]
    {
        let mut stage = running_a_job(rest);
        let machine = stage.live().remove(0);
        stage.command(&machine, MachineCommand::Replace { force }).unwrap();
        stage.until(|world| !live(world).contains(&machine));
        assert_eq!(stage.world().swarm.evictions(), 1);
    }
}

#[test]
fn a_label_that_a_job_needs_changes_when_the_job_has_ended() {
    let mut stage = running_a_job("");
    let node = stage.node_of(&stage.live()[0]);
    stage.apply(&web("docker", "size = 1; swarm.labels.tier = 'b'"));
    stage.pass(300);
    stage.world().scale_service("report", 0);
    stage.until(|world| world.swarm.node(&node).unwrap().spec.labels["tier"] == "b");
    assert_eq!(stage.world().swarm.evictions(), 0);
}
