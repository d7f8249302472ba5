//! etcd restored from a snapshot, and leases that a released host wrote.

use std::time::Duration;

use reeve_contracts::coordinator::{host, win};
use reeve_etcd::{EtcdCoordinator, EtcdOptions};
use reeve_model::ids::Epoch;
use reeve_model::ports::coordinator::{Campaign, Coordinator, StoreError};
use reeve_support::etcd::EtcdSetup;
use reeve_support::eventually;

use crate::{LONG, connect, options, persist, start};

const SHORT: Duration = Duration::from_secs(2);

/// Leads twenty times over, and gives the last epoch.
async fn lead_often(coordinator: &EtcdCoordinator) -> Epoch {
    for _ in 0..19 {
        win(coordinator, "a", LONG).await;
    }
    win(coordinator, "a", LONG).await.epoch
}

#[tokio::test]
async fn the_epoch_does_not_fall_with_a_snapshot_even_if_the_host_restarts() {
    let Some(mut etcd) = start(EtcdSetup::default()) else { return };
    let dir = tempfile::tempdir().unwrap();
    let options = EtcdOptions { epoch_file: Some(dir.path().join("epoch")), ..options(&etcd) };
    let before = connect(options.clone());
    win(&before, "a", SHORT).await;
    etcd.save_snapshot();
    let highest = lead_often(&before).await;
    etcd.restore_snapshot();

    assert_eq!(persist(async || before.renew(highest).await).await, Err(StoreError::Fenced));
    let restarted = connect(options);
    assert_eq!(restarted.leader().await, Ok(None), "the snapshot's lease is not shown");
    let won =
        eventually("the old lease to run out", async || match restarted.campaign(&host("b"), LONG).await {
            Ok(Campaign::Won(lease)) => Some(lease.epoch),
            _ => None,
        });
    assert!(won.await > highest);
}

#[tokio::test]
async fn a_new_host_that_wins_first_after_a_snapshot_is_fenced_and_starts_again_above() {
    let Some(mut etcd) = start(EtcdSetup::default()) else { return };
    etcd.save_snapshot();
    let old = connect(options(&etcd));
    let highest = lead_often(&old).await;
    etcd.restore_snapshot();

    let new = connect(options(&etcd));
    let low = win(&new, "b", LONG).await.epoch;
    assert!(low < highest);
    assert!(matches!(persist(async || old.campaign(&host("a"), LONG).await).await, Ok(Campaign::Held(_))));
    assert_eq!(new.put("record", "1", None, low).await, Err(StoreError::Fenced));
    assert!(win(&new, "b", LONG).await.epoch > highest);
}

#[tokio::test]
async fn a_lease_without_an_epoch_has_that_of_its_revision_and_fences_the_one_before() {
    let Some(etcd) = start(EtcdSetup::default()) else { return };
    let coordinator = connect(options(&etcd));
    let own = win(&coordinator, "a", LONG).await.epoch;
    let lease = format!("--lease={}", etcd.etcdctl(&["lease", "grant", "600"]).split(' ').nth(1).unwrap());
    etcd.etcdctl(&[
        "put",
        &lease,
        "/reeve/default/lease",
        r#"{"host":"old","machine":null,"url":"http://old"}"#,
    ]);
    let released = coordinator.leader().await.unwrap().unwrap().epoch;
    assert!(released > own);
    assert_eq!(coordinator.put("record", "1", None, own).await, Err(StoreError::Fenced));
    etcd.etcdctl(&["del", "/reeve/default/lease"]);
    assert!(win(&connect(options(&etcd)), "b", LONG).await.epoch > released);
}
