//! The `swarm` coordinator: lease, hosts and store in config objects of their own. The Swarm's
//! spec is never written, because an update of it resets whatever it leaves out, autolock included.

mod ages;
mod configs;
mod hosts;
mod lease;
mod store;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use reeve_model::ids::{ClusterName, Epoch, HostId};
use reeve_model::ports::coordinator::{
    Campaign, Coordinator, HostRecord, Leader, Record, StoreError, Version,
};

use crate::engine::Engine;

/// How often a write is tried, after reading again, when other writers come between.
const ATTEMPTS: usize = 5;

/// The label that says how long a lease or registration lasts.
const TTL: &str = "reeve.ttl";

/// One cluster's coordinator, in the Swarm of which an engine is a manager.
pub struct SwarmCoordinator {
    lease: Arc<lease::Lease>,
    hosts: hosts::Hosts,
    store: store::Store,
}

impl SwarmCoordinator {
    pub fn new(engine: Engine, cluster: ClusterName) -> Self {
        let configs = Arc::new(configs::Configs::new(engine, &cluster));
        Self {
            lease: Arc::new(lease::Lease::new(configs.clone())),
            hosts: hosts::Hosts::new(configs.clone()),
            store: store::Store::new(configs),
        }
    }
}

#[async_trait]
impl Coordinator for SwarmCoordinator {
    async fn campaign(&self, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError> {
        self.lease.campaign(host, ttl).await
    }

    async fn renew(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.lease.renew(epoch).await
    }

    async fn resign(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.lease.resign(epoch).await
    }

    async fn leader(&self) -> Result<Option<Leader>, StoreError> {
        self.lease.leader().await
    }

    fn lease_changes(&self) -> BoxStream<'static, ()> {
        self.lease.clone().changes()
    }

    async fn register(&self, host: &HostRecord, ttl: Duration) -> Result<(), StoreError> {
        self.hosts.register(host, ttl).await
    }

    async fn deregister(&self, host: &HostId) -> Result<(), StoreError> {
        self.hosts.deregister(host).await
    }

    async fn hosts(&self) -> Result<Vec<HostRecord>, StoreError> {
        self.hosts.list().await
    }

    async fn get(&self, key: &str) -> Result<Option<Record>, StoreError> {
        self.store.get(key).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        self.store.list(prefix).await
    }

    async fn put(
        &self,
        key: &str,
        value: &str,
        expected: Option<&Version>,
        epoch: Epoch,
    ) -> Result<Version, StoreError> {
        self.lease.check(epoch).await?;
        self.store.put(key, value, expected).await
    }

    async fn delete(&self, key: &str, expected: &Version, epoch: Epoch) -> Result<(), StoreError> {
        self.lease.check(epoch).await?;
        self.store.delete(key, expected).await
    }
}

fn contended(what: &str) -> StoreError {
    StoreError::Unavailable(format!("could not write {what} in the Swarm: others kept changing it"))
}
