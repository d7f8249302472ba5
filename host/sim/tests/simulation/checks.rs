//! Health checks that are wrong, or that cannot be made.

use reeve_model::control::GroupCommand;
use reeve_model::spec::{BackendKind, Check, GroupFile, GroupSpec};
use reeve_model::status::Phase;
use reeve_sim::world::{Flaw, WRONG_PORT};

use crate::stage::{Stage, seconds, serving, web, with_release};

fn with_wrong_check(file: &GroupFile) -> GroupFile {
    let mut file = file.clone();
    file.spec.health.check = Some(Check::Tcp(format!("{{{{reeve.ip}}}}:{WRONG_PORT}")));
    file
}

#[track_caller]
fn until_halted(stage: &mut Stage) {
    let cause = stage.until_status(|group| group.halted.is_some()).halted.unwrap().cause;
    assert!(cause.contains("passed for no machine") && cause.contains("refused"), "{cause}");
}

#[test]
fn a_wrong_check_shows_in_the_plan_halts_and_is_what_undo_takes_back() {
    for shape in ["size = 3", "members = ['a', 'b']"] {
        let mut stage = Stage::with(&web("docker", shape));
        let file = with_release(&web("docker", shape), "2");
        stage.apply(&file);
        stage.settle();
        let (machines, made) = (stage.live(), stage.made());
        let fields: Vec<_> =
            stage.plan(&with_wrong_check(&file)).changes.into_iter().map(|it| it.field).collect();
        assert_eq!(fields, ["health.tcp"]);

        stage.apply(&with_wrong_check(&file));
        until_halted(&mut stage);
        stage.crash_leader();
        stage.pass(1000);
        let group = stage.web();
        assert_eq!((group.phase, group.ready), (Phase::Blocked, group.target));
        stage.tell(GroupCommand::Retry);
        until_halted(&mut stage);
        stage.tell(GroupCommand::Undo);
        stage.finish();
        assert_eq!((stage.live(), stage.made()), (machines, made));
        assert_eq!(stage.plan(&file).changes, []);
    }
}

#[test]
fn a_wrong_check_is_ended_by_the_corrected_file_or_by_on_failure() {
    for on_failure in ["halt", "undo"] {
        let file = web("docker", &format!("size = 3; disruption.on_failure = '{on_failure}'"));
        let mut stage = Stage::with(&file);
        stage.apply(&with_wrong_check(&file));
        stage.pass(600);
        assert_eq!(stage.web().undone.is_some(), on_failure == "undo");
        if on_failure == "halt" {
            stage.apply(&file);
        }
        stage.finish();
        assert_eq!(stage.made(), 3);
    }
}

#[test]
fn a_machine_that_fails_the_check_before_is_still_repaired_while_the_new_one_is_halted() {
    let file = web("docker", "size = 3");
    let mut stage = Stage::with(&file);
    stage.apply(&with_wrong_check(&file));
    until_halted(&mut stage);
    let sick = stage.live().remove(0);
    stage.world().set_health(&sick, false);
    stage.pass(120);
    assert_eq!((stage.live().contains(&sick), stage.web().ready), (false, 3));
}

#[test]
fn a_wrong_check_condemns_nothing_however_short_unhealthy_after_is() {
    let file = web("docker", "size = 20; health.unhealthy_after = '3s'");
    let mut stage = Stage::with(&file);
    let machines = stage.live();
    stage.apply(&with_wrong_check(&file));
    stage.pass(1);
    let leader = stage.leader();
    stage.world().freeze(leader, seconds(3));
    until_halted(&mut stage);
    stage.pass(60);
    assert_eq!((stage.live(), stage.made()), (machines, 20));
}

#[test]
fn a_new_group_with_a_wrong_check_keeps_its_first_machines() {
    let file = web("docker", "size = 2");
    let mut stage = Stage::new();
    stage.apply(&with_wrong_check(&file));
    until_halted(&mut stage);
    stage.pass(2000);
    stage.apply(&file);
    stage.finish();
    assert_eq!(stage.made(), 2);
}

#[test]
fn a_first_check_that_passes_late_ends_the_halt_by_itself() {
    let mut stage = Stage::new();
    stage.world().begin_outage("web", seconds(600));
    stage.apply(&web("docker", "size = 20"));
    until_halted(&mut stage);
    stage.finish();
    assert_eq!(stage.made(), 20);
}

#[test]
fn machines_that_fail_only_a_check_that_never_passed_go_within_the_budget() {
    let file = with_wrong_check(&web("docker", "size = 4"));
    let mut stage = Stage::new();
    stage.apply(&file);
    until_halted(&mut stage);
    let first = stage.live();
    stage.apply(&with_release(&file, "2"));
    stage.pass(2000);
    stage.assert_still_running(&first);
    stage.apply(&with_release(&web("docker", "size = 4"), "3"));
    assert_eq!(stage.fewest_serving_until(|world| first.iter().all(|id| world.machine(id).is_none())), 4);
    stage.finish();
}

#[test]
fn a_member_that_fails_only_a_wrong_check_waits_for_the_one_before_it() {
    let file = web("docker", "members = ['a', 'b', 'c']");
    let mut stage = Stage::with(&file);
    let old = stage.live();
    stage.apply(&with_release(&with_wrong_check(&file), "2"));
    stage.pass(10);
    stage.world().kill(&old[1]);
    stage.world().kill(&old[2]);
    stage.until(|world| serving(world) == 3);
    stage.apply(&with_release(&file, "3"));
    let is_done = |world: &mut reeve_sim::world::World| {
        world.machines_of("web").all(|it| it.table["env"]["RELEASE"] == "3") && serving(world) == 3
    };
    assert_eq!(stage.fewest_serving_until(is_done), 2);
    stage.finish();
}

#[test]
fn a_corrected_file_ends_machines_that_never_worked_even_if_it_rolls_none() {
    for has_worked in [false, true] {
        let (file, mut stage) =
            (web("docker", "size = 2; disruption.update_mode = 'on-replace'"), Stage::new());
        if has_worked {
            stage.apply(&file);
            stage.settle();
        }
        stage.world().cloud.flaws.insert("2".into(), Flaw::NeverHealthy);
        let mut broken = with_release(&with_wrong_check(&file), "2");
        broken.spec.size = 3;
        stage.apply(&broken);
        stage.pass(20);
        stage.apply(&GroupFile { spec: GroupSpec { size: 3, ..file.spec.clone() }, ..file });
        stage.finish();
        assert_eq!(serving(&stage.world()), 3);
    }
}

#[test]
fn adopted_machines_are_not_condemned_by_a_check_that_none_passes() {
    let mut stage = Stage::with(&with_wrong_check(&web("docker", "size = 0")));
    let machine = stage.world().add_stranger(BackendKind::Docker, None);
    stage.tell(GroupCommand::Adopt(vec![machine.to_string()]));
    until_halted(&mut stage);
    stage.pass(2000);
    stage.assert_still_running(&[machine]);
    assert_eq!(stage.made(), 1);
}

#[test]
fn probes_that_cannot_be_made_are_a_warning_and_start_no_repair() {
    let mut stage = Stage::with(&web("docker", "members = ['a', 'b']"));
    stage.world().break_probes(seconds(2000));
    stage.pass(1900);
    assert!(stage.web().warnings.concat().contains("too many open files"), "{:#?}", stage.web());
    stage.finish();
    assert_eq!(stage.made(), 2);
}
