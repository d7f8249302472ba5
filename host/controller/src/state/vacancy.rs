//! What a launch is for.

use reeve_model::ids::{MachineId, MemberName};
use reeve_model::policy::Reason;
use serde::{Deserialize, Serialize};

/// How much of a cause is stored where there may be many.
pub(super) const SHORT_CAUSE: usize = 160;

/// A machine that has gone or is going, and that a launch makes up for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vacancy {
    pub machine: MachineId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) member: Option<MemberName>,
    /// What became of it, such as `lost: exited with code 3`.
    pub fate: String,
    /// Why it was disrupted, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

impl Vacancy {
    pub(super) fn new(machine: MachineId, member: Option<MemberName>, fate: &str) -> Self {
        Self { machine, member, fate: fate[..fate.floor_char_boundary(SHORT_CAUSE)].to_owned(), reason: None }
    }
}
