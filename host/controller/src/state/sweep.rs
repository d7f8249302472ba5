//! Changes to all of a group's machines, which may not fit in one commit.

use reeve_model::ids::PolicyName;
use serde::{Deserialize, Serialize};

use super::machines::Slot;

/// A change that is stored as an intent, and made to as many machines as each commit has room for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub change: SweepChange,
    /// It has yet to reach the machines from this slot on.
    pub next: Slot,
    /// Machines from this slot on came after it.
    pub end: Slot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SweepChange {
    /// The group has another revision. A handler may have halted the rollout before.
    Revision {
        halted_by: Option<PolicyName>,
    },
    RetryHandlers,
    /// Each machine is to be replaced.
    Restart,
    /// The operator goes on without this handler, where a machine waits on it.
    Skip(PolicyName),
    /// The group's file gives this handler other settings, or no longer has it.
    Reconfigure(PolicyName),
}
