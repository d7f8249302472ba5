//! Machines as Swarm nodes: telling them apart, and replacing managers.

use reeve_model::control::GroupCommand;
use reeve_model::policy::Task;
use reeve_model::ports::backend::EndedBy;
use reeve_model::ports::swarm::{Availability, Voter};
use reeve_sim::world::{Behaviour, Call, Fault, Flaw, Join, Program, World, millis};

use crate::autoscaling::availability;
use crate::stage::{Stage, live, seconds, web, with_release};

const WORKERS: &str = "swarm.role = 'worker'";

/// A stage whose nodes can be told only by their address, with these addresses to give out.
fn stage_with_addresses(addresses: &[&str]) -> Stage {
    let stage = Stage::new();
    let mut world = stage.world();
    world
        .cloud
        .behaviour
        .insert("web".into(), Behaviour { join: Some(Join::AddressOnly), ..Behaviour::default() });
    world.cloud.next_addresses = addresses.iter().map(|address| address.to_string()).collect();
    drop(world);
    stage
}

#[test]
fn a_dead_nodes_record_goes_and_the_machine_that_got_its_address_stays() {
    let mut stage = stage_with_addresses(&["10.9.0.1", "10.9.0.1"]);
    stage.apply(&web("docker", &format!("size = 1; {WORKERS}")));
    stage.settle();
    let dead = stage.live().remove(0);
    stage.world().faults.sometimes(&[Call::RemoveNode], Fault::LostRequest, 1.0);
    stage.world().kill(&dead);
    stage.until(|world| world.swarm.our_nodes().count() == 2);
    stage.pass(5);
    stage.world().faults.clear();
    stage.finish();
    let node = stage.node_of(&stage.live()[0]);
    assert_eq!((stage.made(), stage.web().machines[0].node.clone()), (2, Some(node)));
}

#[test]
fn the_next_drain_waits_until_the_moved_replica_runs() {
    for budget in ["", "disruption.max_surge = 2", "policies.drain.enabled = false; policies.backup = {}"] {
        for (warm_up, fewest_expected) in [(30, 1), (3600, 0)] {
            let (file, mut stage) =
                (web("docker", &format!("size = 2; {WORKERS}; {budget}")), stage_with_addresses(&[]));
            stage.apply(&file);
            stage.settle();
            let mut world = stage.world();
            let constraints = vec!["node.role==worker".into()];
            world.deploy(Task {
                service: "api".into(),
                constraints,
                max_per_node: Some(1),
                ..Task::default()
            });
            world.scale_service("api", 2);
            world.set_warm_up("api", seconds(warm_up));
            drop(world);
            stage.pass(5);
            let (old, began, mut fewest) = (stage.live(), stage.world().now(), 2);
            stage.apply(&with_release(&file, "2"));
            stage.until(|world| {
                fewest = fewest.min(world.swarm.running("api"));
                old.iter().all(|id| world.machine(id).is_none())
            });
            assert_eq!(fewest, fewest_expected, "with {budget:?}");
            assert!(stage.world().now() - began < seconds(420), "the wait has a limit");
            stage.finish();
        }
    }
}

#[test]
fn retiring_a_node_spares_one_whose_name_begins_with_its_name() {
    let mut stage = stage_with_addresses(&["10.9.0.1", "10.9.0.12"]);
    stage.apply(&web("ec2", &format!("size = 2; {WORKERS}")));
    stage.settle();
    let machines = stage.live();
    let [first, second] = [0, 1].map(|index| stage.node_of(&machines[index]));
    stage.replace(&machines[0]);
    stage.finish();
    assert_eq!([first, second].map(|node| stage.world().swarm.node(&node).is_some()), [false, true]);
}

#[test]
fn a_machine_that_never_joins_is_replaced_at_its_timeout_ever_more_slowly() {
    let mut stage = Stage::new();
    stage.world().cloud.flaws.insert("1".into(), Flaw::NeverJoins);
    stage.apply(&web("ec2", &format!("size = 1; health.start_timeout = '30s'; {WORKERS}")));
    let launched = [(); 10].map(|()| {
        let made = stage.world().cloud.made;
        stage.until(|world| world.cloud.made > made);
        stage.world().now()
    });
    let (first, last) = (launched[1] - launched[0], launched[9] - launched[8]);
    assert!(first >= seconds(30) && last > first + seconds(20), "{launched:?}");
    let status = stage.web();
    assert!(status.halted.as_ref().is_some_and(|failure| failure.cause.contains("join")), "{status:#?}");
    stage.world().cloud.flaws.clear();
    stage.finish();
}

#[test]
fn the_node_of_a_machine_that_ends_as_it_joins_is_removed_and_a_strangers_dead_node_is_not() {
    let mut stage = Stage::new();
    let stranger = stage.world().add_foreign_node();
    let strangers_node = stage.node_of(&stranger);
    stage.world().remove(&stranger);
    stage.apply(&web("ec2", &format!("size = 1; {WORKERS}")));
    stage.until(|world| world.swarm.our_nodes().count() == 1);
    let machine = stage.live().remove(0);
    stage.world().remove(&machine);
    stage.finish();
    assert_eq!(stage.world().swarm.our_nodes().count(), 1);
    assert!(stage.world().swarm.node(&strangers_node).is_some());
}

#[test]
fn nothing_is_repaired_while_an_election_leaves_every_node_unknown() {
    let mut stage = Stage::with(&web("ec2", &format!("size = 3; health.unhealthy_after = '5s'; {WORKERS}")));
    stage.world().swarm.report_back = millis(30_000, 30_000);
    stage.world().hold_election();
    stage.pass(60);
    stage.finish();
    assert_eq!(stage.made(), 3);
}

#[test]
fn a_machine_that_is_taken_back_during_an_election_stays_until_its_node_is_known() {
    let mut stage = stage_with_addresses(&[]);
    stage.apply(&web("ec2", &format!("size = 1; {WORKERS}")));
    stage.settle();
    let model = stage.live().remove(0);
    // The known node reports back at once, and the other only after a minute.
    stage.world().swarm.report_back = millis(1000, 1000);
    stage.world().hold_election();
    let forgotten = stage.world().add_forgotten(&model).unwrap();
    stage.world().swarm.report_back = millis(60_000, 60_000);
    stage.world().hold_election();
    stage.pass(55);
    stage.assert_still_running(&[forgotten]);
    stage.finish();
}

/// Three managers that are all of Raft, at release 1, and an update to release 2 just applied.
fn updating_managers(prepare: impl FnOnce(&mut World)) -> Stage {
    let file = web("ec2", "size = 3; swarm.role = 'manager'");
    let mut stage = Stage::with(&file);
    stage.world().remove_foreign_managers();
    stage.pass(40);
    prepare(&mut stage.world());
    stage.apply(&with_release(&file, "2"));
    stage
}

/// Holds while a surge of one replaces three managers.
fn assert_raft_is_whole(world: &World) {
    let voters: Vec<_> = world.swarm.nodes().filter_map(|node| node.voter).collect();
    assert!(voters.len() >= 3 && !voters.contains(&Voter::Unreachable), "{voters:?}");
}

fn until_all_run(stage: &mut Stage, release: &str) {
    stage.until(|world| {
        assert_raft_is_whole(world);
        world.machines_of("web").all(|machine| machine.release() == Some(release))
    });
}

#[test]
fn three_managers_are_replaced_with_never_a_dead_voter() {
    let mut stage = updating_managers(|_| {});
    until_all_run(&mut stage, "2");
    stage.finish();
    assert_eq!(stage.made(), 6);
}

#[test]
fn a_manager_that_shows_ready_after_its_end_does_not_pass_for_its_successor() {
    let mut stage = updating_managers(|world| {
        world.swarm.down_after = seconds(60);
        world.swarm.role_change = millis(20_000, 20_000);
        world.cloud.behaviour.get_mut("web").unwrap().stop = millis(60_000, 60_000);
    });
    until_all_run(&mut stage, "2");
    stage.finish();
}

#[test]
fn a_manager_that_is_joining_when_its_update_is_undone_counts_as_a_voter() {
    let mut stage = updating_managers(|world| world.swarm.role_change = millis(10_000, 10_000));
    let old = stage.live();
    stage.until(|world| world.swarm.nodes().filter(|node| node.spec.role.as_str() == "manager").count() == 4);
    stage.tell(GroupCommand::Undo);
    until_all_run(&mut stage, "1");
    stage.finish();
    assert_eq!(live(&stage.world()), old);
}

#[test]
fn a_machine_whose_start_was_never_answered_takes_its_node_with_it() {
    let mut stage = Stage::new();
    stage.world().faults.sometimes(&[Call::Start], Fault::LostReply, 1.0);
    stage.apply(&web("docker", &format!("size = 1; {WORKERS}")));
    stage.until(|world| world.swarm.our_nodes().count() == 1);
    stage.tell(GroupCommand::Scale(0));
    stage.pass(30);
    stage.world().faults.clear();
    stage.finish();
    assert_eq!(stage.world().swarm.our_nodes().count(), 0);
}

#[test]
fn a_node_that_joins_after_its_scale_in_began_is_not_opened_for_work() {
    let mut stage = Stage::new();
    let mut world = stage.world();
    world
        .cloud
        .behaviour
        .insert("web".into(), Behaviour { boot: millis(10_000, 10_000), ..Behaviour::default() });
    world.local.programs.insert("backup".into(), Program { pending: 10, ..Program::default() });
    world.deploy(Task { service: "jobs".into(), ..Task::default() });
    world.scale_service("jobs", 1);
    drop(world);
    stage.apply(&web("docker", &format!("size = 1; policies.backup = {{}}; {WORKERS}")));
    stage.pass(3);
    stage.tell(GroupCommand::Scale(0));
    stage.finish();
    assert_eq!((stage.made(), stage.world().swarm.evictions()), (1, 0));
}

#[test]
fn a_new_leader_does_not_carry_out_a_stored_drain_of_its_own_node() {
    let file =
        web("docker", &format!("size = 1; disruption = {{ max_surge = 0, max_unavailable = 1 }}; {WORKERS}"));
    let mut stage = Stage::with(&file);
    let machine = stage.live().remove(0);
    let node = stage.node_of(&machine);
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| world.swarm.node(&node).unwrap().spec.availability == Availability::Pause);
    stage.world().faults.sometimes(&[Call::UpdateNode], Fault::LostRequest, 1.0);
    stage.pass(10);
    let outside = stage.world().live_hosts();
    outside.into_iter().for_each(|host| stage.world().shut_down(host));
    stage.pass(1);
    stage.world().faults.clear();
    stage.world().start_host(Some(machine));
    stage.pass(30);
    assert_ne!(stage.world().swarm.node(&node).unwrap().spec.availability, Availability::Drain);
    stage.world().start_host(None);
    stage.finish();
}

#[test]
fn a_machine_that_joins_and_dies_while_its_launch_is_unconfirmed_leaves_no_node() {
    let mut stage = Stage::with(&web("ec2", &format!("size = 0; {WORKERS}")));
    stage.world().faults.sometimes(&[Call::Create, Call::List], Fault::LostReply, 1.0);
    stage.tell(GroupCommand::Scale(1));
    stage.until(|world| world.swarm.our_nodes().count() == 1);
    let machine = stage.live().remove(0);
    stage.world().remove(&machine);
    stage.world().faults.clear();
    stage.finish();
    assert_eq!((stage.made(), stage.world().swarm.our_nodes().count()), (2, 1));
}

#[test]
fn a_node_that_has_work_is_not_dropped_as_a_launch_that_never_started() {
    let file = web("docker", &format!("size = 0; {WORKERS}"));
    let mut stage = Stage::with(&file);
    stage.world().faults.sometimes(&[Call::Start], Fault::LostReply, 1.0);
    stage.world().deploy(Task { service: "jobs".into(), job: true, ..Task::default() });
    stage.tell(GroupCommand::Scale(1));
    stage.until(|world| world.swarm.our_nodes().count() == 1);
    stage.pass(5);
    stage.world().scale_service("jobs", 1);
    let (machines, node) = (stage.live(), stage.node_of(&stage.live()[0]));
    stage.world().assign_now("jobs", &node);
    stage.pass(5);
    stage.apply(&with_release(&file, "2"));
    stage.pass(30);
    assert_eq!(
        stage.world().swarm.node(&node).map(|it| it.spec.availability == Availability::Drain),
        Some(false)
    );
    stage.assert_still_running(&machines);
    stage.world().faults.clear();
    stage.world().scale_service("jobs", 0);
    stage.finish();
}

#[test]
fn a_late_write_does_not_close_a_node_whose_scale_in_was_called_off() {
    let mut stage = Stage::with(&web("docker", &format!("size = 2; {WORKERS}")));
    stage.world().faults.next(1, &[Call::UpdateNode], Fault::LateEffect(seconds(20)));
    stage.tell(GroupCommand::Scale(1));
    stage.until(|world| world.faults.is_empty());
    stage.tell(GroupCommand::Scale(2));
    stage.pass(30);
    stage.finish();
    assert_eq!(stage.made(), 2);
}

#[test]
fn an_update_in_place_keeps_its_budget_until_its_node_is_open_again() {
    let file = web("docker", &format!("size = 2; policies.reload = {{}}; {WORKERS}"));
    let mut stage = Stage::with(&file);
    stage.world().local.programs.insert("reload".into(), Program { reloads: true, ..Program::default() });
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| !world.local.runs.is_empty());
    stage.world().faults.next(1, &[Call::UpdateNode], Fault::SlowRequest(seconds(30)));
    stage.finish();
    assert_eq!(stage.made(), 2);
}

#[test]
fn a_machine_that_has_never_joined_is_replaced_and_not_updated_in_place() {
    let file = web("docker", &format!("size = 1; policies.reload = {{}}; {WORKERS}"));
    let mut stage = Stage::new();
    stage.world().cloud.flaws.insert("1".into(), Flaw::NeverJoins);
    stage.apply(&file);
    stage.pass(20);
    stage.apply(&with_release(&file, "2"));
    stage.finish();
    assert_eq!((stage.made(), stage.world().local.runs.len()), (2, 0));
}

#[test]
fn a_node_is_not_drained_once_its_successor_is_lost() {
    let file = web("ec2", "size = 1; swarm.role = 'worker'");
    let mut stage = Stage::with(&file);
    let old = stage.live().remove(0);
    let node = stage.node_of(&old);
    stage.world().submit_job(Task { service: "batch".into(), ..Task::default() }, seconds(600));
    stage.pass(5);
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| availability(world, &node) == Some(Availability::Pause));
    let successor = stage.live().into_iter().find(|machine| *machine != old).unwrap();
    stage.world().faults.sometimes(&[Call::Create], Fault::LostRequest, 1.0);
    stage.world().reclaim(successor, EndedBy::Cloud);
    stage.pass(700);
    assert_ne!(availability(&stage.world(), &node), Some(Availability::Drain));
    stage.world().faults.clear();
    stage.finish();
    assert!(!stage.live().contains(&old));
}
