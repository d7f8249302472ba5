//! Records, written by transactions that check the lease and the version together.

use etcd_client::{Compare, CompareOp, GetOptions, KeyValue, Txn, TxnOp, TxnOpResponse};
use reeve_model::ids::Epoch;
use reeve_model::ports::coordinator::{Record, StoreError, Version};

use crate::lease::fence;
use crate::{KeySpace, damaged};

const PREFIX: &str = "store/";

fn key_of(space: &KeySpace, key: &str) -> String {
    space.key(&format!("{PREFIX}{key}"))
}

fn record(space: &KeySpace, entry: &KeyValue) -> Result<Record, StoreError> {
    let not_text = |_| damaged(entry.key(), "it is not text");
    Ok(Record {
        key: entry.key_str().map_err(not_text)?[space.root.len() + PREFIX.len()..].to_owned(),
        value: entry.value_str().map_err(not_text)?.to_owned(),
        version: Version(entry.mod_revision().to_string()),
    })
}

pub async fn get(space: &KeySpace, key: &str) -> Result<Option<Record>, StoreError> {
    space.members.get(&key_of(space, key)).await?.map(|entry| record(space, &entry)).transpose()
}

pub async fn list(space: &KeySpace, prefix: &str) -> Result<Vec<Record>, StoreError> {
    let entries = space.members.list(&key_of(space, prefix)).await?;
    entries.into_iter().map(|entry| record(space, &entry)).collect()
}

/// Writes a record, or deletes it if there is no value.
pub async fn change(
    space: &KeySpace,
    key: &str,
    value: Option<&str>,
    expected: Option<&Version>,
    epoch: Epoch,
) -> Result<Version, StoreError> {
    let full_key = key_of(space, key);
    // An absent key has revision 0. A version from another coordinator matches nothing.
    let revision = expected.map_or(0, |version| version.0.parse().ok().filter(|it| *it > 0).unwrap_or(-1));
    let unchanged = Compare::mod_revision(full_key.as_str(), CompareOp::Equal, revision);
    let action = match value {
        Some(value) => TxnOp::put(full_key.as_str(), value, None),
        None => TxnOp::delete(full_key.as_str(), None),
    };
    let keys_only = Some(GetOptions::new().with_keys_only());
    let reasons =
        [TxnOp::txn(Txn::new().when(fence(space, epoch))), TxnOp::get(full_key.as_str(), keys_only)];
    let transaction = Txn::new()
        .when([&fence(space, epoch)[..], &[unchanged]].concat())
        .and_then([action])
        .or_else(reasons);

    let reply = space.members.commit(&full_key, transaction).await?;
    let version = Version(reply.header().map_or(0, |header| header.revision()).to_string());
    match &reply.op_responses()[..] {
        _ if reply.succeeded() => Ok(version),
        [TxnOpResponse::Txn(holds), TxnOpResponse::Get(found)] if holds.succeeded() => {
            let already_deleted = value.is_none() && found.kvs().is_empty();
            if already_deleted { Ok(version) } else { Err(StoreError::Conflict(key.to_owned())) }
        }
        _ => Err(StoreError::Fenced),
    }
}
