//! Machines that only look like the group's, and hosts that look in the wrong place.

use reeve_model::control::{Command, ControlError, GroupCommand};
use reeve_model::ports::backend::Provenance;
use reeve_model::ports::swarm::Availability;
use reeve_model::status::Phase;
use reeve_sim::world::Join;

use crate::stage::{Stage, web, with_release};

#[test]
fn a_look_alike_is_reported_and_outlives_a_rollout_and_the_group() {
    for (backend, id) in [("docker", None), ("ec2", None), ("ec2", Some("web-unknown1".to_owned()))] {
        let file = web(backend, "size = 2");
        let mut stage = Stage::with(&file);
        let model = stage.live().remove(0);
        let copy = stage.world().add_look_alike(&model, id, Provenance::Unproven).unwrap();
        stage.pass(60);
        stage.assert_says(&[copy.as_str(), "left alone"]);
        stage.apply(&with_release(&file, "2"));
        stage.crash_leader();
        stage.finish();
        stage.tell(GroupCommand::Destroy);
        stage.finish();
        stage.assert_still_running(&[copy]);
    }
}

#[test]
fn a_container_that_someone_makes_again_under_its_name_is_left_alone() {
    let mut stage = Stage::with(&web("docker", "size = 1"));
    let model = stage.live().remove(0);
    let copy = stage.world().add_look_alike(&model, None, Provenance::Name).unwrap();
    stage.world().remove(&model);
    stage.pass(100);
    stage.finish();
    stage.assert_says(&[copy.as_str(), "left alone"]);
}

#[test]
fn the_node_of_a_clone_is_not_taken_for_that_of_its_model() {
    let mut stage = Stage::with(&web("ec2", "size = 1; swarm.role = 'worker'"));
    let model = stage.live().remove(0);
    let copy = stage.world().add_look_alike(&model, None, Provenance::Unproven).unwrap();
    let node = stage.world().join(&copy, Join::EngineLabel).unwrap();
    stage.replace(&model);
    stage.pass(100);
    stage.finish();
    assert_eq!(stage.world().swarm.node(&node).unwrap().spec.availability, Availability::Drain);
}

/// A steady group of members, and a host that looks elsewhere. All others but the leader have gone.
fn with_a_host_elsewhere() -> (Stage, reeve_sim::Host) {
    let mut stage = Stage::with(&web("docker", "members = ['a', 'b']"));
    let (leader, hosts) = (stage.leader(), stage.world().live_hosts());
    hosts.into_iter().filter(|host| *host != leader).for_each(|host| stage.world().shut_down(host));
    stage.pass(1);
    let elsewhere = stage.world().start_host_elsewhere();
    stage.pass(1);
    (stage, elsewhere)
}

#[test]
fn a_host_that_looks_elsewhere_is_named_and_not_handed_the_lead() {
    let (mut stage, _) = with_a_host_elsewhere();
    let answer = stage.submit(Command::StepDown).unwrap();
    assert!(matches!(answer, Err(ControlError::Refused(_))), "{answer:?}");
    assert!(stage.status().unwrap().warnings.concat().contains("another place"));
}

#[test]
fn a_leader_that_looks_elsewhere_does_nothing_and_yields_to_a_host_that_looks_right() {
    let (mut stage, elsewhere) = with_a_host_elsewhere();
    let leader = stage.leader();
    stage.world().shut_down(leader);
    stage.until(|world| world.leader() == Some(elsewhere));
    stage.tell(GroupCommand::Destroy);
    stage.pass(600);
    assert_eq!(stage.web().phase, Phase::Blocked);
    stage.assert_says(&["another place", "the simulated world", "reeve relocate web --yes"]);
    stage.world().start_host(None);
    stage.finish();
    assert_eq!((stage.made(), stage.live()), (2, vec![]));
}

#[test]
fn a_swarm_that_has_none_of_the_nodes_holds_the_group_until_it_is_relocated() {
    let mut stage = Stage::with(&web("docker", "size = 2; swarm.role = 'worker'"));
    let machines = stage.live();
    stage.world().replace_swarm();
    stage.pass(1000);
    stage.assert_says(&["another Swarm", "reeve relocate web --yes"]);
    assert_eq!(stage.live(), machines);
    stage.tell(GroupCommand::Relocate);
    stage.finish();
    assert!(stage.live().iter().all(|machine| !machines.contains(machine)));
}
