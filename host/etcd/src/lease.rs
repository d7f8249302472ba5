//! Winning, keeping and watching the lease.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{
    Client, Compare, CompareOp, Error, GetOptions, KeyValue, PutOptions, Txn, TxnOp, TxnOpResponse,
    WatchOptions,
};
use futures::stream::{self, BoxStream, StreamExt};
use reeve_model::ids::{Epoch, HostId};
use reeve_model::ports::coordinator::{Campaign, HostRecord, Leader, Lease, StoreError};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::epochs::{self, EPOCH_KEY};
use crate::members::CALL_TIMEOUT;
use crate::{KeySpace, damaged};

const LEASE_KEY: &str = "lease";
const URL_KEY: &str = "leader";

/// A renewal that hangs on a frozen member must fail while there is still time for another.
const RENEW_TIMEOUT: Duration = Duration::from_secs(2);
/// A watch can lag or fall silent, so after this long the lease is read afresh.
const WATCH_SPAN: Duration = Duration::from_secs(2);
/// The pause after a read or watch that failed.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Holder {
    /// It comes first, for [`fence`]. Without it, the revision that wrote the lease is the epoch.
    epoch: Option<Epoch>,
    host: HostId,
    url: String,
    machine: Option<String>,
}

/// True while `epoch` holds the lease.
pub fn fence(space: &KeySpace, epoch: Epoch) -> [Compare; 3] {
    // Text starts with `{"epoch":N,` if it sorts between that and the same with the next character.
    let lease = |op, end| Compare::value(space.key(LEASE_KEY), op, format!(r#"{{"epoch":{}{end}"#, epoch.0));
    let is_highest = Compare::value(space.key(EPOCH_KEY), CompareOp::Equal, epoch.0.to_string());
    [lease(CompareOp::Greater, ','), lease(CompareOp::Less, '-'), is_highest]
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
    let leader = read_leader(space, &entry).await?;
    // A snapshot brings back the lease of its time, which then runs out.
    Ok((leader.epoch >= space.highest.get()).then_some(leader))
}

async fn read_leader(space: &KeySpace, entry: &KeyValue) -> Result<Leader, StoreError> {
    if entry.lease() == 0 {
        return Err(damaged(entry.key(), "it would never run out. Delete it, and a host will take over"));
    }
    let Holder { host, url, machine, epoch } =
        serde_json::from_slice(entry.value()).map_err(|error| damaged(entry.key(), error))?;
    let epoch = epoch.unwrap_or(Epoch(entry.mod_revision().unsigned_abs()));
    if epoch < space.highest.get() {
        epochs::publish(space).await?;
    }
    space.highest.raise(epoch).await;
    Ok(Leader { host, url, machine, epoch })
}

pub async fn campaign(space: &KeySpace, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError> {
    let key = space.key(LEASE_KEY);
    loop {
        let reply = space.members.range(key.as_str(), GetOptions::new()).await?;
        if let Some(entry) = reply.kvs().first() {
            let leader = read_leader(space, entry).await?;
            if leader.host != host.id {
                return Ok(Campaign::Held(leader));
            }
        }
        let (highest, none_since) = epochs::stored(space).await?;
        // The revision also tops the epochs of a cluster whose keys were deleted.
        let revision = reply.header().map_or(0, |header| header.revision()).unsigned_abs();
        let epoch = Epoch(highest.max(space.highest.get()).0.max(revision).saturating_add(1));
        let written = reply.kvs().first().map_or(0, KeyValue::mod_revision);
        let unchanged = [Compare::mod_revision(key.as_str(), CompareOp::Equal, written), none_since];
        let HostRecord { id, url, machine, .. } = host.clone();
        let holder = serde_json::to_string(&Holder { epoch: Some(epoch), host: id, url, machine })
            .expect("it has only text keys");
        // An etcd lease that ends up unused runs out by itself.
        let new_lease = |mut client| async move { grant(&mut client, ttl).await };
        let (id, ttl) = space.members.ask(CALL_TIMEOUT, new_lease).await?;
        let put = |key: &str, value: &str| TxnOp::put(key, value, Some(PutOptions::new().with_lease(id)));
        let publish = [
            put(&key, &holder),
            put(&space.key(URL_KEY), &host.url),
            TxnOp::put(space.key(EPOCH_KEY), epoch.0.to_string(), None),
        ];
        if space.members.commit(&key, Txn::new().when(unchanged).and_then(publish)).await?.succeeded() {
            space.highest.raise(epoch).await;
            return Ok(Campaign::Won(Lease { epoch, ttl }));
        }
    }
}

pub async fn renew(space: &KeySpace, epoch: Epoch) -> Result<(), StoreError> {
    let renewal = |mut client: Client| async move {
        let Some(id) = etcd_lease(&mut client, space, epoch).await? else { return Ok(false) };
        // Read again, because etcd before 3.5.23 can confirm a lease that it is just revoking.
        Ok(keep_alive(&mut client, id).await? && etcd_lease(&mut client, space, epoch).await?.is_some())
    };
    space.members.ask(RENEW_TIMEOUT, renewal).await?.then_some(()).ok_or(StoreError::Fenced)
}

/// The id of the etcd lease under `epoch`, while that holds.
async fn etcd_lease(client: &mut Client, space: &KeySpace, epoch: Epoch) -> Result<Option<i64>, Error> {
    let read = Txn::new().when(fence(space, epoch)).and_then([TxnOp::get(space.key(LEASE_KEY), None)]);
    Ok(match &client.txn(read).await?.op_responses()[..] {
        [TxnOpResponse::Get(found)] => found.kvs().first().map(KeyValue::lease),
        _ => None,
    })
}

pub async fn resign(space: &KeySpace, epoch: Epoch) -> Result<(), StoreError> {
    let resignation = |mut client: Client| async move {
        let deletes = [LEASE_KEY, URL_KEY].map(|name| TxnOp::delete(space.key(name), None));
        client.txn(Txn::new().when(fence(space, epoch)).and_then(deletes)).await.map(drop)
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
            let written = Some(reply.kvs().first().map(KeyValue::mod_revision));
            if written != seen {
                return Some(((), (space, written)));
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
