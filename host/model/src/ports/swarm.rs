//! The Swarm that machines join, as seen through a manager.

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::ids::{Location, NodeId};
use crate::policy::{Platform, Resources, Task};
use crate::spec::Role;
use crate::{Labels, words};

/// The service of a task that only attaches a plain container to an overlay network. A drain does
/// not stop such a task.
pub const NO_SERVICE: &str = "(container)";

words! {
    /// Whether a node takes tasks.
    #[derive(Default)]
    Availability {
        #[default]
        Active = "active",
        /// Keeps its tasks, and takes no new ones.
        Pause = "pause",
        Drain = "drain",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeState {
    #[default]
    Ready,
    Down,
    /// Swarm does not know, as after every Raft election.
    Unknown,
}

/// A manager's standing in Raft.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Voter {
    Reachable,
    Unreachable,
}

/// The part of a node that a manager can write. It is written whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSpec {
    /// The role that is wished for. [`Node::voter`] tells what has come of it.
    pub role: Role,
    pub availability: Availability,
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub id: NodeId,
    pub version: u64,
    pub spec: NodeSpec,
    pub state: NodeState,
    /// `None` unless it is a member of Raft.
    pub voter: Option<Voter>,
    pub hostname: String,
    pub address: String,
    pub engine_labels: Labels,
    pub platform: Platform,
    pub capacity: Resources,
    /// The tasks that are assigned to it and have not ended, those being shut down and those
    /// waiting to restart on it included.
    pub tasks: Vec<Task>,
}

impl Node {
    /// Its tasks, but for those of global services.
    pub fn work(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| !task.global)
    }
}

/// A service's name, where it may run, and what each of its tasks takes of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    pub name: String,
    pub global: bool,
    pub constraints: Vec<String>,
    pub reservations: Resources,
    pub host_ports: Vec<String>,
    /// Some of its replicas have lost their node or are starting, and do not run yet.
    pub warming_up: bool,
}

/// One complete reading. Tasks are read after nodes, so they are at least as new.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SwarmView {
    pub nodes: Vec<Node>,
    /// Tasks that should run and have no node, oldest first. Global services have none.
    pub pending: Vec<Task>,
    pub services: Vec<Service>,
}

/// What a machine needs in order to join as a worker.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Invitation {
    pub token: String,
    /// `IP:PORT` of each reachable manager that is not being demoted, the best first. There is at least one.
    pub managers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SwarmError {
    /// The node has changed since it was read. Nothing was written.
    #[error("the node has changed since it was read")]
    Conflict,
    /// Swarm will not do this, as when it would lose quorum.
    #[error("{0}")]
    Refused(String),
    /// A write may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
}

#[async_trait]
pub trait Swarm: Send + Sync {
    /// Reads nodes, services and tasks. If any part fails, all of it does.
    async fn view(&self) -> Result<SwarmView, SwarmError>;

    /// Ticks when a node or a service may have changed. It is only a hint: it can miss a change, and
    /// knows nothing of tasks that start or end.
    fn changes(&self) -> BoxStream<'static, ()>;

    /// Names the Swarm, under the terms of [`Backend::location`](super::backend::Backend::location).
    async fn location(&self) -> Result<Location, SwarmError>;

    async fn invitation(&self) -> Result<Invitation, SwarmError>;

    /// Writes a node's spec, if the node is still at `version`.
    async fn update_node(&self, node: &NodeId, version: u64, spec: &NodeSpec) -> Result<(), SwarmError>;

    /// Removes a worker's record, whatever state it shows. One that is absent counts as removed.
    async fn remove_node(&self, node: &NodeId) -> Result<(), SwarmError>;

    /// The node that this host runs on, if it is in a Swarm.
    async fn own_node(&self) -> Result<Option<NodeId>, SwarmError>;
}
