//! Looking without touching: `plan`, `explain`, shadow policies and observed groups.

use reeve_support::assert_says;
use reeve_support::host::MachineProcess;
use serde_json::{Value, json};

use crate::group_file::{GroupFile, web};
use crate::scene::Scene;

/// Each step's machine, action and handlers.
fn steps(scene: &Scene, file: GroupFile) -> Vec<Value> {
    let plan = scene.json(&format!("plan {}", scene.write(file)));
    let steps = plan["steps"].as_array().unwrap().iter();
    steps.map(|step| json!([step["machine"], step["action"], step["handlers"]])).collect()
}

#[test]
fn a_plan_changes_nothing_and_is_what_then_happens() {
    let scene = Scene::new();
    scene.hook("backup", "priority = 2\nserial = true", "");
    scene.hook("reload", "priority = 1", "claims = ['env.LEVEL']");
    assert_says(&scene.succeed(&format!("plan {}", scene.write(web(2)))), &["web", "2"]);
    scene.fail("status web");
    scene.settle(web(1));
    let (machines, ledger) = (scene.settle(web(2)), scene.ledger());
    let [older, newer] = ledger.of("start")[..] else { panic!("{ledger:?}") };

    let both = json!(["backup", "reload"]);
    assert_eq!(steps(&scene, web(2)), [Value::Null; 0]);
    assert_eq!(steps(&scene, web(1)), [json!([newer, "remove", ["backup"]])]);
    assert_eq!(
        steps(&scene, web(2).env("LEVEL = 'debug'")),
        [json!([older, "in-place", both]), json!([newer, "in-place", both])]
    );
    assert_eq!(
        steps(&scene, web(2).release("2")),
        [json!([older, "replace", ["backup"]]), json!([newer, "replace", ["backup"]])]
    );
    assert_says(&scene.succeed("plan web.toml"), &["env.RELEASE", older, "replace", "backup"]);
    assert_eq!((&scene.ledger(), scene.running()), (&ledger, machines));

    scene.settle(web(2).release("2"));
    assert_eq!(scene.ledger().of("backup:done"), [older, newer]);
}

#[test]
fn a_plan_says_what_would_be_left_and_why() {
    let scene = Scene::new();
    let kept = scene.settle(web(1)).remove(0);
    let strict = scene.write(web(1).release("2").with("disruption.update_mode = 'in-place'"));
    assert_says(&scene.succeed(&format!("plan {strict}")), &["no handler claims env.RELEASE"]);
    let lazy = scene.write(web(1).release("2").with("disruption.update_mode = 'on-replace'"));
    assert_says(&scene.succeed(&format!("plan {lazy}")), &["on-replace"]);
    scene.succeed(&format!("machine protect {}", kept.id));
    assert_eq!(steps(&scene, web(1).release("2")), [json!([kept.id, "leave", []])]);
}

#[test]
fn a_plan_points_out_a_mistyped_policy_and_bounds_that_no_policy_uses() {
    let scene = Scene::new();
    let mistyped = scene.write(web(1).with("policies.max_lifetime.max_age = '1h'"));
    assert_says(&scene.fail(&format!("plan {mistyped}")), &["did you mean `max-lifetime`?"]);
    let bounded = scene.write(web(1).with("max = 3"));
    assert_says(&scene.succeed(&format!("plan {bounded}")), &["no autoscale policy applies"]);
}

#[test]
fn explain_says_what_a_machine_waits_on_and_why_it_went() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    scene.switch_on("backup-pending");
    let old = scene.settle(web(1)).remove(0);
    scene.apply(web(1).release("2"));
    scene.await_deeds("backup:pending", 1);
    for subject in ["web", &old.id] {
        assert_says(&scene.succeed(&format!("explain {subject}")), &["backup is pending", "take part"]);
    }
    scene.switch_off("backup-pending");
    let new = scene.steady().remove(0);
    assert_says(&scene.succeed(&format!("explain {}", old.id)), &["is gone", &new.id, "backup done"]);
}

#[test]
fn explain_says_why_a_machine_was_launched() {
    let scene = Scene::new();
    let newcomer =
        |known: &[MachineProcess]| scene.steady().into_iter().find(|it| !known.contains(it)).unwrap();
    // The events up to its launch, each with the machine that it is about.
    let causes = |machine: &MachineProcess| -> Vec<Value> {
        let explanation = scene.json(&format!("explain {}", machine.id));
        let events = explanation["events"].as_array().unwrap().iter();
        events
            .take_while(|it| it["kind"] != "launched")
            .map(|it| json!([it["kind"], it["machine"]]))
            .collect()
    };
    let first = scene.settle(web(1)).remove(0);
    scene.succeed("scale web 2 --wait");
    let second = newcomer(std::slice::from_ref(&first));
    first.kill();
    scene.await_deeds("up", 3);
    let third = newcomer(&[first.clone(), second.clone()]);

    assert_eq!(causes(&second), [json!(["scaled", null])]);
    assert_eq!(causes(&third), [json!(["lost", first.id])]);
    assert_says(&scene.succeed(&format!("explain {}", second.id)), &["goes from 1 to 2"]);
}

#[test]
fn a_shadow_handler_is_recorded_and_never_acted_on() {
    let scene = Scene::new();
    scene.hook("backup", "mode = 'shadow'", "claims = ['env']");
    let old = scene.settle(web(1)).remove(0);
    scene.settle(web(1).release("2"));
    assert_eq!(
        (scene.ledger().fate(&old.id).as_str(), &scene.policy("backup")["state"]),
        ("stop", &json!("shadow"))
    );
    assert_says(&scene.succeed("events"), &["policy backup would have answered: claim env"]);
}

#[test]
fn an_observed_group_says_what_it_would_do_and_does_none_of_it() {
    let scene = Scene::new();
    let before = scene.settle(web(1));
    scene.apply(web(2).release("2").with("mode = 'observe'"));
    scene.await_words("would launch 1 machine");
    scene.await_words(&format!("would replace {}", before[0].id));
    assert_eq!(scene.running(), before);
}
