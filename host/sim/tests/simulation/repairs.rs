//! Repairs that get in each other's way, and machines that recover in the middle of one.

use reeve_model::ids::BackendId;
use reeve_sim::world::{Conduct, Program, millis};

use crate::stage::{Stage, serving, web};

const IMPATIENT: &str = "health.unhealthy_after = '5s'";
/// A handler that comes before `drain`, and takes a minute on [`stage_with_backups`].
const BACKUP: &str = "policies.backup = {}";

fn stage_with_backups(runs_host: bool, backend: &str, rest: &str) -> Stage {
    let mut stage = Stage::new();
    let mut world = stage.world();
    let slow = Program { takes: millis(60_000, 60_000), ..Program::default() };
    world.surroundings.programs.insert("backup".into(), slow);
    if runs_host {
        world.cloud.conduct.insert("web".into(), Conduct { runs_host, ..Conduct::default() });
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
    stage.until(|world| world.surroundings.runs.iter().any(|run| run.machine.as_ref() == Some(machine)));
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
    let mut fewest = usize::MAX;
    stage.until(|world| {
        fewest = fewest.min(serving(world));
        sick.iter().all(|machine| world.machine(machine).is_none())
    });
    assert_eq!(fewest, 3);
    stage.finish();
}
