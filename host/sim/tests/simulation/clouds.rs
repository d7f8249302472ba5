//! What a cloud does: zones that are down, placements that fail, Spot, notices, tags and images.

use std::collections::BTreeSet;

use reeve_model::control::{GroupCommand, MachineCommand};
use reeve_model::ports::backend::{EndedBy, Placement};
use reeve_model::spec::GroupFile;
use reeve_model::status::PlanAction;
use reeve_sim::world::{Call, Fault, Flaw, World};
use serde_json::json;

use crate::stage::{Stage, live, seconds, serving, web, with_release};

const SUBNETS: &str = "machine.subnets = ['a', 'b']";
const SPOT: &str = "machine.spot = true; machine.types = ['small', 'large']; machine.subnets = ['a', 'b']";

fn subnet(name: &str) -> Placement {
    Placement { subnet: Some(name.into()), ..Placement::default() }
}

fn on_demand(world: &World) -> usize {
    world.machines_of("web").filter(|it| it.is_live() && it.instance.placement.on_demand).count()
}

fn with_tags(file: &GroupFile, tags: serde_json::Value) -> GroupFile {
    let mut file = file.clone();
    file.template.machine.insert("tags".into(), tags);
    file
}

#[test]
fn a_zone_that_is_down_ends_no_new_machine_and_stops_no_repair() {
    let mut stage = Stage::with(&web("ec2", &format!("size = 2; health.start_timeout = '1m'; {SUBNETS}")));
    stage.world().cloud.zone_down = Some("b".into());
    stage.crash_leader();
    stage.pass(30);
    stage.tell(GroupCommand::Scale(4));
    stage.pass(600);
    let machines = stage.live();
    assert_eq!((machines.len(), stage.made(), stage.web().ready), (4, 4, 3));
    stage.world().kill(&machines[3]);
    stage.pass(60);
    assert_eq!(serving(&stage.world()), 4);
    assert_eq!(stage.made(), 5);
    stage.world().cloud.zone_down = None;
    stage.finish();
    stage.assert_still_running(&machines[..3]);
}

#[test]
fn a_starting_machine_that_cannot_be_read_is_not_timed_out() {
    let mut stage = Stage::new();
    stage.apply(&web("ec2", "size = 1; health.start_timeout = '1m'; machine.subnets = ['b']"));
    stage.until(|world| !live(world).is_empty());
    stage.world().cloud.zone_down = Some("b".into());
    stage.pass(600);
    stage.world().cloud.zone_down = None;
    stage.finish();
    assert_eq!(stage.made(), 1);
}

#[test]
fn a_placement_that_keeps_failing_in_any_way_is_avoided_and_halts_nothing() {
    for is_refused in [true, false] {
        let (file, mut stage) = (web("ec2", &format!("size = 4; {SUBNETS}")), Stage::new());
        let mut world = stage.world();
        let cloud = &mut world.cloud;
        if is_refused { &mut cloud.refusing } else { &mut cloud.overbooked }.insert(subnet("a"));
        drop(world);
        for release in ["1", "2"] {
            let began = stage.world().now();
            stage.apply(&with_release(&file, release));
            stage.until(|world| {
                world
                    .machines_of("web")
                    .filter(|it| world.is_serving(it) && it.release() == Some(release))
                    .count()
                    == 4
            });
            assert!(stage.world().now() - began < seconds(120));
            stage.settle();
        }
        assert!(stage.made() <= 12, "{}", stage.made());
    }
}

#[test]
fn a_successor_that_the_cloud_takes_halts_nothing_and_one_that_shuts_down_is_replaced_at_once() {
    let file = web("ec2", "size = 2; health.stable_for = '1m'");
    let mut stage = Stage::with(&file);
    stage.apply(&with_release(&file, "2"));
    stage.until(|world| serving(world) == 3);
    let successor = stage.live().remove(2);
    stage.world().reclaim(successor, EndedBy::Cloud);
    stage.pass(30);
    assert_eq!((stage.web().halted, stage.live().len()), (None, 3));
    stage.finish();
}

#[test]
fn without_spot_the_group_is_filled_on_demand_and_returns_within_its_budget() {
    let mut stage = Stage::new();
    stage.world().cloud.spot_sold_out = true;
    stage.apply(&web("ec2", &format!("size = 6; spot = {{ fallback = true, on_demand_base = 1 }}; {SPOT}")));
    stage.pass(30);
    let first = stage.live();
    assert_eq!(serving(&stage.world()), 6);
    assert_eq!(on_demand(&stage.world()), 6);
    stage.pass(3600);
    assert_eq!(stage.live(), first, "no machine goes while Spot cannot be had");

    stage.world().cloud.spot_sold_out = false;
    assert_eq!(stage.fewest_serving_until(|world| on_demand(world) == 1), 6);
    stage.tell(GroupCommand::Scale(2));
    stage.finish();
    assert_eq!(on_demand(&stage.world()), 1);
    assert_eq!(stage.made(), 11);
}

#[test]
fn without_fallback_only_the_base_is_on_demand_and_it_follows_the_file() {
    let file = |base: u32| web("ec2", &format!("size = 3; spot.on_demand_base = {base}; {SPOT}"));
    let mut stage = Stage::new();
    stage.world().cloud.spot_sold_out = true;
    stage.apply(&file(1));
    stage.pass(120);
    assert_eq!(stage.live().len(), 1);
    stage.world().cloud.spot_sold_out = false;
    for base in [1, 2, 9, 0] {
        stage.apply(&file(base));
        stage.until(|world| live(world).len() == 3 && on_demand(world) == base.min(3) as usize);
        stage.finish();
    }
}

#[test]
fn interrupted_machines_get_successors_and_handlers_at_once_whatever_the_budget_or_a_pause() {
    let mut stage = Stage::with(&web("ec2", &format!("size = 4; policies.backup = {{}}; {SPOT}")));
    stage.tell(GroupCommand::Pause);
    let taken = stage.live()[..3].to_vec();
    taken.iter().for_each(|id| stage.world().interrupt(id));
    stage.pass(6);
    assert_eq!(stage.made(), 7);
    stage.until(|world| {
        assert!(world.machines_of("web").filter(|it| it.is_running() && it.healthy).count() >= 4);
        taken.iter().all(|id| world.machine(id).is_none())
    });
    assert_eq!(BTreeSet::from_iter(stage.runs_of("backup")), BTreeSet::from_iter(taken));
    stage.tell(GroupCommand::Resume);
    stage.finish();
    assert_eq!(stage.made(), 7);
}

#[test]
fn a_retirement_days_ahead_keeps_to_the_budget_and_waits_for_a_pause_until_its_last_minutes() {
    let mut stage = Stage::with(&web("ec2", "size = 3"));
    let old = stage.live();
    old[..2].iter().for_each(|id| stage.world().schedule_retirement(id, seconds(7 * 86400)));
    stage.until(|world| {
        assert!(live(world).len() <= 4);
        old[..2].iter().all(|id| world.machine(id).is_none())
    });
    stage.settle();
    stage.tell(GroupCommand::Pause);
    stage.world().schedule_retirement(&old[2], seconds(1800));
    stage.pass(1100);
    stage.assert_says(&["is due", "takes it back"]);
    stage.assert_still_running(&old[2..]);
    stage.pass(200);
    assert!(stage.world().machine(&old[2]).is_none());
    assert_eq!(serving(&stage.world()), 3);
}

#[test]
fn tags_change_in_place_and_an_undo_takes_them_off() {
    let file = with_tags(&web("ec2", "size = 3; policies.backup = {}"), json!({"team": "a", "old": "1"}));
    let mut stage = Stage::with(&file);
    let (machines, changed) = (stage.live(), with_tags(&file, json!({"team": "b", "new": "2"})));
    let plan = stage.plan(&changed);
    assert!(
        plan.steps.len() == 3
            && plan.steps.iter().all(|it| it.action == PlanAction::InPlace && it.handlers.is_empty())
    );
    let all_have = |stage: &Stage, file: &GroupFile| {
        stage.world().machines_of("web").all(|it| *it.table == file.template.machine)
    };
    stage.apply(&changed);
    stage.crash_leader();
    stage.settle();
    assert!(all_have(&stage, &changed));
    stage.tell(GroupCommand::Undo);
    stage.finish();
    assert!(all_have(&stage, &file));
    assert_eq!((stage.live(), stage.runs_of("backup")), (machines, vec![]));
}

#[test]
fn a_revision_keeps_its_image_when_the_name_moves_and_the_next_revision_takes_the_new_one() {
    let file = web("docker", "size = 1");
    let mut stage = Stage::with(&file);
    let images = |stage: &Stage| {
        BTreeSet::from_iter(
            stage.world().machines_of("web").map(|it| it.instance.image.clone().unwrap().to_string()),
        )
    };
    stage.world().cloud.images.insert("app".into(), "pushed-later".into());
    stage.crash_leader();
    stage.tell(GroupCommand::Scale(3));
    stage.settle();
    let first = stage.live().remove(0);
    stage.command(&first, MachineCommand::Replace { force: false }).unwrap();
    stage.settle();
    assert_eq!(images(&stage), ["app".to_owned()].into());
    stage.apply(&with_release(&file, "2"));
    stage.finish();
    assert_eq!(images(&stage), ["pushed-later".to_owned()].into());
}

#[test]
fn a_broken_release_still_halts_where_there_are_many_placements() {
    let file = web("ec2", &format!("size = 2; {SPOT}"));
    let mut stage = Stage::with(&file);
    stage.world().cloud.flaws.insert("2".into(), Flaw::Exits);
    stage.apply(&with_release(&file, "2"));
    stage.until_status(|group| group.halted.is_some());
    assert_eq!(stage.made(), 3);
}

#[test]
fn a_write_of_tags_that_fails_and_lands_late_does_not_outlast_the_undo() {
    let file = with_tags(&web("ec2", "size = 1"), json!({"team": "a"}));
    let mut stage = Stage::with(&file);
    stage.world().faults.next(1, &[Call::Mark], Fault::LateEffect(seconds(10)));
    stage.apply(&with_tags(&file, json!({"team": "b"})));
    stage.until(|world| world.faults.is_empty());
    stage.tell(GroupCommand::Undo);
    stage.pass(60);
    assert!(stage.world().machines_of("web").all(|it| *it.table == file.template.machine));
    stage.finish();
}
