//! What a policy is shown. `wit/types.wit` and `wit/update.wit` document each field.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{BackendId, GroupName, HostId, MachineId, MemberName, NodeId, Revision, TypeName};
use crate::ports::swarm::Availability;
use crate::spec::Role;
use crate::status::MachineState;
use crate::template::Change;
use crate::time::{Timestamp, duration};
use crate::{Labels, is_default, words};

words! {
    /// Why a machine is disrupted.
    #[derive(Default)]
    Reason {
        #[default]
        Update = "update",
        Expired = "expired",
        ScaleIn = "scale-in",
        Unhealthy = "unhealthy",
        Manual = "manual",
    }
}

impl Reason {
    /// Whether the machine could just as well be left running.
    pub fn is_voluntary(self) -> bool {
        self != Self::Unhealthy
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupSummary {
    pub name: GroupName,
    pub backend: String,
    pub revision: Revision,
    pub target: u32,
    pub min: u32,
    pub max: Option<u32>,
    pub machines: u32,
    pub ready: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Signal {
    pub name: String,
    pub value: Option<f64>,
    #[serde(with = "duration")]
    #[schemars(with = "crate::time::DurationText")]
    pub age: Duration,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    pub nano_cpus: u64,
    pub memory: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub generic: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Platform {
    pub os: String,
    pub architecture: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub id: String,
    pub service: String,
    pub global: bool,
    /// It runs to an end and is not started again elsewhere as if nothing had happened, so stopping
    /// it loses work. No task of a node that is down is a job.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub job: bool,
    pub created_at: Timestamp,
    pub reservations: Resources,
    pub constraints: Vec<String>,
    pub platforms: Vec<Platform>,
    pub max_per_node: Option<u32>,
    pub host_ports: Vec<String>,
    pub labels: Labels,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NodeSnapshot {
    pub id: NodeId,
    pub hostname: String,
    pub role: Role,
    pub availability: Availability,
    pub platform: Platform,
    pub capacity: Resources,
    pub labels: Labels,
    pub engine_labels: Labels,
    pub tasks: Vec<Task>,
    pub idle_since: Option<Timestamp>,
    /// An autoscaler has closed it to new work.
    #[serde(skip_serializing_if = "is_default")]
    pub closed: bool,
    /// Its machine is to be replaced, and waits only for its turn or for its work to end.
    #[serde(skip_serializing_if = "is_default")]
    pub due: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MachineType {
    pub name: TypeName,
    pub capacity: Option<Resources>,
    pub platform: Platform,
    /// The opposite of the WIT's `available`.
    pub backing_off: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HostSnapshot {
    pub id: HostId,
    /// The machine it runs on, if that is in this group.
    pub machine: Option<MachineId>,
    pub leader: bool,
    pub eligible: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MachineSnapshot {
    pub id: MachineId,
    pub launched_at: Timestamp,
    pub state: MachineState,
    pub revision: Revision,
    #[serde(skip_serializing_if = "is_default")]
    pub member: Option<MemberName>,
    #[serde(skip_serializing_if = "is_default")]
    pub machine_type: Option<TypeName>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "is_default")]
    pub outdated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub protected: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub leader: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub disrupted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub unhealthy: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<Box<NodeSnapshot>>,
    /// Machines of one revision share this allocation, unless a handler has labelled them.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Arc<Labels>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SwarmSnapshot {
    /// The opposite of the WIT's `fresh`.
    pub stale: bool,
    pub role: Role,
    pub labels: Labels,
    pub pending: Vec<Task>,
    /// Changes whenever a global service is added or removed, or takes something else of a node.
    #[serde(skip_serializing_if = "is_default")]
    pub global_services: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fleet {
    pub machines: Vec<MachineSnapshot>,
    pub machine_types: Vec<MachineType>,
    pub hosts: Vec<HostSnapshot>,
    pub swarm: Option<SwarmSnapshot>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Subject {
    pub id: MachineId,
    pub backend_id: Option<BackendId>,
    pub member: Option<MemberName>,
    pub revision: Revision,
    pub machine_type: Option<TypeName>,
    pub ip: Option<String>,
    pub port: Option<u16>,
    pub launched_at: Timestamp,
    pub ready: bool,
    pub labels: Labels,
    pub node: Option<NodeSnapshot>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DisruptionSnapshot {
    pub id: String,
    pub reason: Reason,
    pub started_at: Timestamp,
    pub machine: Subject,
    pub changes: Vec<Change>,
    pub in_place: bool,
    pub successor: Option<MachineId>,
}

words! {
    /// What a lifecycle policy is told of.
    #[derive(Default)]
    LifecycleEvent {
        #[default]
        Arrival = "arrival",
        Departure = "departure",
    }
}

words! {
    /// Why a machine leaves its group.
    #[derive(Default)]
    DepartureReason {
        #[default]
        Update = "update",
        Expired = "expired",
        ScaleIn = "scale-in",
        Unhealthy = "unhealthy",
        Manual = "manual",
        /// It ended by itself.
        Lost = "lost",
        Destroyed = "destroyed",
        /// It was given up before it served.
        LaunchFailed = "launch-failed",
    }
}

impl From<Reason> for DepartureReason {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Update => Self::Update,
            Reason::Expired => Self::Expired,
            Reason::ScaleIn => Self::ScaleIn,
            Reason::Unhealthy => Self::Unhealthy,
            Reason::Manual => Self::Manual,
        }
    }
}

/// One machine's arrival or departure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LifecycleSnapshot {
    pub id: String,
    pub event: LifecycleEvent,
    /// Set for a departure.
    pub reason: Option<DepartureReason>,
    pub started_at: Timestamp,
    pub machine: Subject,
}

/// A rollout whose canaries are all verified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutSnapshot {
    /// The revision that an abort goes back to.
    pub previous_revision: Revision,
    pub started_at: Timestamp,
    pub canaries: Vec<MachineId>,
    /// By the signal's name.
    pub sampling: BTreeMap<String, Sampling>,
}

/// How a signal is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    #[serde(with = "duration")]
    pub interval: Duration,
    /// How far back its query looks.
    #[serde(with = "duration")]
    pub window: Duration,
}
