//! Days on which every check fails, and the machines are not to blame.

use reeve_model::control::{GroupCommand, MachineCommand};
use reeve_model::status::Phase;
use reeve_sim::world::{Call, Fault};

use crate::stage::{Stage, live, seconds, serving, web, with_release};

/// Lets an outage pass, and requires the group to be steady within half a minute of its end.
fn wait_out_outage(stage: &mut Stage, length: u64) {
    stage.world().begin_outage("web", seconds(length));
    stage.pass(length - 1);
    stage.assert_says(&["reeve machine replace --force"]);
    stage.pass(31);
    assert_eq!(stage.web().phase, Phase::Steady, "{:#?}", stage.web().waiting_on);
    stage.finish();
}

#[test]
fn a_group_that_can_surge_keeps_every_machine() {
    for shape in [
        "size = 10",
        "size = 1",
        "size = 2",
        "size = 6; disruption = { max_surge = '100%', max_unavailable = '50%' }",
        "size = 4; swarm.role = 'worker'",
        "size = 3; swarm.role = 'manager'",
    ] {
        for (backend, length) in [("docker", 300), ("ec2", 367), ("docker", 1500)] {
            let mut stage = Stage::with(&web(backend, shape));
            let machines = stage.live();
            wait_out_outage(&mut stage, length);
            assert_eq!(stage.live(), machines, "{shape}, for {length} s");
        }
    }
}

#[test]
fn a_group_that_cannot_surge_tries_one_place_and_spares_the_rest() {
    for shape in [
        "members = ['a', 'b', 'c', 'd']",
        "size = 4; disruption = { max_surge = 0, max_unavailable = 3 }",
        "size = 4; machine.mounts = ['data:/data']",
    ] {
        let mut stage = Stage::with(&web("docker", shape));
        let machines = stage.live();
        wait_out_outage(&mut stage, 1500);
        assert_eq!(stage.live().iter().filter(|it| machines.contains(it)).count(), 3, "{shape}");
        assert!(stage.made() > 6, "the one place is tried again and again");
    }
}

#[test]
fn a_failed_handler_is_not_passed_over_as_an_outage_ends() {
    for length in 300..310 {
        let mut stage = Stage::with(&web("docker", "members = ['a', 'b', 'c']; policies.backup = {}"));
        let machines = stage.live();
        stage.world().faults.sometimes(&[Call::Effect], Fault::Refusal, 1.0);
        stage.world().begin_outage("web", seconds(length));
        stage.pass(length + 60);
        assert_eq!(stage.live(), machines, "for {length} s");
    }
}

#[test]
fn an_update_in_place_does_not_cost_a_manager_its_surge() {
    let file = web("docker", "size = 3; swarm.role = 'manager'; policies.reload = {}");
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    stage.slow_down("reload", 200);
    stage.apply(&with_release(&file, "2"));
    stage.pass(10);
    stage.world().begin_outage("web", seconds(150));
    stage.pass(149);
    stage.assert_still_running(&machines);
}

#[test]
fn the_status_says_why_machines_are_spared() {
    let mut stage = Stage::with(&web("docker", "size = 30"));
    stage.world().begin_outage("web", seconds(300));
    stage.pass(100);
    let first = stage.web().waiting_on.remove(0);
    assert!(first.contains("spares 29 machines") && first.contains("may not be the machines"), "{first}");
}

#[test]
fn changes_of_leader_and_a_rollout_in_an_outage_cost_no_machine() {
    let file = web("docker", "size = 5; health.start_timeout = '90s'");
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    stage.world().begin_outage("web", seconds(1000));
    stage.apply(&with_release(&file, "2"));
    for _ in 0..4 {
        stage.pass(240);
        stage.crash_leader();
    }
    stage.pass(100);
    assert_eq!(stage.live(), machines);
}

#[test]
fn a_minority_is_spared_too_while_no_new_machine_does_better() {
    let mut stage = Stage::with(&web("docker", "size = 10"));
    let machines = stage.live();
    stage.world().cloud.flaws.insert("1".into(), reeve_sim::world::Flaw::NeverHealthy);
    machines[..3].iter().for_each(|machine| stage.world().set_health(machine, false));
    stage.pass(2000);
    stage.assert_still_running(&machines);
    stage.world().cloud.flaws.clear();
    stage.finish();
    assert!(machines[..3].iter().all(|machine| !stage.live().contains(machine)));
}

#[test]
fn a_machine_that_fails_alone_goes_as_soon_as_its_successor_is_ready() {
    let mut stage = Stage::with(&web("docker", "size = 3"));
    let sick = stage.live().remove(1);
    stage.world().set_health(&sick, false);
    stage.until(|world| serving(world) == 3);
    let ready = stage.world().now();
    stage.until(|world| !live(world).contains(&sick));
    // One interval of the check, and the calls.
    assert!(stage.world().now() - ready < seconds(2));
    stage.finish();
}

#[test]
fn force_overrides_the_sparing_for_one_machine() {
    for shape in ["size = 3", "members = ['a', 'b', 'c']"] {
        let mut stage = Stage::with(&web("docker", shape));
        let mut machines = stage.live();
        stage.world().begin_outage("web", seconds(600));
        stage.pass(100);
        machines.retain(|machine| stage.live().contains(machine));
        stage.command(&machines[0], MachineCommand::Replace { force: true }).unwrap();
        stage.pass(20);
        assert!(!stage.live().contains(&machines[0]), "{shape}");
        stage.pass(600);
        stage.assert_still_running(&machines[1..]);
        stage.finish();
    }
}

#[test]
fn a_group_can_be_scaled_down_in_an_outage() {
    let mut stage = Stage::with(&web("docker", "size = 6"));
    let machines = stage.live();
    stage.world().begin_outage("web", seconds(3000));
    stage.pass(100);
    stage.tell(GroupCommand::Scale(3));
    stage.pass(2800);
    assert_eq!(stage.live().iter().filter(|it| machines.contains(it)).count(), 3);
    stage.finish();
}
