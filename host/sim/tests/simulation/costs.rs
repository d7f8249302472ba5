//! What the leader spares its backends and its groups, and that it misses nothing by that.

use std::time::Duration;

use reeve_sim::world::{Call, Fault};

use crate::autoscaling::{ELASTIC, service};
use crate::stage::{Stage, live, seconds, web};

/// An autoscaled Swarm with one busy node, which takes a fifth of a second to read.
fn large_swarm() -> Stage {
    let mut stage = Stage::new();
    stage.world().deploy(service("jobs", 2));
    stage.world().scale_service("jobs", 1);
    stage.apply(&web("ec2", ELASTIC));
    stage.until(|world| world.swarm.pending().count() == 0);
    stage.settle();
    stage.world().faults.sometimes(&[Call::ViewSwarm], Fault::SlowReply(Duration::from_millis(200)), 1.0);
    stage.pass(30);
    stage
}

fn time_to_grow(stage: &mut Stage, tasks: usize) -> Duration {
    let began = stage.world().now();
    stage.world().scale_service("jobs", tasks);
    stage.until(|world| live(world).len() == tasks);
    stage.world().now() - began
}

#[test]
fn a_large_swarm_at_rest_is_read_seldom_and_yet_never_counts_as_unreadable() {
    let mut stage = large_swarm();
    let before = stage.world().calls[&Call::ViewSwarm];
    for _ in 0..100 {
        stage.pass(1);
        assert_eq!(stage.web().ready, 1);
    }
    let readings = stage.world().calls[&Call::ViewSwarm] - before;
    assert!((10..=12).contains(&readings), "{readings} readings");
    stage.finish();
}

#[test]
fn work_in_a_large_swarm_is_seen_at_once_and_without_events_in_ten_seconds() {
    for (is_silent, limit) in [(false, 2), (true, 11)] {
        let mut stage = large_swarm();
        stage.world().swarm.is_silent = is_silent;
        for tasks in 2..=4 {
            let took = time_to_grow(&mut stage, tasks);
            assert!(took < seconds(limit), "{took:?} for {tasks} tasks");
            stage.settle();
            stage.pass(33);
        }
        stage.finish();
    }
}

#[test]
fn no_manager_goes_on_the_word_of_an_old_reading() {
    let rest = "members = ['a', 'b', 'c', 'd', 'e']; swarm.role = 'manager'; policies.drain.enabled = false";
    let mut stage = Stage::with(&web("ec2", rest));
    stage.world().swarm.is_silent = true;
    stage.world().faults.sometimes(&[Call::ViewSwarm], Fault::SlowReply(Duration::from_millis(250)), 1.0);
    stage.pass(60);
    let readings = stage.world().calls[&Call::ViewSwarm];
    stage.until(|world| world.calls[&Call::ViewSwarm] > readings);
    stage.pass(3);
    let machines = stage.live();
    let node = stage.node_of(&machines[1]);
    stage.world().swarm.cut_off_from_raft(&node);
    stage.replace(&machines[0]);
    stage.pass(5);
    assert_eq!((stage.web().ready, stage.web().disruptions), (4, Vec::new()));
}

#[test]
fn listings_for_one_group_wake_no_other_and_delay_none_of_its_own() {
    let mut stage = Stage::with(&web("docker", "size = 1"));
    let interval = stage.world().cloud.container_poll_interval.as_secs_f64();
    let mut longest_rest = 0.0_f64;
    for number in 0..(3.0 * interval) as u32 {
        let mut other = web("docker", "size = 0");
        other.spec.name = format!("other{number}").into();
        stage.apply(&other);
        stage.pass(1);
        longest_rest = longest_rest.max(stage.web().age_seconds);
    }
    assert!((interval - 2.0..interval + 1.0).contains(&longest_rest), "{longest_rest} of {interval}");
}
