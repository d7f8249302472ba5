//! The `file` coordinator, for the hosts of one computer. In `clusters/NAME/` of the state directory:
//!
//! | Path | Holds |
//! |---|---|
//! | `lease/` | one empty file, whose name is the state of the lease |
//! | `terms/` | a directory for the present lease, through which all its writes pass |
//! | `leader` | a link to the leader's URL in that directory |
//! | `hosts/` | registrations |
//! | `store/` | records |

mod changes;
mod hosts;
mod lease;
mod store;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use reeve_model::ids::{ClusterName, Epoch, HostId, check_name};
use reeve_model::ports::coordinator::{
    Campaign, Coordinator, HostRecord, Leader, Record, StoreError, Version,
};

use self::hosts::Hosts;
use self::lease::Leases;
use self::store::Store;
use crate::os::files::{self, unblock};

/// Keeps one cluster's lease and store in files.
pub struct FileCoordinator {
    parts: Arc<Parts>,
}

struct Parts {
    leases: Leases,
    hosts: Hosts,
    store: Store,
}

impl FileCoordinator {
    /// Makes the cluster's directory if it is missing.
    pub fn open(state_dir: impl AsRef<Path>, cluster: &ClusterName) -> Result<Self, StoreError> {
        check_name(cluster.as_str()).map_err(StoreError::Unavailable)?;
        let dir = state_dir.as_ref().join("clusters").join(cluster.as_str());
        let parts = Parts { leases: Leases::new(&dir), hosts: Hosts::new(&dir), store: Store::new(&dir) };
        files::make_dir(&dir).and_then(|()| files::check_not_shared(&dir)).map_err(store_error)?;
        Ok(Self { parts: Arc::new(parts) })
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Parts) -> io::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let parts = self.parts.clone();
        unblock(move || work(&parts)).await.map_err(store_error)
    }

    /// Writes a record, or deletes it if there is no value.
    async fn change(
        &self,
        key: &str,
        new: Option<(Version, String)>,
        expected: Option<&Version>,
        epoch: Epoch,
    ) -> Result<(), StoreError> {
        let (key, expected) = (key.to_owned(), expected.cloned());
        self.call(move |parts| match parts.leases.term_dir(epoch)? {
            Some(term) => parts.store.change(&term, &key, new, expected),
            None => Ok(Err(StoreError::Fenced)),
        })
        .await?
    }
}

fn store_error(error: io::Error) -> StoreError {
    match error.kind() {
        ErrorKind::InvalidData => StoreError::Damaged(error.to_string()),
        _ => StoreError::Unavailable(format!("cannot use the state directory: {error}")),
    }
}

#[async_trait]
impl Coordinator for FileCoordinator {
    async fn campaign(&self, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError> {
        let host = host.clone();
        self.call(move |parts| parts.leases.campaign(&host, ttl, || parts.store.prepare())).await
    }

    async fn renew(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.call(move |parts| parts.leases.renew(epoch)).await?.then_some(()).ok_or(StoreError::Fenced)
    }

    async fn resign(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.call(move |parts| parts.leases.resign(epoch)).await
    }

    async fn leader(&self) -> Result<Option<Leader>, StoreError> {
        self.call(|parts| parts.leases.leader()).await
    }

    fn lease_changes(&self) -> BoxStream<'static, ()> {
        changes::watch(self.parts.clone())
    }

    async fn register(&self, host: &HostRecord, ttl: Duration) -> Result<(), StoreError> {
        let host = host.clone();
        self.call(move |parts| parts.hosts.register(host, ttl)).await
    }

    async fn deregister(&self, host: &HostId) -> Result<(), StoreError> {
        let host = host.clone();
        self.call(move |parts| parts.hosts.deregister(&host)).await
    }

    async fn hosts(&self) -> Result<Vec<HostRecord>, StoreError> {
        self.call(|parts| parts.hosts.list()).await
    }

    async fn get(&self, key: &str) -> Result<Option<Record>, StoreError> {
        let key = key.to_owned();
        self.call(move |parts| parts.store.get(&key)).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        let prefix = prefix.to_owned();
        self.call(move |parts| parts.store.list(&prefix)).await
    }

    async fn put(
        &self,
        key: &str,
        value: &str,
        expected: Option<&Version>,
        epoch: Epoch,
    ) -> Result<Version, StoreError> {
        let version = store::new_version(epoch);
        self.change(key, Some((version.clone(), value.to_owned())), expected, epoch).await?;
        Ok(version)
    }

    async fn delete(&self, key: &str, expected: &Version, epoch: Epoch) -> Result<(), StoreError> {
        self.change(key, None, Some(expected), epoch).await
    }
}
