//! The `etcd` coordinator, and the only user of etcd's client. Under `/reeve/CLUSTER/`:
//!
//! | Key | Holds |
//! |---|---|
//! | `lease` | who leads and in which epoch, as JSON |
//! | `epoch` | the highest epoch that there has been |
//! | `leader` | the leader's URL, as plain text |
//! | `hosts/ID` | a registration |
//! | `store/KEY` | a record; the revision that wrote it is its version |
//!
//! All but the records and `epoch` hang on etcd leases, and vanish with them. etcd's election service is not
//! used, because it waits, and can report a win for a lease that has died meanwhile.

mod epochs;
mod hosts;
mod lease;
mod members;
mod options;
mod store;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use reeve_model::ids::{ClusterName, Epoch, HostId, check_name};
use reeve_model::ports::coordinator::{
    Campaign, Coordinator, HostRecord, Leader, Record, StoreError, Version,
};

use self::epochs::HighestEpoch;
use self::members::Members;
pub use self::options::EtcdOptions;

/// Keeps one cluster's lease and store in etcd.
pub struct EtcdCoordinator {
    space: Arc<KeySpace>,
}

/// One cluster's keys, and the way to them.
struct KeySpace {
    members: Members,
    root: String,
    highest: HighestEpoch,
}

impl KeySpace {
    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.root)
    }
}

impl EtcdCoordinator {
    /// Checks the options. It connects at the first call, and again whenever it has to.
    pub fn new(options: EtcdOptions, cluster: &ClusterName) -> Result<Self, StoreError> {
        check_name(cluster.as_str()).and_then(|()| options.check()).map_err(StoreError::Unavailable)?;
        let highest = HighestEpoch::load(options.epoch_file.clone());
        let space = KeySpace { members: Members::new(options), root: format!("/reeve/{cluster}/"), highest };
        Ok(Self { space: Arc::new(space) })
    }
}

fn damaged(key: &[u8], why: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("the etcd key {} is damaged: {why}", String::from_utf8_lossy(key)))
}

#[async_trait]
impl Coordinator for EtcdCoordinator {
    async fn campaign(&self, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError> {
        lease::campaign(&self.space, host, ttl).await
    }

    async fn renew(&self, epoch: Epoch) -> Result<(), StoreError> {
        lease::renew(&self.space, epoch).await
    }

    async fn resign(&self, epoch: Epoch) -> Result<(), StoreError> {
        lease::resign(&self.space, epoch).await
    }

    async fn leader(&self) -> Result<Option<Leader>, StoreError> {
        lease::leader(&self.space).await
    }

    fn lease_changes(&self) -> BoxStream<'static, ()> {
        lease::changes(self.space.clone())
    }

    async fn register(&self, host: &HostRecord, ttl: Duration) -> Result<(), StoreError> {
        hosts::register(&self.space, host, ttl).await
    }

    async fn deregister(&self, host: &HostId) -> Result<(), StoreError> {
        hosts::deregister(&self.space, host).await
    }

    async fn hosts(&self) -> Result<Vec<HostRecord>, StoreError> {
        hosts::list(&self.space).await
    }

    async fn get(&self, key: &str) -> Result<Option<Record>, StoreError> {
        store::get(&self.space, key).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        store::list(&self.space, prefix).await
    }

    async fn put(
        &self,
        key: &str,
        value: &str,
        expected: Option<&Version>,
        epoch: Epoch,
    ) -> Result<Version, StoreError> {
        store::change(&self.space, key, Some(value), expected, epoch).await
    }

    async fn delete(&self, key: &str, expected: &Version, epoch: Epoch) -> Result<(), StoreError> {
        store::change(&self.space, key, None, Some(expected), epoch).await.map(drop)
    }
}
