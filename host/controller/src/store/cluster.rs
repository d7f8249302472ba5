//! The records that belong to no group.

use std::collections::{BTreeSet, VecDeque};

use reeve_model::Table;
use reeve_model::event::Event;
use reeve_model::ids::{Epoch, HostId, MachineId, PolicyName, StoreId};
use serde::{Deserialize, Serialize};

use crate::state::{Locations, Requests};

pub const CLUSTER_KEY: &str = "cluster";
pub const HAND_OVER_KEY: &str = "hand-over";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterRecord {
    pub store: StoreId,
    /// The policies that come from files. A leader that lacks one holds voluntary disruptions.
    #[serde(default)]
    pub policies: BTreeSet<PolicyName>,
    /// Machines that were let go. Marks cannot always be taken off, and these are not taken back.
    #[serde(default)]
    pub released: BTreeSet<MachineId>,
    /// A group's machines join a Swarm, so hosts have reason to ask Docker which node they are.
    #[serde(default)]
    pub uses_swarm: bool,
    #[serde(default, skip_serializing_if = "reeve_model::is_default")]
    pub locations: Locations,
    #[serde(default)]
    pub requests: Requests,
    #[serde(default)]
    pub events: VecDeque<Event>,
    #[serde(flatten)]
    pub unknown: Table,
}

/// A leader's wish as it steps down. Other hosts leave the lease to its successor for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandOver {
    pub epoch: Epoch,
    pub successor: HostId,
}
