//! Any host takes any request, and says so when it cannot.

use reeve_api::Listener;
use reeve_model::control::ControlError;

use crate::fake::*;

const PAUSE: &str = "POST /v1/groups/web/rollout/pause";

async fn answer(request: reqwest::RequestBuilder) -> String {
    let response = request.bearer_auth(TOKEN).send().await.unwrap();
    assert_eq!(response.status(), 200);
    response.text().await.unwrap()
}

#[tokio::test]
async fn a_follower_passes_on_reads_writes_and_refusals() {
    let (a, b) = (TestHost::start("a").await, TestHost::start("b").await);
    elect(&a, 1, &[&b]);
    assert_eq!(client(&[&b.url], READ_TOKEN).leader().await.unwrap().url, a.url);
    assert_eq!(b.client().host().await.unwrap().url, b.url);
    assert_eq!(b.client().module(&"abc".into()).await.unwrap(), MODULE);
    assert!(answer(b.raw(PAUSE).header("Idempotency-Key", "mine")).await.contains("done by a"));
    assert_eq!(a.submitted()[0].0.as_deref(), Some("mine"));
    a.fake.change(|state| state.refusal = Some(ControlError::Refused("not now".into())));
    assert_eq!(refusal(b.raw(PAUSE).bearer_auth(TOKEN)).await, (409, "refused".into(), "not now".into()));
}

#[tokio::test]
async fn a_poller_keeps_its_own_address_and_interval_through_a_follower() {
    let (a, b) = (TestHost::start("a").await, TestHost::start("b").await);
    elect(&a, 1, &[&b]);
    let from = std::net::IpAddr::from([127, 0, 0, 9]);
    let poller = reqwest::Client::builder().local_address(from).build().unwrap();
    let poll = poller.get(format!("{}/v1/discovery/prometheus", b.url));
    assert_eq!(answer(poll.header("X-Prometheus-Refresh-Interval-Seconds", "45")).await, "[]");
    let seen = a.fake.state.lock().pollers.pop().unwrap();
    assert_eq!((&*seen.name, seen.interval.map(|it| it.as_secs())), ("prometheus at 127.0.0.9", Some(45)));
}

#[tokio::test]
async fn a_request_makes_one_hop_at_most() {
    let (a, b, c) =
        (TestHost::leading("a").await, TestHost::start("b").await, TestHost::with_short_lease("c").await);
    b.follow("a", &a.url);
    c.follow("b", &b.url);
    assert_eq!(refusal(c.raw(PAUSE).bearer_auth(TOKEN)).await.0, 503);
    assert_eq!(a.submitted(), []);
}

#[tokio::test]
async fn without_a_leader_a_request_gets_503_with_retry_after_and_the_reason() {
    let host = TestHost::with_short_lease("a").await;
    let response = host.raw("GET /v1/status").bearer_auth(TOKEN).send().await.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "1");
    assert!(response.text().await.unwrap().contains("an election is under way"));
}

#[tokio::test]
async fn a_write_that_the_old_leader_dropped_goes_to_the_new_one_under_the_same_id() {
    let (a, b) = (TestHost::start("a").await, TestHost::start("b").await);
    elect(&a, 1, &[&b]);
    a.fake.held.send_replace(true);
    let request = tokio::spawn(answer(b.raw(PAUSE)));
    until("the first attempt", || !a.submitted().is_empty()).await;
    b.fake.change(|state| state.route = None);
    a.fake.change(|state| (state.route, state.refusal) = (None, Some(ControlError::NotLeader)));
    a.fake.held.send_replace(false);
    until("the refusal", || a.fake.state.lock().refusal.is_none()).await;
    elect(&b, 2, &[&a]);
    assert!(request.await.unwrap().contains("done by b"));
    assert!(a.submitted()[0].0.is_some());
    assert_eq!(a.submitted(), b.submitted());
}

#[tokio::test]
async fn a_request_outlasts_a_dead_leader() {
    let (b, (_port, url)) = (TestHost::start("b").await, dead());
    b.follow("a", &url);
    let mut request = tokio::spawn(answer(b.raw(PAUSE)));
    let early = tokio::time::timeout(std::time::Duration::from_millis(500), &mut request).await;
    assert!(early.is_err(), "it gave up while the lease ran");
    elect(&b, 2, &[]);
    assert!(request.await.unwrap().contains("done by b"));
}

#[tokio::test]
async fn a_request_does_not_hang_on_a_leader_that_never_answers() {
    let (a, b) = (TestHost::start("a").await, TestHost::start("b").await);
    elect(&a, 1, &[&b]);
    a.fake.held.send_replace(true);
    let request = tokio::spawn(answer(b.raw(PAUSE)));
    until("the first attempt", || !a.submitted().is_empty()).await;
    elect(&b, 2, &[]);
    assert!(request.await.unwrap().contains("done by b"));
    assert_eq!(a.submitted(), b.submitted());
}

#[tokio::test]
async fn a_host_with_another_token_says_so_unasked_and_to_its_caller() {
    let a = TestHost::leading("a").await;
    let listener = Listener::bind("127.0.0.1:0", None).await.unwrap();
    let b = TestHost::start_with("b", listener, |settings| settings.token = "other".into());
    b.follow("a", &a.url);
    assert!(b.problem().await.contains("same REEVE_TOKEN"));
    let (status, code, message) = refusal(b.raw(PAUSE).bearer_auth("other")).await;
    assert_eq!((status, code.as_str(), message), (502, "peer_mismatch", b.problem().await));

    elect(&b, 2, &[]);
    until("the problem to clear", || b.fake.state.lock().problem.is_none()).await;
}

#[tokio::test]
async fn a_leader_that_advertises_no_address_is_named_by_itself_and_by_its_follower() {
    let listener = Listener::bind("127.0.0.1:0", None).await.unwrap();
    let nowhere = listener.url().replace("127.0.0.1", "0.0.0.0");
    let a = TestHost::start_with("a", listener, |settings| settings.url = nowhere.clone());
    let b = TestHost::start("b").await;
    a.fake.change(|state| state.hosts = vec![a.record(), b.record()]);
    elect(&a, 1, &[]);
    b.follow("a", &nowhere);
    assert!(a.problem().await.starts_with("this host advertises http://0.0.0.0"));
    assert!(b.problem().await.starts_with("the leader advertises http://0.0.0.0"));
    assert!(refusal(b.raw(PAUSE).bearer_auth(TOKEN)).await.2.contains("--advertise"));
}

#[tokio::test]
async fn a_url_that_reaches_another_host_changes_nothing_there() {
    let (stranger, b) = (TestHost::leading("stranger").await, TestHost::with_short_lease("b").await);
    b.follow("a", &stranger.url);
    assert!(refusal(b.raw(PAUSE).bearer_auth(TOKEN)).await.2.contains("another host answers there"));
    assert!(b.problem().await.contains("another host answers there"));
    assert_eq!(stranger.submitted(), []);
}
