//! Groups that run the hosts, whose leader has to hand over before its own machine can go.

use std::time::Duration;

use reeve_model::ids::BackendId;
use reeve_model::ports::swarm::Availability;
use reeve_model::spec::GroupFile;
use reeve_sim::Options;
use reeve_sim::world::{Behaviour, Call, Fault, Join, World};

use crate::stage::{POLICIES, Stage, live, seconds, web, with_release};

/// A steady group with a host on each machine. A host outside the group leads.
fn hosting(seed: u64, file: &GroupFile) -> Stage {
    let mut stage = Stage::with_options(Options { seed, policies: POLICIES.clone(), ..Options::default() });
    let join = file.spec.swarm.is_some().then_some(Join::EngineLabel);
    let behaviour = Behaviour { runs_host: true, join, ..Behaviour::default() };
    stage.world().cloud.behaviour.insert("web".into(), behaviour);
    stage.apply(file);
    stage.settle();
    stage
}

/// Shuts down all hosts but those on these machines.
fn keep_hosts_on(stage: &mut Stage, machines: &[BackendId]) {
    let mut world = stage.world();
    for host in world.live_hosts() {
        if world.machine_of(host).is_none_or(|machine| !machines.contains(machine)) {
            world.shut_down(host);
        }
    }
    drop(world);
    stage.pass(10);
}

#[test]
fn a_group_that_runs_the_hosts_replaces_the_leaders_machine_last() {
    let file = web("docker", "size = 3");
    let mut stage = hosting(0, &file);
    let old = stage.live();
    keep_hosts_on(&mut stage, &old);
    let leader = stage.leader();
    let own = stage.world().machine_of(leader).cloned().unwrap();
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| !live(world).contains(&own));
    assert!(stage.live().iter().all(|machine| !old.contains(machine)));
    stage.finish();
}

#[test]
fn the_status_lists_a_new_host_before_the_only_other_one_hands_over_to_it() {
    for seed in 0..8 {
        let file = web("docker", "size = 1");
        let mut stage = hosting(seed, &file);
        let old = stage.live();
        keep_hosts_on(&mut stage, &old);
        let (leader, mut sightings) = (stage.leader(), 0);
        stage.apply(&with_release(&file, "2"));
        while stage.world().leader() == Some(leader) {
            let status = stage.status().unwrap();
            let is_old_leader = status.leader.host.as_str() == leader.to_string();
            sightings += u32::from(is_old_leader && status.hosts.len() == 2);
            stage.run_for(Duration::from_millis(50)).unwrap();
        }
        assert!(sightings >= 4, "seed {seed} has {sightings}");
        stage.finish();
    }
}

#[test]
fn a_leader_that_cannot_hand_over_costs_no_second_machine() {
    for seed in 0..12 {
        let mut stage = hosting(seed, &web("docker", "members = ['a', 'b', 'c']"));
        let machines = stage.live();
        keep_hosts_on(&mut stage, &machines);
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
        let mut stage = hosting(seed, &web("docker", "members = ['a', 'b', 'c']; policies.backup = {}"));
        stage.slow_down("backup", 20);
        let machines = stage.live();
        stage.world().begin_outage("web", seconds(500));
        stage.until(|world| !world.local.runs.is_empty());
        let repaired = stage.runs_of("backup");
        keep_hosts_on(&mut stage, &repaired);
        stage.pass(140);
        stage.world().start_host(None);
        stage.pass(150);
        assert_eq!(stage.live().iter().filter(|it| machines.contains(it)).count(), 2, "with seed {seed}");
    }
}

fn availability_of(world: &World, machine: &BackendId) -> Option<Availability> {
    Some(world.swarm.node(world.machine(machine)?.node.as_ref()?)?.spec.availability)
}

#[test]
fn a_leader_on_a_retired_machine_hands_over_to_one_that_waits_for_its_end() {
    let rest =
        "members = ['a', 'b']; swarm.role = 'worker'; health.unhealthy_after = '5s'; policies.backup = {}";
    let mut stage = hosting(0, &web("ec2", rest));
    stage.slow_down("backup", 60);
    let [retired, waiting] = stage.live().try_into().unwrap();
    stage.world().faults.sometimes(&[Call::Terminate], Fault::LostRequest, 1.0);
    stage.replace(&retired);
    stage.until(|world| world.local.runs.len() == 1);
    // The other fails twice: its repair begins before the first is retired, and drains it afterwards.
    stage.world().set_health(&waiting, false);
    stage.until(|world| world.local.runs.len() == 2);
    stage.world().set_health(&waiting, true);
    stage.pass(120);
    stage.world().set_health(&waiting, false);
    stage.until(|world| availability_of(world, &waiting) == Some(Availability::Drain));
    stage.world().set_health(&waiting, true);

    keep_hosts_on(&mut stage, std::slice::from_ref(&retired));
    stage.world().faults.clear();
    stage.assert_says(&["no ready host on another machine"]);
    stage.world().start_host(Some(waiting));
    stage.finish();
    assert_eq!(stage.made(), 4);
}

#[test]
fn a_manager_is_promoted_to_take_over_from_a_leader_on_a_retired_one() {
    let file = web("ec2", "size = 1; swarm.role = 'manager'; policies.drain.enabled = false");
    let mut stage = hosting(0, &file);
    let retired = stage.live();
    stage.replace(&retired[0]);
    stage.until(|world| availability_of(world, &retired[0]) == Some(Availability::Pause));
    stage.world().faults.sometimes(&[Call::UpdateNode], Fault::LostRequest, 1.0);
    stage.pass(60);

    keep_hosts_on(&mut stage, &retired);
    stage.world().faults.clear();
    let successor = stage.live().remove(1);
    stage.world().kill(&successor);
    stage.finish();
    assert_eq!(stage.made(), 3);
}
