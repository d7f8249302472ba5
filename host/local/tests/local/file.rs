//! The file coordinator.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use reeve_contracts::coordinator::{host, win};
use reeve_contracts::{Clock, CoordinatorFixture};
use reeve_local::FileCoordinator;
use reeve_model::ids::{ClusterName, Epoch};
use reeve_model::ports::coordinator::{Campaign, Coordinator, StoreError};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::eventually;
use crate::other_host::{self, OtherHost};

const LONG: Duration = Duration::from_secs(600);

struct StateDir(TempDir);

impl StateDir {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn open(&self) -> FileCoordinator {
        open(self.0.path())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("clusters/default").join(name)
    }
}

fn open(state_dir: &Path) -> FileCoordinator {
    FileCoordinator::open(state_dir, &"default".into()).unwrap()
}

impl Clock for StateDir {}

impl CoordinatorFixture for StateDir {
    fn connect(&self, cluster: &ClusterName) -> Arc<dyn Coordinator> {
        Arc::new(FileCoordinator::open(self.0.path(), cluster).unwrap())
    }
}

reeve_contracts::coordinator_contract!(Some(StateDir::new()));

async fn win_in_time(coordinator: &FileCoordinator) -> Epoch {
    eventually("the lease", async || match coordinator.campaign(&host("b"), LONG).await.unwrap() {
        Campaign::Won(lease) => Some(lease.epoch),
        Campaign::Held(_) => None,
    })
    .await
}

#[tokio::test]
async fn a_leader_frozen_in_mid_write_holds_nobody_up_and_changes_nothing() {
    if let Some(state_dir) = other_host::role() {
        let leader = open(&state_dir);
        let epoch = win(&leader, "a", Duration::from_millis(700)).await.epoch;
        other_host::ready();
        // It creates and deletes, which a successor's stamp on the record could not shut out.
        let writers = (0..4).map(async |writer| -> Result<(), StoreError> {
            loop {
                let key = format!("record{writer}");
                let version = leader.put(&key, "1", None, epoch).await?;
                leader.delete(&key, &version, epoch).await?;
                leader.renew(epoch).await?;
            }
        });
        return assert_eq!(join_all(writers).await, vec![Err(StoreError::Fenced); 4]);
    }
    for round in 0..8 {
        let state = StateDir::new();
        let test = "file::a_leader_frozen_in_mid_write_holds_nobody_up_and_changes_nothing";
        let mut old = OtherHost::start(test, state.0.path());
        tokio::time::sleep(Duration::from_millis(7 * round)).await;
        old.signal(Signal::STOP);
        let successor = state.open();
        let epoch = win_in_time(&successor).await;
        successor.put("other", "2", None, epoch).await.unwrap();
        let before = successor.list("").await.unwrap();
        old.signal(Signal::CONT);
        assert!(old.succeeded());
        assert_eq!(successor.list("").await.unwrap(), before);
        assert_eq!(fs::read_to_string(state.path("leader")).unwrap().trim(), host("b").url);
    }
}

#[tokio::test]
async fn a_killed_leader_is_succeeded_before_its_lease_runs_out() {
    if let Some(state_dir) = other_host::role() {
        let leader = open(&state_dir);
        win(&leader, "a", LONG).await;
        other_host::ready();
        return tokio::time::sleep(LONG).await;
    }
    let state = StateDir::new();
    let old =
        OtherHost::start("file::a_killed_leader_is_succeeded_before_its_lease_runs_out", state.0.path());
    let successor = state.open();
    assert!(matches!(successor.campaign(&host("b"), LONG).await, Ok(Campaign::Held(_))));
    drop(old);
    assert_eq!(win_in_time(&successor).await, Epoch(2));
}

#[tokio::test]
async fn a_resignation_ticks_without_waiting_for_the_next_look() {
    let state = StateDir::new();
    let (leader, mut changes) = (state.open(), state.open().lease_changes());
    let mut quickest = Duration::MAX;
    for _ in 0..20 {
        let epoch = win(&leader, "a", LONG).await.epoch;
        changes.next().await;
        let resign = async {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let sent = Instant::now();
            leader.resign(epoch).await.unwrap();
            sent
        };
        let (_, sent) = tokio::join!(changes.next(), resign);
        quickest = quickest.min(sent.elapsed());
    }
    assert!(quickest < Duration::from_millis(50), "{quickest:?}");
}

#[tokio::test]
async fn the_leaders_url_can_be_read_only_while_it_leads() {
    let state = StateDir::new();
    let (leader, url) = (state.open(), || fs::read_to_string(state.path("leader")).ok());
    let epoch = win(&leader, "a", LONG).await.epoch;
    assert_eq!(url().unwrap(), "http://a.invalid:7370\n");
    leader.resign(epoch).await.unwrap();
    assert_eq!(url(), None);
    win(&leader, "a", Duration::from_millis(100)).await;
    eventually("the lease to run out", async || leader.leader().await.unwrap().is_none().then_some(())).await;
    assert_eq!(url(), None);
}

#[tokio::test]
async fn a_damaged_record_reads_as_empty_and_is_kept_aside_when_it_is_replaced() {
    let state = StateDir::new();
    let store = state.open();
    let epoch = win(&store, "a", LONG).await.epoch;
    let version = store.put("groups/web", r#"{"size":3}"#, None, epoch).await.unwrap();
    let path = state.path("store/groups.web.json");
    let good = fs::read_to_string(&path).unwrap();
    for bad in ["", "garbage", &good[..good.len() - 2], &good.replace(":3}", ":0}")] {
        fs::write(&path, bad).unwrap();
        let damaged = store.get("groups/web").await.unwrap().unwrap();
        assert_eq!((damaged.value.as_str(), store.list("").await.unwrap()), ("", vec![damaged.clone()]));
        for answer in [
            store.put("groups/web", "1", None, epoch).await.map(drop),
            store.put("groups/web", "1", Some(&version), epoch).await.map(drop),
            store.delete("groups/web", &version, epoch).await,
        ] {
            assert!(matches!(answer, Err(StoreError::Conflict(_))), "{answer:?}");
        }
        store.put("groups/web", "1", Some(&damaged.version), epoch).await.unwrap();
        let aside = path.with_extension("damaged");
        assert_eq!(fs::read_to_string(&aside).unwrap(), bad);
        fs::remove_file(aside).unwrap();
    }
}

#[tokio::test]
async fn a_damaged_lease_is_named_and_epochs_rise_after_it_is_removed() {
    let state = StateDir::new();
    let store = state.open();
    let old = win(&store, "a", LONG).await.epoch;
    store.put("record", "1", None, old).await.unwrap();
    fs::write(state.path("lease/stray"), "").unwrap();
    let answer = store.campaign(&host("a"), LONG).await;
    assert!(matches!(&answer, Err(StoreError::Damaged(why)) if why.contains("stray")), "{answer:?}");
    fs::remove_dir_all(state.path("lease")).unwrap();
    assert!(win(&store, "a", LONG).await.epoch > old);
}

#[tokio::test]
async fn a_lease_from_before_a_reboot_is_over() {
    let state = StateDir::new();
    fs::create_dir_all(state.path("lease")).unwrap();
    fs::write(state.path("lease/7.held.1.another-boot.99999999999999"), "").unwrap();
    assert_eq!(win(&state.open(), "a", LONG).await.epoch, Epoch(8));
}
