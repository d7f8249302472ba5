//! Winning, keeping and watching the lease.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{
    Client, Compare, CompareOp, Error, GetOptions, KeyValue, PutOptions, Txn, TxnOp, WatchOptions,
};
use futures::stream::{self, BoxStream, StreamExt};
use reeve_model::ids::{Epoch, HostId};
use reeve_model::ports::coordinator::{Campaign, HostRecord, Leader, Lease, StoreError};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::members::CALL_TIMEOUT;
use crate::{KeySpace, damaged};

pub const LEASE_KEY: &str = "lease";
const URL_KEY: &str = "leader";

/// A renewal that hangs on a frozen member must fail while there is still time for another.
const RENEW_TIMEOUT: Duration = Duration::from_secs(2);
/// A watch can lag or fall silent, so after this long the lease is read afresh.
const WATCH_SPAN: Duration = Duration::from_secs(2);
/// The pause after a read or watch that failed.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Holder {
    host: HostId,
    url: String,
    machine: Option<String>,
}

pub fn epoch_of(lease: &KeyValue) -> Epoch {
    Epoch(lease.mod_revision().unsigned_abs())
}

/// True while `epoch` holds the lease.
pub fn fence(space: &KeySpace, epoch: Epoch) -> Compare {
    // A key that is absent has revision 0, which no epoch may match.
    let revision = i64::try_from(epoch.0).ok().filter(|revision| *revision > 0).unwrap_or(-1);
    Compare::mod_revision(space.key(LEASE_KEY), CompareOp::Equal, revision)
}

/// Makes an etcd lease, and gives its id and its TTL, which etcd may have raised.
pub async fn grant(client: &mut Client, ttl: Duration) -> Result<(i64, Duration), Error> {
    let granted = client.lease_grant(ttl.as_secs_f64().ceil() as i64, None).await?;
    Ok((granted.id(), Duration::from_secs(granted.ttl().unsigned_abs())))
}

/// Extends an etcd lease, and says whether it was still there.
pub async fn keep_alive(client: &mut Client, id: i64) -> Result<bool, Error> {
    // Opening a stream sends one request and checks the TTL in the reply. Later requests on the
    // same stream would only be queued.
    match client.lease_keep_alive(id).await {
        Ok(_) => Ok(true),
        Err(Error::LeaseKeepAliveError(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

pub async fn leader(space: &KeySpace) -> Result<Option<Leader>, StoreError> {
    let Some(entry) = space.members.get(&space.key(LEASE_KEY)).await? else { return Ok(None) };
    if entry.lease() == 0 {
        return Err(damaged(entry.key(), "it would never run out. Delete it, and a host will take over"));
    }
    let Holder { host, url, machine } =
        serde_json::from_slice(entry.value()).map_err(|error| damaged(entry.key(), error))?;
    Ok(Some(Leader { host, url, machine, epoch: epoch_of(&entry) }))
}

pub async fn campaign(space: &KeySpace, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError> {
    let key = space.key(LEASE_KEY);
    let holder = Holder { host: host.id.clone(), url: host.url.clone(), machine: host.machine.clone() };
    let holder = serde_json::json!(holder).to_string();
    loop {
        let unchanged = match leader(space).await? {
            Some(leader) if leader.host != host.id => return Ok(Campaign::Held(leader)),
            Some(own) => fence(space, own.epoch),
            None => Compare::mod_revision(key.as_str(), CompareOp::Equal, 0),
        };
        // An etcd lease that ends up unused runs out by itself.
        let new_lease = |mut client| async move { grant(&mut client, ttl).await };
        let (id, ttl) = space.members.ask(CALL_TIMEOUT, new_lease).await?;
        let put = |key: &str, value: &str| TxnOp::put(key, value, Some(PutOptions::new().with_lease(id)));
        let publish = [put(&key, &holder), put(&space.key(URL_KEY), &host.url)];
        let reply = space.members.commit(&key, Txn::new().when([unchanged]).and_then(publish)).await?;
        if let Some(header) = reply.header().filter(|_| reply.succeeded()) {
            return Ok(Campaign::Won(Lease { epoch: Epoch(header.revision().unsigned_abs()), ttl }));
        }
    }
}

pub async fn renew(space: &KeySpace, epoch: Epoch) -> Result<(), StoreError> {
    let key = space.key(LEASE_KEY);
    let key = key.as_str();
    let renewal = |mut client: Client| async move {
        let Some(id) = etcd_lease(&mut client, key, epoch).await? else { return Ok(false) };
        // Read again, because etcd before 3.5.23 can confirm a lease that it is just revoking.
        Ok(keep_alive(&mut client, id).await? && etcd_lease(&mut client, key, epoch).await?.is_some())
    };
    space.members.ask(RENEW_TIMEOUT, renewal).await?.then_some(()).ok_or(StoreError::Fenced)
}

/// The id of the etcd lease under `epoch`, while that holds.
async fn etcd_lease(client: &mut Client, key: &str, epoch: Epoch) -> Result<Option<i64>, Error> {
    let entry = client.get(key, None).await?.take_kvs().pop();
    Ok(entry.filter(|entry| epoch_of(entry) == epoch).map(|entry| entry.lease()))
}

pub async fn resign(space: &KeySpace, epoch: Epoch) -> Result<(), StoreError> {
    let resignation = |mut client: Client| async move {
        let deletes = [LEASE_KEY, URL_KEY].map(|name| TxnOp::delete(space.key(name), None));
        client.txn(Txn::new().when([fence(space, epoch)]).and_then(deletes)).await.map(drop)
    };
    space.members.ask(CALL_TIMEOUT, resignation).await
}

/// Ticks once at first, since the lease may have changed before the first read, and then on each change.
///
/// Every watch starts from a fresh read, so neither compaction nor a lost member ends the stream.
pub fn changes(space: Arc<KeySpace>) -> BoxStream<'static, ()> {
    let ticks = stream::unfold((space, None), |(space, seen)| async move {
        loop {
            let Ok(reply) = space.members.range(space.key(LEASE_KEY), GetOptions::new()).await else {
                sleep(RETRY_PAUSE).await;
                continue;
            };
            let epoch = Some(reply.kvs().first().map(epoch_of));
            if epoch != seen {
                return Some(((), (space, epoch)));
            }
            let revision = reply.header().map_or(0, |header| header.revision());
            if timeout(WATCH_SPAN, next_event(&space, revision)).await == Ok(None) {
                sleep(RETRY_PAUSE).await;
            }
        }
    });
    ticks.boxed()
}

/// Waits for the lease to change after `revision`. `None` means that the watch broke.
async fn next_event(space: &KeySpace, revision: i64) -> Option<()> {
    let open = |mut client: Client| async move {
        client.watch(space.key(LEASE_KEY), Some(WatchOptions::new().with_start_revision(revision + 1))).await
    };
    let mut watch = space.members.ask(CALL_TIMEOUT, open).await.ok()?;
    while watch.message().await.ok()?.filter(|reply| !reply.canceled())?.events().is_empty() {}
    Some(())
}
