//! Looking without touching: `plan`, `explain`, shadow policies and observed groups.

use reeve_support::assert_says;
use reeve_support::host::MachineProcess;
use serde_json::{Value, json};

use crate::group_file::{GroupFile, web};
use crate::harness::Harness;

/// Each step's machine, action and handlers.
fn steps(harness: &Harness, file: GroupFile) -> Vec<Value> {
    let plan = harness.json(&format!("plan {}", harness.write(file)));
    let steps = plan["steps"].as_array().unwrap().iter();
    steps.map(|step| json!([step["machine"], step["action"], step["handlers"]])).collect()
}

#[test]
fn a_plan_changes_nothing_and_is_what_then_happens() {
    let harness = Harness::new();
    harness.hook("backup", "priority = 2\nserial = true", "");
    harness.hook("reload", "priority = 1", "claims = ['env.LEVEL']");
    assert_says(&harness.succeed(&format!("plan {}", harness.write(web(2)))), &["web", "2"]);
    harness.fail("status web");
    harness.settle(web(1));
    let (machines, ledger) = (harness.settle(web(2)), harness.ledger());
    let [older, newer] = ledger.of("start")[..] else { panic!("{ledger:?}") };

    let both = json!(["backup", "reload"]);
    assert_eq!(steps(&harness, web(2)), [Value::Null; 0]);
    assert_eq!(steps(&harness, web(1)), [json!([newer, "remove", ["backup"]])]);
    assert_eq!(
        steps(&harness, web(2).env("LEVEL = 'debug'")),
        [json!([older, "in-place", both]), json!([newer, "in-place", both])]
    );
    assert_eq!(
        steps(&harness, web(2).release("2")),
        [json!([older, "replace", ["backup"]]), json!([newer, "replace", ["backup"]])]
    );
    assert_says(&harness.succeed("plan web.toml"), &["env.RELEASE", older, "replace", "backup"]);
    assert_eq!((&harness.ledger(), harness.running()), (&ledger, machines));

    harness.settle(web(2).release("2"));
    assert_eq!(harness.ledger().of("backup:done"), [older, newer]);
}

#[test]
fn a_plan_says_what_would_be_left_and_why() {
    let harness = Harness::new();
    let protected = harness.settle(web(1)).remove(0);
    let strict = harness.write(web(1).release("2").with("disruption.update_mode = 'in-place'"));
    assert_says(&harness.succeed(&format!("plan {strict}")), &["no handler claims env.RELEASE"]);
    let lazy = harness.write(web(1).release("2").with("disruption.update_mode = 'on-replace'"));
    assert_says(&harness.succeed(&format!("plan {lazy}")), &["on-replace"]);
    harness.succeed(&format!("machine protect {}", protected.id));
    assert_eq!(steps(&harness, web(1).release("2")), [json!([protected.id, "leave", []])]);
}

#[test]
fn a_plan_points_out_a_mistyped_policy_and_bounds_that_no_policy_uses() {
    let harness = Harness::new();
    let mistyped = harness.write(web(1).with("policies.max_lifetime.max_age = '1h'"));
    assert_says(&harness.fail(&format!("plan {mistyped}")), &["did you mean `max-lifetime`?"]);
    let bounded = harness.write(web(1).with("max = 3"));
    assert_says(&harness.succeed(&format!("plan {bounded}")), &["no autoscale policy applies"]);
}

#[test]
fn explain_says_what_a_machine_waits_on_and_why_it_went() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    harness.switch_on("backup-pending");
    let old = harness.settle(web(1)).remove(0);
    harness.apply(web(1).release("2"));
    harness.await_actions("backup:pending", 1);
    for subject in ["web", &old.id] {
        assert_says(&harness.succeed(&format!("explain {subject}")), &["backup is pending", "take part"]);
    }
    harness.switch_off("backup-pending");
    let new = harness.steady().remove(0);
    assert_says(&harness.succeed(&format!("explain {}", old.id)), &["is gone", &new.id, "backup done"]);
}

#[test]
fn explain_says_why_a_machine_was_launched() {
    let harness = Harness::new();
    let newcomer =
        |known: &[MachineProcess]| harness.steady().into_iter().find(|it| !known.contains(it)).unwrap();
    // The events up to its launch, each with the machine that it is about.
    let causes = |machine: &MachineProcess| -> Vec<Value> {
        let explanation = harness.json(&format!("explain {}", machine.id));
        let events = explanation["events"].as_array().unwrap().iter();
        events
            .take_while(|it| it["kind"] != "launched")
            .map(|it| json!([it["kind"], it["machine"]]))
            .collect()
    };
    let first = harness.settle(web(1)).remove(0);
    harness.succeed("scale web 2 --wait");
    let second = newcomer(std::slice::from_ref(&first));
    first.kill();
    harness.await_actions("up", 3);
    let third = newcomer(&[first.clone(), second.clone()]);

    assert_eq!(causes(&second), [json!(["scaled", null])]);
    assert_eq!(causes(&third), [json!(["lost", first.id])]);
    assert_says(&harness.succeed(&format!("explain {}", second.id)), &["goes from 1 to 2"]);
}

#[test]
fn a_shadow_handler_is_recorded_and_never_acted_on() {
    let harness = Harness::new();
    harness.hook("backup", "mode = 'shadow'", "claims = ['env']");
    let old = harness.settle(web(1)).remove(0);
    harness.settle(web(1).release("2"));
    assert_eq!(
        (harness.ledger().history_of(&old.id).as_str(), &harness.policy("backup")["state"]),
        ("stop", &json!("shadow"))
    );
    assert_says(&harness.succeed("events"), &["policy backup would have answered: claim env"]);
}

#[test]
fn an_observed_group_says_what_it_would_do_and_does_none_of_it() {
    let harness = Harness::new();
    let before = harness.settle(web(1));
    harness.apply(web(2).release("2").with("mode = 'observe'"));
    harness.await_waiting_on("would launch 1 machine");
    harness.await_waiting_on(&format!("would replace {}", before[0].id));
    assert_eq!(harness.running(), before);
}
