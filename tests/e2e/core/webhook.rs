//! The built-in `webhook` and `window` handlers.

use std::time::Duration;

use jiff::{Timestamp, ToSpan};
use reeve_support::assert_says;
use reeve_support::host::MachineProcess;
use serde_json::json;

use crate::group_file::{GroupFile, web};
use crate::harness::Harness;
use crate::service::Service;

fn hooked() -> (Harness, Service, MachineProcess) {
    let (harness, service) = (Harness::new(), Service::start());
    harness.webhook(&service.origin, &format!("url = '{}/hook'\nretry_after = '50ms'", service.origin));
    let old = harness.settle(web(1)).remove(0);
    (harness, service, old)
}

#[test]
fn a_webhook_is_told_of_the_disruption_and_asked_again_when_it_says() {
    let (harness, service, old) = hooked();
    service.reply(503, Some(("retry-after", "2")), "busy");
    harness.apply(web(1).release("2"));
    harness.await_waiting_on("answered 503: busy");
    assert!(harness.running().contains(&old));
    harness.steady();

    let [first, second] = &service.requests()[..] else { panic!("it was not asked twice") };
    assert!(second.at - first.at >= Duration::from_secs(2));
    assert_eq!((&first.body["id"], &first.body["machine"]["id"]), (&second.body["id"], &json!(old.id)));
    assert_eq!(first.body["changes"], json!([{"field": "env.RELEASE", "before": "1", "after": "2"}]));
    assert_ne!(first.headers["idempotency-key"], second.headers["idempotency-key"]);
    assert_eq!(harness.releases(), ["2"]);
}

#[test]
fn a_webhook_that_refuses_halts_the_rollout() {
    let (harness, service, old) = hooked();
    service.reply(403, None, "change freeze");
    assert_says(&harness.halt(web(1).release("2")), &["403", "change freeze"]);
    assert!(harness.running().contains(&old));
}

#[test]
fn a_redirect_to_a_page_that_answers_200_is_not_consent() {
    for (method, status) in [("POST", 302), ("POST", 307), ("GET", 301)] {
        let (harness, service) = (Harness::new(), Service::start());
        let settings = format!("url = '{}/hook'\nmethod = '{method}'\nretry_after = '1h'", service.origin);
        harness.webhook(&service.origin, &settings);
        let old = harness.settle(web(1)).remove(0);
        service.reply(status, Some(("location", "/sign-in")), "");
        harness.apply(web(1).release("2"));
        harness.await_waiting_on("that is not followed");
        assert!(service.requests().len() == 1 && harness.running().contains(&old));
    }
}

#[test]
fn a_webhook_without_a_grant_sends_nothing() {
    let (harness, service) = (Harness::new(), Service::start());
    harness.settle(web(1));
    let file = web(1).release("2").with(&format!("policies.webhook.url = '{}'", service.origin));
    assert_says(&harness.block(file), &[&service.origin, "not granted"]);
    assert!(service.requests().is_empty());
}

/// A window from some hours from now to some more, on clocks that are 5:45 ahead of UTC.
fn window(file: GroupFile, from: i64, to: i64) -> GroupFile {
    let clock = |hours: i64| (Timestamp::now() + (hours * 60 + 5 * 60 + 45).minutes()).strftime("%H:%M");
    let allow = format!("['{}-{}']", clock(from), clock(to));
    file.with(&format!("policies.window = {{ timezone = 'Asia/Kathmandu', allow = {allow} }}"))
}

#[test]
fn a_closed_window_launches_nothing_until_it_opens() {
    let harness = Harness::new();
    let before = harness.settle(web(1));
    // These are the hours that it is now in UTC.
    harness.apply(window(web(1).release("2"), -7, -5));
    harness.await_waiting_on("window defers");
    assert_eq!(harness.running(), before);
    harness.settle(window(web(1).release("2"), -1, 1));
    assert_eq!(harness.releases(), ["2"]);
}

#[test]
fn a_window_is_checked_again_before_termination() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    harness.switch_on("backup-pending");
    let old = harness.settle(web(1)).remove(0);
    harness.apply(window(web(1).release("2"), -1, 1));
    harness.await_actions("backup:pending", 1);
    harness.apply(window(web(1).release("2"), 2, 3));
    harness.switch_off("backup-pending");
    harness.await_waiting_on("window defers");
    assert_eq!(harness.ledger().history_of(&old.id), "backup:pending backup:done");

    harness.succeed(&format!("machine replace --force {}", old.id));
    harness.await_actions("stop", 1);
}

#[test]
fn a_closed_window_does_not_put_off_repair() {
    let harness = Harness::new();
    let sick = harness.settle(window(web(1).with("health.unhealthy_after = '200ms'"), 2, 3)).remove(0);
    harness.make_unhealthy(&sick);
    harness.await_actions("stop", 1);
    assert!(!harness.steady().contains(&sick));
}
