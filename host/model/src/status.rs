//! What the API reports. Field names are a promise to scripts: add, but never rename or remove.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{Event, PolicyAnswer};
use crate::ids::{
    Address, BackendId, ClusterName, GroupName, MachineId, MemberName, NodeId, PolicyName, Revision, TypeName,
};
use crate::policy::{CopyState, Kind, LifecycleEvent, PolicyInfo, Reason};
use crate::ports::coordinator::{HostRecord, Leader};
use crate::spec::{BackendKind, Mode};
use crate::template::Change;
use crate::time::Timestamp;
use crate::{Labels, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub cluster: ClusterName,
    pub leader: Leader,
    pub hosts: Vec<HostRecord>,
    pub groups: Vec<GroupStatus>,
    pub policies: Vec<PolicyStatus>,
    /// Problems that belong to no group, such as a damaged record or another store's machines.
    pub warnings: Vec<String>,
    /// The groups in which the leader could not replace a machine now, each with the reason. One that
    /// could never be read is not in `groups`.
    #[serde(default)]
    pub unmanaged: BTreeMap<GroupName, String>,
}

words! {
    /// How a group is doing.
    Phase {
        /// Right size, right revision, all ready.
        Steady = "steady",
        Scaling = "scaling",
        Updating = "updating",
        /// By the operator, or at a canary.
        Paused = "paused",
        /// It cannot go on until something is put right.
        Blocked = "blocked",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Group")]
pub struct GroupStatus {
    pub name: GroupName,
    pub backend: BackendKind,
    pub mode: Mode,
    /// Rises with each command that the group accepts.
    pub generation: u64,
    pub target: u32,
    pub min: u32,
    pub max: Option<u32>,
    pub revision: Revision,
    /// A digest of its `[health]` table, which is no part of a revision.
    #[serde(default)]
    pub health: String,
    /// During a rollout, the revision that an undo would go back to.
    #[serde(default)]
    pub undo_to: Option<Revision>,
    /// Where `reeve rollout undo` would lead now. It is the group's own revision if only a health check would go.
    #[serde(default)]
    pub undo_target: Option<Revision>,
    /// Whether it has a canary that `reeve rollout promote` would accept.
    #[serde(default)]
    pub promotable: bool,
    /// The groups that it comes after.
    #[serde(default)]
    pub after: Vec<GroupName>,
    /// What an autoscaled group is sized by.
    #[serde(default)]
    pub demand: Option<Demand>,
    pub phase: Phase,
    pub destroying: bool,
    /// How long ago the leader last finished a pass over it. An idle group gets one at each listing.
    #[serde(default)]
    pub age_seconds: f64,
    /// How many machines it has.
    pub total: u32,
    /// How many of them are ready or parked.
    pub ready: u32,
    /// How many of them have the group's revision.
    pub updated: u32,
    /// Never empty unless the group is steady.
    pub waiting_on: Vec<String>,
    /// Things to know that hold nothing up, such as an exempt machine or an ignored policy.
    pub warnings: Vec<String>,
    /// Those of `waiting_on` and `warnings` that a program can tell apart. Their text may change.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// Why the group has stopped, or keeps failing to launch.
    pub halted: Option<Failure>,
    /// Why the last rollout was undone by `on_failure = "undo"`, until the next command.
    pub undone: Option<Failure>,
    pub signals: Vec<SignalStatus>,
    /// The disruptions under way.
    pub disruptions: Vec<DisruptionStatus>,
    /// The arrivals and departures under way.
    #[serde(default)]
    pub lifecycle: Vec<LifecycleStatus>,
    /// Empty with `machines=false`.
    pub machines: Vec<MachineStatus>,
}

impl GroupStatus {
    /// Whether it has fewer machines ready than it should. An update may take out what its budget allows.
    pub fn is_short(&self) -> bool {
        let is_allowed =
            self.phase == Phase::Updating && self.condition(ConditionKind::BelowBudget).is_none();
        self.ready < self.target && !is_allowed
    }

    /// The message of its first condition of this kind.
    pub fn condition(&self, kind: ConditionKind) -> Option<&String> {
        self.conditions.iter().find(|condition| condition.kind == kind).map(|condition| &condition.message)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Demand {
    /// A signal's name, or `tasks` for those that run on the group's nodes or wait for one.
    pub name: String,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Condition {
    pub kind: ConditionKind,
    /// The line of `waiting_on` or `warnings` that says it.
    pub message: String,
}

words! {
    /// A later release may add kinds.
    ConditionKind {
        /// The backend cannot be listed, or cannot say what it offers.
        BackendFailing = "backend-failing",
        /// The backend has yet to answer this leader.
        BackendUnlisted = "backend-unlisted",
        SwarmUnreadable = "swarm-unreadable",
        /// The leader looks for its machines in another place than it lives in.
        WrongLocation = "wrong-location",
        /// The leader cannot store its changes, or cannot finish a pass over it.
        Stalled = "stalled",
        /// The store has lost the content of its revision.
        RevisionLost = "revision-lost",
        /// Its machines keep ending soon after they start.
        CrashLoop = "crash-loop",
        /// It is updating, and fewer machines are ready than its budget allows for.
        BelowBudget = "below-budget",
        /// The group is halted, or its launches keep failing.
        Halted = "halted",
        Paused = "paused",
        AtCanary = "at-canary",
        /// It waits for a group that it comes after.
        AfterGroup = "after-group",
        /// A kind from a later release, as this one reads it.
        #[serde(other)]
        Other = "other",
    }
}

impl ConditionKind {
    /// Whether the leader could not replace a machine of a group in this condition.
    pub fn stops_management(self) -> bool {
        use ConditionKind::*;
        matches!(self, BackendFailing | SwarmUnreadable | WrongLocation | Stalled | RevisionLost)
    }
}

/// A failure, with what is needed to understand it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Failure {
    pub at: Timestamp,
    /// Holds the failed probe's output or the handler's message.
    pub cause: String,
    pub revision: Revision,
    pub machine: Option<MachineId>,
    pub policy: Option<PolicyName>,
    /// The tail of the machine's log.
    pub log: Option<String>,
}

words! {
    /// What a machine is doing.
    #[derive(Default)]
    MachineState {
        Starting = "starting",
        #[default]
        Ready = "ready",
        Unready = "unready",
        Parked = "parked",
        Updating = "updating",
        Terminating = "terminating",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignalStatus {
    pub name: String,
    /// The last value that was read, and how old it is.
    pub value: Option<f64>,
    pub age_seconds: f64,
    /// Why the latest read failed.
    pub error: Option<String>,
    /// The bounds within which a rollout policy holds it for a canary.
    #[serde(default)]
    pub min: Option<f64>,
    #[serde(default)]
    pub max: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Machine")]
pub struct MachineStatus {
    pub id: MachineId,
    /// A pid, container id or instance id.
    pub backend_id: Option<BackendId>,
    pub member: Option<MemberName>,
    pub revision: Revision,
    pub state: MachineState,
    pub launched_at: Timestamp,
    pub age_seconds: f64,
    pub ip: Option<Address>,
    pub port: Option<u16>,
    pub machine_type: Option<TypeName>,
    pub node: Option<NodeId>,
    pub labels: Arc<Labels>,
    /// It is in the group's serving set.
    #[serde(default)]
    pub serving: bool,
    pub protected: bool,
    /// An in-place update began and did not finish.
    pub dirty: bool,
    /// It has outlived its time.
    pub overdue: bool,
    /// Why it is not ready.
    pub detail: Option<String>,
}

impl MachineStatus {
    /// Its IP address, with its port if it has one.
    pub fn address(&self) -> Option<String> {
        let ip = self.ip.as_ref()?;
        Some(self.port.map_or_else(|| ip.to_string(), |port| format!("{ip}:{port}")))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Disruption")]
pub struct DisruptionStatus {
    pub machine: MachineId,
    pub reason: Reason,
    pub started_at: Timestamp,
    pub in_place: bool,
    pub successor: Option<MachineId>,
    /// Its chain, in order.
    pub handlers: Vec<HandlerStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LifecycleStatus {
    pub machine: MachineId,
    pub event: LifecycleEvent,
    pub started_at: Timestamp,
    /// Its chain, in order.
    pub handlers: Vec<HandlerStatus>,
}

words! {
    /// Where a handler stands in one machine's chain.
    #[derive(Default)]
    HandlerState {
        #[default]
        Waiting = "waiting",
        Pending = "pending",
        Done = "done",
        Failed = "failed",
        Skipped = "skipped",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Handler")]
pub struct HandlerStatus {
    pub policy: PolicyName,
    pub serial: bool,
    pub state: HandlerState,
    pub message: String,
}

words! {
    /// Whether a policy is in force.
    PolicyState {
        Active = "active",
        Shadow = "shadow",
        /// The leader is copying or compiling it, or waits for its sidecar.
        Compiling = "compiling",
        /// No version of it is in force: it has not loaded, or this leader lacks its file.
        Rejected = "rejected",
    }
}

/// A manifest with its sidecar laid over it. One that is not in force has only its name and mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Policy")]
pub struct PolicyStatus {
    #[serde(flatten)]
    pub info: PolicyInfo,
    pub state: PolicyState,
    /// Why its newest files did not load, or else why its last call failed.
    pub error: Option<String>,
    /// How far each host is with it, by URL.
    #[serde(default)]
    pub hosts: BTreeMap<String, CopyState>,
}

impl PolicyStatus {
    pub fn is_loaded(&self) -> bool {
        matches!(self.state, PolicyState::Active | PolicyState::Shadow)
    }
}

words! {
    /// What came of a rollout.
    RolloutOutcome {
        InProgress = "in-progress",
        Completed = "completed",
        Halted = "halted",
        Undone = "undone",
        /// Another revision was applied before it ended.
        Superseded = "superseded",
    }
}

/// One entry of `reeve rollout history`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rollout")]
pub struct RolloutEntry {
    pub number: u64,
    pub revision: Revision,
    pub applied_at: Timestamp,
    /// The fields in which it differs from the one before.
    pub changed: Vec<String>,
    pub outcome: RolloutOutcome,
    /// Why it halted or was undone.
    pub cause: Option<String>,
}

/// What applying a group file would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub group: GroupName,
    /// Null for a new group.
    pub revision_before: Option<Revision>,
    pub revision: Revision,
    pub target_before: u32,
    pub target: u32,
    pub changes: Vec<Change>,
    /// How many machines would be added, not counting replacements.
    pub launches: u32,
    /// The machines that would be disrupted, in order.
    pub steps: Vec<PlanStep>,
    pub notes: Vec<String>,
    /// The file has the revision or the health check that was applied last and then undone.
    #[serde(default)]
    pub was_undone: bool,
}

impl Plan {
    /// Whether the file differs from what the group has. An autoscaler's next step is no change.
    pub fn has_changes(&self) -> bool {
        self.revision_before.as_ref() != Some(&self.revision) || !self.changes.is_empty()
    }
}

words! {
    /// What would happen to a machine.
    PlanAction {
        Replace = "replace",
        InPlace = "in-place",
        Remove = "remove",
        /// It is due, but exempt, protected, or cannot be updated in the group's mode.
        Leave = "leave",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    pub machine: MachineId,
    pub member: Option<MemberName>,
    pub reason: Reason,
    pub action: PlanAction,
    /// Its chain, in order.
    pub handlers: Vec<PolicyName>,
    /// What would make it wait, or why it is left.
    pub note: Option<String>,
}

/// Why a group or a machine is as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub group: GroupName,
    pub machine: Option<MachineId>,
    /// The present state of affairs, a sentence a line.
    pub summary: Vec<String>,
    /// The latest decision of each kind.
    pub decisions: Vec<DecisionSummary>,
    /// What led here, oldest first.
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DecisionSummary {
    pub kind: Kind,
    pub at: Timestamp,
    /// The machine that update handlers or lifecycle policies were asked about.
    pub machine: Option<MachineId>,
    pub answers: Vec<PolicyAnswer>,
    /// What the guard made of the result.
    pub verdict: String,
}
