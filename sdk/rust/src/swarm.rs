//! A Swarm as policies see it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Availability, Labels, Role, Timestamp};

/// What a group sees of its Swarm.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Swarm {
    /// Whether nodes and tasks were read just now. If not, nothing about them is known.
    pub fresh: bool,
    /// The role of the group's nodes.
    pub role: Role,
    /// The node labels that the group gives to new nodes.
    pub labels: Labels,
    /// The tasks that wait for a node, less those that another group has claimed.
    pub pending: Vec<Task>,
    /// Facts that are newer than this SDK.
    pub attributes: Labels,
}

/// A machine as a member of a Swarm.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Swarm's id for it.
    pub id: String,
    /// Its host name.
    pub hostname: String,
    /// Its role.
    pub role: Role,
    /// Whether it takes tasks.
    pub availability: Availability,
    /// What it runs on.
    pub platform: Platform,
    /// What it offers to tasks in all.
    pub capacity: Resources,
    /// Its node labels.
    pub labels: Labels,
    /// Its engine labels.
    pub engine_labels: Labels,
    /// The tasks that are assigned to it, running on it or about to restart on it.
    pub tasks: Vec<Task>,
    /// Since when it has been without work. `None` if it has work, or if that is not known for sure.
    pub idle_since: Option<Timestamp>,
    /// Facts that are newer than this SDK.
    pub attributes: Labels,
}

impl Node {
    /// Its tasks, but for those of global services.
    pub fn work(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| !task.global)
    }

    /// Whether an autoscaler has closed it to new work. Its machine then counts as parked.
    pub fn is_closed(&self) -> bool {
        is_set(&self.attributes, "closed")
    }

    /// Whether its machine is to be replaced, and waits only for its turn or for its work to end.
    pub fn is_due(&self) -> bool {
        is_set(&self.attributes, "due")
    }
}

impl Task {
    /// Whether it runs to an end, so that stopping it loses work.
    pub fn is_job(&self) -> bool {
        is_set(&self.attributes, "job")
    }
}

fn is_set(attributes: &Labels, key: &str) -> bool {
    attributes.get(key).is_some_and(|value| value == "true")
}

/// A task that is waiting for a node, or is on one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    /// Swarm's id for it.
    pub id: String,
    /// The name of its service.
    pub service: String,
    /// Whether its service runs on every node. Such a task is not work.
    pub global: bool,
    /// When it was created.
    pub created_at: Timestamp,
    /// What it reserves.
    pub reservations: Resources,
    /// Its placement constraints, such as `node.labels.tier==gpu`.
    pub constraints: Vec<String>,
    /// The platforms it can run on. Empty means all.
    pub platforms: Vec<Platform>,
    /// The most tasks of its service that one node may run.
    pub max_per_node: Option<u32>,
    /// The host ports that it binds, such as `8080/tcp`.
    pub host_ports: Vec<String>,
    /// The labels of its service.
    pub labels: Labels,
    /// Swarm's words for why it waits. They do not prove that another node would help.
    pub message: String,
    /// Facts that are newer than this SDK.
    pub attributes: Labels,
}

/// What a machine offers, or what a task reserves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    /// Billionths of a CPU.
    pub nano_cpus: u64,
    /// Bytes of memory.
    pub memory: u64,
    /// Counts of what Swarm knows only by name, such as GPUs.
    pub generic: BTreeMap<String, u64>,
}

/// An operating system and a processor architecture. An empty field means any, or unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    /// Such as `linux`.
    pub os: String,
    /// Such as `x86_64`, `amd64` or `arm64`, as the source spells it.
    pub architecture: String,
}
