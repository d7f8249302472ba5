//! Nodes that `swarm-autoscale` closes to new work.

use reeve_model::ids::NodeId;
use reeve_model::ports::swarm::Availability;
use reeve_model::spec::GroupFile;
use reeve_sim::world::World;

use crate::autoscaling::{ELASTIC, availability, service};
use crate::stage::{Stage, live, seconds, web, with_release};

const DAY: u64 = 24 * 3600;

fn node_running(world: &World, job: &str) -> Option<NodeId> {
    world.swarm.nodes().find(|node| node.tasks.iter().any(|it| it.service == job)).map(|node| node.id.clone())
}

/// Gives the job's node once it has one.
fn start_job(stage: &mut Stage, name: &str, cpus: u64, runs_for: u64) -> NodeId {
    stage.world().submit_job(service(name, cpus), seconds(runs_for));
    stage.until(|world| node_running(world, name).is_some());
    node_running(&stage.world(), name).unwrap()
}

fn consolidating() -> GroupFile {
    web("ec2", &ELASTIC.replace("cpus = 2,", "cpus = 2, consolidate = 'close', close_below = 0.6,"))
}

/// Two nodes, of which the second is half used and has been closed.
fn with_a_closed_node() -> (Stage, NodeId) {
    let mut stage = Stage::with(&consolidating());
    start_job(&mut stage, "full", 2, DAY);
    let thin = start_job(&mut stage, "thin", 1, 400);
    stage.until(|world| availability(world, &thin) == Some(Availability::Pause));
    (stage, thin)
}

#[test]
fn a_closed_node_stays_closed_under_a_new_leader_and_goes_when_its_job_ends() {
    let (mut stage, thin) = with_a_closed_node();
    stage.crash_leader();
    stage.until(|world| {
        assert_eq!(availability(world, &thin), Some(Availability::Pause));
        node_running(world, "thin").is_none()
    });
    stage.until(|world| live(world).len() == 1);
    stage.finish();
    assert_eq!(stage.world().swarm.evictions(), 0);
}

#[test]
fn work_that_returns_reopens_a_closed_node() {
    let (mut stage, thin) = with_a_closed_node();
    assert_eq!((start_job(&mut stage, "returning", 1, 60), stage.made()), (thin, 2));
}

#[test]
fn closed_nodes_open_while_their_policy_is_missing() {
    let (mut stage, thin) = with_a_closed_node();
    stage.withhold_policy(Some("swarm-autoscale")).unwrap();
    assert_eq!(start_job(&mut stage, "returning", 1, 60), thin);
}

#[test]
fn new_jobs_go_to_new_nodes_and_a_long_job_holds_up_no_other_node() {
    let file = web("ec2", &ELASTIC.replace("max = 4", "max = 8").replace("'2m'", "'1h'"));
    let mut stage = Stage::with(&file);
    let long = start_job(&mut stage, "long", 1, DAY);
    let short = start_job(&mut stage, "short", 2, 600);
    stage.world().deploy(service("web", 2));
    stage.world().scale_service("web", 1);
    stage.until(|world| world.swarm.running("web") == 1);
    let parked = [start_job(&mut stage, "a", 2, 60), start_job(&mut stage, "b", 2, 60)];
    stage.pass(120);
    let old: Vec<_> = stage.world().swarm.our_nodes().map(|(node, _)| node.id.clone()).collect();
    assert!(old.len() == 5 && parked.iter().chain([&short]).all(|node| old.contains(node)));

    stage.apply(&with_release(&file, "2"));
    stage.pass(2);
    for name in ["c", "d", "e"] {
        assert!(!old.contains(&start_job(&mut stage, name, 1, 900)), "{name} is on an old node");
    }
    stage.until(|world| old.iter().all(|node| *node == long || world.swarm.node(node).is_none()));
    stage.assert_says(&["waiting for a job to end", "long"]);
    // Only the service's replica has been moved.
    let world = stage.world();
    assert_eq!((node_running(&world, "long"), world.swarm.evictions()), (Some(long), 1));
}

#[test]
fn no_node_is_closed_for_a_rollout_that_waits_for_its_window() {
    let file = web("ec2", &format!("{ELASTIC}; policies.window.allow = ['Thu']"));
    let mut stage = Stage::with(&file);
    let node = start_job(&mut stage, "long", 1, DAY);
    stage.apply(&with_release(&file, "2"));
    stage.pass(60);
    assert_eq!((start_job(&mut stage, "next", 1, 60), stage.made()), (node, 1));
}
