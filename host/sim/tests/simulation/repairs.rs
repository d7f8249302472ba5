//! Repairs that get in each other's way, and machines that recover in the middle of one.

use std::sync::Arc;

use reeve_model::Table;
use reeve_model::control::GroupCommand;
use reeve_model::ids::BackendId;
use reeve_model::policy::{
    Answer, Call, Called, Policy, PolicyFailure, PolicyInfo, Progress, Question, Reply,
};
use reeve_model::ports::backend::EndedBy;
use reeve_sim::BEGINNING;
use reeve_sim::world::{Behaviour, Fault, Join, Program, millis};

use crate::stage::{POLICIES, Stage, seconds, serving, web, with_release};

const IMPATIENT: &str = "health.unhealthy_after = '5s'";
/// A handler that comes before `drain`, and takes a minute on [`stage_with_backups`].
const BACKUP: &str = "policies.backup = {}";

fn stage_with_backups(runs_host: bool, backend: &str, rest: &str) -> Stage {
    let mut stage = Stage::new();
    let mut world = stage.world();
    let slow = Program { takes: millis(60_000, 60_000), ..Program::default() };
    world.local.programs.insert("backup".into(), slow);
    if runs_host {
        let join = rest.contains("swarm").then_some(Join::EngineLabel);
        world.cloud.behaviour.insert("web".into(), Behaviour { runs_host, join, ..Behaviour::default() });
    }
    let outsiders = world.live_hosts();
    drop(world);
    stage.apply(&web(backend, &format!("{IMPATIENT}; {BACKUP}; {rest}")));
    stage.settle();
    outsiders.into_iter().filter(|_| runs_host).for_each(|host| stage.world().shut_down(host));
    stage.pass(30);
    stage
}

fn until_backup_of(stage: &mut Stage, machine: &BackendId) {
    stage.until(|world| world.local.runs.iter().any(|run| run.machine.as_ref() == Some(machine)));
}

/// The leader's machine, and the others.
fn own_and_others(stage: &Stage) -> (BackendId, Vec<BackendId>) {
    let leader = stage.leader();
    let own = stage.world().machine_of(leader).unwrap().clone();
    let others = stage.live().into_iter().filter(|it| *it != own).collect();
    (own, others)
}

#[test]
fn a_member_that_recovers_in_its_repair_does_not_hold_up_the_repair_of_another() {
    let mut stage = stage_with_backups(false, "docker", "members = ['a', 'b', 'c']");
    let machines = stage.live();
    stage.world().set_health(&machines[0], false);
    until_backup_of(&mut stage, &machines[0]);
    stage.world().set_health(&machines[0], true);
    stage.world().set_health(&machines[1], false);
    stage.finish();
    assert_eq!(stage.made(), 5);
}

#[test]
fn a_leader_on_an_unhealthy_member_hands_over_to_one_that_waits_for_its_repair() {
    let mut stage = stage_with_backups(true, "docker", "members = ['a', 'b']");
    let (own, others) = own_and_others(&stage);
    stage.replace(&others[0]);
    until_backup_of(&mut stage, &others[0]);
    stage.world().set_health(&own, false);
    stage.finish();
    assert_eq!(stage.made(), 4);
}

#[test]
fn a_leader_that_no_host_can_relieve_repairs_the_other_members_first() {
    let mut stage = stage_with_backups(true, "docker", "members = ['a', 'b']");
    let (own, others) = own_and_others(&stage);
    stage.world().set_health(&own, false);
    stage.pass(3);
    stage.world().set_health(&others[0], false);
    stage.finish();
    assert_eq!(stage.made(), 4);
}

#[test]
fn workers_that_recover_in_their_repairs_are_drained_within_the_budget() {
    let budget = "disruption = { max_surge = 0, max_unavailable = 1 }";
    let mut stage =
        stage_with_backups(false, "docker", &format!("size = 4; swarm.role = 'worker'; {budget}"));
    let sick = &stage.live()[..2];
    sick.iter().for_each(|machine| stage.world().set_health(machine, false));
    sick.iter().for_each(|machine| until_backup_of(&mut stage, machine));
    sick.iter().for_each(|machine| stage.world().set_health(machine, true));
    let fewest =
        stage.fewest_serving_until(|world| sick.iter().all(|machine| world.machine(machine).is_none()));
    assert_eq!(fewest, 3);
    stage.finish();
}

#[test]
fn a_leader_whose_machine_is_out_hands_over_to_one_that_has_recovered_and_waits_for_it() {
    let mut stage = stage_with_backups(true, "docker", "members = ['a', 'b']; swarm.role = 'worker'");
    let (own, others) = own_and_others(&stage);
    stage.replace(&others[0]);
    until_backup_of(&mut stage, &others[0]);
    stage.world().set_health(&own, false);
    until_backup_of(&mut stage, &own);
    stage.world().set_health(&own, true);
    stage.finish();
    assert_eq!(stage.made(), 4);
}

/// A handler that does nothing in the first two minutes.
struct Late(Arc<dyn Policy>);

impl Policy for Late {
    fn info(&self) -> &PolicyInfo {
        self.0.info()
    }

    fn validate(&self, settings: &Table) -> Result<(), PolicyFailure> {
        self.0.validate(settings)
    }

    fn wants_lifecycle(&self, settings: &Table) -> Result<bool, PolicyFailure> {
        self.0.wants_lifecycle(settings)
    }

    fn call(&self, call: &Call) -> Called {
        if !matches!(call.question, Question::Handle { .. }) || call.now > BEGINNING + seconds(120) {
            return self.0.call(call);
        }
        let answer = Answer::Handle(Progress::Pending(Vec::new()));
        let reply = Reply { answer, message: String::new(), state: None, wake_after: None };
        Called { result: Ok(reply), log: String::new() }
    }
}

#[test]
fn machines_that_come_up_while_their_update_in_place_waits_are_updated_within_the_budget() {
    let mut stage = Stage::new();
    let late: Vec<_> = POLICIES.iter().map(|it| Arc::new(Late(it.clone())) as _).collect();
    stage.set_policies(&late);
    let mut world = stage.world();
    world
        .cloud
        .behaviour
        .insert("web".into(), Behaviour { boot: millis(30_000, 30_000), ..Behaviour::default() });
    world.local.programs.insert("reload".into(), Program { reloads: true, ..Program::default() });
    drop(world);
    let budget = "disruption = { update_mode = 'in-place', max_unavailable = 1 }";
    let file = web("docker", &format!("size = 4; policies.reload = {{}}; {budget}"));
    stage.apply(&file);
    stage.pass(10);
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| serving(world) == 4);
    let fewest = stage
        .fewest_serving_until(|world| world.machines_of("web").all(|machine| machine.release() == Some("2")));
    assert_eq!(fewest, 3);
    stage.finish();
}

/// Two machines, of which the first is being backed up before its update in place.
fn stage_in_place(shape: &str) -> (Stage, BackendId, BackendId) {
    let rest = format!("{shape}; policies.reload = {{}}; disruption.update_mode = 'in-place'");
    let mut stage = stage_with_backups(false, "docker", &rest);
    stage.world().local.programs.insert("reload".into(), Program { reloads: true, ..Program::default() });
    let machines = stage.live();
    stage.apply(&with_release(&web("docker", &format!("{IMPATIENT}; {BACKUP}; {rest}")), "2"));
    stage.pass(10);
    let first = stage.runs_of("backup").remove(0);
    let other = machines.into_iter().find(|machine| *machine != first).unwrap();
    (stage, first, other)
}

#[test]
fn a_machine_is_not_updated_in_place_once_another_is_lost() {
    for shape in ["size = 2", "members = ['a', 'b']"] {
        let (mut stage, first, other) = stage_in_place(shape);
        stage.world().faults.sometimes(&[reeve_sim::world::Call::Create], Fault::LostRequest, 1.0);
        stage.world().reclaim(other, EndedBy::Cloud);
        stage.pass(300);
        assert_eq!(stage.runs_of("reload"), [], "{shape}");
        stage.world().faults.clear();
        stage.finish();
        assert_eq!(stage.runs_of("reload"), [first], "{shape}");
    }
}

#[test]
fn an_update_in_place_does_not_wait_for_a_repair_that_waits_for_it() {
    let (mut stage, _, other) = stage_in_place("members = ['a', 'b']; swarm.role = 'worker'");
    stage.world().set_health(&other, false);
    until_backup_of(&mut stage, &other);
    stage.world().set_health(&other, true);
    stage.finish();
    assert!(stage.world().machines_of("web").all(|machine| machine.release() == Some("2")));
}

#[test]
fn an_update_in_place_that_is_undone_halfway_keeps_its_budget() {
    let budget = "disruption = { max_surge = 1, max_unavailable = 1 }";
    let file = web("docker", &format!("size = 4; policies.reload = {{}}; {budget}"));
    let mut stage = Stage::with(&file);
    let reload = Program { takes: millis(3000, 3000), reloads: true, ..Program::default() };
    stage.world().local.programs.insert("reload".into(), reload);
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| world.local.runs.len() == 3);
    stage.tell(GroupCommand::Undo);
    let fewest = stage.fewest_serving_until(|world| {
        world.local.runs.len() > 3 && world.machines_of("web").all(|machine| machine.release() != Some("2"))
    });
    assert_eq!(fewest, 3);
    stage.finish();
}
