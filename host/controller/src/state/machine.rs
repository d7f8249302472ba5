//! The stored record of one machine.

use reeve_model::effect::Effect;
use reeve_model::ids::{BackendId, MachineId, MemberName, NodeId, PolicyName, Revision};
use reeve_model::policy::Reason;
use reeve_model::ports::backend::Placement;
use reeve_model::ports::swarm::Availability;
use reeve_model::status::HandlerState;
use reeve_model::time::{Timer, Timestamp};
use reeve_model::{Labels, Table, is_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub id: MachineId,
    pub revision: Revision,
    pub launched_at: Timestamp,
    pub stage: Stage,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend_id: Option<BackendId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub member: Option<MemberName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// It has been ready at some time, so it may hold work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub served: bool,
    /// It has stayed ready for `stable_for` at its present revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verified: bool,
    /// It was verified at an earlier revision, and then updated in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verified_before: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected: bool,
    /// An in-place update has begun and not finished, so its spec is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dirty: bool,
    /// It was adopted, and its backend has yet to write the marks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unmarked: bool,
    /// It takes the place of a node that was open for work, so it does not start parked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts_active: bool,
    /// It was launched for an update that this handler failed and that was then undone. The undo
    /// does not wait for that handler to agree to its removal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_by: Option<Box<PolicyName>>,
    /// Set by `label` effects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested: Option<Requested>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<Box<NodeRecord>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub disruption: Option<Box<Disruption>>,
    /// Once this is set, nothing brings the machine back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired: Option<Box<Retirement>>,
    #[serde(flatten)]
    pub unknown: Table,
}

impl Machine {
    pub fn is_live(&self) -> bool {
        self.retired.is_none()
    }

    /// Whether it is still going to be part of the group when all that is under way has ended.
    pub fn is_staying(&self) -> bool {
        self.is_live() && self.disruption.as_ref().is_none_or(|it| it.method == Method::InPlace)
    }

    pub fn is_undisturbed(&self) -> bool {
        self.is_live() && self.disruption.is_none()
    }

    /// Why it is being disrupted, or was retired to be replaced.
    pub fn reason(&self) -> Option<Reason> {
        self.disruption.as_ref().map(|it| it.reason).or(self.retired.as_ref().and_then(|it| it.replaced_for))
    }

    pub fn has_been_verified(&self) -> bool {
        self.verified || self.verified_before
    }

    pub fn is_forced(&self) -> bool {
        self.requested == Some(Requested::ForcedReplacement)
    }
}

/// How far a launch has got. Each stage is stored before the call that leads out of it is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The backend may or may not have made it.
    #[default]
    Launching,
    Created,
    Started,
}

/// A disruption that was asked for by name, and has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Requested {
    Replacement,
    ForcedReplacement,
    /// By an autoscaler. It lapses if the group stops being too large.
    Removal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disruption {
    pub id: String,
    pub reason: Reason,
    pub method: Method,
    pub started_at: Timestamp,
    /// The revision that the machine or its successor gets.
    pub to: Revision,
    pub step: Step,
    #[serde(default, skip_serializing_if = "is_default")]
    pub successor: Option<MachineId>,
    /// The `max_unavailable` under which it began. Lowering that later must not strand it.
    pub allowance: u32,
    /// The machine was out of service when this began, and has not been drained or changed in place
    /// since. So it has cost no budget.
    #[serde(default, skip_serializing_if = "is_default")]
    pub free: bool,
    /// A handler has asked for an effect, so this can no longer be cancelled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub touched: bool,
    /// It began while a policy was missing, so its chain is yet to be drawn up for good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provisional: bool,
    pub chain: Vec<Link>,
    #[serde(flatten)]
    pub unknown: Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Replace,
    InPlace,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// The machine serves on, while its successor proves itself.
    Surge,
    /// Its node is closed, to make sure that no work arrives as it is removed.
    Closing,
    Chain,
}

/// One handler's place in one machine's chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub policy: PolicyName,
    pub progress: HandlerState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub serial: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub claimant: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Option<Value>,
    /// Asked for, and not yet answered. A new leader runs them again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effects: Vec<Effect>,
    /// Counts the answers that had effects, so that each effect has its own idempotency key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timer: Option<Timer>,
    #[serde(flatten)]
    pub unknown: Table,
}

impl Link {
    pub fn is_finished(&self) -> bool {
        matches!(self.progress, HandlerState::Done | HandlerState::Skipped)
    }

    /// Ends the handler's turn, and drops what it needed only while it lasted.
    pub fn settle(&mut self, progress: HandlerState) {
        self.progress = progress;
        self.state = None;
        self.effects.clear();
        self.timer = None;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retirement {
    /// The disruption that it ends, if it is replaced. Until it is terminated, it uses up budget.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced_for: Option<Reason>,
    /// It ended by itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: bool,
    /// The backend has accepted its termination.
    #[serde(default, skip_serializing_if = "is_default")]
    pub terminated: bool,
    /// It is the last manager, and its Swarm ends with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ends_swarm: bool,
    #[serde(flatten)]
    pub unknown: Table,
}

/// A machine's Swarm node. Reeve writes to a node only to carry out a change that is recorded
/// here, so whatever an operator does to it in between is left alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub id: NodeId,
    pub duty: Duty,
    /// Whether its first labels and availability have been written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prepared: bool,
    /// The group's and handlers' labels, as last written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// An availability that is yet to be written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub set_availability: Option<Availability>,
    /// Whether the parking label is yet to be written for `duty`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub set_duty: bool,
    /// A change was called off whose write may still be on its way. Only another write, even of the
    /// same spec, moves the node's version on and so shuts it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overruled: bool,
    /// A disruption closed it while it was open, so Reeve is the one to open it again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cordoned: bool,
    #[serde(flatten)]
    pub unknown: Table,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Duty {
    #[default]
    Active,
    /// Paused, until it is certain that no task is on its way to it.
    Parking,
    Parked,
}
