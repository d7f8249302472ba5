//! Policies across a cluster: what the store holds of each, and the ports through which a host gets its copy.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Policy;
use crate::ids::{Digest, PolicyName};
use crate::ports::coordinator::HostRecord;
use crate::{is_default, words};

/// The largest module. Compiling is outside every other limit.
pub const MAX_MODULE_SIZE: usize = 64 * 1024 * 1024;
/// The most that the store holds of all policies together, as JSON. Nearly all of it is sidecars.
pub const MAX_STORED_POLICIES: usize = 256 * 1024;

/// What a policy is made of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyVersion {
    /// `None` if the sidecar sets up a built-in.
    pub module: Option<Digest>,
    pub sidecar: Option<String>,
}

impl PolicyVersion {
    /// An empty one does not count: it is what a copy leaves that has only begun, or has failed.
    pub fn has_sidecar(&self) -> bool {
        self.sidecar.as_ref().is_some_and(|text| !text.trim().is_empty())
    }
}

/// The cluster's version of a policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredPolicy {
    /// Random, and new each time that the policy is stored. Unlike a digest, it tells nothing of the settings.
    pub id: String,
    #[serde(flatten)]
    pub version: PolicyVersion,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shadow: bool,
    /// The URL of the leader whose directory it came from. `None` if it was installed.
    pub origin: Option<String>,
}

pub type StoredPolicies = BTreeMap<PolicyName, StoredPolicy>;

words! {
    /// How far a host is with the cluster's version of a policy.
    CopyState {
        Ready = "ready",
        /// It is fetching the module, or compiling it.
        Copying = "copying",
        /// The host has files of its own, which differ, and which win while it leads.
        Differs = "differs",
        /// It cannot get the module, or cannot load it. It keeps trying.
        Failed = "failed",
    }
}

/// One host's copy of one of the cluster's policies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyCopy {
    /// The store's id for the version that the host has heard of.
    pub id: String,
    pub state: CopyState,
    pub error: Option<String>,
}

impl PolicyCopy {
    /// Whether the host could lead with it, now that the store has this version.
    pub fn is_usable(&self, stored: &StoredPolicy) -> bool {
        self.state == CopyState::Differs || (self.state == CopyState::Ready && self.id == stored.id)
    }
}

/// What a host keeps on its disk of the cluster's policies. Every call may block for long.
pub trait PolicyCopies: Send + Sync {
    /// A module that was kept, if its bytes still have this digest.
    fn module(&self, digest: &Digest) -> Option<Vec<u8>>;

    fn keep(&self, module: &[u8]) -> Result<(), String>;

    /// Compiles a policy. The error names the file, the place and the fix.
    fn load(
        &self,
        name: &PolicyName,
        module: Option<&[u8]>,
        sidecar: Option<&str>,
    ) -> Result<Arc<dyn Policy>, String>;

    /// Notes which policies the cluster has. The modules of all others may be removed.
    fn remember(&self, policies: &StoredPolicies);

    /// What was last remembered, also before a restart.
    fn recall(&self) -> StoredPolicies;
}

#[async_trait]
pub trait Peers: Send + Sync {
    /// Asks another host for a module. The caller checks the digest.
    async fn module(&self, host: &HostRecord, digest: &Digest) -> Result<Vec<u8>, String>;
}
