//! Counting what the controller asks of its real store and runtime.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use parking_lot::{Condvar, Mutex};
use reeve_local::{FileCoordinator, TokioRuntime};
use reeve_model::ids::{Epoch, HostId};
use reeve_model::ports::coordinator::{
    Campaign, Coordinator, HostRecord, Leader, Record, StoreError, Version,
};
use reeve_model::ports::runtime::Runtime;
use reeve_model::time::{Moment, Now};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub store_bytes: u64,
    pub backend_calls: u64,
    pub passes: u64,
}

#[derive(Default)]
pub struct Meters {
    totals: Mutex<Totals>,
    awaited_passes: Mutex<u64>,
    passed: Condvar,
}

impl Meters {
    pub fn totals(&self) -> Totals {
        *self.totals.lock()
    }

    pub fn add(&self, change: impl FnOnce(&mut Totals)) {
        change(&mut self.totals.lock());
    }

    pub fn wait_for_passes(&self, total: u64) {
        *self.awaited_passes.lock() = total;
        self.passed.wait_while(&mut self.totals.lock(), |totals| totals.passes < total);
    }

    fn count_pass(&self) {
        let mut totals = self.totals.lock();
        totals.passes += 1;
        if totals.passes >= *self.awaited_passes.lock() {
            self.passed.notify_all();
        }
    }
}

/// While no command is under way, passes are the only work that the controller has run apart.
pub struct MeteredRuntime {
    runtime: TokioRuntime,
    meters: Arc<Meters>,
}

impl MeteredRuntime {
    pub fn new(meters: Arc<Meters>) -> Self {
        Self { runtime: TokioRuntime::new(), meters }
    }
}

impl Runtime for MeteredRuntime {
    fn now(&self) -> Now {
        self.runtime.now()
    }

    fn sleep_until(&self, moment: Moment) -> BoxFuture<'static, ()> {
        self.runtime.sleep_until(moment)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        let meters = self.meters.clone();
        self.runtime.spawn_blocking(Box::new(move || {
            work();
            meters.count_pass();
        }));
    }

    fn random(&self) -> u64 {
        self.runtime.random()
    }
}

pub struct MeteredStore {
    pub store: FileCoordinator,
    pub meters: Arc<Meters>,
}

#[async_trait]
impl Coordinator for MeteredStore {
    async fn campaign(&self, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError> {
        self.store.campaign(host, ttl).await
    }

    async fn renew(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.store.renew(epoch).await
    }

    async fn resign(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.store.resign(epoch).await
    }

    async fn leader(&self) -> Result<Option<Leader>, StoreError> {
        self.store.leader().await
    }

    fn lease_changes(&self) -> BoxStream<'static, ()> {
        self.store.lease_changes()
    }

    async fn register(&self, host: &HostRecord, ttl: Duration) -> Result<(), StoreError> {
        self.store.register(host, ttl).await
    }

    async fn deregister(&self, host: &HostId) -> Result<(), StoreError> {
        self.store.deregister(host).await
    }

    async fn hosts(&self) -> Result<Vec<HostRecord>, StoreError> {
        self.store.hosts().await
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
        self.meters.add(|totals| totals.store_bytes += (key.len() + value.len()) as u64);
        self.store.put(key, value, expected, epoch).await
    }

    async fn delete(&self, key: &str, expected: &Version, epoch: Epoch) -> Result<(), StoreError> {
        self.store.delete(key, expected, epoch).await
    }
}
