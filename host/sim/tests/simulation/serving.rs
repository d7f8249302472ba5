//! The serving set, and a load balancer that polls it.

use std::sync::Arc;

use reeve_controller::Controller;
use reeve_model::control::{Control, ControlError, GroupCommand};
use reeve_model::serving::Poller;
use reeve_model::spec::GroupFile;
use reeve_sim::world::{Call, Fault, Machine, Program};

use crate::stage::{Stage, live, seconds, web, with_release};

/// A steady group that a load balancer has polled.
fn balanced(file: &GroupFile) -> Stage {
    let mut stage = Stage::with(file);
    stage.world().local.polls_every = Some(seconds(5));
    stage.pass(20);
    stage
}

fn poll(stage: &mut Stage, name: &'static str) -> Result<usize, ControlError> {
    let poller = move || Some(Poller { name: name.into(), interval: None });
    let sets =
        stage.on_leader(seconds(30), |controller| async move { controller.serving(&[], poller()).await });
    Ok(sets.unwrap().unwrap()?.iter().map(|set| set.endpoints.len()).sum())
}

#[test]
fn the_load_balancer_has_only_working_machines_through_updates_of_each_kind_and_a_failover() {
    for rest in ["", "policies.reload = {}", "disruption.max_surge = 0", "swarm = {}"] {
        let file = web("docker", &format!("size = 3; {rest}"));
        let mut stage = balanced(&file);
        stage.world().local.programs.insert("reload".into(), Program { reloads: true, ..Program::default() });
        stage.apply(&with_release(&file, "2"));
        stage.world().after(seconds(12), |world| world.crash(world.leader().unwrap()));
        stage.until(|world| {
            let works = |it: &Machine| world.is_serving(it);
            assert!(
                world.balanced().filter(|it| works(it)).count() >= 2 && world.balanced().all(works),
                "{rest}"
            );
            world.balanced().filter(|it| it.release() == Some("2")).count() == 3
        });
        stage.finish();
    }
}

#[test]
fn a_slow_poller_is_waited_for() {
    let mut stage = Stage::with(&web("docker", "size = 2"));
    stage.world().local.polls_every = Some(seconds(60));
    stage.pass(190);
    stage.tell(GroupCommand::Scale(1));
    stage.pass(30);
    stage.assert_says(&["the poller balancer has yet to see that"]);
    stage.until(|world| live(world).len() == 1);
    assert_eq!(stage.world().balanced().count(), 1);
    stage.finish();
}

#[test]
fn a_poller_that_has_gone_is_given_up_also_by_the_next_leader() {
    let mut stage = balanced(&web("docker", "size = 2"));
    stage.world().local.polls_every = None;
    stage.crash_leader();
    stage.tell(GroupCommand::Scale(1));
    stage.pass(100);
    assert_eq!(stage.live().len(), 2, "it may be backing off");
    stage.pass(40);
    assert_eq!(stage.live().len(), 1);
    stage.finish();
}

#[test]
fn drain_for_passes_between_leaving_the_set_and_the_stop() {
    let mut stage = Stage::with(&web("docker", "size = 2; traffic.drain_for = '40s'"));
    stage.tell(GroupCommand::Scale(1));
    stage.pass(39);
    assert_eq!((stage.live().len(), stage.web().machines.iter().filter(|it| it.serving).count()), (2, 1));
    stage.pass(3);
    assert_eq!(stage.live().len(), 1);
}

#[test]
fn an_unready_machine_leaves_and_comes_back_but_an_outage_cuts_off_none() {
    let mut stage = balanced(&web("docker", "size = 3"));
    let machine = stage.live().remove(0);
    for (healthy, count) in [(false, 2), (true, 3)] {
        stage.world().set_health(&machine, healthy);
        stage.pass(10);
        assert_eq!(stage.world().balanced().count(), count);
    }
    stage.world().begin_outage("web", seconds(50));
    stage.pass(20);
    assert_eq!((stage.web().ready, stage.world().balanced().count()), (0, 3));
    stage.finish();
}

#[test]
fn a_machine_that_was_unready_before_an_outage_stays_out() {
    let mut stage = balanced(&web("docker", "size = 3"));
    let machine = stage.live().remove(0);
    stage.world().set_health(&machine, false);
    stage.pass(10);
    stage.world().begin_outage("web", seconds(30));
    stage.pass(20);
    let balanced: Vec<_> = stage.world().balanced().map(|it| it.id.clone()).collect();
    assert!(balanced.len() == 2 && !balanced.contains(&machine), "{balanced:?}");
}

fn other(backend: &str) -> GroupFile {
    let mut file = web(backend, "size = 1");
    file.spec.name = "other".into();
    file
}

#[test]
fn a_group_that_is_gone_or_has_never_served_does_not_keep_a_poller_from_the_others() {
    let mut stage = Stage::with(&web("docker", "size = 2"));
    let poll_both = |stage: &mut Stage| {
        let ask = |controller: Arc<Controller>| async move {
            let poller = Poller { name: "a".into(), interval: None };
            controller.serving(&["other".into(), "web".into()], Some(poller)).await
        };
        let sets = stage.on_leader(seconds(30), ask).unwrap().unwrap().unwrap();
        Vec::from_iter(sets.iter().map(|set| set.endpoints.len()))
    };
    assert_eq!(poll_both(&mut stage), [2]);
    stage.world().faults.sometimes(&[Call::List], Fault::LostRequest, 1.0);
    stage.apply(&other("ec2"));
    stage.pass(5);
    assert_eq!(poll_both(&mut stage), [0, 2]);
}

#[test]
fn the_only_machine_of_a_group_stays_listed_while_it_is_updated_in_place() {
    let file = web("docker", "size = 1; policies.reload = {}");
    let mut stage = balanced(&file);
    stage.apply(&other("docker"));
    stage.slow_down("reload", 60);
    stage.pass(20);
    stage.apply(&with_release(&file, "2"));
    stage.pass(30);
    assert_eq!((stage.web().machines[0].serving, poll(&mut stage, "a")), (false, Ok(2)));

    // The next leader does not stop it behind the poller's back either.
    stage.crash_leader();
    stage.pass(15);
    stage.tell(GroupCommand::Destroy);
    stage.pass(3);
    assert_eq!(stage.live().len(), 1);
}

#[test]
fn a_working_machine_is_kept_for_as_long_as_its_poller_is_refused() {
    let mut stage = balanced(&web("docker", "size = 2"));
    stage.apply(&other("docker"));
    stage.settle();
    let key = "parts/other/";
    stage.world().store.records.retain(|name, _| !name.starts_with(key));
    stage.world().store.records.get_mut("groups/other").unwrap().value.truncate(20);
    stage.crash_leader();
    stage.tell(GroupCommand::Scale(1));
    stage.pass(900);
    assert_eq!(stage.live().len(), 2);
    stage.assert_says(&["the poller balancer is refused", "group other"]);
}

#[test]
fn a_poller_is_refused_while_the_set_is_unknown_or_wrongly_empty() {
    let mut stage = Stage::new();
    stage.pass(5);
    assert!(matches!(poll(&mut stage, "a"), Err(ControlError::Unavailable(_))), "there is no group");
    stage.apply(&web("docker", "size = 2"));
    assert!(matches!(poll(&mut stage, "a"), Err(ControlError::Unavailable(_))), "none has started");
    stage.settle();
    assert_eq!(poll(&mut stage, "a"), Ok(2));
    stage.world().faults.sometimes(&[Call::List], Fault::LostRequest, 1.0);
    stage.crash_leader();
    stage.pass(20);
    assert!(matches!(poll(&mut stage, "a"), Err(ControlError::Unavailable(_))), "the backend is down");
    stage.world().faults.clear();
    stage.tell(GroupCommand::Scale(0));
    stage.pass(60);
    assert_eq!(poll(&mut stage, "a"), Ok(0));
}
