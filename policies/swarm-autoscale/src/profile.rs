//! What a node is like, or would be, once it is open for work; and whether a task would run on it.

use std::collections::BTreeMap;
use std::fmt;

use reeve_sdk::{Labels, Node, Platform, Resources, Role, Size, Task};

use crate::constraint::Constraint;
use crate::settings::NANO_CPUS;

/// The system keeps part of a machine's nominal memory. Whether a task that reserves all but one
/// part in this many will fit, only a node that has joined can show.
const SYSTEM_MEMORY_PARTS: u64 = 10;

/// A node, with the room that is left on it. `None` and an empty platform stand for the unknown.
#[derive(Clone, Default)]
pub struct Profile {
    pub id: String,
    pub hostname: String,
    pub role: Role,
    pub platform: Platform,
    pub labels: Labels,
    pub engine_labels: Option<Labels>,
    pub nano_cpus: Option<u64>,
    pub memory: Option<u64>,
    pub generic: Option<BTreeMap<String, u64>>,
    /// How many GPUs the backend says it has, while no node has shown under which name it offers them.
    pub nominal_gpus: Option<u64>,
    /// The whole machine's memory, while no node has shown how much of it can be used.
    pub nominal_memory: Option<u64>,
    pub host_ports: Vec<String>,
    /// The service of each task on it.
    pub services: Vec<String>,
}

/// That nothing known speaks against a task on a node.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Sure,
    Doubtful,
}

/// Why a task would not run on a node.
pub enum Obstacle<'a> {
    Cpus { wanted: u64, offered: u64 },
    Memory { wanted: u64, offered: u64 },
    Generic { kind: &'a str, wanted: u64, offered: u64 },
    Constraint(&'a str),
    Platform,
    HostPort(&'a str),
    MaxPerNode,
}

impl Profile {
    /// A node that has joined, with its tasks on it.
    pub fn of(node: &Node) -> Self {
        let mut profile = Self {
            id: node.id.clone(),
            hostname: node.hostname.clone(),
            role: node.role.clone(),
            platform: node.platform.clone(),
            labels: node.labels.clone(),
            engine_labels: Some(node.engine_labels.clone()),
            ..Self::default()
        };
        profile.offer(&node.capacity);
        node.tasks.iter().for_each(|task| profile.take(task));
        profile
    }

    /// Sets the room on it to what is known for sure.
    pub fn offer(&mut self, resources: &Resources) {
        self.nano_cpus = Some(resources.nano_cpus);
        self.memory = Some(resources.memory);
        self.generic = Some(resources.generic.clone());
        (self.nominal_memory, self.nominal_gpus) = (None, None);
    }

    /// Puts a task on it.
    pub fn take(&mut self, task: &Task) {
        let wanted = &task.reservations;
        self.nano_cpus = self.nano_cpus.map(|left| left.saturating_sub(wanted.nano_cpus));
        self.memory = self.memory.map(|left| left.saturating_sub(wanted.memory));
        for (kind, left) in self.generic.iter_mut().flatten() {
            *left = left.saturating_sub(wanted.generic.get(kind).copied().unwrap_or(0));
        }
        let gpus = wanted.generic.iter().filter(|(kind, _)| is_gpu(kind)).map(|(_, count)| *count);
        self.nominal_gpus = self.nominal_gpus.map(|left| gpus.fold(left, u64::saturating_sub));
        self.host_ports.extend_from_slice(&task.host_ports);
        self.services.push(task.service.clone());
    }

    pub fn check_fit<'a>(&self, task: &'a Task) -> Result<Fit, Obstacle<'a>> {
        let mut sure = self.has_room(&task.reservations)?;
        for text in &task.constraints {
            match Constraint::parse(text).and_then(|constraint| constraint.holds(self)) {
                Some(false) => return Err(Obstacle::Constraint(text)),
                holds => sure &= holds.is_some(),
            }
        }
        let supports = |answer| task.platforms.iter().any(|platform| self.supports(platform) == answer);
        if !task.platforms.is_empty() && !supports(Some(true)) {
            if !supports(None) {
                return Err(Obstacle::Platform);
            }
            sure = false;
        }
        if let Some(port) = task.host_ports.iter().find(|port| self.host_ports.contains(port)) {
            return Err(Obstacle::HostPort(port));
        }
        // To Swarm, a limit of zero is none.
        if let Some(limit @ 1..) = task.max_per_node
            && self.services.iter().filter(|service| **service == task.service).count() >= limit as usize
        {
            return Err(Obstacle::MaxPerNode);
        }
        Ok(if sure { Fit::Sure } else { Fit::Doubtful })
    }

    /// Whether the room is sure, unless it is known to be too small.
    fn has_room<'a>(&self, reserved: &'a Resources) -> Result<bool, Obstacle<'a>> {
        let mut sure =
            self.nominal_memory.is_none_or(|all| reserved.memory <= all - all / SYSTEM_MEMORY_PARTS);
        let mut lacks = |wanted: u64, offered: Option<u64>| {
            sure &= wanted == 0 || offered.is_some();
            offered.filter(|offered| wanted > *offered)
        };
        if let Some(offered) = lacks(reserved.nano_cpus, self.nano_cpus) {
            return Err(Obstacle::Cpus { wanted: reserved.nano_cpus, offered });
        }
        if let Some(offered) = lacks(reserved.memory, self.memory) {
            return Err(Obstacle::Memory { wanted: reserved.memory, offered });
        }
        for (kind, &wanted) in &reserved.generic {
            let named = self.generic.as_ref().map(|generic| generic.get(kind).copied());
            let offered = match (named.flatten(), self.nominal_gpus.filter(|_| is_gpu(kind))) {
                // It has enough, but perhaps under another name.
                (None, Some(gpus)) => Some(gpus).filter(|gpus| *gpus < wanted),
                _ => named.map(Option::unwrap_or_default),
            };
            if let Some(offered) = lacks(wanted, offered) {
                return Err(Obstacle::Generic { kind, wanted, offered });
            }
        }
        Ok(sure)
    }

    fn supports(&self, wanted: &Platform) -> Option<bool> {
        let same = |wanted: &str, actual: &str| match (wanted, actual) {
            ("", _) => Some(true),
            (_, "") => None,
            _ => Some(engine_spelling(wanted).eq_ignore_ascii_case(engine_spelling(actual))),
        };
        match (same(&wanted.os, &self.platform.os), same(&wanted.architecture, &self.platform.architecture)) {
            (Some(false), _) | (_, Some(false)) => Some(false),
            (os, architecture) => os.and(architecture),
        }
    }
}

/// Whether a generic resource is a GPU. Each Swarm names them as it likes, such as `NVIDIA-GPU`.
pub fn is_gpu(kind: &str) -> bool {
    let kind = kind.to_ascii_lowercase();
    ["gpu", "nvidia", "cuda"].iter().any(|word| kind.contains(word))
}

/// An architecture as engines report it. Images and clouds have other names for some.
pub fn engine_spelling(architecture: &str) -> &str {
    match architecture {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        other => other,
    }
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cpus { wanted, offered } => {
                let [wanted, offered] = [wanted, offered].map(|nanos| nanos as f64 / NANO_CPUS);
                write!(f, "it reserves {wanted} CPUs, and a machine offers {offered}")
            }
            Self::Memory { wanted, offered } => {
                write!(f, "it reserves {} of memory, and a machine offers {}", Size(wanted), Size(offered))
            }
            Self::Generic { kind, wanted, offered } => {
                write!(f, "it reserves {wanted} {kind}, and a machine offers {offered}")
            }
            Self::Constraint(text) => write!(f, "a new node would not meet the constraint {text}"),
            Self::Platform => f.write_str("its image does not support a new node's platform"),
            Self::HostPort(port) => write!(f, "a global service holds the host port {port}"),
            Self::MaxPerNode => f.write_str("its service has reached its limit of tasks on one node"),
        }
    }
}
