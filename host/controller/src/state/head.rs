//! The stored state of a group, apart from its machines.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use reeve_model::ids::{Location, MachineId, MemberName, Revision, TypeName};
use reeve_model::policy::Parking;
use reeve_model::ports::backend::Placement;
use reeve_model::spec::GroupSpec;
use reeve_model::status::{Failure, RolloutEntry};
use reeve_model::time::Timer;
use reeve_model::{Table, is_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{KnownRevision, Slot};

/// How many request ids are kept. A client repeats a request within seconds.
const REMEMBERED_REQUESTS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub spec: GroupSpec,
    pub generation: u64,
    pub target: u32,
    /// The revision that machines should have.
    pub revision: Revision,
    /// The last revision that proved itself. A halted rollout falls back on it.
    pub stable: Option<Revision>,
    /// Every revision that a machine has, or that the history names.
    pub revisions: BTreeMap<Revision, KnownRevision>,
    /// Oldest first. The last entry is for `revision`.
    pub history: Vec<RolloutEntry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub promoted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// It comes from a backup, and has not been resumed. Its spec may be out of date.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored: bool,
    /// Where it lives, by the name of its backend, and `swarm`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub locations: BTreeMap<String, Location>,
    /// Where its relative paths start: the working directory of its first leader.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base_dir: Option<Arc<Path>>,
    /// Machines that were let go, until the cluster's record names them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: BTreeSet<MachineId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub destroying: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub halt: Option<Failure>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub undone: Option<Failure>,
    /// Machines of this rollout that were verified, and died soon after.
    #[serde(default, skip_serializing_if = "is_default")]
    pub casualties: u32,
    /// By member, so that one broken member holds up no other. A sized group uses the empty name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoffs: BTreeMap<MemberName, Backoff>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shortages: Vec<Shortage>,
    /// The types of the next machines to launch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wanted_types: VecDeque<TypeName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parking: Option<Parking>,
    /// By `POLICY/KIND`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy_state: BTreeMap<String, Value>,
    /// The last machines whose records were dropped. If one shows up, it is retired on sight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub former: VecDeque<MachineId>,
    #[serde(default)]
    pub requests: Requests,
    pub next_slot: Slot,
    #[serde(flatten)]
    pub unknown: Table,
}

impl Head {
    /// A group that has no revision yet. Applying its file gives it one.
    pub fn new(spec: GroupSpec) -> Self {
        Self {
            target: spec.clamp(spec.size),
            spec,
            generation: 0,
            revision: Revision::default(),
            stable: None,
            revisions: BTreeMap::new(),
            history: Vec::new(),
            promoted: false,
            paused: false,
            restored: false,
            locations: BTreeMap::new(),
            base_dir: None,
            released: BTreeSet::new(),
            destroying: false,
            halt: None,
            undone: None,
            casualties: 0,
            backoffs: BTreeMap::new(),
            shortages: Vec::new(),
            wanted_types: VecDeque::new(),
            parking: None,
            policy_state: BTreeMap::new(),
            former: VecDeque::new(),
            requests: Requests::default(),
            next_slot: Slot::default(),
            unknown: Table::new(),
        }
    }

    /// The revision to fall back on, while the group's own has yet to prove itself.
    pub fn fallback(&self) -> Option<&Revision> {
        self.stable.as_ref().filter(|stable| **stable != self.revision)
    }

    /// How many machines get the new revision before the rollout holds, if it is to hold.
    pub fn canaries(&self) -> Option<u32> {
        let count = self.spec.disruption.canary.rounded_up(self.target);
        (count > 0 && !self.promoted && self.fallback().is_some()).then_some(count)
    }

    /// Every stored failure.
    pub fn failures_mut(&mut self) -> impl Iterator<Item = &mut Failure> {
        self.halt.iter_mut().chain(self.backoffs.values_mut().map(|backoff| &mut backoff.last))
    }
}

/// Launches that keep failing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    /// In a row. Machines that were launched together count once.
    pub failures: u32,
    /// Machines from this slot on were launched after the last failure.
    pub since: Slot,
    pub timer: Timer,
    pub last: Failure,
    /// Whether the failures are too many, or took too long, to be put down to bad luck.
    pub persistent: bool,
    #[serde(flatten)]
    pub unknown: Table,
}

/// A type and subnet for which the backend had no capacity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    pub placement: Placement,
    pub failures: u32,
    pub timer: Timer,
    pub cause: String,
    #[serde(flatten)]
    pub unknown: Table,
}

/// The ids of the last commands. They are stored with the command's result, in one write, which
/// is what makes a repeated request harmless on any leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Requests(VecDeque<String>);

impl Requests {
    pub fn contains(&self, request: Option<&String>) -> bool {
        request.is_some_and(|request| self.0.contains(request))
    }

    pub fn remember(&mut self, request: Option<String>) {
        self.0.extend(request);
        if self.0.len() > REMEMBERED_REQUESTS {
            self.0.pop_front();
        }
    }
}
