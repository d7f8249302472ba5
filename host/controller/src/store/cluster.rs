//! The records that belong to no group.

use std::collections::{BTreeSet, VecDeque};

use reeve_model::Table;
use reeve_model::event::Event;
use reeve_model::ids::{Epoch, HostId, MachineId, PolicyName, StoreId};
use reeve_model::policy::{MAX_STORED_POLICIES, StoredPolicies, StoredPolicy};
use reeve_model::ports::coordinator::{Record, StoreError};
use reeve_model::token::Tokens;
use serde::{Deserialize, Serialize};

use super::format::{decode_record, salvage};
use crate::state::{Locations, Requests};

pub const CLUSTER_KEY: &str = "cluster";
pub const HAND_OVER_KEY: &str = "hand-over";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterRecord {
    pub store: StoreId,
    /// The policies that are in force beside the built-ins. A leader that lacks one holds voluntary disruptions.
    #[serde(default)]
    pub policies: BTreeSet<PolicyName>,
    /// What those and the policies in shadow are made of, so that every host can get a copy.
    #[serde(default, skip_serializing_if = "reeve_model::is_default")]
    pub stored_policies: StoredPolicies,
    /// Policies whose files a leader has seen, and that have not loaded yet. They hold disruptions too.
    #[serde(default, skip_serializing_if = "reeve_model::is_default")]
    pub pending_policies: BTreeSet<PolicyName>,
    /// Machines that were let go. Marks cannot always be taken off, and these are not taken back.
    #[serde(default)]
    pub released: BTreeSet<MachineId>,
    /// A group's machines join a Swarm, so hosts have reason to ask Docker which node they are.
    #[serde(default)]
    pub uses_swarm: bool,
    #[serde(default, skip_serializing_if = "reeve_model::is_default")]
    pub locations: Locations,
    /// The secrets that groups use, so that each host can say whether it has them.
    #[serde(default, skip_serializing_if = "reeve_model::is_default")]
    pub secrets: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "reeve_model::is_default")]
    pub tokens: Tokens,
    #[serde(default)]
    pub requests: Requests,
    #[serde(default)]
    pub events: VecDeque<Event>,
    #[serde(flatten)]
    pub unknown: Table,
}

impl ClusterRecord {
    /// Makes this the cluster's version of a policy, if there is room for its sidecar.
    pub fn store_policy(&mut self, name: &PolicyName, policy: StoredPolicy) -> Result<(), String> {
        let others: Vec<_> = self.stored_policies.iter().filter(|(other, _)| *other != name).collect();
        if serde_json::json!([others, name, policy]).to_string().len() > MAX_STORED_POLICIES {
            return Err(format!(
                "the sidecars of all policies together may have {} KiB",
                MAX_STORED_POLICIES / 1024
            ));
        }
        self.remove_policy(name);
        self.policies.extend((!policy.shadow).then(|| name.clone()));
        self.stored_policies.insert(name.clone(), policy);
        Ok(())
    }

    /// Says whether the store knew of the policy.
    pub fn remove_policy(&mut self, name: &PolicyName) -> bool {
        self.policies.remove(name)
            | self.pending_policies.remove(name)
            | self.stored_policies.remove(name).is_some()
    }

    /// Adds the policies that it lacks, from a backup or from a host's memory.
    pub fn add_policies(&mut self, policies: StoredPolicies) {
        for (name, policy) in policies {
            if !self.stored_policies.contains_key(&name) && !self.policies.contains(&name) {
                self.policies.extend((!policy.shadow).then(|| name.clone()));
                // Without room, it is still named, and so holds disruptions.
                let _ = self.store_policy(&name, policy);
            }
        }
    }
}

/// Reads the cluster's record, and says whether it had to be made anew. A damaged one is, if a
/// group's record has the store's id, without which every machine would be another store's.
pub fn read_cluster(record: &Record, groups: &[Record]) -> Result<(ClusterRecord, bool), StoreError> {
    #[derive(Deserialize)]
    struct Stamp {
        store: StoreId,
    }
    if let Some(cluster) = salvage(record)? {
        return Ok((cluster, false));
    }
    match groups.iter().find_map(|group| decode_record(group).ok()) {
        Some(Stamp { store }) => Ok((ClusterRecord { store, ..Default::default() }, true)),
        None => decode_record(record).map(|cluster| (cluster, false)),
    }
}

/// A leader's wish as it steps down. Other hosts leave the lease to its successor for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandOver {
    pub epoch: Epoch,
    pub successor: HostId,
}
