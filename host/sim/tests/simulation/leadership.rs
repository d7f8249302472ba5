//! Leases, clocks and stores that go wrong.

use reeve_model::control::GroupCommand;
use reeve_sim::Options;
use reeve_sim::world::{Behaviour, Call, Fault};

use crate::stage::{POLICIES, Stage, live, seconds, web, with_release};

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
fn a_group_that_runs_the_hosts_replaces_the_leaders_machine_last() {
    let file = web("docker", "size = 3");
    let mut stage = Stage::new();
    stage.world().cloud.behaviour.insert("web".into(), Behaviour { runs_host: true, ..Behaviour::default() });
    stage.apply(&file);
    stage.settle();
    let mut world = stage.world();
    let outside = world.live_hosts().into_iter().filter(|host| world.machine_of(*host).is_none());
    outside.collect::<Vec<_>>().into_iter().for_each(|host| world.shut_down(host));
    drop(world);
    stage.pass(10);
    let (old, leader) = (stage.live(), stage.leader());
    let own = stage.world().machine_of(leader).cloned().unwrap();
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| !live(world).contains(&own));
    assert!(stage.live().iter().all(|machine| !old.contains(machine)));
    stage.finish();
}

#[test]
fn a_leader_that_cannot_hand_over_costs_no_second_machine() {
    for seed in 0..12 {
        let mut stage =
            Stage::with_options(Options { seed, policies: POLICIES.clone(), ..Options::default() });
        stage
            .world()
            .cloud
            .behaviour
            .insert("web".into(), Behaviour { runs_host: true, ..Behaviour::default() });
        stage.apply(&web("docker", "members = ['a', 'b', 'c']"));
        stage.settle();
        let mut world = stage.world();
        let outside = world.live_hosts().into_iter().filter(|host| world.machine_of(*host).is_none());
        outside.collect::<Vec<_>>().into_iter().for_each(|host| world.shut_down(host));
        drop(world);
        stage.pass(10);
        let machines = stage.live();
        stage.world().begin_outage("web", seconds(250));
        stage.pass(90);
        stage.crash_leader();
        stage.pass(150);
        assert_eq!(stage.live().iter().filter(|it| machines.contains(it)).count(), 2, "with seed {seed}");
    }
}

#[test]
fn a_leader_whose_own_repair_is_half_done_costs_no_second_machine() {
    for seed in 0..3 {
        let mut stage =
            Stage::with_options(Options { seed, policies: POLICIES.clone(), ..Options::default() });
        let runs_host = Behaviour { runs_host: true, ..Behaviour::default() };
        stage.world().cloud.behaviour.insert("web".into(), runs_host);
        stage.slow_down("backup", 20);
        stage.apply(&web("docker", "members = ['a', 'b', 'c']; policies.backup = {}"));
        stage.settle();
        let machines = stage.live();
        stage.world().begin_outage("web", seconds(500));
        stage.until(|world| !world.local.runs.is_empty());
        // Only the host on the machine that is being repaired is left to lead.
        let repaired = stage.runs_of("backup").remove(0);
        let mut world = stage.world();
        let others = world.live_hosts().into_iter().filter(|it| world.machine_of(*it) != Some(&repaired));
        others.collect::<Vec<_>>().into_iter().for_each(|host| world.shut_down(host));
        drop(world);
        stage.pass(150);
        stage.world().start_host(None);
        stage.pass(150);
        assert_eq!(stage.live().iter().filter(|it| machines.contains(it)).count(), 2, "with seed {seed}");
    }
}

#[test]
fn a_destroy_outlives_its_leader() {
    let mut stage = Stage::with(&web("ec2", "size = 3; swarm.role = 'worker'"));
    stage.world().faults.next(2, &[Call::Terminate], Fault::Crash);
    stage.tell(GroupCommand::Destroy);
    stage.finish();
    assert_eq!(stage.world().machines_of("web").count(), 0);
}
