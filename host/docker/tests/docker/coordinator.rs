use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use reeve_contracts::coordinator::{host, win};
use reeve_contracts::{Clock, CoordinatorFixture};
use reeve_docker::{Engine, SwarmCoordinator};
use reeve_model::ids::ClusterName;
use reeve_model::ports::coordinator::{Campaign, Coordinator, StoreError};
use reeve_support::docker::Dockerd;

use crate::{Managers, assert_fails, eventually, managers};

const LONG: Duration = Duration::from_secs(600);

fn connect(engine: &Dockerd, cluster: &str) -> SwarmCoordinator {
    SwarmCoordinator::new(Engine::at(engine.host()), cluster.into())
}

fn configs(engine: &Dockerd, prefix: &str) -> Vec<String> {
    let names = engine.docker(&["config", "ls", "--format={{.Name}}", &format!("--filter=name={prefix}")]);
    names.lines().map(Into::into).collect()
}

impl Clock for &Managers {}

impl CoordinatorFixture for &Managers {
    fn connect(&self, cluster: &ClusterName) -> Arc<dyn Coordinator> {
        Arc::new(connect(&self.follower, cluster.as_str()))
    }
}

mod contract {
    reeve_contracts::coordinator_contract!(crate::managers());
}

#[tokio::test]
async fn the_leader_shows_in_a_config_and_the_swarms_settings_stay() {
    let Some(Managers { swarm, follower }) = managers() else { return };
    let settings = || swarm.manager.docker(&["info", "--format", "{{json .Swarm.Cluster.Spec}}"]);
    let (before, coordinator) = (settings(), connect(follower, "shown"));
    let epoch = win(&coordinator, "a", LONG).await.epoch;
    coordinator.register(&host("a"), LONG).await.unwrap();
    let version = coordinator.put("key", "1", None, epoch).await.unwrap();
    coordinator.delete("key", &version, epoch).await.unwrap();
    let url =
        || swarm.manager.inspect("config", "reeve.shown.lease")["Spec"]["Labels"]["reeve.leader.url"].clone();
    assert_eq!(url(), host("a").url);
    coordinator.resign(epoch).await.unwrap();
    assert!(url().is_null());
    assert_eq!(configs(follower, "reeve.shown.key"), [""; 0]);
    assert!(
        before.contains(r#""AutoLockManagers":true"#) && before.contains(r#"RetentionLimit":7"#),
        "{before}"
    );
    assert_eq!(settings(), before);
}

#[tokio::test]
async fn a_new_host_never_names_a_lease_that_ran_out_before_it_came() {
    let Some(Managers { follower, .. }) = managers() else { return };
    let (old, ttl) = (connect(follower, "late"), Duration::from_secs(2));
    old.register(&host("a"), ttl).await.unwrap();
    win(&old, "a", ttl).await;
    eventually("the lease to run out", async || old.leader().await.unwrap().is_none().then_some(())).await;
    let new = connect(follower, "late");
    assert_eq!((new.leader().await, new.hosts().await), (Ok(None), Ok(Vec::new())));
    eventually("the registration to be removed", async || {
        new.hosts().await.unwrap();
        configs(follower, "reeve.late.host").is_empty().then_some(())
    })
    .await;
}

#[tokio::test]
async fn epochs_rise_even_after_the_lease_was_removed_by_hand() {
    let Some(Managers { follower, .. }) = managers() else { return };
    let coordinator = connect(follower, "removed");
    win(&coordinator, "a", LONG).await;
    let old = win(&coordinator, "a", LONG).await.epoch;
    follower.docker(&["config", "rm", "reeve.removed.lease"]);
    assert_eq!(coordinator.renew(old).await, Err(StoreError::Fenced));
    assert!(win(&coordinator, "b", LONG).await.epoch > old);
}

#[tokio::test]
async fn a_half_done_delete_counts_and_damage_is_left_as_it_is() {
    let Some(Managers { follower, .. }) = managers() else { return };
    let coordinator = connect(follower, "damaged");
    let epoch = win(&coordinator, "a", LONG).await.epoch;
    coordinator.put("key", "1", None, epoch).await.unwrap();
    let replace = |name: &str, label| {
        follower.docker(&["config", "rm", name]);
        follower.docker(&[
            "config",
            "create",
            "--label",
            label,
            name,
            concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"),
        ])
    };
    let name = configs(follower, "reeve.damaged.key").remove(0);

    replace(&name, "reeve.deleted=key");
    assert_eq!((coordinator.get("key").await, coordinator.list("").await), (Ok(None), Ok(Vec::new())));
    coordinator.put("key", "2", None, epoch).await.unwrap();

    let damaged = replace(&name, "other=1");
    assert_fails!(coordinator.list("").await, StoreError::Damaged(_), &name);
    assert_fails!(coordinator.put("key", "3", None, epoch).await, StoreError::Damaged(_), &name);
    assert_eq!(follower.inspect("config", &damaged)["Spec"]["Labels"], serde_json::json!({"other": "1"}));

    replace("reeve.damaged.lease", "reeve.epoch=many");
    assert_fails!(coordinator.campaign(&host("a"), LONG).await, StoreError::Damaged(_), "reeve.epoch");
}

#[tokio::test]
async fn the_longest_cluster_names_and_those_that_differ_in_case_are_separate() {
    let Some(Managers { follower, .. }) = managers() else { return };
    for (name, cluster) in [("a", "x".repeat(32)), ("b", "X".repeat(32))] {
        let coordinator = connect(follower, &cluster);
        let epoch = win(&coordinator, name, LONG).await.epoch;
        coordinator.register(&host(name), LONG).await.unwrap();
        coordinator.put(&["segment"; 16].join("/"), "1", None, epoch).await.unwrap();
        assert_eq!(coordinator.hosts().await, Ok(vec![host(name)]));
    }
}

/// Prints how long a follower takes, with `--nocapture`. Only the lower bound holds on a busy machine.
#[tokio::test]
async fn a_follower_that_acts_only_on_ticks_takes_over() {
    let Some(Managers { swarm, follower }) = managers() else { return };
    let (a, b, ttl) = (connect(&swarm.manager, "ticks"), connect(follower, "ticks"), Duration::from_secs(5));
    let take_over = async |coordinator: &SwarmCoordinator, name| {
        let mut ticks = coordinator.lease_changes();
        loop {
            tokio::time::timeout(reeve_support::TIMEOUT, ticks.next()).await.unwrap();
            if let Campaign::Won(lease) = coordinator.campaign(&host(name), LONG).await.unwrap() {
                return (lease.epoch, Instant::now());
            }
        }
    };
    let epoch = win(&a, "a", ttl).await.epoch;
    let ((epoch, won), renewed) = tokio::join!(take_over(&b, "b"), in_a_second(a.renew(epoch)));
    assert!(won - renewed >= ttl);
    let ((_, won_back), resigned) = tokio::join!(take_over(&a, "a"), in_a_second(b.resign(epoch)));
    assert!(won_back > resigned);
    println!("{:?} after the last renewal, {:?} after a resignation", won - renewed, won_back - resigned);
}

/// Makes a call once the follower has been watching for a while, and tells when it was sent.
async fn in_a_second(call: impl Future<Output = Result<(), StoreError>>) -> Instant {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let sent = Instant::now();
    call.await.map(|()| sent).unwrap()
}
