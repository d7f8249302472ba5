//! The stored state of a group, apart from its machines.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use reeve_model::ids::{Location, MachineId, MemberName, PolicyName, Revision, TypeName};
use reeve_model::policy::Parking;
use reeve_model::ports::backend::Placement;
use reeve_model::spec::{GroupSpec, Mode};
use reeve_model::status::{Failure, RolloutEntry};
use reeve_model::time::Timer;
use reeve_model::{Table, is_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::health::KnownRevision;
use super::machines::Slot;
use super::outbox::Outbox;
use super::permit::Permit;
use super::sweep::Sweep;
use super::vacancy::Vacancy;

/// How many request ids are kept. A client repeats a request within seconds.
const REMEMBERED_REQUESTS: usize = 32;
/// How many forgotten machines are remembered by id.
const FORMER: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupRecord {
    pub(super) spec: GroupSpec,
    pub(super) generation: u64,
    pub(super) target: u32,
    /// The revision that machines should have.
    pub(super) revision: Revision,
    /// The last revision that proved itself. A halted rollout falls back on it.
    pub(super) stable: Option<Revision>,
    /// Every revision that a machine has, or that the history names.
    pub(super) revisions: BTreeMap<Revision, KnownRevision>,
    /// Oldest first. The last entry is for `revision`.
    pub(super) history: Vec<RolloutEntry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) promoted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) paused: bool,
    /// It comes from a backup or has lost a page, and has not been resumed. Its spec may be out of date.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) restored: bool,
    /// It comes from a backup, and its backend has yet to show each machine. Any may have been released since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unconfirmed: bool,
    /// Where it lives, by the name of its backend, and `swarm`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) locations: BTreeMap<String, Location>,
    /// Where its relative paths start: the working directory of its first leader.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) base_dir: Option<Arc<Path>>,
    /// Machines that were let go, until the cluster's record names them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) released: BTreeSet<MachineId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) destroying: bool,
    /// It is to be forgotten, and its machines left as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) abandoned: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) sweeps: VecDeque<Sweep>,
    /// The machines that the next launches make up for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) vacancies: VecDeque<Vacancy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) halt: Option<Failure>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) undone: Option<Failure>,
    /// The revision and the digest of the health check that were applied last, if they have been undone since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) taken_back: Option<(Revision, String)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) outbox: Outbox,
    /// Machines of this rollout that were verified, and died soon after.
    #[serde(default, skip_serializing_if = "is_default", rename = "casualties")]
    pub(super) early_failures: u32,
    /// By member, so that one broken member holds up no other. A sized group uses the empty name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) backoffs: BTreeMap<MemberName, Backoff>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) shortages: Vec<Shortage>,
    /// The types of the next machines to launch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) wanted_types: VecDeque<TypeName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) parking: Option<Parking>,
    /// Those who poll the serving set, each with the seconds of silence after which it is given up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) pollers: BTreeMap<String, u64>,
    /// The policies that a new machine arrives through. A leader that lacks one cannot ask it whether it is a hook.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) hooks: BTreeSet<PolicyName>,
    /// By `POLICY/KIND`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) policy_state: BTreeMap<String, Value>,
    /// The last machines whose records were dropped. If one shows up, it is retired on sight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) former: VecDeque<MachineId>,
    #[serde(default)]
    pub(super) requests: Requests,
    pub(super) next_slot: Slot,
    #[serde(flatten)]
    pub(super) unknown: Table,
}

impl GroupRecord {
    getters! {
    copy {
                generation: u64, target: u32, paused: bool, restored: bool, unconfirmed: bool, destroying: bool,
                abandoned: bool, next_slot: Slot,
            }
            borrow {
                spec: GroupSpec, revision: Revision, revisions: BTreeMap<Revision, KnownRevision>,
                history: Vec<RolloutEntry>, locations: BTreeMap<String, Location>, base_dir: Option<Arc<Path>>,
                released: BTreeSet<MachineId>, former: VecDeque<MachineId>, requests: Requests,
                backoffs: BTreeMap<MemberName, Backoff>, shortages: Vec<Shortage>, wanted_types: VecDeque<TypeName>,
                policy_state: BTreeMap<String, Value>, pollers: BTreeMap<String, u64>, outbox: Outbox,
                taken_back: Option<(Revision, String)>, hooks: BTreeSet<PolicyName>,
            }
        }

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
            unconfirmed: false,
            locations: BTreeMap::new(),
            base_dir: None,
            released: BTreeSet::new(),
            destroying: false,
            abandoned: false,
            sweeps: VecDeque::new(),
            vacancies: VecDeque::new(),
            halt: None,
            undone: None,
            taken_back: None,
            outbox: Outbox::default(),
            early_failures: 0,
            backoffs: BTreeMap::new(),
            shortages: Vec::new(),
            wanted_types: VecDeque::new(),
            parking: None,
            pollers: BTreeMap::new(),
            hooks: BTreeSet::new(),
            policy_state: BTreeMap::new(),
            former: VecDeque::new(),
            requests: Requests::default(),
            next_slot: Slot::default(),
            unknown: Table::new(),
        }
    }

    /// Whether a file has been applied to the group.
    pub fn exists(&self) -> bool {
        !self.history.is_empty()
    }

    pub fn is_observed(&self) -> bool {
        self.spec.mode == Mode::Observe
    }

    pub fn parking(&self) -> Option<&Parking> {
        self.parking.as_ref()
    }

    pub fn accept_command(&mut self, request: Option<String>) {
        (self.generation, self.undone) = (self.generation + 1, None);
        self.requests.remember(request);
    }

    /// Returns the spec before.
    pub fn replace_spec(&mut self, spec: GroupSpec) -> GroupSpec {
        self.taken_back = None;
        std::mem::replace(&mut self.spec, spec)
    }

    pub fn outbox_mut(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    pub fn set_target(&mut self, _: Permit, target: u32) {
        self.target = target;
    }

    pub fn pause(&mut self) {
        self.paused = true;
    }

    /// What is stored may be out of date, so nothing is disrupted until an operator has looked.
    pub fn distrust(&mut self) {
        (self.paused, self.restored) = (true, true);
    }

    pub fn resume(&mut self) {
        (self.paused, self.restored) = (false, false);
    }

    pub fn confirm(&mut self) {
        self.unconfirmed = false;
    }

    pub fn begin_destroying(&mut self, _: Permit) {
        (self.destroying, self.target) = (true, 0);
    }

    pub fn abandon(&mut self) {
        self.abandoned = true;
    }

    /// For a group without machines that is given another backend.
    pub fn forget_locations(&mut self) {
        self.locations.clear();
    }

    /// Returns where it lived before.
    pub fn move_to(&mut self, service: String, location: Location) -> Option<Location> {
        self.locations.insert(service, location)
    }

    pub fn forget_location(&mut self, service: &str) {
        self.locations.remove(service);
    }

    pub fn set_base_dir(&mut self, base_dir: Arc<Path>) {
        self.base_dir = Some(base_dir);
    }

    /// Returns how it parked before.
    pub fn set_parking(&mut self, parking: Parking) -> Option<Parking> {
        self.parking.replace(parking)
    }

    pub fn set_policy_state(&mut self, key: &str, state: Option<Value>) {
        match state {
            Some(state) => self.policy_state.insert(key.to_owned(), state),
            None => self.policy_state.remove(key),
        };
    }

    /// The silence that a poller is allowed only grows, so that uneven polls cost no writes.
    pub fn add_poller(&mut self, name: String, silence: u64) {
        let known = self.pollers.entry(name).or_default();
        *known = silence.max(*known);
    }

    pub fn remove_poller(&mut self, name: &str) {
        self.pollers.remove(name);
    }

    pub fn set_hooks(&mut self, hooks: BTreeSet<PolicyName>) {
        self.hooks = hooks;
    }

    pub fn release(&mut self, machine: MachineId) {
        self.released.insert(machine);
    }

    pub fn forget_released(&mut self, in_cluster_record: &BTreeSet<MachineId>) {
        self.released.retain(|machine| !in_cluster_record.contains(machine));
    }

    pub fn remember_former(&mut self, machine: MachineId) {
        self.former.retain(|known| *known != machine);
        self.former.push_back(machine);
        self.former.drain(..self.former.len().saturating_sub(FORMER));
    }

    /// Drops the earlier revisions whose content the store has lost.
    pub fn retain_revisions(&mut self, has_content: impl Fn(&Revision) -> bool) {
        self.revisions.retain(|revision, _| *revision == self.revision || has_content(revision));
    }

    /// The record as a restore leaves it: paused, and living where the `present` one does.
    pub fn into_restored(mut self, present: Option<&Self>) -> Self {
        if self.destroying {
            (self.destroying, self.target, self.spec.size) = (false, 0, 0);
        }
        self.distrust();
        (self.unconfirmed, self.next_slot) = (true, Slot(0));
        self.backoffs.clear();
        self.wanted_types.clear();
        self.former.clear();
        self.outbox = Outbox::default();
        self.sweeps.clear();
        self.vacancies.clear();
        self.locations.extend(present.into_iter().flat_map(|present| present.locations.clone()));
        self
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
    pub(super) unknown: Table,
}

/// A type and subnet for which the backend had no capacity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    pub placement: Placement,
    pub failures: u32,
    pub timer: Timer,
    pub cause: String,
    #[serde(flatten)]
    pub(super) unknown: Table,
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
