//! Members that die or freeze, and history that is compacted.

use std::time::Duration;

use futures::StreamExt;
use reeve_contracts::coordinator::win;
use reeve_etcd::EtcdOptions;
use reeve_model::ports::coordinator::{Coordinator, StoreError};
use reeve_support::TIMEOUT;
use reeve_support::etcd::EtcdSetup;
use tokio::time::timeout;

use crate::{LONG, connect, options, persist, revision, start};

const THREE: EtcdSetup = EtcdSetup { members: 3, tls: false, auth: false, synced: false };

#[tokio::test]
async fn a_frozen_or_dead_member_fails_no_call() {
    let Some(mut etcd) = start(THREE) else { return };
    let follower = (etcd.raft_leader() + 1) % 3;
    let mut endpoints = etcd.endpoints();
    endpoints.rotate_left(follower);
    let follower_first = || connect(EtcdOptions { endpoints: endpoints.clone(), ..EtcdOptions::default() });
    let (leader, watcher) = (follower_first(), follower_first());
    let epoch = win(&leader, "a", LONG).await.epoch;
    let mut changes = watcher.lease_changes();
    changes.next().await;

    etcd.freeze(follower);
    leader.renew(epoch).await.unwrap();
    follower_first().put("frozen", "1", None, epoch).await.unwrap();
    etcd.kill(follower);
    follower_first().put("dead", "1", None, epoch).await.unwrap();
    leader.resign(epoch).await.unwrap();
    timeout(TIMEOUT, changes.next()).await.unwrap();
}

#[tokio::test]
async fn the_lease_and_records_outlast_the_loss_of_etcds_leader_and_of_quorum() {
    let Some(mut etcd) = start(THREE) else { return };
    let coordinator = connect(options(&etcd));
    let epoch = win(&coordinator, "a", LONG).await.epoch;
    let version = coordinator.put("record", "1", None, epoch).await.unwrap();

    let first = etcd.raft_leader();
    etcd.kill(first);
    persist(async || coordinator.renew(epoch).await).await.unwrap();
    let second = etcd.raft_leader();
    etcd.kill(second);
    let Err(StoreError::Unavailable(why)) = coordinator.list("").await else { panic!("read without quorum") };
    assert!(etcd.endpoints().iter().all(|endpoint| why.contains(endpoint)), "{why}");
    assert!(why.contains("Connection refused"), "{why}");
    assert!(matches!(coordinator.renew(epoch).await, Err(StoreError::Unavailable(_))));

    etcd.restart(first);
    etcd.restart(second);
    etcd.wait_until_healthy();
    persist(async || coordinator.renew(epoch).await).await.unwrap();
    coordinator.put("record", "2", Some(&version), epoch).await.unwrap();
}

#[tokio::test]
async fn changes_tick_after_a_compaction_and_a_restart() {
    let Some(mut etcd) = start(EtcdSetup::default()) else { return };
    let (leader, mut changes) = (connect(options(&etcd)), connect(options(&etcd)).lease_changes());
    let epoch = win(&leader, "a", LONG).await.epoch;
    changes.next().await;
    assert!(timeout(Duration::from_millis(300), changes.next()).await.is_err());
    etcd.restart(0);
    etcd.wait_until_healthy();
    persist(async || leader.resign(epoch).await).await.unwrap();
    etcd.etcdctl(&["put", "other", "1"]);
    etcd.etcdctl(&["compact", &revision(&etcd)]);
    timeout(TIMEOUT, changes.next()).await.unwrap();
}
