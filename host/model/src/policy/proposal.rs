//! What a policy proposes. The files in `wit/` document each field.

use serde::{Deserialize, Serialize};

use crate::effect::Effect;
use crate::ids::{HostId, MachineId, TypeName};
use crate::{is_default, words};

/// What a policy makes of the proposal so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict<P> {
    Keep,
    Amend(P),
    Pending,
}

words! {
    /// What becomes of the leader's machine when it is due.
    #[derive(Default)]
    OwnMachine {
        #[default]
        HandOver = "hand-over",
        Wait = "wait",
        Exempt = "exempt",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ordering {
    pub queue: Vec<MachineId>,
    pub own_machine: OwnMachine,
    #[serde(skip_serializing_if = "is_default")]
    pub successor: Option<HostId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expiry {
    pub overdue: Vec<MachineId>,
    pub rotate: Vec<MachineId>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Parking {
    Label { key: String, active: String, parked: String },
    Drain,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unplaceable {
    pub task: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scaling {
    pub target: u32,
    /// The largest size that a policy has said it needs. The built-in policies do not go below it.
    #[serde(skip_serializing_if = "is_default")]
    pub at_least: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub launch: Vec<TypeName>,
    #[serde(skip_serializing_if = "is_default")]
    pub activate: Vec<MachineId>,
    #[serde(skip_serializing_if = "is_default")]
    pub park: Vec<MachineId>,
    /// The machines whose nodes are to take no new work, and to be parked once they are empty.
    #[serde(skip_serializing_if = "is_default")]
    pub close: Vec<MachineId>,
    #[serde(skip_serializing_if = "is_default")]
    pub terminate: Vec<MachineId>,
    #[serde(skip_serializing_if = "is_default")]
    pub parking: Option<Parking>,
    #[serde(skip_serializing_if = "is_default")]
    pub claimed: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub unplaceable: Vec<Unplaceable>,
}

impl Expiry {
    pub fn machines(&self) -> impl Iterator<Item = &MachineId> {
        self.rotate.iter().chain(&self.overdue)
    }
}

impl Scaling {
    pub fn machines(&self) -> impl Iterator<Item = &MachineId> {
        self.activate.iter().chain(&self.park).chain(&self.close).chain(&self.terminate)
    }
}

/// A handler's part in a disruption.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stance {
    Abstain,
    TakePart,
    Claim(Vec<String>),
    Defer,
}

/// How far a handler has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Progress {
    Done,
    Pending(Vec<Effect>),
    Failed,
}

words! {
    /// What a rollout policy makes of the canaries.
    Judgement {
        Hold = "hold",
        Promote = "promote",
        /// Undo the rollout.
        Abort = "abort",
    }
}
