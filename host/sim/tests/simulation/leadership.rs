//! Leases, clocks and stores that go wrong.

use reeve_model::control::GroupCommand;
use reeve_sim::world::{Call, Fault};

use crate::stage::{Stage, seconds, web};

#[test]
fn a_leader_whose_renewals_hang_stops_by_its_own_clock() {
    let mut stage = Stage::with(&web("docker", "size = 2"));
    let (old, machines) = (stage.leader(), stage.live());
    stage.world().cut_off(old, seconds(120));
    stage.until(|world| world.leader().is_some_and(|leader| leader != old));
    // Both hosts hear of this death. The referee fails the test if the old leader acts on it.
    stage.world().kill(&machines[0]);
    stage.finish();
    assert_eq!(stage.made(), 3);
}

#[test]
fn a_write_that_arrives_after_the_lease_is_refused() {
    let mut stage = Stage::with(&web("docker", "size = 2"));
    let (old, machines) = (stage.leader(), stage.live());
    stage.world().faults.next(1, &[Call::WriteStore], Fault::SlowRequest(seconds(40)));
    stage.world().kill(&machines[0]);
    stage.until(|world| world.faults.is_empty());
    stage.world().cut_off(old, seconds(120));
    stage.pass(30);
    let records = stage.world().store.records.clone();
    stage.finish();
    assert_eq!((stage.made(), stage.world().store.records.clone()), (3, records));
}

#[test]
fn a_candidate_whose_lease_ran_out_before_it_heard_of_winning_does_not_act() {
    let mut stage = Stage::with(&web("docker", "size = 2"));
    let (old, machines) = (stage.leader(), stage.live());
    stage.world().faults.sometimes(&[Call::Campaign], Fault::SlowReply(seconds(8)), 1.0);
    stage.crash_leader();
    stage.world().kill(&machines[0]);
    stage.until(|world| world.leader().is_some_and(|leader| leader != old));
    stage.world().faults.clear();
    stage.finish();
    assert_eq!(stage.made(), 3);
}

#[test]
fn a_wall_clock_that_jumps_two_days_moves_neither_the_lease_nor_the_budget() {
    for days in [2, -2] {
        let file = web("docker", "size = 4; policies.max-lifetime = { max_age = '24h', concurrency = 4 }");
        let mut stage = Stage::with(&file);
        let before = stage.status().unwrap().leader;
        let leader = stage.leader();
        stage.world().jump_wall_clock(leader, days * 24 * 3600);
        stage.pass(300);
        assert_eq!(stage.status().unwrap().leader, before);
        assert!(stage.web().machines.iter().all(|machine| machine.age_seconds >= 0.0));
        stage.finish();
        assert!(stage.made() <= if days > 0 { 8 } else { 4 }, "{} machines were made", stage.made());
    }
}

#[test]
fn no_machine_is_terminated_when_the_store_is_wiped() {
    let file = web("ec2", "size = 3");
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    stage.crash_leader();
    stage.world().store.records.clear();
    // They are another store's now, so the referee fails the test if they are touched at all.
    machines.iter().for_each(|id| stage.world().machine_mut(id).unwrap().ours = false);
    stage.apply(&file);
    stage.finish();
    assert!(machines.iter().all(|id| stage.world().machine(id).unwrap().is_running()));
    assert!(!stage.status().unwrap().warnings.is_empty() || !stage.web().warnings.is_empty());
}

#[test]
fn a_member_or_a_writer_of_a_lost_store_is_not_launched_again() {
    for shape in ["members = ['a', 'b']", "size = 2; machine.mounts = ['data:/data']"] {
        let file = web("docker", shape);
        let mut stage = Stage::with(&file);
        let machines = stage.live();
        stage.crash_leader();
        stage.world().store.records.clear();
        machines.iter().for_each(|id| stage.world().machine_mut(id).unwrap().ours = false);
        stage.apply(&file);
        stage.pass(300);
        assert_eq!(stage.made(), 2);
        stage.assert_says(&[machines[0].as_str(), "reeve machine adopt"]);

        machines.iter().for_each(|id| stage.world().kill(id));
        stage.finish();
        assert_eq!(stage.made(), 4);
    }
}

#[test]
fn machines_that_an_old_backup_does_not_know_are_taken_back() {
    let mut stage = Stage::with(&web("docker", "size = 3"));
    let backup = stage.world().store.records.clone();
    for machine in &stage.live()[..2] {
        stage.world().kill(machine);
    }
    stage.pass(60);
    let machines = stage.live();
    stage.crash_leader();
    stage.world().store.records = backup;
    stage.finish();
    assert_eq!(stage.live(), machines);
}

#[test]
fn a_destroy_outlives_its_leader() {
    let mut stage = Stage::with(&web("ec2", "size = 3; swarm.role = 'worker'"));
    stage.world().faults.next(2, &[Call::Terminate], Fault::Crash);
    stage.tell(GroupCommand::Destroy);
    stage.finish();
    assert_eq!(stage.world().machines_of("web").count(), 0);
}
