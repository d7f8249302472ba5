//! Launches whose outcome is unknown, and launches that fail.

use reeve_model::control::{ControlError, GroupCommand};
use reeve_model::ports::backend::Placement;
use reeve_sim::world::{Call, Fault, millis};
use serde_json::json;

use crate::stage::{Stage, live, seconds, web, with_release};

const CHOICES: &str = "machine.types = ['small', 'large']; machine.subnets = ['a', 'b']";

#[test]
fn five_crashes_between_a_launch_and_its_record_leave_one_machine() {
    for backend in ["docker", "ec2"] {
        let mut stage = Stage::new();
        stage.world().cloud.read_lag = millis(100_000, 100_000);
        stage.world().faults.next(5, &[Call::Create, Call::Start], Fault::Crash);
        stage.apply(&web(backend, "size = 1"));
        stage.finish();
        assert_eq!(stage.made(), 1);
        assert!(stage.world().faults.is_empty(), "the host crashed all five times on {backend}");
    }
}

#[test]
fn an_instance_that_flickers_in_and_out_of_reads_gets_no_twin() {
    let mut stage = Stage::new();
    stage.world().cloud.read_lag = millis(30_000, 30_000);
    stage.apply(&web("ec2", "size = 1"));
    stage.until(|world| !live(world).is_empty());
    stage.pass(45);
    let machine = stage.live().remove(0);
    stage.world().hide(machine, millis(75_000, 75_000));
    stage.pass(80);
    stage.finish();
    assert_eq!(stage.made(), 1);
}

#[test]
fn a_launch_that_outlasts_its_call_is_settled_before_another_subnet_is_tried() {
    let mut stage = Stage::new();
    stage.world().faults.next(1, &[Call::Create], Fault::LateEffect(seconds(90)));
    stage.world().faults.sometimes(&[Call::Create], Fault::LostRequest, 1.0);
    stage.apply(&web("ec2", &format!("size = 1; {CHOICES}")));
    stage.pass(80);
    stage.world().faults.clear();
    stage.finish();
    assert_eq!(stage.made(), 1);
}

#[test]
fn a_reserved_tag_is_refused_by_name() {
    let mut stage = Stage::new();
    let mut file = web("ec2", "size = 1");
    file.template.machine.insert("tags".into(), json!({"reeve.group": "other"}));
    let answer = reeve_sim::Simulation::apply(&mut stage, &file).unwrap();
    let Err(ControlError::Invalid { message, .. }) = answer else { panic!("{answer:?}") };
    assert!(message.contains("reeve.group"), "{message}");
    stage.finish();
    assert_eq!(stage.made(), 0);
}

fn sell_out(stage: &Stage, machine_type: &str, subnet: &str) {
    let placement =
        Placement { machine_type: Some(machine_type.into()), subnet: Some(subnet.into()), on_demand: false };
    stage.world().cloud.sold_out.insert(placement);
}

#[test]
fn other_types_and_subnets_are_tried_when_one_has_no_capacity() {
    let mut stage = Stage::new();
    for (machine_type, subnet) in [("small", "a"), ("small", "b"), ("large", "a")] {
        sell_out(&stage, machine_type, subnet);
    }
    stage.apply(&web("ec2", &format!("size = 3; {CHOICES}")));
    stage.finish();
    assert_eq!(stage.made(), 3);
}

#[test]
fn a_group_with_no_capacity_backs_off_with_a_reason_while_others_go_on() {
    let mut stage = Stage::new();
    sell_out(&stage, "small", "a");
    stage.apply(&web("ec2", "size = 1; machine.types = ['small']; machine.subnets = ['a']"));
    let mut other = web("ec2", "size = 2");
    other.spec.name = "other".into();
    stage.apply(&other);
    stage.pass(600);
    assert_eq!(stage.made(), 2);
    let attempts = stage.world().calls[&Call::Create] - 2;
    assert!((2..30).contains(&attempts), "{attempts} attempts in ten minutes");
    let status = stage.web();
    assert!(status.warnings.concat().contains("InsufficientInstanceCapacity"), "{status:#?}");
    stage.world().cloud.sold_out.clear();
    stage.finish();
}

#[test]
fn failed_partial_and_empty_listings_remove_and_double_nothing() {
    for fault in [Fault::LostRequest, Fault::Partial, Fault::Empty] {
        let mut stage = Stage::with(&web("ec2", "size = 4"));
        stage.world().faults.sometimes(&[Call::List], fault, 1.0);
        stage.pass(400);
        stage.crash_leader();
        stage.pass(400);
        stage.world().faults.clear();
        stage.finish();
        assert_eq!(stage.made(), 4);
    }
}

#[test]
fn a_launch_that_is_called_off_counts_until_it_is_settled() {
    let mut stage = Stage::new();
    stage.world().cloud.read_lag = millis(0, 0);
    stage.world().faults.next(2, &[Call::Create], Fault::SlowRequest(seconds(10)));
    stage.apply(&web("ec2", "size = 2; disruption = { max_surge = 0, max_unavailable = 1 }"));
    stage.until(|world| world.faults.is_empty());
    stage.tell(GroupCommand::Scale(0));
    stage.pass(1);
    stage.tell(GroupCommand::Scale(2));
    // The referee fails the test if a third machine runs.
    stage.pass(30);
    stage.finish();
}

#[test]
fn a_new_leader_forgets_a_machine_that_was_terminated_before_it_started() {
    let mut stage = Stage::new();
    stage.world().faults.sometimes(&[Call::Start, Call::Inspect], Fault::LostRequest, 1.0);
    stage.apply(&web("docker", "size = 1"));
    stage.pass(5);
    stage.tell(GroupCommand::Scale(0));
    stage.until(|world| world.machines_of("web").count() == 0);
    stage.pass(1);
    stage.crash_leader();
    stage.world().faults.clear();
    stage.finish();
}

#[test]
fn a_long_queue_waits_for_the_backends_offer_without_spinning() {
    let file = web("ec2", "size = 70; disruption.max_surge = '50%'");
    let mut stage = Stage::with(&file);
    stage.apply(&with_release(&file, "2"));
    stage.finish();
    assert_eq!(stage.made(), 140);
}
