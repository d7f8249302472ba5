//! The status: streamed, shared among readers, and as metrics.

use std::io::Write;
use std::process::{Command, Stdio};

use reeve_api::ErrorCode;
use reeve_model::control::StatusQuery;
use reeve_model::policy::PolicyInfo;
use reeve_model::status::{PolicyState, PolicyStatus, SignalStatus};

use crate::fake::*;

#[tokio::test]
async fn a_watch_gives_each_change_without_machines_and_ends_with_its_group() {
    let host = TestHost::leading("a").await;
    host.fake.change(|state| state.groups = vec![group(3)]);
    let client = host.client();
    let mut watch = client.watch(&StatusQuery::brief(Some("web".into())));
    assert_eq!(soon(watch.next()).await.unwrap().groups[0].machines, []);
    host.fake.change(|_| {});
    host.fake.change(|state| state.groups[0].generation = 2);
    assert_eq!(soon(watch.next()).await.unwrap().groups[0].generation, 2);
    host.fake.change(|state| state.groups.clear());
    assert_eq!(soon(watch.next()).await.unwrap_err().code(), Some(ErrorCode::NotFound));
}

#[tokio::test]
async fn fifty_readers_of_ten_thousand_machines_share_readings_but_none_gets_an_old_one() {
    let host = TestHost::leading("a").await;
    let readings = || host.fake.state.lock().readings;
    let read = || tokio::spawn(host.raw("GET /v1/status").bearer_auth(TOKEN).send());
    host.fake.held.send_replace(true);
    let first = read();
    until("the first reading", || readings() == 1).await;
    host.fake.change(|state| state.groups = vec![group(10_000)]);
    let readers: Vec<_> = (0..50).map(|_| read()).collect();
    // A reading without machines does not wait for those with.
    soon(host.client().status(&StatusQuery::brief(None))).await.unwrap();
    host.fake.held.send_replace(false);
    assert!(first.await.unwrap().unwrap().content_length() < Some(1000));
    for reader in readers {
        assert!(reader.await.unwrap().unwrap().content_length() > Some(1_000_000));
    }
    assert!(readings() <= 4, "{} readings", readings());
}

#[tokio::test]
async fn a_status_of_ten_thousand_machines_is_made_at_most_once_a_second() {
    let host = TestHost::leading("a").await;
    host.fake.change(|state| state.groups = vec![group(10_000)]);
    let began = std::time::Instant::now();
    for _ in 0..2 {
        assert!(host.raw("GET /v1/status").bearer_auth(TOKEN).send().await.unwrap().status().is_success());
    }
    assert!(began.elapsed().as_secs() >= 1, "{:?}", began.elapsed());
}

#[tokio::test]
async fn a_large_status_waits_for_a_reader_of_the_last_but_not_for_ever() {
    let host = TestHost::leading("a").await;
    // More than the sockets' buffers take.
    host.fake.change(|state| state.groups = vec![group(100_000)]);
    let read = || host.raw("GET /v1/status").bearer_auth(TOKEN).send();
    let _unread = read().await.unwrap();
    let (began, readings) = (std::time::Instant::now(), host.fake.state.lock().readings);
    let second = tokio::spawn(read());
    until("the next reading", || host.fake.state.lock().readings > readings).await;
    assert!(began.elapsed().as_secs() >= 3, "{:?}", began.elapsed());
    assert!(second.await.unwrap().unwrap().status().is_success());
}

async fn scrape(host: &TestHost) -> String {
    host.raw("GET /metrics").bearer_auth(READ_TOKEN).send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn only_the_leader_reports_on_groups_and_promtool_accepts_it() {
    let (a, b) = (TestHost::start("a").await, TestHost::start("b").await);
    let info = PolicyInfo { name: "a\"b\nc".into(), ..Default::default() };
    a.fake.change(|state| {
        state.groups = vec![group(3)];
        state.groups[0].halted = Some(Default::default());
        state.groups[0].warnings = vec!["signal load cannot be read".into()];
        state.groups[0].signals =
            vec![SignalStatus { name: "load".into(), error: Some("404".into()), ..Default::default() }];
        state.policies =
            vec![PolicyStatus { info, state: PolicyState::Rejected, error: None, hosts: [].into() }];
        state.events = vec![event(1, 9), event(2, 1)];
    });
    elect(&a, 2, &[&b]);
    a.fake.emit(event(2, 2));
    let counted = async {
        loop {
            let page = scrape(&a).await;
            if page.contains("reeve_events_total{kind=\"launched\"} 2\n") {
                return page;
            }
        }
    };
    let page = soon(counted).await;
    for line in [
        "reeve_leader 1",
        "reeve_group_target{group=\"web\"} 3",
        "reeve_group_machines{group=\"web\",state=\"ready\"} 3",
        "reeve_group_machines{group=\"web\",state=\"parked\"} 0",
        "reeve_group_phase{group=\"web\",phase=\"steady\"} 1",
        "reeve_group_halted{group=\"web\"} 1",
        "reeve_group_overdue{group=\"web\"} 3",
        "reeve_group_warnings{group=\"web\"} 1",
        "reeve_signal_failing{group=\"web\",signal=\"load\"} 1",
        r#"reeve_policy_failing{policy="a\"b\nc"} 1"#,
    ] {
        assert!(page.lines().any(|found| found == line), "no {line} in\n{page}");
    }
    let follower = scrape(&b).await;
    assert!(follower.contains("reeve_leader 0\n") && !follower.contains("reeve_group"), "{follower}");

    if reeve_support::require(&["promtool"]) {
        let mut promtool =
            Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
        promtool.stdin.take().unwrap().write_all(page.as_bytes()).unwrap();
        assert!(promtool.wait().unwrap().success());
    }
}
