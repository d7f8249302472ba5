//! Canaries that `canary-gate` judges.

use reeve_model::control::{ControlError, GroupCommand};
use reeve_model::spec::GroupFile;
use reeve_model::status::Phase;

use crate::stage::{Stage, web, with_release};

const URL: &str = "http://errors.invalid/";

fn gated(size: u32, canary: u32) -> GroupFile {
    let gate = "policies.canary-gate = { signal = 'errors', max = 0.01, bake = '2m' }";
    web(
        "docker",
        &format!("size = {size}; disruption.canary = {canary}; signals.errors.url = '{URL}'; {gate}"),
    )
}

fn at_canary(size: u32, errors: Option<f64>) -> Stage {
    let mut stage = Stage::with(&gated(size, 1));
    stage.world().local.signals.extend(errors.map(|value| (URL.into(), value)));
    stage.apply(&with_release(&gated(size, 1), "2"));
    stage
}

fn updated(stage: &Stage) -> usize {
    stage.world().machines_of("web").filter(|it| it.is_live() && it.release() == Some("2")).count()
}

#[test]
fn a_good_canary_is_promoted_after_its_bake_which_a_failover_does_not_restart() {
    let mut stage = at_canary(3, Some(0.0));
    stage.pass(110);
    assert_eq!(updated(&stage), 1);
    stage.crash_leader();
    stage.pass(90);
    assert_eq!(updated(&stage), 3);
    stage.finish();
}

#[test]
fn a_bad_canary_is_undone_even_if_it_is_the_whole_group() {
    for size in [3, 1] {
        let mut stage = at_canary(size, Some(0.5));
        let group = stage.until_status(|group| group.undone.is_some() && group.phase == Phase::Steady);
        assert!(group.undone.unwrap().cause.contains("errors is 0.5, above the max of 0.01"));
        assert_eq!((updated(&stage), stage.live().len()), (0, size as usize));
    }
}

#[test]
fn without_data_it_holds_until_the_operator_decides() {
    let mut stage = at_canary(3, None);
    stage.pass(3600);
    stage.assert_says(&["policy canary-gate holds the rollout: errors cannot be read"]);
    assert_eq!(updated(&stage), 1);
    stage.tell(GroupCommand::Promote);
    stage.finish();
}

#[test]
fn the_next_release_bakes_from_the_start() {
    let mut stage = at_canary(3, Some(0.0));
    stage.pass(110);
    stage.apply(&with_release(&gated(3, 1), "3"));
    stage.pass(110);
    assert_eq!(stage.web().updated, 1);
    stage.finish();
}

#[test]
fn a_changed_signal_or_bound_bakes_from_the_start_and_a_misspelt_signal_is_refused() {
    let mut stage = at_canary(3, Some(0.0));
    stage.pass(110);
    assert!(
        stage.web().waiting_on[0].starts_with("policy canary-gate holds"),
        "{:?}",
        stage.web().waiting_on
    );
    let mut file = with_release(&gated(3, 1), "2");
    let set = |file: &mut GroupFile, key: &str, value| {
        file.spec.policies.get_mut("canary-gate").unwrap().settings.insert(key.into(), value)
    };
    set(&mut file, "max", 0.5.into());
    stage.apply(&file);
    stage.pass(110);
    file.spec.signals.get_mut("errors").unwrap().interval /= 3;
    stage.apply(&file);
    stage.pass(110);
    assert_eq!(updated(&stage), 1);
    stage.pass(60);
    assert_eq!(updated(&stage), 3);

    set(&mut file, "signal", "erors".into());
    let refusal = reeve_sim::Simulation::apply(&mut stage, &file).unwrap().unwrap_err();
    assert!(refusal.to_string().contains("[signals.erors]"), "{refusal}");
}

#[test]
fn a_gate_without_a_canary_is_refused() {
    let answer = reeve_sim::Simulation::apply(&mut Stage::new(), &gated(3, 0)).unwrap();
    assert!(
        matches!(&answer, Err(ControlError::Invalid { message, .. }) if message.contains("canary = 1")),
        "{answer:?}"
    );
}
