//! One call of a policy: all that goes in, and all that comes out.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    DisruptionSnapshot, Expiry, Fleet, GroupSummary, Judgement, Kind, LifecycleSnapshot, Ordering, Progress,
    RolloutSnapshot, Scaling, Signal, Stance, Subject, Verdict,
};
use crate::effect::EffectResult;
use crate::ids::{Digest, GroupName, MachineId, PolicyName};
use crate::time::{Timestamp, optional_duration};
use crate::{Table, is_default, words};

/// The largest state that a policy may ask the host to keep, as JSON text.
pub const MAX_POLICY_STATE: usize = 16 * 1024;
/// How much of a policy's message is kept.
pub const MAX_POLICY_MESSAGE: usize = 2 * 1024;

/// The whole input of a call. The same module gives the same reply to the same call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub now: Timestamp,
    /// Seeds the guest's random numbers.
    pub seed: u32,
    /// The policy's settings for this group.
    pub settings: Table,
    /// What the policy had stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Option<Value>,
    pub group: GroupSummary,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signals: Vec<Signal>,
    pub question: Question,
}

words! {
    /// When a handler is assessed.
    #[derive(Default)]
    Checkpoint {
        #[default]
        Start = "start",
        Drain = "drain",
        InPlace = "in-place",
        Terminate = "terminate",
    }
}

/// The function that is called, and its arguments, which the WIT describes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    #[schemars(with = "Value")]
    Assess { disruption: Arc<DisruptionSnapshot>, checkpoint: Checkpoint },
    #[schemars(with = "Value")]
    Handle { disruption: Arc<DisruptionSnapshot>, results: Vec<EffectResult> },
    #[schemars(with = "Value")]
    Order { fleet: Arc<Fleet>, proposal: Ordering },
    #[schemars(with = "Value")]
    Expire { fleet: Arc<Fleet>, proposal: Expiry },
    #[schemars(with = "Value")]
    Scale { fleet: Arc<Fleet>, proposal: Scaling },
    /// Its answer is `handle`.
    #[schemars(with = "Value")]
    Lifecycle { lifecycle: Arc<LifecycleSnapshot>, results: Vec<EffectResult> },
    #[schemars(with = "Value")]
    Judge { rollout: RolloutSnapshot },
}

impl Question {
    /// The machine that it is about, unless it is about the whole group.
    pub fn subject(&self) -> Option<&Subject> {
        match self {
            Self::Assess { disruption, .. } | Self::Handle { disruption, .. } => Some(&disruption.machine),
            Self::Lifecycle { lifecycle, .. } => Some(&lifecycle.machine),
            Self::Order { .. } | Self::Expire { .. } | Self::Scale { .. } | Self::Judge { .. } => None,
        }
    }

    pub fn proposed_machines(&self) -> Vec<&MachineId> {
        match self {
            Self::Assess { .. } | Self::Handle { .. } | Self::Lifecycle { .. } | Self::Judge { .. } => {
                Vec::new()
            }
            Self::Order { proposal, .. } => proposal.queue.iter().collect(),
            Self::Expire { proposal, .. } => proposal.machines().collect(),
            Self::Scale { proposal, .. } => proposal.machines().collect(),
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Assess { .. } | Self::Handle { .. } => Kind::Update,
            Self::Order { .. } => Kind::SelfUpdate,
            Self::Expire { .. } => Kind::Lifetime,
            Self::Scale { .. } => Kind::Autoscale,
            Self::Lifecycle { .. } => Kind::Lifecycle,
            Self::Judge { .. } => Kind::Rollout,
        }
    }
}

/// The function that was called, and its result, which the WIT describes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    #[schemars(with = "Value")]
    Assess(Stance),
    #[schemars(with = "Value")]
    Handle(Progress),
    #[schemars(with = "Value")]
    Order(Verdict<Ordering>),
    #[schemars(with = "Value")]
    Expire(Verdict<Expiry>),
    #[schemars(with = "Value")]
    Scale(Verdict<Scaling>),
    Judge(Judgement),
}

impl Answer {
    /// Refuses an answer that names a machine which the group does not have.
    pub fn check_machines(&self, group: &GroupName, has: impl Fn(&MachineId) -> bool) -> Result<(), String> {
        let named = match self {
            Self::Order(Verdict::Amend(ordering)) => ordering.queue.iter().collect(),
            Self::Expire(Verdict::Amend(expiry)) => expiry.machines().collect(),
            Self::Scale(Verdict::Amend(scaling)) => scaling.machines().collect(),
            _ => Vec::new(),
        };
        match named.into_iter().find(|id| !has(id)) {
            Some(id) => {
                Err(format!("it names {:?}, which is not a machine of group {group}", format!("{id:.100}")))
            }
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    pub answer: Answer,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// What to store. Without it the stored state stays, and null clears it.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "is_default")]
    pub state: Option<Value>,
    #[serde(default, with = "optional_duration", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<crate::time::DurationText>")]
    pub wake_after: Option<Duration>,
}

/// Reads `null` as a value, not as the lack of one.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

words! {
    /// The ways in which a call can fail.
    FailureKind {
        Trap = "trap",
        Timeout = "timeout",
        Limit = "limit",
        InvalidAnswer = "invalid answer",
        InvalidSettings = "invalid settings",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{kind}: {message}")]
pub struct PolicyFailure {
    pub kind: FailureKind,
    /// One line. For a trap it holds the guest's own error message, if it wrote one.
    pub message: String,
    /// The guest's stack, innermost call first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stack: Vec<String>,
}

impl PolicyFailure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), stack: Vec::new() }
    }

    /// For a policy that declares a signal which its group does not define.
    pub fn missing_signal(signal: &str) -> Self {
        let message = format!("it needs the signal {signal}: add [signals.{signal}] to the group file");
        Self::new(FailureKind::InvalidSettings, message)
    }
}

/// What came of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Called {
    #[schemars(schema_with = "Result::<Reply, PolicyFailure>::json_schema")]
    pub result: Result<Reply, PolicyFailure>,
    /// What the guest wrote to standard output and error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: String,
}

/// A call as it is recorded for `reeve replay`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub policy: PolicyName,
    pub digest: Digest,
    pub shadow: bool,
    pub call: Call,
    pub called: Called,
}
