//! Rollouts, expiry and repair, and policies that misbehave in them.

use std::sync::Arc;

use reeve_model::Table;
use reeve_model::control::GroupCommand;
use reeve_model::policy::{
    self, Answer, Called, Expiry, FailureKind, Kind, Policy, PolicyFailure, PolicyInfo, Reply, Scope, Verdict,
};
use reeve_model::status::Phase;
use reeve_sim::world::{Call, Fault, Flaw, Program, millis};

use crate::stage::{POLICIES, Stage, live, seconds, serving, web, with_release};

#[test]
fn twenty_machines_that_expire_during_a_rollout_share_its_budget_of_two() {
    let budget = "size = 20; disruption = { max_surge = 0, max_unavailable = 2 }";
    let file =
        web("ec2", &format!("{budget}; policies.max-lifetime = {{ max_age = '1h', concurrency = 20 }}"));
    let mut stage = Stage::with(&file);
    let (old, left) = (stage.live(), 3600 - stage.world().now().as_secs());
    stage.pass(left - 10);
    stage.apply(&with_release(&file, "2"));
    let fewest =
        stage.fewest_serving_until(|world| old.iter().all(|machine| world.machine(machine).is_none()));
    assert_eq!(fewest, 18);
    stage.finish();
}

#[test]
fn a_release_that_is_never_or_only_briefly_healthy_halts_after_one_machine_and_is_undone() {
    for flaw in [Flaw::NeverHealthy, Flaw::HealthyFor(seconds(5)), Flaw::Exits] {
        let file = web("docker", "size = 3; health.stable_for = '10s'");
        let mut stage = Stage::with(&file);
        let old = stage.live();
        stage.world().cloud.flaws.insert("2".into(), flaw);
        stage.apply(&with_release(&file, "2"));
        let status = stage.until_status(|group| group.halted.is_some() || group.phase == Phase::Steady);
        assert_eq!((status.phase, stage.made()), (Phase::Blocked, 4), "{flaw:?}");
        stage.tell(GroupCommand::Undo);
        stage.finish();
        assert_eq!(stage.live(), old);
    }
}

#[test]
fn a_rollout_is_not_over_until_a_failed_terminate_has_been_repeated() {
    let file = web("ec2", "size = 1");
    let mut stage = Stage::with(&file);
    let old = stage.live().remove(0);
    stage.world().faults.next(3, &[Call::Terminate], Fault::LostRequest);
    stage.apply(&with_release(&file, "2"));
    stage.until_status(|group| group.phase == Phase::Steady);
    assert!(!stage.live().contains(&old));
    stage.finish();
}

#[test]
fn a_claimed_field_is_changed_in_place_and_any_other_replaces() {
    let file = web("docker", "size = 3; policies.reload = {}");
    let mut stage = Stage::with(&file);
    let reload = Program { takes: millis(3000, 3000), reloads: true, ..Program::default() };
    stage.world().local.programs.insert("reload".into(), reload);
    stage.apply(&with_release(&file, "2"));
    stage.settle();
    assert_eq!(stage.made(), 3);
    let mut file = with_release(&file, "3");
    file.template.machine["image"] = "other".into();
    stage.apply(&file);
    stage.finish();
    assert_eq!((stage.made(), stage.world().local.runs.len()), (6, 3));
}

#[test]
fn dirty_machines_are_replaced_even_when_they_outnumber_the_budget() {
    let file = |budget| {
        web(
            "docker",
            &format!(
                "size = 3; policies.reload = {{}}; disruption = {{ max_surge = 0, max_unavailable = {budget} }}"
            ),
        )
    };
    let mut stage = Stage::with(&file(2));
    stage.world().faults.next(2, &[Call::Effect], Fault::Refusal);
    stage.apply(&with_release(&file(2), "2"));
    stage.until_status(|group| group.halted.is_some());
    stage.pass(10);
    stage.apply(&file(1));
    stage.finish();
    assert_eq!(stage.made(), 5);
}

#[test]
fn an_effect_that_a_new_leader_repeats_keeps_its_key() {
    let file = web("docker", "size = 1; policies.backup = {}");
    let mut stage = Stage::with(&file);
    stage.world().faults.next(1, &[Call::Effect], Fault::Crash);
    stage.apply(&with_release(&file, "2"));
    stage.finish();
    let runs = stage.world().local.runs.clone();
    assert!(matches!(&runs[..], [first, second] if first.key == second.key), "{runs:?}");
}

#[test]
fn a_group_that_is_mostly_unhealthy_is_repaired_one_machine_at_a_time() {
    let mut stage =
        Stage::with(&web("docker", "size = 9; disruption = { max_surge = 5, max_unavailable = 5 }"));
    let sick = stage.live();
    sick.iter().for_each(|machine| stage.world().set_health(machine, false));
    stage.until(|world| {
        let new = live(world).iter().filter(|machine| !sick.contains(machine)).count();
        assert!(new <= serving(world) + 1, "{new} were launched, and {} serve", serving(world));
        serving(world) == 3
    });
    stage.finish();
}

/// A lifetime policy that gives one result whatever it is asked.
struct FixedReply(PolicyInfo, Result<Reply, PolicyFailure>);

impl Policy for FixedReply {
    fn info(&self) -> &PolicyInfo {
        &self.0
    }

    fn validate(&self, _: &Table) -> Result<(), PolicyFailure> {
        Ok(())
    }

    fn call(&self, _: &policy::Call) -> Called {
        Called { result: self.1.clone(), log: String::new() }
    }
}

#[test]
fn a_policy_that_fails_or_names_another_groups_machine_is_reported_and_stops_no_relaunch() {
    for trespasses in [false, true] {
        let mut other = web("docker", "size = 1");
        other.spec.name = "other".into();
        let mut stage = Stage::with(&other);
        let victim = stage.world().machines_of("other").next().unwrap().marks().unwrap().machine.clone();
        let (result, reason) = if trespasses {
            let answer =
                Answer::Expire(Verdict::Amend(Expiry { overdue: vec![], rotate: vec![victim.clone()] }));
            (Ok(Reply { answer, message: String::new(), state: None, wake_after: None }), victim.to_string())
        } else {
            (Err(PolicyFailure::new(FailureKind::Timeout, "it looped")), "it looped".into())
        };
        let kinds = vec![Kind::Lifetime];
        let info = PolicyInfo { name: "rogue".into(), kinds, scope: Scope::Named, ..PolicyInfo::default() };
        stage.set_policies(&[POLICIES.clone(), vec![Arc::new(FixedReply(info, result))]].concat());
        stage.apply(&web("docker", "size = 1; policies.rogue = {}"));
        stage.until(|world| serving(world) == 1);
        let machine = stage.live().remove(0);
        stage.world().kill(&machine);
        stage.until(|world| serving(world) == 1);
        stage.until_status(|group| {
            [&group.waiting_on[..], &group.warnings].concat().concat().contains(&reason)
        });
        stage.apply(&web("docker", "size = 1"));
        stage.finish();
        assert_eq!(stage.made(), 3);
    }
}

#[test]
fn a_canary_that_is_replaced_gives_way_to_one_other_canary() {
    let file = web("docker", "size = 3; disruption.canary = 1");
    let mut stage = Stage::with(&file);
    stage.apply(&with_release(&file, "2"));
    stage.until_status(|group| group.phase == Phase::Paused);
    let canary = stage.live().remove(2);
    stage.replace(&canary);
    stage.pass(60);
    let world = stage.world();
    let releases: Vec<_> = world.machines_of("web").map(|it| it.release().unwrap().to_owned()).collect();
    drop(world);
    assert_eq!((releases, stage.made()), (["1", "1", "2"].map(String::from).into(), 5));
}
