//! The built-in `webhook` and `window` handlers.

use std::time::Duration;

use jiff::{Timestamp, ToSpan};
use reeve_support::assert_says;
use reeve_support::host::MachineProcess;
use serde_json::json;

use crate::group_file::{GroupFile, web};
use crate::scene::Scene;
use crate::service::Service;

fn hooked() -> (Scene, Service, MachineProcess) {
    let (scene, service) = (Scene::new(), Service::start());
    scene.webhook(&service.origin, &format!("url = '{}/hook'\nretry_after = '50ms'", service.origin));
    let old = scene.settle(web(1)).remove(0);
    (scene, service, old)
}

#[test]
fn a_webhook_is_told_of_the_disruption_and_asked_again_when_it_says() {
    let (scene, service, old) = hooked();
    service.reply(503, Some(("retry-after", "2")), "busy");
    scene.apply(web(1).release("2"));
    scene.await_words("answered 503: busy");
    assert!(scene.running().contains(&old));
    scene.steady();

    let [first, second] = &service.requests()[..] else { panic!("it was not asked twice") };
    assert!(second.at - first.at >= Duration::from_secs(2));
    assert_eq!((&first.body["id"], &first.body["machine"]["id"]), (&second.body["id"], &json!(old.id)));
    assert_eq!(first.body["changes"], json!([{"field": "env.RELEASE", "before": "1", "after": "2"}]));
    assert_ne!(first.headers["idempotency-key"], second.headers["idempotency-key"]);
    assert_eq!(scene.releases(), ["2"]);
}

#[test]
fn a_webhook_that_refuses_halts_the_rollout() {
    let (scene, service, old) = hooked();
    service.reply(403, None, "change freeze");
    assert_says(&scene.halt(web(1).release("2")), &["403", "change freeze"]);
    assert!(scene.running().contains(&old));
}

#[test]
fn a_redirect_to_a_page_that_answers_200_is_not_consent() {
    for (method, status) in [("POST", 302), ("POST", 307), ("GET", 301)] {
        let (scene, service) = (Scene::new(), Service::start());
        let settings = format!("url = '{}/hook'\nmethod = '{method}'\nretry_after = '1h'", service.origin);
        scene.webhook(&service.origin, &settings);
        let old = scene.settle(web(1)).remove(0);
        service.reply(status, Some(("location", "/sign-in")), "");
        scene.apply(web(1).release("2"));
        scene.await_words("that is not followed");
        assert!(service.requests().len() == 1 && scene.running().contains(&old));
    }
}

#[test]
fn a_webhook_without_a_grant_sends_nothing() {
    let (scene, service) = (Scene::new(), Service::start());
    scene.settle(web(1));
    let file = web(1).release("2").with(&format!("policies.webhook.url = '{}'", service.origin));
    assert_says(&scene.block(file), &[&service.origin, "not granted"]);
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
    let scene = Scene::new();
    let before = scene.settle(web(1));
    // These are the hours that it is now in UTC.
    scene.apply(window(web(1).release("2"), -7, -5));
    scene.await_words("window defers");
    assert_eq!(scene.running(), before);
    scene.settle(window(web(1).release("2"), -1, 1));
    assert_eq!(scene.releases(), ["2"]);
}

#[test]
fn a_window_is_checked_again_before_termination() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    scene.switch_on("backup-pending");
    let old = scene.settle(web(1)).remove(0);
    scene.apply(window(web(1).release("2"), -1, 1));
    scene.await_deeds("backup:pending", 1);
    scene.apply(window(web(1).release("2"), 2, 3));
    scene.switch_off("backup-pending");
    scene.await_words("window defers");
    assert_eq!(scene.ledger().fate(&old.id), "backup:pending backup:done");

    scene.succeed(&format!("machine replace --force {}", old.id));
    scene.await_deeds("stop", 1);
}

#[test]
fn a_closed_window_does_not_put_off_repair() {
    let scene = Scene::new();
    let sick = scene.settle(window(web(1).with("health.unhealthy_after = '200ms'"), 2, 3)).remove(0);
    scene.sicken(&sick);
    scene.await_deeds("stop", 1);
    assert!(!scene.steady().contains(&sick));
}
