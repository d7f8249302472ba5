//! The records that belong to no group.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use reeve_model::Table;
use reeve_model::event::Event;
use reeve_model::ids::{Epoch, HostId, Location, MachineId, PolicyName, StoreId};
use reeve_model::ports::coordinator::HostRecord;
use serde::{Deserialize, Serialize};

use crate::state::Requests;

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

/// Where groups live, by the name of a backend, or `swarm`. The set is empty while that is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Locations(pub BTreeMap<String, BTreeSet<Location>>);

impl Locations {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn merge(&mut self, other: &Self) {
        for (service, locations) in &other.0 {
            self.0.entry(service.clone()).or_default().extend(locations.iter().cloned());
        }
    }

    /// How a host is known to look in the wrong place, if it is.
    pub fn mismatch(&self, host: &HostRecord) -> Option<String> {
        self.0.iter().find_map(|(service, homes)| {
            let seen = host.locations.get(service)?;
            let home = homes.iter().find(|home| *home != seen)?;
            Some(format!("it looks for machines in {seen}, but they are in {home}"))
        })
    }

    pub fn are_seen_by(&self, host: &HostRecord) -> bool {
        self.0
            .iter()
            .all(|(service, homes)| homes.iter().all(|home| host.locations.get(service) == Some(home)))
    }
}

/// A leader's wish as it steps down. Other hosts leave the lease to its successor for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandOver {
    pub epoch: Epoch,
    pub successor: HostId,
}
