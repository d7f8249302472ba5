//! The etcd coordinator, against real etcd servers.

mod access;
mod faults;
mod snapshots;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use reeve_contracts::coordinator::{host, win};
use reeve_contracts::{Clock, CoordinatorFixture};
use reeve_etcd::{EtcdCoordinator, EtcdOptions};
use reeve_model::ids::{ClusterName, Epoch};
use reeve_model::ports::coordinator::{Coordinator, StoreError};
use reeve_support::etcd::{Etcd, EtcdSetup};
use reeve_support::{TIMEOUT, require};

const LONG: Duration = Duration::from_secs(600);

struct Service(Etcd);

impl Clock for Service {}

impl CoordinatorFixture for Service {
    fn connect(&self, cluster: &ClusterName) -> Arc<dyn Coordinator> {
        Arc::new(EtcdCoordinator::new(options(&self.0), cluster).unwrap())
    }
}

reeve_contracts::coordinator_contract!(start(EtcdSetup::default()).map(Service));

fn start(setup: EtcdSetup) -> Option<Etcd> {
    require(Etcd::NEEDS).then(|| Etcd::start_with(setup))
}

fn options(etcd: &Etcd) -> EtcdOptions {
    EtcdOptions { endpoints: etcd.endpoints(), ..EtcdOptions::default() }
}

fn connect(options: EtcdOptions) -> EtcdCoordinator {
    EtcdCoordinator::new(options, &"default".into()).unwrap()
}

fn revision(etcd: &Etcd) -> String {
    let reply: serde_json::Value =
        serde_json::from_str(&etcd.etcdctl(&["get", "any", "--write-out=json"])).unwrap();
    reply["header"]["revision"].as_u64().unwrap().to_string()
}

/// Repeats a call for as long as etcd is unavailable.
async fn persist<T>(mut call: impl AsyncFnMut() -> Result<T, StoreError>) -> Result<T, StoreError> {
    let start = Instant::now();
    loop {
        match call().await {
            Err(StoreError::Unavailable(why)) => assert!(start.elapsed() < TIMEOUT, "{why}"),
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn the_leaders_url_can_be_read_with_etcdctl_while_it_leads() {
    let Some(etcd) = start(EtcdSetup::default()) else { return };
    let url = || etcd.etcdctl(&["get", "/reeve/default/leader", "--print-value-only"]);
    let leader = connect(options(&etcd));
    let epoch = win(&leader, "a", LONG).await.epoch;
    assert_eq!(url(), host("a").url);
    leader.resign(epoch).await.unwrap();
    assert_eq!(url(), "");
    assert_eq!(win(&leader, "a", Duration::from_millis(500)).await.ttl, Duration::from_secs(2));
    reeve_support::wait_until("the URL to go with the lease", || url().is_empty());
}

#[tokio::test]
async fn an_idle_cluster_makes_no_revisions() {
    let Some(etcd) = start(EtcdSetup::default()) else { return };
    let coordinator = connect(options(&etcd));
    let epoch = win(&coordinator, "a", LONG).await.epoch;
    coordinator.register(&host("a"), LONG).await.unwrap();
    let before = revision(&etcd);
    coordinator.renew(epoch).await.unwrap();
    coordinator.register(&host("a"), LONG).await.unwrap();
    coordinator.campaign(&host("b"), LONG).await.unwrap();
    assert_eq!(revision(&etcd), before);
}

#[tokio::test]
async fn a_listing_spans_pages() {
    let Some(etcd) = start(EtcdSetup::default()) else { return };
    let store = connect(options(&etcd));
    let epoch = win(&store, "a", LONG).await.epoch;
    let keys: Vec<_> = (0..300).map(|index| format!("machines/{index:03}")).collect();
    for batch in keys.chunks(20) {
        join_all(batch.iter().map(async |key| store.put(key, "1", None, epoch).await.unwrap())).await;
    }
    let listed = store.list("machines/").await.unwrap();
    assert_eq!(listed.into_iter().map(|record| record.key).collect::<Vec<_>>(), keys);
}

#[tokio::test]
async fn nobody_writes_without_a_lease_or_takes_a_damaged_one() {
    let Some(etcd) = start(EtcdSetup::default()) else { return };
    let coordinator = connect(options(&etcd));
    assert_eq!(coordinator.put("record", "1", None, Epoch(0)).await, Err(StoreError::Fenced));
    let epoch = win(&coordinator, "a", LONG).await.epoch;
    etcd.etcdctl(&["put", "/reeve/default/lease", "garbage"]);
    assert_eq!(coordinator.renew(epoch).await, Err(StoreError::Fenced));
    let answer = coordinator.campaign(&host("a"), LONG).await;
    assert!(
        matches!(&answer, Err(StoreError::Damaged(why)) if why.contains("/reeve/default/lease")),
        "{answer:?}"
    );
}
