//! What is kept between calls. Every part is bounded, so that the whole stays within the host's
//! limit on state, and what is left out only makes the policy wait longer.

use std::collections::BTreeMap;

use reeve_sdk::{
    Availability, Duration, Fleet, Labels, Machine, Node, Platform, Resources, State, Swarm, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::catalog;
use crate::profile::Profile;

/// The most parked machines that are timed. An entry takes 27 bytes.
const MAX_TIMES: usize = 128;
/// The most services whose attempts are stored. Each takes up to 120 bytes.
const MAX_TRACKED_SERVICES: usize = 24;
/// The most bytes for all that is learned of machine types.
const MAX_LEARNED_BYTES: usize = 5 * 1024;
/// How long what a node or a trial has shown is believed, once there is no such node to look at.
const MEMORY: Duration = Duration::from_mins(60);
/// The engine label by which the host knows its node. No two nodes share its value.
const MACHINE_LABEL: &str = "reeve.machine";

/// Stands for a machine's or a task's id, in a fraction of the space.
pub type Digest = u32;

/// FNV-1a, which unlike the standard hasher is the same in every build.
pub fn digest(id: &str) -> Digest {
    id.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicyState {
    /// The revision and the global services of which `types` and `cases` are true.
    revision: String,
    global_services: String,
    pub types: BTreeMap<String, ObservedType>,
    /// The machine that consolidation closes next, and since when it has been that.
    pub next_to_close: Option<(Digest, Timestamp)>,
    pub swap: Option<Swap>,
    /// Since when machines have been closed, or parked and without work.
    parked: BTreeMap<Digest, Timestamp>,
    /// By the pending task that began each. An entry ends when that task stops waiting.
    cases: BTreeMap<Digest, Attempts>,
}

/// An idle machine that was given up to make room for a larger one.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub machine: Digest,
    pub at: Timestamp,
    /// The target without it.
    pub target: u32,
}

/// What nodes of one type have shown.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ObservedType {
    /// The capacity that global services leave.
    pub usable: Resources,
    /// The host ports that global services bind.
    pub host_ports: Vec<String>,
    pub platform: Platform,
    pub engine_labels: Option<Labels>,
    /// Since when the group has had no open node of the type.
    unseen_since: Option<Timestamp>,
}

/// What has been tried for a service whose tasks wait.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempts {
    /// Sums up which of its tasks wait.
    pub waiting: Digest,
    /// Since when those same tasks have had room on an open node, without Swarm using it.
    pub offered_at: Option<Timestamp>,
    /// The one machine that it was given without knowing that it would help.
    pub trial: Option<Digest>,
    /// When that machine was first seen open for work.
    pub trial_opened_at: Option<Timestamp>,
}

impl PolicyState {
    /// Brings it up to date with a fresh snapshot.
    pub fn observe(mut self, fleet: &Fleet, swarm: &Swarm) -> Self {
        let now = fleet.now();
        let global_services = swarm.attributes.get("global_services").cloned().unwrap_or_default();
        if self.revision != fleet.group().revision || self.global_services != global_services {
            (self.revision, self.global_services) = (fleet.group().revision.clone(), global_services);
            self.types.clear();
            self.cases.clear();
        }
        self.learn(fleet);
        self.time_parked(fleet);
        self.cases.retain(|key, _| swarm.pending.iter().any(|task| digest(&task.id) == *key));
        self.cases.retain(|_, attempts| attempts.trial_opened_at.is_none_or(|at| now.since(at) < MEMORY));
        self.types.retain(|_, learned| learned.unseen_since.is_none_or(|at| now.since(at) < MEMORY));
        // A time in the future shows a clock set back. Its wait starts afresh.
        let cases = self
            .cases
            .values_mut()
            .flat_map(|attempts| [&mut attempts.offered_at, &mut attempts.trial_opened_at]);
        let types = self.types.values_mut().map(|learned| &mut learned.unseen_since);
        let closing = self.next_to_close.iter_mut().map(|(_, since)| since);
        let closing = closing.chain(self.swap.iter_mut().map(|swap| &mut swap.at));
        for time in cases.chain(types).flatten().chain(self.parked.values_mut()).chain(closing) {
            *time = now.min(*time);
        }
        self
    }

    /// When the next thing that was learned is forgotten.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        let trials = self.cases.values().filter_map(|attempts| attempts.trial_opened_at);
        trials
            .chain(self.types.values().filter_map(|learned| learned.unseen_since))
            .min()
            .map(|at| at + MEMORY)
    }

    pub fn parked_at(&self, machine: Machine) -> Option<Timestamp> {
        self.parked.get(&digest(machine.id())).copied()
    }

    pub fn attempts(&self, key: Digest) -> Option<&Attempts> {
        self.cases.get(&key)
    }

    pub fn can_store_attempts(&self, key: Digest) -> bool {
        self.cases.len() < MAX_TRACKED_SERVICES || self.cases.contains_key(&key)
    }

    pub fn store_attempts(&mut self, key: Digest, attempts: Attempts) {
        if attempts.offered_at.is_none() && attempts.trial.is_none() {
            self.cases.remove(&key);
        } else if self.can_store_attempts(key) {
            self.cases.insert(key, attempts);
        }
    }

    /// Machines beyond the limit get their time once earlier ones have gone.
    fn time_parked(&mut self, fleet: &Fleet) {
        let resting = |machine: &Machine| {
            let free = machine.node().is_none_or(|node| node.is_closed() || node.work().next().is_none());
            let terminable = !machine.is_disrupted() && !machine.is_protected() && !machine.is_leader();
            machine.state() == State::Parked && free && terminable
        };
        let resting = fleet.machines().filter(resting).map(|machine| digest(machine.id()));
        let (timed, new): (Vec<_>, Vec<_>) = resting.partition(|key| self.parked.contains_key(key));
        let before = std::mem::take(&mut self.parked);
        let time = |key| (key, before.get(&key).copied().unwrap_or(fleet.now()));
        self.parked.extend(timed.into_iter().chain(new).take(MAX_TIMES).map(time));
    }

    fn learn(&mut self, fleet: &Fleet) {
        for kind in catalog::machine_types(fleet).iter() {
            let nodes = fleet.machines().filter(|it| !it.is_outdated() && !it.is_disrupted());
            let nodes = nodes.filter(|it| it.machine_type().is_none_or(|name| name == kind.name));
            let nodes = nodes.filter_map(Machine::node).filter(|node| node.capacity != Resources::default());
            // A drained node runs no global services, so it shows more room than it will have.
            let open = nodes.clone().filter(|node| node.availability != Availability::Drain);
            let unseen = !self.types.contains_key(&kind.name);
            let learned =
                open.map(ObservedType::from).min_by_key(|it| (it.usable.memory, it.usable.nano_cpus));
            if let Some(learned) = learned.or_else(|| nodes.clone().find(|_| unseen).map(ObservedType::from))
            {
                self.types.insert(kind.name.clone(), learned);
            } else if let Some(known) = self.types.get_mut(&kind.name) {
                known.unseen_since.get_or_insert(fleet.now());
            }
        }
        let too_big = |types: &BTreeMap<_, _>| reeve_sdk::json!(types).to_string().len() > MAX_LEARNED_BYTES;
        if too_big(&self.types) {
            self.types.values_mut().for_each(|learned| learned.engine_labels = None);
            while too_big(&self.types) {
                self.types.pop_last();
            }
        }
    }
}

impl From<&Node> for ObservedType {
    fn from(node: &Node) -> Self {
        let mut empty = Profile::default();
        empty.offer(&node.capacity);
        node.tasks.iter().filter(|task| task.global).for_each(|task| empty.take(task));
        let mut engine_labels = node.engine_labels.clone();
        engine_labels.remove(MACHINE_LABEL);
        Self {
            usable: Resources {
                nano_cpus: empty.nano_cpus.unwrap_or_default(),
                memory: empty.memory.unwrap_or_default(),
                generic: empty.generic.unwrap_or_default(),
            },
            host_ports: empty.host_ports,
            platform: node.platform.clone(),
            engine_labels: Some(engine_labels),
            unseen_since: None,
        }
    }
}
