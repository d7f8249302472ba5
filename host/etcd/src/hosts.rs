//! Registrations, each on an etcd lease of its own.

use std::time::Duration;

use etcd_client::{Client, PutOptions};
use reeve_model::ids::HostId;
use reeve_model::ports::coordinator::{HostRecord, StoreError};
use reeve_model::time::duration;
use serde::{Deserialize, Serialize};

use crate::lease::{grant, keep_alive};
use crate::members::CALL_TIMEOUT;
use crate::{KeySpace, damaged};

const PREFIX: &str = "hosts/";

#[derive(Serialize, Deserialize)]
struct Registration {
    host: HostRecord,
    /// Part of the value, so that asking for another TTL counts as a change.
    #[serde(with = "duration")]
    ttl: Duration,
}

fn key_of(space: &KeySpace, host: &HostId) -> String {
    space.key(&format!("{PREFIX}{host}"))
}

/// Writes only what has changed: each write is a revision that etcd keeps until it is compacted.
pub async fn register(space: &KeySpace, host: &HostRecord, ttl: Duration) -> Result<(), StoreError> {
    let key = key_of(space, &host.id);
    let value = serde_json::json!(Registration { host: host.clone(), ttl }).to_string();
    let (key, value) = (key.as_str(), value.as_str());
    let registration = |mut client: Client| async move {
        let present = client.get(key, None).await?.take_kvs().pop();
        if let Some(same) = present.filter(|entry| entry.value() == value.as_bytes())
            && keep_alive(&mut client, same.lease()).await?
        {
            return Ok(());
        }
        let (id, _) = grant(&mut client, ttl).await?;
        client.put(key, value, Some(PutOptions::new().with_lease(id))).await.map(drop)
    };
    space.members.ask(CALL_TIMEOUT, registration).await
}

pub async fn deregister(space: &KeySpace, host: &HostId) -> Result<(), StoreError> {
    let delete = |mut client: Client| async move { client.delete(key_of(space, host), None).await.map(drop) };
    space.members.ask(CALL_TIMEOUT, delete).await
}

pub async fn list(space: &KeySpace) -> Result<Vec<HostRecord>, StoreError> {
    let entries = space.members.list(&space.key(PREFIX)).await?;
    let hosts = entries.iter().map(|entry| match serde_json::from_slice::<Registration>(entry.value()) {
        Ok(registration) => Ok(registration.host),
        Err(error) => Err(damaged(entry.key(), error)),
    });
    hosts.collect()
}
