//! Arrivals and departures.

use reeve_model::control::GroupCommand;
use reeve_model::effect::Outcome;
use reeve_model::status::Phase;
use reeve_sim::world::{Call, Fault, Program};
use serde_json::json;

use crate::stage::{Stage, live, serving, web, with_release};

const ARRIVAL: &str = "ledger arrival";
const DEPARTURE: &str = "ledger departure";

fn exits_with(stage: &Stage, program: &str, exit_code: i32) {
    let outcomes = vec![Outcome::Output(json!({"exit_code": exit_code, "stdout": "", "stderr": "no room"}))];
    stage.world().local.programs.insert(program.into(), Program { outcomes, ..Program::default() });
}

fn count(stage: &Stage, program: &str) -> usize {
    stage.world().local.runs.iter().filter(|run| run.program == program).count()
}

#[test]
fn a_machine_serves_after_its_arrival_and_is_verified_after_serving() {
    let mut stage = Stage::new();
    stage.slow_down(ARRIVAL, 30);
    stage.apply(&web("docker", "size = 1; policies.ledger = {}; health.stable_for = '20s'"));
    stage.pass(25);
    let group = stage.web();
    assert_eq!((group.ready, group.machines[0].serving, group.lifecycle.len()), (0, false, 1));
    stage.pass(20);
    let group = stage.web();
    assert_eq!((group.phase, group.machines[0].serving), (Phase::Scaling, true));
    stage.finish();
}

#[test]
fn a_handler_without_on_hears_of_no_arrival_or_departure() {
    let mut stage = Stage::with(&web("docker", "size = 1; policies.backup = {}"));
    let machine = stage.live().remove(0);
    stage.world().kill(&machine);
    stage.pass(10);
    stage.finish();
    assert_eq!(stage.world().local.runs, []);
    assert!(stage.world().store.records.values().all(|record| !record.value.contains("lifecycle")));
}

#[test]
fn a_failed_arrival_halts_the_rollout_and_gets_its_departure() {
    let file = web("docker", "size = 2; policies.ledger = {}");
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    exits_with(&stage, ARRIVAL, 1);
    stage.apply(&with_release(&file, "2"));
    let cause = stage.until_status(|group| group.halted.is_some()).halted.unwrap().cause;
    assert!(cause.contains("its arrival has failed") && cause.contains("no room"), "{cause}");
    stage.pass(30);
    assert_eq!((stage.live(), count(&stage, DEPARTURE)), (machines, 1));
}

#[test]
fn a_departure_that_hangs_delays_no_replacement_and_has_a_deadline() {
    let mut stage =
        Stage::with(&web("docker", "size = 2; policies.ledger = {}; traffic.departure_timeout = '2m'"));
    exits_with(&stage, DEPARTURE, 75);
    let [lost, removed] = <[_; 2]>::try_from(stage.live()).unwrap();
    stage.world().kill(&lost);
    stage.pass(10);
    assert_eq!(serving(&stage.world()), 2);
    stage.replace(&removed);
    stage.pass(115);
    stage.assert_still_running(std::slice::from_ref(&removed));
    stage.pass(20);
    assert!(!stage.live().contains(&removed));
    stage.finish();
}

#[test]
fn skip_ends_a_departure_that_holds_up_destroy() {
    let mut stage = Stage::with(&web("docker", "size = 2; policies.ledger = {}"));
    exits_with(&stage, DEPARTURE, 75);
    stage.tell(GroupCommand::Destroy);
    stage.pass(30);
    assert_eq!(stage.live().len(), 2);
    stage.tell(GroupCommand::Skip("ledger".into()));
    stage.pass(5);
    assert_eq!(stage.live(), []);
    stage.finish();
}

#[test]
fn a_member_arrives_only_after_the_one_before_it_has_departed() {
    let mut stage = Stage::with(&web("docker", "members = ['a', 'b']; policies.ledger = {}"));
    stage.slow_down(DEPARTURE, 60);
    let lost = stage.live().remove(0);
    stage.world().kill(&lost);
    stage.pass(50);
    assert_eq!((stage.live().len(), count(&stage, ARRIVAL)), (2, 2));
    stage.finish();
    assert_eq!(count(&stage, ARRIVAL), 3);
}

#[test]
fn machines_that_serve_already_arrive_when_a_policy_is_added_and_a_failure_costs_none() {
    let mut stage = Stage::with(&web("docker", "size = 3"));
    let machines = stage.live();
    exits_with(&stage, ARRIVAL, 1);
    stage.apply(&web("docker", "size = 3; policies.ledger = {}"));
    stage.pass(600);
    assert_eq!((stage.live(), count(&stage, ARRIVAL), stage.web().ready), (machines, 3, 3));
    stage.assert_says(&["the arrival of 3 machines has failed", "no room"]);

    exits_with(&stage, ARRIVAL, 0);
    stage.tell(GroupCommand::Retry);
    stage.pass(10);
    assert_eq!((count(&stage, ARRIVAL), stage.web().warnings), (6, vec![]));
    stage.finish();
}

#[test]
fn a_departure_outlasts_its_leader_and_waits_for_a_missing_policy() {
    let mut stage = Stage::with(&web("docker", "size = 1; policies.ledger = {}"));
    let lost = stage.live().remove(0);
    stage.withhold_policy(Some("ledger")).unwrap();
    stage.world().remove(&lost);
    stage.until(|world| live(world).len() == 1);
    stage.crash_leader();
    stage.pass(60);
    stage.assert_says(&["ledger"]);
    stage.withhold_policy(None).unwrap();
    stage.finish();
    assert_eq!((count(&stage, ARRIVAL), count(&stage, DEPARTURE)), (2, 1));
}

#[test]
fn a_first_machine_waits_for_a_hook_that_its_leader_lacks() {
    for is_listed in [true, false] {
        let mut stage = Stage::new();
        if !is_listed {
            stage.world().faults.sometimes(&[Call::List], Fault::LostRequest, 1.0);
        }
        stage.apply(&web("docker", "size = 0; policies.ledger = {}"));
        stage.pass(5);
        stage.withhold_policy(Some("ledger")).unwrap();
        stage.pass(5);
        stage.crash_leader();
        stage.world().faults.clear();
        stage.tell(GroupCommand::Scale(1));
        stage.pass(20);
        assert_eq!((stage.live().len(), stage.web().ready), (1, 0));
        stage.withhold_policy(None).unwrap();
        stage.finish();
        assert_eq!((stage.made(), count(&stage, ARRIVAL)), (1, 1));
    }
}

#[test]
fn a_missing_policy_that_is_no_hook_keeps_no_machine_from_serving() {
    let mut stage = Stage::with(&web("docker", "size = 0; policies.backup = {}"));
    stage.withhold_policy(Some("backup")).unwrap();
    stage.tell(GroupCommand::Scale(1));
    stage.pass(20);
    assert_eq!(stage.web().ready, 1);
}
