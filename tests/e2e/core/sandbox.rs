//! Policies that misbehave fail alone.

use std::fs;

use reeve_support::{assert_says, guest, wait_until};

use crate::group_file::web;
use crate::harness::Harness;

#[test]
fn each_misbehaving_guest_fails_alone_with_its_reason_in_status() {
    let harness = Harness::new();
    harness.install("misbehave", &fs::read(guest("misbehave")).unwrap(), "timeout = '200ms'");
    let bystander = harness.settle(web(1)).remove(0);
    let faults = [
        ("loop", "fault = 'loop'".to_owned(), "timeout"),
        ("sleep", "fault = 'sleep'".into(), "sleep"),
        ("hoard", "fault = 'hoard'".into(), "memory"),
        ("trap", "fault = 'trap'".into(), "the gauge is broken"),
        ("flood", "fault = 'flood'".into(), "log"),
        ("thief", format!("rotate = ['{}']", bystander.id), "not a machine of group thief"),
    ];
    for (name, setting, reason) in &faults {
        harness.apply(web(1).name(name).with(&format!("policies.misbehave.{setting}")));
        let status = || harness.succeed(&format!("status {name}"));
        wait_until(reason, || status().lines().any(|it| it.contains("misbehave") && it.contains(reason)));
    }
    harness.await_actions("up", 1 + faults.len());
    assert!(harness.running().contains(&bystander));

    // Other groups roll, and no policy can keep a lost machine from being replaced.
    harness.settle(web(1).release("2"));
    harness.running().iter().filter(|it| it.env["RELEASE"] == "1").for_each(|it| it.kill());
    harness.await_actions("up", 2 + 2 * faults.len());
    assert_eq!(harness.ledger().of("stop"), [bystander.id]);
}

#[test]
fn a_failing_handler_holds_the_rollout_unless_its_failures_are_to_be_ignored() {
    let harness = Harness::new();
    let settings = "[settings]\nfault = 'trap'\nonly = 'assess'";
    harness.install("misbehave", &fs::read(guest("misbehave")).unwrap(), settings);
    let before = harness.settle(web(1));
    assert_says(&harness.block(web(1).release("2")), &["misbehave", "the gauge is broken"]);
    assert_eq!(harness.running(), before);

    harness.sidecar("misbehave", &format!("on_failure = 'ignore'\n{settings}"));
    harness.steady();
    assert_eq!(harness.releases(), ["2"]);
    assert_says(&harness.succeed("events"), &["going on without it"]);
}

#[test]
fn a_repair_that_a_failing_handler_holds_up_restores_capacity_and_can_be_skipped() {
    let harness = Harness::new();
    harness.install(
        "misbehave",
        &fs::read(guest("misbehave")).unwrap(),
        "settings = { fault = 'trap', only = 'handle' }",
    );
    let sick = harness.settle(web(1).with("health.unhealthy_after = '200ms'")).remove(0);
    harness.make_unhealthy(&sick);
    harness.await_waiting_on("the gauge is broken");
    assert_eq!(harness.ledger().count("up"), 2, "its successor serves meanwhile");
    harness.succeed("rollout skip web misbehave");
    assert!(!harness.steady().contains(&sick));
}
