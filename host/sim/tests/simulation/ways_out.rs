//! States from which a command, or the leader by itself, must lead out.

use reeve_model::control::{Command, Control, GroupCommand};
use reeve_model::status::{ConditionKind, Phase, RolloutOutcome};
use reeve_sim::Options;
use reeve_sim::world::{Call, Fault, Flaw, Machine, World};

use crate::stage::{POLICIES, Stage, seconds, web, with_release};

fn of_release(world: &World, release: &str) -> usize {
    world.machines_of("web").filter(|it| it.is_live() && it.release() == Some(release)).count()
}

/// The referee's checks take time in the square of a group's size.
fn large_stage() -> Stage {
    Stage::with_options(Options { policies: POLICIES.clone(), referee: false, ..Options::default() })
}

#[track_caller]
fn assert_managed(stage: &mut Stage) {
    assert_eq!(stage.status().unwrap().unmanaged, Default::default());
}

/// `REEVE_SIM_SIZE=25000` makes it the size that the manual reports on.
#[test]
fn a_large_broken_rollout_undoes_itself_and_notices_losses() {
    let size: usize = std::env::var("REEVE_SIM_SIZE").map_or(1500, |size| size.parse().unwrap());
    let shape = format!(
        "size = {size}; health.start_timeout = '10m'; disruption = {{ max_surge = '100%', on_failure = 'undo' }}"
    );
    let (file, mut stage) = (web("docker", &shape), large_stage());
    stage.apply(&file);
    stage.settle();
    let mut old = stage.live();
    stage.world().cloud.flaws.insert("2".into(), Flaw::NeverHealthy);
    stage.apply(&with_release(&file, "2"));
    stage.pass(595);
    assert_eq!(of_release(&stage.world(), "2"), size);
    while of_release(&stage.world(), "2") > 0 {
        let lost = old.pop().unwrap();
        stage.world().kill(&lost);
        stage.pass(3);
        let group = stage.web();
        let noticed = group.machines.iter().find(|it| it.backend_id.as_ref() == Some(&lost));
        assert!(noticed.is_none_or(|it| it.state.as_str() == "terminating"), "{noticed:?}");
        assert_managed(&mut stage);
    }
    stage.settle();
    stage.assert_still_running(&old);
    assert_eq!((stage.web().undone.is_some(), of_release(&stage.world(), "1")), (true, size));
}

#[test]
fn a_handler_is_skipped_for_many_machines_with_a_large_change() {
    let file = web("docker", "size = 120; disruption.max_surge = '100%'; policies.backup = {}");
    let (mut changed, mut stage) = (with_release(&file, "2"), large_stage());
    changed.template.machine["env"]["NOTES"] = "x".repeat(8000).into();
    stage.apply(&file);
    stage.settle();
    stage.slow_down("backup", 250);
    stage.apply(&changed);
    stage.until(|world| world.local.runs.len() == 120);
    stage.tell(GroupCommand::Skip("backup".into()));
    stage.pass(20);
    assert_managed(&mut stage);
    assert_eq!((stage.web().phase, of_release(&stage.world(), "1")), (Phase::Steady, 0));
}

#[test]
fn a_change_too_large_to_store_reaches_its_handler_under_one_key_on_any_leader() {
    let file = web("docker", "size = 1; policies.backup = {}");
    let (mut changed, mut stage) = (with_release(&file, "2"), Stage::with(&file));
    changed.template.machine["env"]["NOTES"] = "x".repeat(60_000).into();
    stage.slow_down("backup", 20);
    stage.apply(&changed);
    stage.until(|world| world.local.runs.len() == 1);
    stage.crash_leader();
    stage.finish();
    let runs = stage.world().local.runs.clone();
    assert!(matches!(&runs[..], [first, again] if first.key == again.key), "{runs:?}");
}

#[test]
fn hundreds_of_failing_members_leave_room_for_the_mended_file() {
    let members: Vec<_> = (0..600).map(|number| format!("m{number}")).collect();
    let (file, mut stage) = (web("docker", &format!("members = {members:?}")), large_stage());
    stage.world().cloud.flaws.insert("1".into(), Flaw::Exits);
    stage.world().cloud.log = "a long trace\n".repeat(400);
    stage.world().cloud.behaviour.entry("web".into()).or_default().boot = seconds(0)..=seconds(1);
    stage.apply(&file);
    stage.pass(20);
    assert_managed(&mut stage);
    assert!(stage.web().halted.unwrap().log.unwrap().contains("a long trace"));
    stage.apply(&with_release(&file, "2"));
    stage.settle();
}

#[test]
fn a_launch_that_lacks_its_secret_gives_way_to_the_mended_file_at_once() {
    let file = |secret| {
        web("docker", &format!("members = ['a', 'b']; machine.env.KEY = '{{{{reeve.secret.{secret}}}}}'"))
    };
    let mut stage = Stage::new();
    stage.world().local.secrets.insert("old".into(), "a value".into());
    stage.apply(&file("old"));
    stage.settle();
    stage.world().local.secrets = [("new".into(), "a value".into())].into();
    let lost = stage.live().remove(0);
    stage.world().kill(&lost);
    stage.pass(10);
    stage.assert_says(&["cannot be launched", "no secret named old"]);
    stage.apply(&file("new"));
    stage.pass(5);
    assert!(stage.made() >= 3, "the lost member is launched");
    stage.finish();
}

#[test]
fn a_stuck_launch_is_given_up_where_no_machine_is_due() {
    let file = web("docker", "size = 2; disruption.update_mode = 'on-replace'");
    let mut stage = Stage::new();
    stage.world().faults.sometimes(&[Call::Create], Fault::SlowRequest(seconds(100_000)), 1.0);
    stage.apply(&file);
    stage.pass(10);
    stage.world().faults.clear();
    stage.apply(&with_release(&file, "2"));
    stage.pass(150);
    assert_eq!(of_release(&stage.world(), "2"), 2);
}

#[test]
fn a_launch_that_never_gets_an_answer_holds_up_no_destroy() {
    for (backend, fault) in [
        ("docker", Fault::LostRequest),
        ("ec2", Fault::LostRequest),
        ("docker", Fault::SlowReply(seconds(1500))),
    ] {
        let mut stage = Stage::new();
        stage.world().faults.sometimes(&[Call::Create], fault, 1.0);
        stage.apply(&web(backend, "size = 2"));
        stage.pass(100);
        stage.tell(GroupCommand::Destroy);
        // EC2's "not found" takes five minutes to be believed.
        stage.pass(if backend == "ec2" { 400 } else { 60 });
        assert_eq!(
            (stage.status().unwrap().groups, stage.world().machines_of("web").count()),
            (Vec::new(), 0)
        );
    }
}

#[test]
fn a_group_that_never_reached_its_backend_can_be_changed_and_destroyed() {
    let mut stage = Stage::new();
    stage.world().faults.sometimes(&[Call::List], Fault::LostRequest, 1.0);
    stage.apply(&web("ec2", "size = 2"));
    stage.pass(5);
    stage.tell(GroupCommand::Destroy);
    stage.pass(1);
    assert!(stage.status().unwrap().groups.is_empty());

    stage.apply(&web("ec2", "size = 2"));
    stage.apply(&web("docker", "size = 2"));
    stage.world().faults.clear();
    stage.finish();
    assert!(stage.world().machines_of("web").all(|it| it.kind.as_str() == "docker"));
}

#[test]
fn a_group_whose_backend_is_gone_is_abandoned_and_its_machines_are_named() {
    let mut stage = Stage::with(&web("docker", "size = 2"));
    let machines = stage.live();
    stage.world().faults.sometimes(Call::BACKEND, Fault::LostRequest, 1.0);
    stage.tell(GroupCommand::Destroy);
    stage.pass(40);
    stage.assert_says(&["reeve destroy web --yes --abandon"]);
    let answer = stage.submit(Command::Group("web".into(), GroupCommand::Abandon)).unwrap().unwrap();
    assert!(machines.iter().all(|id| answer.message.contains(id.as_str())), "{}", answer.message);
    stage.pass(1);
    stage.world().faults.clear();
    stage.pass(100);
    assert!(stage.world().store.records.keys().all(|key| !key.contains("web")));
    stage.assert_still_running(&machines);
}

/// A steady group of forty, of whose records the first with `part` in its key is cut short.
fn damaged(part: &str) -> (Stage, Vec<reeve_model::ids::BackendId>) {
    let mut stage = Stage::with(&web("docker", "size = 40"));
    stage.pass(5);
    let key = stage.world().store.records.keys().find(|key| key.contains(part)).unwrap().clone();
    stage.crash_leader();
    stage.world().damage_record(&key);
    stage.pass(20);
    let machines = stage.live();
    assert_eq!((machines.len(), stage.made()), (40, 40));
    (stage, machines)
}

#[test]
fn damage_to_events_or_to_the_clusters_record_costs_no_group_anything() {
    for part in ["/events-", "cluster"] {
        let (mut stage, machines) = damaged(part);
        let events = stage.ask(|controller| async move { controller.events().await }).unwrap().unwrap().0;
        assert!(events.iter().any(|event| event.message.contains("is damaged")));
        stage.finish();
        assert_eq!(stage.live(), machines);
    }
}

#[test]
fn the_machines_of_a_damaged_page_are_taken_back_and_the_group_is_paused() {
    let (mut stage, machines) = damaged("/machines-0");
    assert_eq!((stage.web().phase, stage.web().ready), (Phase::Paused, 40));
    stage.tell(GroupCommand::Resume);
    stage.finish();
    assert_eq!(stage.live(), machines);
}

#[test]
fn a_missing_page_pauses_the_group_too() {
    let mut stage = Stage::with(&web("docker", "size = 40"));
    stage.pass(5);
    stage.crash_leader();
    stage.world().store.records.retain(|key, _| !key.ends_with("/machines-0"));
    stage.pass(20);
    assert_eq!((stage.web().phase, stage.web().ready, stage.made()), (Phase::Paused, 40, 40));
}

#[test]
fn a_record_that_is_damaged_under_its_leader_is_written_again() {
    let mut stage = Stage::with(&web("docker", "size = 3"));
    let machines = stage.live();
    stage.world().damage_record("groups/web");
    stage.pass(90);
    stage.crash_leader();
    stage.finish();
    assert_eq!(stage.live(), machines);
}

#[test]
fn a_damaged_revision_comes_back_with_its_file() {
    let (mut stage, machines) = damaged("/revision-");
    assert!(stage.web().condition(ConditionKind::RevisionLost).unwrap().contains("apply its file"));
    stage.apply(&web("docker", "size = 40"));
    stage.crash_leader();
    stage.finish();
    assert_eq!(stage.live(), machines);
}

#[test]
fn a_group_with_a_damaged_record_is_abandoned_and_takes_its_machines_back() {
    let (mut stage, machines) = damaged("groups/web");
    assert!(stage.status().unwrap().unmanaged["web"].contains("--abandon"));
    stage.tell(GroupCommand::Abandon);
    stage.apply(&web("docker", "size = 40"));
    stage.finish();
    assert_eq!(stage.live(), machines);
}

#[test]
fn the_old_file_does_not_wait_for_a_mistaken_change_that_hangs() {
    for (handler, kept) in [("backup", true), ("reload", false)] {
        let file = web("docker", &format!("size = 2; policies.{handler} = {{}}"));
        let mut stage = Stage::with(&file);
        stage.slow_down(handler, 280);
        stage.apply(&with_release(&file, "2"));
        stage.until(|world| world.local.runs.len() == 1);
        stage.slow_down(handler, 1);
        stage.apply(&file);
        stage.pass(30);
        assert_eq!(stage.web().phase, Phase::Steady, "{:#?}", stage.web().waiting_on);
        // A machine that was being changed in place has an unknown spec.
        let handled = stage.runs_of(handler).remove(0);
        assert_eq!(stage.world().machine(&handled).is_some_and(Machine::is_live), kept);
        let history = stage.ask(|it| async move { it.history(&"web".into()).await }).unwrap().unwrap();
        assert_eq!(history[2].outcome, RolloutOutcome::Completed);
    }
}

#[test]
fn a_file_that_corrects_or_drops_a_hanging_handler_does_not_wait_for_it() {
    for corrected in ["policies.backup.command = ['backup', 'quickly']", ""] {
        let mut stage = Stage::with(&web("docker", "size = 1; policies.backup = {}"));
        stage.slow_down("backup", 280);
        let machine = stage.live().remove(0);
        stage.replace(&machine);
        stage.until(|world| world.local.runs.len() == 1);
        stage.slow_down("backup", 1);
        stage.apply(&web("docker", &format!("size = 1; {corrected}")));
        stage.pass(10);
        assert!(stage.world().machine(&machine).is_none());
        assert_eq!(stage.runs_of("backup").len(), if corrected.is_empty() { 1 } else { 2 });
    }
}
