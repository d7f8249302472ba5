//! What happened, and why. Events are stored, so they outlive the leader that made them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{Digest, Epoch, GroupName, MachineId, PolicyName};
use crate::policy::Reason;
use crate::time::Timestamp;
use crate::{is_default, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// With `sequence`, this identifies the event and orders it among all of the cluster's.
    pub epoch: Epoch,
    pub sequence: u64,
    pub at: Timestamp,
    pub kind: EventKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<GroupName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine: Option<MachineId>,
    /// Set on the events that begin and finish a disruption.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    pub message: String,
    /// The name of the token with which a person or a program asked for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
    /// The policies that had a say, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answers: Vec<PolicyAnswer>,
}

impl Event {
    pub fn id(&self) -> (Epoch, u64) {
        (self.epoch, self.sequence)
    }
}

/// One policy's answer, in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyAnswer {
    pub policy: PolicyName,
    pub digest: Digest,
    /// Such as `keep`, `defer`, `target 5` or `failed`.
    pub answer: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shadow: bool,
}

words! {
    /// What an event is about. Later versions may add kinds.
    EventKind {
        Leader = "leader",
        Policy = "policy",
        Applied = "applied",
        Scaled = "scaled",
        /// An operator paused, resumed, promoted, protected and so on.
        Operator = "operator",
        Launched = "launched",
        LaunchFailed = "launch-failed",
        Ready = "ready",
        Unhealthy = "unhealthy",
        Lost = "lost",
        TakenBack = "taken-back",
        Disruption = "disruption",
        Handler = "handler",
        Updated = "updated",
        Retired = "retired",
        Terminated = "terminated",
        Node = "node",
        /// A poller of the serving set is no longer waited for.
        Traffic = "traffic",
        /// The last output of a container that ended by itself.
        Output = "output",
        Decision = "decision",
        /// A shadow policy would have decided otherwise.
        Shadow = "shadow",
        /// What would be done to a group that is only observed.
        Observed = "observed",
        /// The guard said no.
        Refused = "refused",
        Halted = "halted",
        Undone = "undone",
        Completed = "completed",
        Destroyed = "destroyed",
        /// A kind that a later version made. A host reports it so, and can still lead.
        #[serde(other)]
        Other = "other",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_of_a_later_kind_is_read() {
        let text = r#"{"epoch": 1, "sequence": 2, "at": "2030-01-01T00:00:00Z", "kind": "preempted", "message": "m"}"#;
        let event: Event = serde_json::from_str(text).unwrap();
        assert_eq!((event.kind, &*event.message), (EventKind::Other, "m"));
    }
}
