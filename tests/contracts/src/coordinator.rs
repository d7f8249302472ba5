//! The promises of the `Coordinator` port.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use reeve_model::ids::{ClusterName, Epoch};
use reeve_model::ports::coordinator::{
    Campaign, Coordinator, HostRecord, Leader, Lease, MAX_RECORD_SIZE, Record, StoreError,
};

use crate::clock::{Clock, STEP, eventually, next_soon, settle};

/// For a lease that should run out. etcd grants none shorter.
const SHORT: Duration = Duration::from_secs(2);
/// For a lease that is renewed, with room for a busy test machine.
const MEDIUM: Duration = Duration::from_secs(6);
/// For a lease that outlasts the test.
const LONG: Duration = Duration::from_secs(600);

const KEY: &str = "groups/web/spec";

/// One coordinator service. Tests may share it: each uses a cluster name of its own.
pub trait CoordinatorFixture: Clock {
    /// A new client of the service, such as another host would have.
    fn connect(&self, cluster: &ClusterName) -> Arc<dyn Coordinator>;
}

/// What one test works with: the clients of hosts `a` and `b`.
pub struct Harness<'a, F> {
    fixture: &'a F,
    cluster: ClusterName,
    a: Arc<dyn Coordinator>,
    b: Arc<dyn Coordinator>,
}

/// Checks one promise.
pub async fn check<'a, F: CoordinatorFixture>(fixture: &'a F, promise: impl AsyncFnOnce(&Harness<'a, F>)) {
    let cluster = format!("contract-{:08x}", RandomState::new().hash_one(()) as u32).into();
    let (a, b) = (fixture.connect(&cluster), fixture.connect(&cluster));
    promise(&Harness { fixture, cluster, a, b }).await;
}

/// What a host of this name says of itself.
pub fn host(name: &str) -> HostRecord {
    HostRecord {
        id: name.into(),
        url: format!("http://{name}.invalid:7370"),
        machine: Some(format!("hosts-{name}")),
        version: "1.2.3".into(),
        policies: [("drain".into(), "abc".into())].into(),
        ..HostRecord::default()
    }
}

fn leader(name: &str, epoch: Epoch) -> Leader {
    let host = host(name);
    Leader { host: host.id, url: host.url, machine: host.machine, epoch }
}

/// Campaigns for a lease that must be free.
pub async fn win(coordinator: &dyn Coordinator, name: &str, ttl: Duration) -> Lease {
    match coordinator.campaign(&host(name), ttl).await.unwrap() {
        Campaign::Won(lease) => lease,
        Campaign::Held(holder) => panic!("{name} lost to {holder:?}"),
    }
}

async fn value(coordinator: &dyn Coordinator, key: &str) -> Option<String> {
    coordinator.get(key).await.unwrap().map(|record| record.value)
}

async fn host_names(coordinator: &dyn Coordinator) -> Vec<String> {
    let mut names: Vec<_> = coordinator.hosts().await.unwrap().iter().map(|it| it.id.to_string()).collect();
    names.sort();
    names
}

#[track_caller]
fn assert_conflict<T: std::fmt::Debug>(answer: Result<T, StoreError>) {
    assert!(matches!(answer, Err(StoreError::Conflict(_))), "{answer:?}");
}

pub async fn the_winner_is_published_and_holds_others_off(harness: &Harness<'_, impl CoordinatorFixture>) {
    assert_eq!(harness.b.leader().await, Ok(None));
    let lease = win(&*harness.a, "a", LONG).await;
    assert!(lease.ttl >= LONG);
    assert_eq!(harness.b.leader().await, Ok(Some(leader("a", lease.epoch))));
    assert_eq!(harness.b.campaign(&host("b"), LONG).await, Ok(Campaign::Held(leader("a", lease.epoch))));
    assert_eq!(harness.a.renew(lease.epoch).await, Ok(()));
}

pub async fn hosts_that_race_elect_one_leader(harness: &Harness<'_, impl CoordinatorFixture>) {
    let clients: Vec<_> = (0..6).map(|_| harness.fixture.connect(&harness.cluster)).collect();
    for _ in 0..3 {
        let campaigns = clients.iter().enumerate().map(async |(index, client)| {
            match client.campaign(&host(&format!("h{index}")), LONG).await.unwrap() {
                Campaign::Won(lease) => Some((client, lease.epoch)),
                Campaign::Held(_) => None,
            }
        });
        let winners: Vec<_> = join_all(campaigns).await.into_iter().flatten().collect();
        assert_eq!(winners.len(), 1);
        winners[0].0.resign(winners[0].1).await.unwrap();
    }
}

pub async fn each_lease_has_a_higher_epoch(harness: &Harness<'_, impl CoordinatorFixture>) {
    let first = win(&*harness.a, "a", LONG).await.epoch;
    let second = win(&*harness.a, "a", LONG).await.epoch;
    assert_eq!(harness.a.renew(first).await, Err(StoreError::Fenced));
    harness.a.resign(second).await.unwrap();
    let third = win(&*harness.fixture.connect(&harness.cluster), "b", LONG).await.epoch;
    assert!(Epoch(0) < first && first < second && second < third, "{first} {second} {third}");
}

pub async fn resigning_frees_the_lease_at_once(harness: &Harness<'_, impl CoordinatorFixture>) {
    let epoch = win(&*harness.a, "a", LONG).await.epoch;
    for _ in 0..2 {
        harness.a.resign(epoch).await.unwrap();
    }
    assert_eq!(harness.b.leader().await, Ok(None));
    assert_eq!(harness.a.renew(epoch).await, Err(StoreError::Fenced));
    assert_eq!(harness.a.put(KEY, "1", None, epoch).await, Err(StoreError::Fenced));
    win(&*harness.b, "b", LONG).await;
}

pub async fn a_stale_resignation_ends_nothing(harness: &Harness<'_, impl CoordinatorFixture>) {
    let old = win(&*harness.a, "a", LONG).await.epoch;
    let new = win(&*harness.a, "a", LONG).await.epoch;
    harness.a.resign(old).await.unwrap();
    assert_eq!(harness.b.leader().await, Ok(Some(leader("a", new))));
    harness.a.resign(new).await.unwrap();
    let newest = win(&*harness.b, "b", LONG).await.epoch;
    harness.a.resign(new).await.unwrap();
    assert_eq!(harness.a.leader().await, Ok(Some(leader("b", newest))));
}

pub async fn renewals_keep_the_lease_past_its_ttl(harness: &Harness<'_, impl CoordinatorFixture>) {
    let lease = win(&*harness.a, "a", MEDIUM).await;
    let won = harness.fixture.now();
    while harness.fixture.now() - won < lease.ttl + SHORT {
        harness.a.renew(lease.epoch).await.unwrap();
        assert_eq!(harness.b.campaign(&host("b"), LONG).await, Ok(Campaign::Held(leader("a", lease.epoch))));
        harness.fixture.sleep(STEP * 5).await;
    }
}

pub async fn a_lease_runs_out_but_not_early(harness: &Harness<'_, impl CoordinatorFixture>) {
    let sent = harness.fixture.now();
    let old = win(&*harness.a, "a", SHORT).await;
    let new = eventually(harness.fixture, "b to win", async || {
        match harness.b.campaign(&host("b"), LONG).await.unwrap() {
            Campaign::Won(lease) => Some(lease),
            Campaign::Held(_) => None,
        }
    })
    .await;
    assert!(harness.fixture.now() - sent >= old.ttl);
    assert!(new.epoch > old.epoch);
    assert_eq!(harness.a.renew(old.epoch).await, Err(StoreError::Fenced));
    assert_eq!(harness.a.leader().await, Ok(Some(leader("b", new.epoch))));
}

pub async fn a_lease_that_ran_out_is_over_for_its_holder(harness: &Harness<'_, impl CoordinatorFixture>) {
    let epoch = win(&*harness.a, "a", SHORT).await.epoch;
    for client in [&harness.a, &harness.b] {
        let is_over = async || client.leader().await.unwrap().is_none().then_some(());
        eventually(harness.fixture, "the lease to run out", is_over).await;
    }
    assert_eq!(harness.a.put(KEY, "1", None, epoch).await, Err(StoreError::Fenced));
    assert_eq!(harness.a.renew(epoch).await, Err(StoreError::Fenced));
    assert_eq!(harness.b.leader().await, Ok(None));
}

pub async fn changes_of_the_lease_tick(harness: &Harness<'_, impl CoordinatorFixture>) {
    let mut changes = harness.b.lease_changes();
    // Like a follower, it looks at the lease only after a tick.
    let wait_to_see = async |changes: &mut _, expected: Option<Leader>| {
        eventually(harness.fixture, "a tick", async || {
            next_soon(harness.fixture, changes).await?;
            (harness.b.leader().await.unwrap() == expected).then_some(())
        })
        .await;
    };
    settle(harness.fixture, &mut changes).await;
    let epoch = win(&*harness.a, "a", LONG).await.epoch;
    wait_to_see(&mut changes, Some(leader("a", epoch))).await;
    settle(harness.fixture, &mut changes).await;
    harness.a.resign(epoch).await.unwrap();
    wait_to_see(&mut changes, None).await;
    settle(harness.fixture, &mut changes).await;
    win(&*harness.a, "a", SHORT).await;
    wait_to_see(&mut changes, None).await;
}

pub async fn hosts_are_listed_until_they_leave(harness: &Harness<'_, impl CoordinatorFixture>) {
    assert_eq!(harness.a.hosts().await, Ok(Vec::new()));
    harness.a.register(&host("a"), LONG).await.unwrap();
    harness.b.register(&host("b"), LONG).await.unwrap();
    assert_eq!(host_names(&*harness.a).await, ["a", "b"]);
    let with_problem = HostRecord { problem: Some("its token is refused".into()), ..host("a") };
    harness.a.register(&with_problem, LONG).await.unwrap();
    for _ in 0..2 {
        harness.b.deregister(&"b".into()).await.unwrap();
    }
    assert_eq!(harness.b.hosts().await, Ok(vec![with_problem]));
}

pub async fn a_registration_runs_out_unless_it_is_repeated(harness: &Harness<'_, impl CoordinatorFixture>) {
    harness.b.register(&host("b"), MEDIUM).await.unwrap();
    let sent = harness.fixture.now();
    harness.a.register(&host("a"), MEDIUM).await.unwrap();
    eventually(harness.fixture, "a's registration to run out", async || {
        let names = host_names(&*harness.b).await;
        assert!(names.contains(&"b".to_owned()));
        harness.b.register(&host("b"), MEDIUM).await.unwrap();
        (names == ["b"]).then_some(())
    })
    .await;
    assert!(harness.fixture.now() - sent >= MEDIUM);
    harness.a.register(&host("a"), LONG).await.unwrap();
    assert!(host_names(&*harness.b).await.contains(&"a".to_owned()));
}

pub async fn a_write_needs_the_expected_version(harness: &Harness<'_, impl CoordinatorFixture>) {
    let epoch = win(&*harness.a, "a", LONG).await.epoch;
    assert_eq!(harness.b.get(KEY).await, Ok(None));
    let first = harness.a.put(KEY, "1", None, epoch).await.unwrap();
    assert_conflict(harness.a.put(KEY, "2", None, epoch).await);
    let version = harness.a.put(KEY, "3", Some(&first), epoch).await.unwrap();
    assert_conflict(harness.a.put(KEY, "4", Some(&first), epoch).await);
    assert_conflict(harness.a.put("groups/web/absent", "5", Some(&version), epoch).await);
    let record = Record { key: KEY.into(), value: "3".into(), version };
    assert_eq!(harness.b.get(KEY).await, Ok(Some(record.clone())));
    assert_eq!(harness.b.list("").await, Ok(vec![record.clone()]));

    harness.a.resign(epoch).await.unwrap();
    let epoch = win(&*harness.b, "b", LONG).await.epoch;
    harness.b.put(KEY, "6", Some(&record.version), epoch).await.unwrap();
    assert_eq!(value(&*harness.a, KEY).await.as_deref(), Some("6"));
}

pub async fn a_version_is_never_used_again(harness: &Harness<'_, impl CoordinatorFixture>) {
    let mut seen = Vec::new();
    for round in 0..4 {
        let (name, client) = if round < 2 { ("a", &harness.a) } else { ("b", &harness.b) };
        let epoch = win(&**client, name, LONG).await.epoch;
        for _ in 0..2 {
            let made = client.put(KEY, "1", None, epoch).await.unwrap();
            let rewritten = client.put(KEY, "1", Some(&made), epoch).await.unwrap();
            client.delete(KEY, &rewritten, epoch).await.unwrap();
            for version in [made, rewritten] {
                assert!(!seen.contains(&version), "{version:?} is among {seen:?}");
                seen.push(version);
            }
        }
        client.resign(epoch).await.unwrap();
    }
}

pub async fn writers_that_race_have_one_winner(harness: &Harness<'_, impl CoordinatorFixture>) {
    let epoch = win(&*harness.a, "a", LONG).await.epoch;
    let mut version = None;
    for _ in 0..3 {
        let writes = (0..6).map(async |writer: u32| {
            let text = writer.to_string();
            match harness.a.put(KEY, &text, version.as_ref(), epoch).await {
                Err(StoreError::Conflict(_)) => None,
                written => Some(Record { key: KEY.into(), value: text, version: written.unwrap() }),
            }
        });
        let winners: Vec<_> = join_all(writes).await.into_iter().flatten().collect();
        assert_eq!(harness.b.list("").await.unwrap(), winners);
        assert_eq!(winners.len(), 1);
        version = Some(winners[0].version.clone());
    }
}

pub async fn a_delete_needs_the_expected_version(harness: &Harness<'_, impl CoordinatorFixture>) {
    let epoch = win(&*harness.a, "a", LONG).await.epoch;
    let first = harness.a.put(KEY, "1", None, epoch).await.unwrap();
    let second = harness.a.put(KEY, "2", Some(&first), epoch).await.unwrap();
    assert_conflict(harness.a.delete(KEY, &first, epoch).await);
    assert_eq!(value(&*harness.b, KEY).await.as_deref(), Some("2"));
    for _ in 0..2 {
        harness.a.delete(KEY, &second, epoch).await.unwrap();
    }
    assert_eq!(harness.b.list("").await, Ok(Vec::new()));
    assert_conflict(harness.a.put(KEY, "3", Some(&second), epoch).await);
}

pub async fn a_deposed_leader_writes_nothing(harness: &Harness<'_, impl CoordinatorFixture>) {
    let old = win(&*harness.a, "a", LONG).await.epoch;
    let version = harness.a.put(KEY, "1", None, old).await.unwrap();
    harness.a.resign(old).await.unwrap();
    win(&*harness.b, "b", LONG).await;
    assert_eq!(harness.a.put(KEY, "2", Some(&version), old).await, Err(StoreError::Fenced));
    assert_eq!(harness.a.put(KEY, "2", None, old).await, Err(StoreError::Fenced));
    assert_eq!(harness.a.put("groups/db/spec", "2", None, old).await, Err(StoreError::Fenced));
    assert_eq!(harness.a.delete(KEY, &version, old).await, Err(StoreError::Fenced));
    assert_eq!(harness.b.list("").await, Ok(vec![Record { key: KEY.into(), value: "1".into(), version }]));
}

pub async fn records_are_listed_by_prefix_in_order(harness: &Harness<'_, impl CoordinatorFixture>) {
    let epoch = win(&*harness.a, "a", LONG).await.epoch;
    harness.a.register(&host("a"), LONG).await.unwrap();
    let long = format!("m/{0}/machines/{0}-01234567", "x".repeat(32));
    let keys = ["g/Web/a", "g/web-2/a", "g/web/10", "g/web/9", "g/web_/a", "hosts", "leader", &long];
    for key in keys.iter().rev() {
        harness.a.put(key, &format!("{key:?}"), None, epoch).await.unwrap();
    }
    for prefix in ["", "g/", "g/web", "g/web/", "g/web/1", "leader", "none/"] {
        let listed = harness.b.list(prefix).await.unwrap();
        let expected: Vec<_> = keys.iter().copied().filter(|key| key.starts_with(prefix)).collect();
        assert_eq!(listed.iter().map(|record| record.key.as_str()).collect::<Vec<_>>(), expected);
        assert!(listed.iter().all(|record| record.value == format!("{:?}", record.key)));
    }
}

pub async fn the_largest_record_is_kept_exactly(harness: &Harness<'_, impl CoordinatorFixture>) {
    let epoch = win(&*harness.a, "a", LONG).await.epoch;
    let opening = "{ \"z\": 1.0,\n \"a\": \"é\\\"";
    let text = format!("{opening}{}\"}}\n", "x".repeat(MAX_RECORD_SIZE - opening.len() - 3));
    // Together they are more than one gRPC message holds by default.
    for index in 0..6 {
        harness.a.put(&format!("large/{index}"), &text, None, epoch).await.unwrap();
    }
    let listed = harness.b.list("large/").await.unwrap();
    assert_eq!(listed.iter().filter(|record| record.value == text).count(), 6);
}

pub async fn clusters_are_separate(harness: &Harness<'_, impl CoordinatorFixture>) {
    // One name begins with the other, which catches matching by prefix.
    let other = harness.fixture.connect(&format!("{}-2", harness.cluster).into());
    let epoch = win(&*other, "b", LONG).await.epoch;
    other.put(KEY, "1", None, epoch).await.unwrap();
    other.register(&host("b"), LONG).await.unwrap();
    assert_eq!(harness.a.leader().await, Ok(None));
    assert_eq!(harness.a.hosts().await, Ok(Vec::new()));
    assert_eq!(harness.a.list("").await, Ok(Vec::new()));
    win(&*harness.a, "a", LONG).await;
}
