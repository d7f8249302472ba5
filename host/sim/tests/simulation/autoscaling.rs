//! `swarm-autoscale` against a scheduler whose timing the script controls.

use std::time::Duration;

use reeve_model::ids::NodeId;
use reeve_model::policy::{Resources, Task};
use reeve_model::ports::swarm::Availability;
use reeve_sim::world::{Call, Fault, World};

use crate::stage::{Stage, live, web, with_release};

pub const ELASTIC: &str = "max = 4; swarm.role = 'worker'; \
    policies.swarm-autoscale = { cpus = 2, memory = '4GiB', park_after = '30s', terminate_after = '2m' }";
const READY: &str = "node.labels.reeve.ready==true";

pub fn service(name: &str, cpus: u64) -> Task {
    let reservations = Resources { nano_cpus: cpus * 1_000_000_000, ..Resources::default() };
    Task { service: name.into(), reservations, constraints: vec![READY.into()], ..Task::default() }
}

/// A group that has grown to run `tasks` tasks of `jobs`, each of which fills a node.
fn running(tasks: usize, rest: &str) -> Stage {
    let mut stage = Stage::new();
    stage.world().deploy(service("jobs", 2));
    stage.world().scale_service("jobs", tasks);
    stage.apply(&web("ec2", &format!("{ELASTIC}; {rest}")));
    stage.until(|world| world.swarm.pending().count() == 0);
    stage.settle();
    stage
}

pub fn availability(world: &World, node: &NodeId) -> Option<Availability> {
    world.swarm.node(node).map(|node| node.spec.availability)
}

fn is_parked(world: &World, node: &NodeId) -> bool {
    let label = world.swarm.node(node).and_then(|node| node.spec.labels.get("reeve.ready"));
    label.is_some_and(|value| value == "false") && availability(world, node) == Some(Availability::Active)
}

/// The one node is busy, open and has lost no task, and stays so.
fn assert_undisturbed(stage: &mut Stage, node: &NodeId) {
    stage.pass(600);
    stage.finish();
    let (made, world) = (stage.made(), stage.world());
    assert_eq!((made, world.swarm.evictions(), is_parked(&world, node)), (1, 0, false));
    assert_eq!(availability(&world, node), Some(Availability::Active));
}

#[test]
fn an_idle_node_is_parked_woken_and_removed_and_keeps_its_global_task_until_then() {
    let mut stage = running(1, "");
    let node = stage.node_of(&stage.live()[0]);
    stage.world().deploy(Task { service: "monitor".into(), global: true, ..Task::default() });
    let monitor = |world: &World| world.swarm.node(&node).unwrap().tasks.iter().find(|it| it.global).cloned();
    let first = monitor(&stage.world()).unwrap();
    stage.world().scale_service("jobs", 0);
    stage.until(|world| is_parked(world, &node));
    stage.world().scale_service("jobs", 1);
    stage.until(|world| world.swarm.pending().count() == 0);
    stage.world().scale_service("jobs", 0);
    stage.until(|world| availability(world, &node) == Some(Availability::Drain));
    assert_eq!(monitor(&stage.world()), Some(first));
    stage.finish();
    assert_eq!((stage.made(), stage.live()), (1, vec![]));
}

#[test]
fn a_new_leader_whose_first_task_listing_fails_or_is_empty_removes_nothing() {
    for fault in [Fault::LostRequest, Fault::Empty] {
        let mut stage = running(1, "");
        let node = stage.node_of(&stage.live()[0]);
        stage.pass(600);
        stage.crash_leader();
        stage.world().faults.next(1, &[Call::ViewSwarm], fault);
        assert_undisturbed(&mut stage, &node);
    }
}

#[test]
fn a_task_assigned_just_before_or_after_a_node_is_closed_calls_off_its_parking() {
    for is_after in [false, true] {
        let mut stage = running(1, "");
        let node = stage.node_of(&stage.live()[0]);
        stage.world().scale_service("jobs", 0);
        let updates = stage.world().calls[&Call::UpdateNode];
        stage.until(|world| world.calls[&Call::UpdateNode] > updates);
        if is_after {
            stage.until(|world| availability(world, &node) == Some(Availability::Pause));
            stage.run_for(Duration::from_millis(150)).unwrap();
        }
        stage.world().assign_now("jobs", &node);
        assert_undisturbed(&mut stage, &node);
    }
}

#[test]
fn a_node_whose_only_task_reserves_nothing_and_keeps_restarting_is_not_idle() {
    let mut stage = running(1, "");
    let node = stage.node_of(&stage.live()[0]);
    stage.world().deploy(service("light", 0));
    stage.world().scale_service("jobs", 0);
    for _ in 0..100 {
        stage.world().scale_service("light", 0);
        stage.world().scale_service("light", 1);
        stage.pass(3);
    }
    assert_undisturbed(&mut stage, &node);
}

#[test]
fn a_task_that_can_never_fit_is_reported_after_one_launch_at_most() {
    let elsewhere = Task { constraints: vec!["node.labels.tier==gpu".into()], ..service("no-room", 1) };
    let mut hungry = service("no-room", 1);
    hungry.reservations.memory = 4 << 30;
    for (task, launches) in [(elsewhere, 0), (service("no-room", 3), 0), (hungry, 1)] {
        let mut stage = Stage::new();
        stage.world().swarm.default_capacity.memory = 3800 << 20;
        stage.world().deploy(task);
        stage.world().scale_service("no-room", 1);
        stage.apply(&web("ec2", ELASTIC));
        stage.pass(3600);
        assert_eq!(stage.made(), launches);
        let status = stage.web();
        assert!(status.warnings.concat().contains("no-room"), "{status:#?}");
        stage.finish();
    }
}

#[test]
fn a_task_gets_a_machine_once_the_global_service_that_left_no_room_is_removed() {
    let mut stage = Stage::new();
    stage.world().deploy(Task { global: true, constraints: Vec::new(), ..service("monitor", 1) });
    stage.world().deploy(service("jobs", 2));
    stage.world().scale_service("jobs", 1);
    stage.apply(&web("ec2", ELASTIC));
    stage.pass(600);
    stage.assert_says(&["a machine offers 1"]);
    assert_eq!(stage.live(), []);
    stage.world().remove_service("monitor");
    stage.pass(60);
    assert_eq!(stage.made(), 2);
    assert_eq!(stage.world().swarm.running("jobs"), 1);
}

#[test]
fn no_launch_follows_a_removal_under_steady_load() {
    let mut stage = running(4, "");
    stage.world().scale_service("jobs", 2);
    stage.pass(3600);
    stage.finish();
    assert_eq!((stage.made(), stage.live().len()), (4, 2));
}

#[test]
fn a_drain_that_never_ends_is_named_and_timed_out_while_scale_out_goes_on() {
    let patient = "policies.drain.max_wait = '10m'";
    let mut stage = running(1, patient);
    let old = stage.live().remove(0);
    let node = stage.node_of(&old);
    let hostname = stage.world().swarm.node(&node).unwrap().hostname.clone();
    stage.apply(&with_release(&web("ec2", &format!("{ELASTIC}; {patient}")), "2"));
    stage.until(|world| availability(world, &node) == Some(Availability::Pause));
    stage.world().scale_service("jobs", 3);
    stage.until(|world| world.swarm.pending().count() == 0);
    let waits = stage.web().waiting_on.concat();
    assert!(
        waits.contains("jobs") && (waits.contains(&hostname) || waits.contains(node.as_str())),
        "{waits}"
    );
    assert_eq!(stage.world().swarm.evictions(), 0);
    stage.until(|world| !live(world).contains(&old));
    assert_eq!(stage.world().swarm.evictions(), 1);
    stage.pass(600);
    stage.finish();
}

#[test]
fn a_task_that_never_stops_holds_its_node_but_not_scale_out() {
    let mut stage = running(1, "");
    let node = stage.node_of(&stage.live()[0]);
    stage.world().make_unstoppable("jobs");
    stage.apply(&with_release(&web("ec2", ELASTIC), "2"));
    stage.until(|world| availability(world, &node) == Some(Availability::Drain));
    stage.world().scale_service("jobs", 3);
    stage.until(|world| world.swarm.pending().count() == 0);
    assert!(stage.world().swarm.node(&node).is_some());
    stage.pass(1200);
    stage.finish();
}

#[test]
fn a_new_leader_finishes_with_the_node_that_was_closed_and_leaves_the_operators_drained() {
    let mut stage =
        Stage::with(&web("ec2", "size = 3; swarm.role = 'worker'; disruption.max_unavailable = 1"));
    let machines = stage.live();
    let [ours, theirs] = [0, 1].map(|index| stage.node_of(&machines[index]));

    stage.world().drain_by_hand(&machines[1]);
    stage.replace(&machines[0]);
    stage.until(|world| availability(world, &ours) != Some(Availability::Active));
    stage.crash_leader();
    stage.finish();
    let world = stage.world();
    assert_eq!([ours, theirs].map(|node| availability(&world, &node)), [None, Some(Availability::Drain)]);
}

#[test]
fn a_removal_that_has_to_wait_lapses_when_work_arrives() {
    let mut stage = running(1, "policies.window.allow = ['Thu']");
    stage.world().scale_service("jobs", 0);
    stage.until_status(|group| group.target == 0);
    let careless = Task { constraints: vec!["node.role==worker".into()], ..service("careless", 1) };
    stage.world().deploy(careless);
    stage.world().scale_service("careless", 1);
    stage.finish();
    assert_eq!((stage.web().target, stage.made()), (1, 1));
}
