//! The coordinator.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use reeve_model::ids::{Epoch, HostId};
use reeve_model::ports::coordinator::{
    Campaign, Coordinator, HostRecord, Leader, Lease, MAX_RECORD_SIZE, Record, StoreError, Version,
};

use super::{Call, Link, Listeners, World};
use crate::executor::Host;

#[derive(Default)]
pub struct Store {
    /// Copy it for a backup, and clear it for a wipe.
    pub records: BTreeMap<String, Record>,
    pub bytes_written: u64,
    versions: u64,
    /// Until when writes fail, for one host or for all.
    full: BTreeMap<Option<Host>, Duration>,
    pub(super) slow_until: Duration,
    epoch: Epoch,
    lease: Option<HeldLease>,
    registered: BTreeMap<HostId, (HostRecord, Duration)>,
    listeners: Listeners<()>,
}

struct HeldLease {
    holder: Host,
    leader: Leader,
    ttl: Duration,
    until: Duration,
}

impl World {
    /// The host that holds the lease. It may have crashed since.
    pub fn leader(&self) -> Option<Host> {
        self.lease().map(|lease| lease.holder)
    }

    /// Fails the writes of one host, or of all. The lease needs no room.
    pub fn fill_store(&mut self, host: Option<Host>, span: Duration) {
        self.note(format_args!("fault: the store is full for {span:?}, for {host:?}"));
        self.store.full.insert(host, self.now + span);
    }

    /// Has each call to the store take some seconds.
    pub fn slow_store(&mut self, span: Duration) {
        self.note(format_args!("fault: the store is slow for {span:?}"));
        self.store.slow_until = self.now + span;
    }

    /// Cuts a record short.
    pub fn damage_record(&mut self, key: &str) {
        self.note(format_args!("fault: the record {key} is damaged"));
        let value = &mut self.store.records.get_mut(key).expect("a record").value;
        value.truncate(value.floor_char_boundary(value.len() / 2));
    }

    pub(crate) fn end_store_faults(&mut self) {
        self.store.full.clear();
        self.store.slow_until = self.now;
    }

    fn check_room(&self, host: Host) -> Result<(), StoreError> {
        let is_full = [None, Some(host)]
            .iter()
            .any(|it| self.store.full.get(it).is_some_and(|until| *until > self.now));
        if is_full { Err(StoreError::Unavailable("No space left on device".into())) } else { Ok(()) }
    }

    fn lease(&self) -> Option<&HeldLease> {
        self.store.lease.as_ref().filter(|lease| lease.until > self.now)
    }

    fn fence(&mut self, epoch: Epoch) -> Result<&mut HeldLease, StoreError> {
        let held = |lease: &&mut HeldLease| lease.leader.epoch == epoch && lease.until > self.now;
        self.store.lease.as_mut().filter(held).ok_or(StoreError::Fenced)
    }

    fn campaign(&mut self, holder: Host, host: HostRecord, ttl: Duration) -> Campaign {
        if let Some(lease) = self.lease().filter(|lease| lease.leader.host != host.id) {
            return Campaign::Held(lease.leader.clone());
        }
        self.store.epoch.0 += 1;
        let epoch = self.store.epoch;
        let leader = Leader { host: host.id, url: host.url, machine: host.machine, epoch };
        self.store.lease = Some(HeldLease { holder, leader, ttl, until: self.now + ttl });
        self.note(format_args!("{holder} leads in epoch {epoch}"));
        self.store.listeners.tell(&());
        self.await_expiry(epoch);
        Campaign::Won(Lease { epoch, ttl })
    }

    fn await_expiry(&mut self, epoch: Epoch) {
        let lease = self.store.lease.as_ref().filter(|lease| lease.leader.epoch == epoch);
        match lease.map(|lease| lease.until.saturating_sub(self.now)) {
            Some(Duration::ZERO) => self.end_lease("runs out"),
            Some(left) => self.after(left, move |world| world.await_expiry(epoch)),
            None => {}
        }
    }

    fn end_lease(&mut self, how: &str) {
        self.note(format_args!("the lease {how}"));
        self.store.lease = None;
        self.store.listeners.tell(&());
    }

    fn put(&mut self, key: String, value: String, expected: Option<Version>) -> Result<Version, StoreError> {
        if value.len() > MAX_RECORD_SIZE {
            return Err(StoreError::Unavailable(format!("the record {key} is too large to store")));
        }
        if self.store.records.get(&key).map(|record| &record.version) != expected.as_ref() {
            return Err(StoreError::Conflict(key));
        }
        self.store.versions += 1;
        self.store.bytes_written += value.len() as u64;
        self.trace.absorb(&value);
        self.note(format_args!("store: put {key}"));
        let version = Version(self.store.versions.to_string());
        self.store.records.insert(key.clone(), Record { key, value, version: version.clone() });
        Ok(version)
    }
}

impl Link {
    async fn coordinate<T: Send + 'static>(
        &self,
        call: Call,
        land: impl FnOnce(&mut World) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.call(call, StoreError::Unavailable, |world, _| land(world)).await
    }
}

#[async_trait]
impl Coordinator for Link {
    async fn campaign(&self, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError> {
        let (holder, host) = (self.host, host.clone());
        self.coordinate(Call::Campaign, move |world| Ok(world.campaign(holder, host, ttl))).await
    }

    async fn renew(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.coordinate(Call::Renew, move |world| {
            let now = world.now;
            world.fence(epoch).map(|lease| lease.until = now + lease.ttl)
        })
        .await
    }

    async fn resign(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.coordinate(Call::Resign, move |world| {
            if world.fence(epoch).is_ok() {
                world.end_lease("is resigned");
            }
            Ok(())
        })
        .await
    }

    async fn leader(&self) -> Result<Option<Leader>, StoreError> {
        self.coordinate(Call::Presence, |world| Ok(world.lease().map(|lease| lease.leader.clone()))).await
    }

    fn lease_changes(&self) -> BoxStream<'static, ()> {
        self.world.lock().store.listeners.add()
    }

    async fn register(&self, host: &HostRecord, ttl: Duration) -> Result<(), StoreError> {
        let (caller, host) = (self.host, host.clone());
        self.coordinate(Call::Presence, move |world| {
            world.check_room(caller)?;
            world.store.registered.insert(host.id.clone(), (host, world.now + ttl));
            Ok(())
        })
        .await
    }

    async fn deregister(&self, host: &HostId) -> Result<(), StoreError> {
        let host = host.clone();
        self.coordinate(Call::Presence, move |world| {
            world.store.registered.remove(&host);
            Ok(())
        })
        .await
    }

    async fn hosts(&self) -> Result<Vec<HostRecord>, StoreError> {
        self.coordinate(Call::Presence, |world| {
            world.store.registered.retain(|_, (_, until)| *until > world.now);
            Ok(world.store.registered.values().map(|(host, _)| host.clone()).collect())
        })
        .await
    }

    async fn get(&self, key: &str) -> Result<Option<Record>, StoreError> {
        let key = key.to_owned();
        self.coordinate(Call::ReadStore, move |world| Ok(world.store.records.get(&key).cloned())).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        let prefix = prefix.to_owned();
        self.coordinate(Call::ReadStore, move |world| {
            let records = world.store.records.range(prefix.clone()..).map(|(_, record)| record);
            Ok(records.take_while(|record| record.key.starts_with(&prefix)).cloned().collect())
        })
        .await
    }

    async fn put(
        &self,
        key: &str,
        value: &str,
        expected: Option<&Version>,
        epoch: Epoch,
    ) -> Result<Version, StoreError> {
        let (host, key, value, expected) = (self.host, key.to_owned(), value.to_owned(), expected.cloned());
        self.coordinate(Call::WriteStore, move |world| {
            world.fence(epoch)?;
            world.check_room(host)?;
            world.put(key, value, expected)
        })
        .await
    }

    async fn delete(&self, key: &str, expected: &Version, epoch: Epoch) -> Result<(), StoreError> {
        let (key, expected) = (key.to_owned(), expected.clone());
        self.coordinate(Call::WriteStore, move |world| {
            world.fence(epoch)?;
            if world.store.records.get(&key).is_some_and(|record| record.version != expected) {
                return Err(StoreError::Conflict(key));
            }
            world.note(format_args!("store: delete {key}"));
            world.store.records.remove(&key);
            Ok(())
        })
        .await
    }
}
