//! Handlers, windows and clocks: what is done when, whatever comes in between.

use reeve_model::control::{Control, GroupCommand};
use reeve_model::policy::Task;
use reeve_sim::BEGINNING;
use reeve_sim::world::{Call, Fault, Flaw, Program};

use crate::stage::{Stage, seconds, web, with_release};

/// A worker with a job, whose drain has begun to wait for that.
fn draining(rest: &str) -> (Stage, reeve_model::ids::BackendId) {
    let mut stage = Stage::with(&web("docker", &format!("size = 1; swarm.role = 'worker'; {rest}")));
    let machine = stage.live().remove(0);
    stage.world().deploy(Task {
        service: "report".into(),
        job: true,
        constraints: vec!["node.role==worker".into()],
        ..Task::default()
    });
    stage.world().scale_service("report", 1);
    stage.pass(5);
    stage.replace(&machine);
    stage.pass(60);
    stage.assert_says(&["drain is pending"]);
    (stage, machine)
}

#[test]
fn a_drain_goes_by_the_wait_that_the_file_has_now() {
    let (mut stage, machine) = draining("policies.drain.max_wait = '12h'");
    stage.apply(&web("docker", "size = 1; swarm.role = 'worker'; policies.drain.max_wait = '30s'"));
    stage.pass(20);
    assert!(stage.world().machine(&machine).is_none());
}

#[test]
fn a_handler_behind_a_drain_waits_for_it_under_every_leader() {
    let (mut stage, _) = draining("policies.cmdb = {}");
    let calls = stage.world().local.runs.len();
    for _ in 0..5 {
        stage.crash_leader();
        stage.world().faults.next(3, &[Call::ViewSwarm], Fault::LostRequest);
        stage.pass(30);
    }
    stage.assert_says(&["drain is pending"]);
    assert_eq!(stage.world().local.runs.len(), calls);
}

#[test]
fn only_a_check_after_a_change_in_place_verifies_the_machine() {
    let file = web("docker", "size = 3; policies.reload = {}; health.interval = '30s'");
    let mut stage = Stage::with(&file);
    stage.world().local.programs.insert("reload".into(), Program { reloads: true, ..Program::default() });
    stage.world().cloud.flaws.insert("2".into(), Flaw::NeverHealthy);
    stage.apply(&with_release(&file, "2"));
    stage.until_status(|group| group.halted.is_some());
    assert_eq!(stage.runs_of("reload").len(), 1);
}

#[test]
fn an_unhealthy_machine_goes_though_its_handler_fails_and_the_failure_is_recorded() {
    let mut stage = Stage::with(&web("docker", "size = 3; policies.backup = {}"));
    let machine = stage.live().remove(0);
    stage.world().faults.sometimes(&[Call::Effect], Fault::Refusal, 1.0);
    stage.world().set_health(&machine, false);
    stage.until(|world| world.machine(&machine).is_none());
    stage.finish();
    let events = stage.ask(|controller| async move { controller.events().await }).unwrap().unwrap().0;
    assert!(
        events
            .iter()
            .any(|event| event.message.contains("passed over") && event.message.contains("exited with 1"))
    );
}

#[test]
fn no_handler_acts_after_the_window_has_closed_on_a_slow_successor_or_a_pause() {
    let minute = |offset: u64| (BEGINNING + seconds(60 * offset)).to_string()[11..16].to_owned();
    let window = format!("policies.window.allow = ['Mon-Sun {}-{}']", minute(0), minute(3));
    for pauses in [false, true] {
        let file = web("docker", &format!("size = 1; policies.backup = {{}}; {window}"));
        let mut stage = Stage::with(&file);
        let machines = stage.live();
        stage.world().cloud.behaviour.entry("web".into()).or_default().boot =
            seconds(if pauses { 5 } else { 200 })..=seconds(0);
        stage.apply(&with_release(&file, "2"));
        if pauses {
            stage.pass(2);
            stage.tell(GroupCommand::Pause);
            stage.pass(200);
            stage.tell(GroupCommand::Resume);
        }
        stage.pass(600);
        stage.assert_says(&["the window is closed"]);
        stage.assert_still_running(&machines);
        assert_eq!((stage.made(), stage.runs_of("backup")), (2, Vec::new()));
    }
}

#[test]
fn a_machine_lives_its_time_however_the_clock_is_stepped() {
    for step in [-3600, 3600, -2 * 86400] {
        let mut stage = Stage::with(&web("docker", "size = 1; policies.max-lifetime.max_age = '10m'"));
        let machines = stage.live();
        stage.pass(100);
        let leader = stage.leader();
        stage.world().jump_wall_clock(leader, step);
        stage.pass(400);
        assert_eq!(stage.live(), machines, "{step}");
        assert!((500.0..520.0).contains(&stage.web().machines[0].age_seconds), "{step}");
        stage.pass(150);
        assert_eq!(stage.made(), 2, "{step}");
    }
}

#[test]
fn a_backoff_lasts_its_time_however_the_clock_is_stepped() {
    let launches_after = |step| {
        let mut stage = Stage::new();
        stage.world().faults.sometimes(&[Call::Create], Fault::Refusal, 1.0);
        stage.apply(&web("docker", "size = 1"));
        stage.pass(600);
        let (leader, before) = (stage.leader(), stage.world().calls[&Call::Create]);
        stage.world().jump_wall_clock(leader, step);
        [100, 200].map(|span| {
            stage.pass(span);
            stage.world().calls[&Call::Create] - before
        })
    };
    assert_eq!([0, -200, -3600, 3600].map(launches_after), [[0, 1]; 4]);
}
