//! A lease with a rising epoch, the hosts' whereabouts, and a store with compare-and-swap on one
//! record at a time. A coordinator serves one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{Digest, Epoch, HostId, Location, NodeId, PolicyName};
use crate::policy::{CopyState, PolicyCopy, StoredPolicy};

/// The largest record that every coordinator can hold.
pub const MAX_RECORD_SIZE: usize = 900 * 1024;

/// Who holds the lease. It is published with the lease, and ends with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Leader {
    pub host: HostId,
    pub url: String,
    /// The machine that it runs on.
    pub machine: Option<String>,
    pub epoch: Epoch,
}

/// What a host says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Host")]
pub struct HostRecord {
    pub id: HostId,
    pub url: String,
    /// The machine it runs on, by Reeve's id or the backend's.
    pub machine: Option<String>,
    /// The Swarm node it runs on.
    pub node: Option<NodeId>,
    pub version: String,
    /// The digest of each of its policies, by name.
    pub policies: BTreeMap<PolicyName, Digest>,
    /// A short checksum of how each of its policies is set up, by name.
    pub sidecars: BTreeMap<PolicyName, String>,
    /// Its policies that only run in shadow.
    pub shadowed: BTreeSet<PolicyName>,
    /// How far it is with each of the cluster's policies, by name.
    pub copies: BTreeMap<PolicyName, PolicyCopy>,
    /// The policies that another host could lead with, and this one not yet. The leader fills it in.
    pub awaiting: BTreeSet<PolicyName>,
    /// Whether it can read each secret that a group or a policy uses, by name.
    pub secrets: BTreeMap<String, bool>,
    /// Where it looks for machines and nodes, by the name of the backend, or `swarm`.
    pub locations: BTreeMap<String, Location>,
    /// What keeps it from working with its peers, if anything does.
    pub problem: Option<String>,
}

impl HostRecord {
    /// Whether it may be handed the lead.
    pub fn can_lead(&self) -> bool {
        self.problem.is_none() && self.awaiting.is_empty()
    }

    /// How far it is with a policy, of which the store has this version, if any.
    pub fn copy_state(&self, name: &PolicyName, stored: Option<&StoredPolicy>) -> CopyState {
        match self.copies.get(name).zip(stored) {
            Some((copy, stored)) if copy.id == stored.id => copy.state,
            // It is a built-in, or the host has loaded its own files and has yet to read the store.
            None if self.policies.contains_key(name) => CopyState::Ready,
            _ => CopyState::Copying,
        }
    }
}

/// A lease that was just won.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub epoch: Epoch,
    /// No other host wins until this long after the request that won or renewed it was sent.
    pub ttl: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Campaign {
    Won(Lease),
    Held(Leader),
}

/// Changes with every write of a record, and is never used again for its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Segments of letters, digits, `-` and `_`, joined by `/`. No key is the parent of another.
    pub key: String,
    /// JSON text. It is empty if the coordinator finds the record damaged, and can still replace it.
    pub value: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The record is not at the expected version. Nothing was written.
    #[error("the record {0} was changed by another writer")]
    Conflict(String),
    /// The lease of this epoch has ended. Nothing was written.
    #[error("this host no longer holds the lease")]
    Fenced,
    /// What is stored cannot be read. It is left as it is.
    #[error("{0}")]
    Damaged(String),
    /// A write may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
}

#[async_trait]
pub trait Coordinator: Send + Sync {
    /// Takes the lease if it is free, and publishes the host's URL and machine with it. It does
    /// not wait. A host that already holds the lease gets a new one, with a higher epoch.
    async fn campaign(&self, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError>;

    /// Extends the lease. `Fenced` means that it has ended.
    async fn renew(&self, epoch: Epoch) -> Result<(), StoreError>;

    /// Ends the lease now, if it is still this epoch's.
    async fn resign(&self, epoch: Epoch) -> Result<(), StoreError>;

    /// Who holds the lease. Never a host whose lease has ended.
    async fn leader(&self) -> Result<Option<Leader>, StoreError>;

    /// Ticks soon after the lease changes hands, is resigned or runs out. It never ends.
    fn lease_changes(&self) -> BoxStream<'static, ()>;

    /// Lists the host for `ttl` from now.
    async fn register(&self, host: &HostRecord, ttl: Duration) -> Result<(), StoreError>;

    async fn deregister(&self, host: &HostId) -> Result<(), StoreError>;

    /// The hosts whose registration has not run out.
    async fn hosts(&self) -> Result<Vec<HostRecord>, StoreError>;

    async fn get(&self, key: &str) -> Result<Option<Record>, StoreError>;

    /// All records whose key starts with `prefix`, in the order of their keys.
    async fn list(&self, prefix: &str) -> Result<Vec<Record>, StoreError>;

    /// Writes durably, if the record is at `expected` (`None`: absent) and `epoch` holds the lease.
    /// Where the two checks cannot be one step, the lease is checked first.
    async fn put(
        &self,
        key: &str,
        value: &str,
        expected: Option<&Version>,
        epoch: Epoch,
    ) -> Result<Version, StoreError>;

    /// Deletes under the same conditions as `put`. A record that is absent counts as deleted.
    async fn delete(&self, key: &str, expected: &Version, epoch: Epoch) -> Result<(), StoreError>;
}
