//! The controller as the API sees it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::Event;
use crate::ids::{Digest, GroupName, MachineId, PolicyName, Revision};
use crate::log::MachineLog;
use crate::ports::coordinator::Leader;
use crate::serving::{Poller, ServingSet};
use crate::spec::GroupFile;
use crate::status::{Explanation, Plan, RolloutEntry, Status};
use crate::token::{NewToken, Scope, Token};

/// Who sends a command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sender {
    /// A command whose id was seen lately, on any leader, is not carried out again.
    pub request: Option<String>,
    /// The name of the token. A host's own commands have none.
    pub by: Option<String>,
    pub scope: Scope,
}

/// Something that changes the cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Group(GroupName, GroupCommand),
    Machine(MachineId, MachineCommand),
    Install(PolicyName, PolicyUpload),
    /// Takes a policy out of the store, also one that no host has any more.
    Uninstall(PolicyName),
    CreateToken(NewToken),
    RevokeToken(String),
    StepDown,
    /// Takes what [`Control::backup`] gave.
    Restore(Value),
}

/// The files of a policy. One that is left out stays as the cluster has it.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyUpload {
    pub module: Option<Arc<[u8]>>,
    pub sidecar: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupCommand {
    Apply(Box<GroupFile>),
    /// As `Apply`, but a group that exists is left as it is.
    Bootstrap(Box<GroupFile>),
    Scale(u32),
    Destroy,
    /// Forgets the group, and leaves its machines as they are.
    Abandon,
    Pause,
    Resume,
    Promote,
    Undo,
    /// As `Undo`, but refused unless that leads to this revision.
    UndoTo(Revision),
    Retry,
    /// Replaces each machine that the group has now.
    Restart,
    Skip(PolicyName),
    /// Takes in machines, by the backend's ids or names for them.
    Adopt(Vec<String>),
    /// Records that the group lives where the leader looks for it.
    Relocate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineCommand {
    /// `force` overrides protection, deferrals, a pause and a halt, but not the budget.
    Replace {
        force: bool,
    },
    Protect,
    Unprotect,
    Release,
}

/// The answer to a command, given once the command is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    /// One line for the operator.
    pub message: String,
    pub group: Option<GroupName>,
    /// A status with this generation or a later one reflects the command.
    pub generation: Option<u64>,
    pub revision: Option<Revision>,
    /// The digest of the group's `[health]` table.
    #[serde(default)]
    pub health: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ControlError {
    /// The input is wrong. `key` is the dotted path of the bad key in the group file.
    #[error("{message}")]
    Invalid { key: Option<String>, message: String },
    #[error("{0}")]
    NotFound(String),
    /// The input is fine, but not in the present state.
    #[error("{0}")]
    Refused(String),
    /// It is outside the sender's scope.
    #[error("{0}")]
    Forbidden(String),
    /// Ask the leader. A command may have been stored, and is safe to repeat with its request id.
    #[error("this host is not the leader")]
    NotLeader,
    /// Try again. A command may have been stored, and is safe to repeat with its request id.
    #[error("{0}")]
    Unavailable(String),
    /// The leader cannot store the group's changes. A command is not kept for later, but a write that
    /// got no answer may have stored it.
    #[error("{0}")]
    Stalled(String),
}

/// Where requests are answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Here(Leader),
    There(Leader),
    /// No leader is known, for this reason.
    Nowhere(String),
}

/// How much of the status to gather.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StatusQuery {
    /// Only this group. It is `NotFound` if it does not exist.
    pub group: Option<GroupName>,
    pub without_machines: bool,
    /// At most this many of each group's disruptions and machines, those that are not ready first.
    pub limit: Option<usize>,
}

impl StatusQuery {
    /// Of one group or of all, without machines.
    pub const fn brief(group: Option<GroupName>) -> Self {
        Self { group, without_machines: true, limit: None }
    }

    /// Of one group, with all of its machines.
    pub const fn whole(group: GroupName) -> Self {
        Self { group: Some(group), without_machines: false, limit: None }
    }
}

/// All but `route`, `changes`, `report_problem` and `token` fail with `NotLeader` on other hosts.
#[async_trait]
pub trait Control: Send + Sync {
    fn route(&self) -> Route;

    /// Ticks after the route or the status has changed. Ticks that are not read merge.
    fn changes(&self) -> BoxStream<'static, ()>;

    /// Says what keeps this host from working with its peers, or that nothing does any more.
    fn report_problem(&self, problem: Option<String>);

    /// The token whose secret has this hash, unless it is revoked or has expired. The answer is
    /// at most a second old.
    async fn token(&self, hash: &Digest) -> Result<Option<Token>, ControlError>;

    /// By name, with those that have expired.
    async fn tokens(&self) -> Result<Vec<Token>, ControlError>;

    async fn submit(&self, sender: Sender, command: Command) -> Result<Accepted, ControlError>;

    async fn status(&self, query: &StatusQuery) -> Result<Status, ControlError>;

    /// The serving sets of these groups, or of all if none is named. It is `Unavailable` while one is
    /// not known. From then on, no machine is stopped before the `poller` has seen it leave.
    async fn serving(
        &self,
        groups: &[GroupName],
        poller: Option<Poller>,
    ) -> Result<Vec<ServingSet>, ControlError>;

    async fn plan(&self, file: GroupFile) -> Result<Plan, ControlError>;

    /// The group's file as it is in force.
    async fn file(&self, group: &GroupName) -> Result<GroupFile, ControlError>;

    /// The end of a machine's output, or what follows the cursor `after`. The machine may be gone.
    async fn log(
        &self,
        machine: &str,
        after: Option<&str>,
        scope: &Scope,
    ) -> Result<MachineLog, ControlError>;

    /// Oldest first.
    async fn history(&self, group: &GroupName) -> Result<Vec<RolloutEntry>, ControlError>;

    /// `subject` is a group's name or a machine's id.
    async fn explain(&self, subject: &str) -> Result<Explanation, ControlError>;

    /// The recent events, oldest first, and a stream of all later ones. The stream ends when this
    /// host stops leading, or if it is read too slowly.
    async fn events(&self) -> Result<(Vec<Event>, BoxStream<'static, Event>), ControlError>;

    async fn backup(&self) -> Result<Value, ControlError>;
}
