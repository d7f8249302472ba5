//! The policies that a host has, and the port that provides them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Called, PolicyCopy, PolicyFailure, PolicyVersion};
use crate::effect::Grants;
use crate::ids::{Digest, PolicyName};
use crate::time::duration;
use crate::{Table, words};

words! {
    /// What a policy decides.
    Kind {
        Update = "update",
        SelfUpdate = "self-update",
        Lifetime = "lifetime",
        Autoscale = "autoscale",
        Lifecycle = "lifecycle",
        Rollout = "rollout",
    }
}

impl Kind {
    /// Whether `reeve:policy@1.0.0` has an interface for it. The others are asked in JSON.
    pub fn has_interface(self) -> bool {
        !matches!(self, Self::Lifecycle | Self::Rollout)
    }
}

words! {
    /// What a failed call means.
    #[derive(Default)]
    OnFailure {
        #[default]
        Block = "block",
        Ignore = "ignore",
    }
}

words! {
    /// The groups to which a policy applies.
    #[derive(Default)]
    Scope {
        #[default]
        All = "all",
        Named = "named",
    }
}

words! {
    /// Whether a policy's answers count.
    #[derive(Default)]
    PolicyMode {
        #[default]
        Active = "active",
        /// Called and recorded, never acted on.
        Shadow = "shadow",
    }
}

/// A policy's manifest, with its sidecar laid over it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PolicyInfo {
    pub name: PolicyName,
    /// The name of its file in the policy directory, or `builtin:NAME`.
    pub module: String,
    /// The files that make it up, by the names that they have in a policy directory. A built-in as shipped has none.
    pub files: Vec<String>,
    pub digest: Digest,
    pub version: String,
    pub description: String,
    pub kinds: Vec<Kind>,
    pub priority: i32,
    pub serial: bool,
    #[serde(with = "duration")]
    #[schemars(with = "crate::time::DurationText")]
    pub timeout: Duration,
    pub on_failure: OnFailure,
    pub scope: Scope,
    pub mode: PolicyMode,
    /// The effects for which the manifest asks a grant.
    pub needs: Vec<String>,
    pub allow: Grants,
    pub signals: Vec<String>,
    /// The sidecar's `[settings]`. A group's table is laid over them. For the read-only token, each
    /// value is `[hidden]`.
    pub settings: Table,
}

impl PolicyInfo {
    /// Whether the two have the same module, and sidecars that mean the same.
    pub fn acts_like(&self, other: &Self) -> bool {
        self.set_up() == other.set_up()
    }

    /// Differs between two hosts whose sidecars do. It is too short to test guesses of a setting against.
    fn checksum(&self) -> String {
        format!("{:.4}", Digest::of(serde_json::json!(self.set_up()).to_string().as_bytes()))
    }

    fn set_up(&self) -> Self {
        Self { module: String::new(), files: Vec::new(), ..self.clone() }
    }
}

/// A loaded policy. Calls block the thread for up to the policy's timeout.
pub trait Policy: Send + Sync {
    fn info(&self) -> &PolicyInfo;

    /// Asks the policy whether it accepts these settings.
    fn validate(&self, settings: &Table) -> Result<(), PolicyFailure>;

    /// Asks a lifecycle policy whether it has anything to do under these settings.
    fn wants_lifecycle(&self, _settings: &Table) -> Result<bool, PolicyFailure> {
        Ok(true)
    }

    /// Runs one call in a fresh instance. A reply always answers the question that was asked.
    fn call(&self, call: &Call) -> Called;
}

/// A policy whose newest files cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejected {
    pub name: PolicyName,
    /// Names the file, the place and the fix.
    pub error: String,
    /// Whether an earlier version of these files is in force. If none is, voluntary disruptions
    /// are held. A built-in does not count as an earlier version of a file that overrides it.
    pub superseded: bool,
}

/// All of a host's policies at one time.
#[derive(Clone, Default)]
pub struct PolicySet {
    loaded: Vec<Arc<dyn Policy>>,
    checksums: BTreeMap<PolicyName, String>,
    pub rejected: Vec<Rejected>,
    /// Those that are being copied or compiled or wait for a sidecar, and of which no version is in force yet.
    pub loading: Vec<PolicyName>,
    /// Those of `rejected` and `loading` whose sidecars put them in shadow, so that nothing waits for them.
    pub shadowed: BTreeSet<PolicyName>,
    /// The policies that have files in this host's directory, each with the version of those that is in force.
    pub own: BTreeMap<PolicyName, Option<PolicyVersion>>,
    /// How far this host is with each of the cluster's policies.
    pub copies: BTreeMap<PolicyName, PolicyCopy>,
}

impl PolicySet {
    pub fn new(policies: Vec<Arc<dyn Policy>>) -> Self {
        let mut set = Self::default();
        policies.into_iter().for_each(|policy| set.insert(policy));
        set
    }

    /// Adds a policy, in place of any of its name.
    pub fn insert(&mut self, policy: Arc<dyn Policy>) {
        let info = policy.info();
        self.remove(&info.name);
        self.checksums.extend((!info.files.is_empty()).then(|| (info.name.clone(), info.checksum())));
        self.loaded.push(policy);
        self.loaded.sort_by_key(|policy| (Reverse(policy.info().priority), policy.info().name.clone()));
    }

    pub fn remove(&mut self, name: &PolicyName) {
        self.loaded.retain(|policy| policy.info().name != *name);
        self.checksums.remove(name);
    }

    /// How each policy that has a file is set up, for comparing with another host's.
    pub fn checksums(&self) -> &BTreeMap<PolicyName, String> {
        &self.checksums
    }

    /// The policies of this host's directory that have never loaded, and that would have a say.
    pub fn unloaded(&self) -> impl Iterator<Item = &PolicyName> {
        self.own.keys().filter(|name| !self.checksums.contains_key(*name) && !self.shadowed.contains(*name))
    }

    /// What the policy is made of, if this host's own files are in force.
    pub fn own_version(&self, name: &PolicyName) -> Option<&PolicyVersion> {
        self.own.get(name)?.as_ref()
    }

    /// The policies that are in force from this host's own files.
    pub fn own_policies(&self) -> impl Iterator<Item = (&PolicyInfo, &PolicyVersion)> {
        self.loaded.iter().filter_map(|policy| Some((policy.info(), self.own_version(&policy.info().name)?)))
    }

    /// The loaded policies: highest priority first, ties by name.
    pub fn in_order(&self) -> &[Arc<dyn Policy>] {
        &self.loaded
    }

    pub fn get(&self, name: &PolicyName) -> Option<&Arc<dyn Policy>> {
        self.loaded.iter().find(|policy| policy.info().name == *name)
    }
}

/// Where a host's policies come from.
pub trait PolicySource: Send + Sync {
    /// The present set. Every built-in is in it from the start, and a policy leaves it only when
    /// its files have been deleted from a directory that can still be read.
    fn current(&self) -> Arc<PolicySet>;

    /// Ticks after each change of the set from now on.
    fn changes(&self) -> BoxStream<'static, ()>;

    /// The bytes of a module that is loaded, built in, or was in force lately. It may read the disk.
    fn module(&self, digest: &Digest) -> Option<Arc<[u8]>>;
}
