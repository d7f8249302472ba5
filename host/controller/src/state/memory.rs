//! What one leader remembers about a group between passes. None of it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reeve_model::ids::{BackendId, Location, MachineId, MemberName, PolicyName, Revision};
use reeve_model::policy::{Kind, Policy, PolicySet};
use reeve_model::ports::backend::Offer;
use reeve_model::status::DecisionSummary;
use reeve_model::time::Moment;
use reeve_model::{Labels, Table};

use super::{Calls, Reported, Slot};

/// A `[machine]` table: a revision, and the member whose overrides apply.
pub type Variant = (Revision, Option<MemberName>);

/// A machine with the group's marks for which the group has no record.
pub type Stray = (MachineId, Option<BackendId>);

#[derive(Clone, Default)]
pub struct Memory {
    /// Whether the backend has given a full listing. Before that, nothing is known.
    pub listed: bool,
    pub listing_error: Option<String>,
    /// Where this leader looks, for each service in which the group lives elsewhere.
    pub elsewhere: BTreeMap<String, Location>,
    pub strays: BTreeMap<Stray, Calls>,
    /// Running machines that have the group's marks, and that Reeve cannot be shown to have made.
    pub look_alikes: BTreeSet<BackendId>,
    pub offers: BTreeMap<Variant, Result<Offer, Calls>>,
    pub labels: BTreeMap<Variant, Arc<Labels>>,
    pub signals: BTreeMap<String, SignalSeen>,
    pub roster: Option<Roster>,
    pub decisions: BTreeMap<Kind, DecisionSummary>,
    /// What was last said on each subject, so that a standing condition makes one event.
    pub said: BTreeMap<String, String>,
    /// The guard's refusals in the last pass, for the same purpose.
    pub refusals: BTreeSet<String>,
    pub reported: Reported,
    pub next_ticket: u64,
    /// When the Swarm was first found unreadable, if it still is.
    pub swarm_unreadable: Option<Moment>,
}

#[derive(Clone, Default)]
pub struct SignalSeen {
    pub last: Option<(f64, Moment)>,
    pub error: Option<String>,
}

/// The policies that apply to the group. It is made anew when they or the group's file change,
/// which gives each failing policy a fresh start.
#[derive(Clone)]
pub struct Roster {
    pub set: Arc<PolicySet>,
    pub policies: Vec<Arc<Applied>>,
    pub validated: BTreeSet<PolicyName>,
    /// A handler backs off for each machine by itself.
    pub backoffs: BTreeMap<(PolicyName, Kind, Option<Slot>), Calls>,
    /// Why the last call of a policy's function failed.
    pub errors: BTreeMap<(PolicyName, &'static str), String>,
}

/// A policy, with its settings for one group.
pub struct Applied {
    pub policy: Arc<dyn Policy>,
    pub settings: Table,
}
