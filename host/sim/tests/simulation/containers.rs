//! Groups whose check is the container's own HEALTHCHECK.

use reeve_model::control::GroupCommand;
use reeve_model::ids::BackendId;
use reeve_model::input::parse_group;
use reeve_model::ports::backend::ContainerHealth;
use reeve_model::spec::GroupFile;
use reeve_sim::world::{Behaviour, Call, Fault, Flaw, Program, millis};

use crate::stage::{Stage, seconds, with_release};

const HEALTHCHECK: &str = "machine.healthcheck.test = 'true'";

fn containers(rest: &str) -> GroupFile {
    let start =
        "name = 'web'; backend = 'docker'; size = 3; machine.image = 'app'; machine.env.RELEASE = '1'";
    parse_group("web.toml", format!("{start}; {rest}").replace("; ", "\n").as_bytes()).unwrap()
}

#[test]
fn a_container_that_turns_unhealthy_is_repaired_under_any_leader() {
    let mut stage = Stage::with(&containers(HEALTHCHECK));
    let sick = stage.live().remove(0);
    stage.world().set_health(&sick, false);
    stage.pass(5);
    assert_eq!(stage.web().ready, 2);
    stage.crash_leader();
    stage.finish();
    assert_eq!((stage.live().contains(&sick), stage.made()), (false, 4));
}

/// A container has been started in a lost one's place, and has yet to pass its HEALTHCHECK.
fn with_a_slow_container() -> (Stage, BackendId) {
    let mut stage = Stage::with(&containers(&format!("{HEALTHCHECK}; health.start_timeout = '1m'")));
    let slow = Behaviour { boot: millis(600_000, 600_000), ..Behaviour::default() };
    stage.world().cloud.behaviour.insert("web".into(), slow);
    let lost = stage.live().remove(0);
    stage.world().kill(&lost);
    stage.pass(5);
    stage.world().cloud.behaviour.clear();
    let new = stage.live().remove(2);
    (stage, new)
}

#[test]
fn a_container_whose_healthcheck_cannot_be_read_is_not_timed_out() {
    for sends_event in [true, false] {
        let (mut stage, new) = with_a_slow_container();
        let mut world = stage.world();
        world.faults.sometimes(&[Call::List, Call::Inspect], Fault::LostRequest, 1.0);
        if !sends_event {
            world.machine_mut(&new).unwrap().instance.health = Some(ContainerHealth::Healthy);
        }
        world.set_health(&new, true);
        drop(world);
        stage.pass(120);
        stage.world().faults.clear();
        stage.finish();
        assert_eq!(stage.made(), 4);
    }
}

#[test]
fn a_container_that_listings_show_to_be_failing_is_timed_out_though_it_cannot_be_inspected() {
    let (mut stage, new) = with_a_slow_container();
    stage.world().faults.sometimes(&[Call::Inspect], Fault::LostRequest, 1.0);
    // One listing that lacks it makes the leader ask for it by id.
    stage.world().hide(new.clone(), millis(30_000, 30_000));
    stage.pass(120);
    assert!(!stage.live().contains(&new));
    stage.world().faults.clear();
    stage.finish();
}

#[test]
fn a_container_whose_update_in_place_is_undone_does_not_count_as_ready_at_once() {
    for check in [HEALTHCHECK, "health.stable_for = '8s'"] {
        let budget = "disruption = { max_surge = 0, max_unavailable = 1 }";
        let file = containers(&format!("{check}; {budget}; policies.reload = {{}}"));
        let mut stage = Stage::with(&file);
        let reload = Program { takes: millis(3000, 3000), reloads: true, ..Program::default() };
        stage.world().local.programs.insert("reload".into(), reload);
        stage.apply(&with_release(&file, "2"));
        stage.until(|world| !world.local.runs.is_empty());
        let other = stage.live().into_iter().find(|it| !stage.runs_of("reload").contains(it)).unwrap();
        stage.replace(&other);
        stage.tell(GroupCommand::Undo);
        stage.pass(2);
        stage.assert_still_running(&[other]);
        stage.finish();
    }
}

#[test]
fn a_release_that_never_passes_its_healthcheck_takes_no_old_container() {
    let file = containers(HEALTHCHECK);
    let mut stage = Stage::with(&file);
    let old = stage.live();
    stage.world().cloud.flaws.insert("2".into(), Flaw::NeverHealthy);
    stage.apply(&with_release(&file, "2"));
    let cause = stage.until_status(|group| group.halted.is_some()).halted.unwrap().cause;
    assert!(cause.contains("HEALTHCHECK has not passed yet"), "{cause}");
    stage.tell(GroupCommand::Undo);
    stage.finish();
    assert_eq!(stage.live(), old);
}

#[test]
fn a_healthcheck_that_starts_to_count_and_fails_everywhere_condemns_nothing() {
    let ignoring = containers(&format!("{HEALTHCHECK}; disruption.max_surge = 0; health.container = false"));
    let mut stage = Stage::with(&ignoring);
    stage.until(|world| world.machines_of("web").all(|machine| machine.healthy));
    let machines = stage.live();
    machines.iter().for_each(|id| stage.world().set_health(id, false));
    stage.pass(300);
    assert_eq!(stage.web().ready, 3);

    stage.apply(&containers(&format!("{HEALTHCHECK}; disruption.max_surge = 0")));
    let cause = stage.until_status(|group| group.halted.is_some()).halted.unwrap().cause;
    assert!(cause.contains("passed for no machine") && cause.contains("HEALTHCHECK fails"), "{cause}");
    stage.pass(1000);
    stage.apply(&ignoring);
    stage.finish();
    assert_eq!(stage.live(), machines);
}

#[test]
fn a_member_without_a_healthcheck_does_not_prove_that_of_another() {
    let file = |health: &str| {
        let text = "name = 'web'\nbackend = 'docker'\nmembers = ['a', 'b']\nmachine.image = 'app'\n\
                    member.b.healthcheck.test = 'true'\n";
        parse_group("web.toml", format!("{text}{health}").as_bytes()).unwrap()
    };
    let mut stage = Stage::with(&file("health.container = false"));
    stage.until(|world| world.machines_of("web").all(|machine| machine.healthy));
    let machines = stage.live();
    machines.iter().for_each(|id| stage.world().set_health(id, false));
    stage.apply(&file(""));
    stage.pass(1000);
    assert!(stage.web().halted.is_some_and(|halt| halt.cause.contains("passed for no machine")));
    assert_eq!(stage.live(), machines);
}

#[test]
fn an_outage_that_fails_every_healthcheck_costs_no_container() {
    let mut stage = Stage::with(&containers(HEALTHCHECK));
    let machines = stage.live();
    stage.world().begin_outage("web", seconds(900));
    stage.pass(800);
    assert_eq!(stage.web().ready, 0);
    stage.assert_still_running(&machines);
    stage.pass(100);
    stage.finish();
}

#[test]
fn a_healthcheck_that_is_required_and_missing_is_named() {
    let mut stage = Stage::new();
    stage.apply(&containers("health.container = true"));
    let cause = stage.until_status(|group| group.halted.is_some()).halted.unwrap().cause;
    assert!(cause.contains("it has no HEALTHCHECK"), "{cause}");
    stage.apply(&containers(""));
    stage.finish();
    assert_eq!(stage.made(), 3);
}
