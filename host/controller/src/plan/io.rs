//! What goes into a pass, and what comes out of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::Table;
use reeve_model::effect::{Effect, Grants, Outcome};
use reeve_model::event::Event;
use reeve_model::ids::{BackendId, ClusterName, HostId, Location, MachineId, NodeId, PolicyName, StoreId};
use reeve_model::placeholders::Values;
use reeve_model::policy::{Decision, PolicySet};
use reeve_model::ports::backend::{BackendError, Handle, Instance, Launch, Marks, Offer};
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::ports::local::{Probe, ProbeResult};
use reeve_model::ports::swarm::{Node, NodeSpec, SwarmError, SwarmView};
use reeve_model::time::Moment;

use crate::guard::Rule;
use crate::state::{Slot, Stray, Variant};

/// What a pass knows of the world beyond its group.
#[derive(Clone)]
pub struct Surroundings {
    pub cluster: ClusterName,
    pub store: StoreId,
    /// This host.
    pub host: HostRecord,
    pub exe: String,
    pub working_dir: Arc<Path>,
    pub without: Option<Rule>,
    pub policies: Arc<PolicySet>,
    /// Why no disruption of any group may go on: a policy is missing or has never loaded.
    pub hold: Option<String>,
    pub hosts: Arc<Vec<HostRecord>>,
    /// Machines that were let go and still carry their marks.
    pub released: Arc<BTreeSet<MachineId>>,
    /// The latest attempt to read the Swarm, if there has been one.
    pub swarm: Option<Result<Arc<Reading>, String>>,
    /// The pending tasks that this group may make room for.
    pub offered_tasks: BTreeSet<String>,
}

/// One reading of the Swarm.
pub struct Reading {
    pub location: Location,
    pub view: Arc<SwarmView>,
    pub index: Arc<NodeIndex>,
    pub began: Moment,
    /// How long it can be relied on.
    pub lifetime: Duration,
}

impl Reading {
    pub fn node(&self, id: &NodeId) -> Option<&Node> {
        self.index.by_id.get(id).map(|&position| &self.view.nodes[position])
    }

    /// The nodes whose engine says that it is this machine. A machine that rejoined has several.
    pub fn labelled(&self, machine: &MachineId) -> impl Iterator<Item = &Node> {
        self.index.by_machine.get(machine).into_iter().flatten().map(|&position| &self.view.nodes[position])
    }
}

pub struct NodeIndex {
    by_id: BTreeMap<NodeId, usize>,
    by_machine: BTreeMap<MachineId, Vec<usize>>,
}

impl NodeIndex {
    pub fn new(view: &SwarmView) -> Self {
        let mut index = Self { by_id: BTreeMap::new(), by_machine: BTreeMap::new() };
        for (position, node) in view.nodes.iter().enumerate() {
            index.by_id.insert(node.id.clone(), position);
            if let Some(machine) = node.engine_labels.get(Marks::MACHINE) {
                index.by_machine.entry(machine.as_str().into()).or_default().push(position);
            }
        }
        index
    }
}

/// Something that was learned since the last pass.
pub enum Observation {
    /// Where the backend looked, the machines that carry the group's marks, and when it began.
    Listing(Result<(Location, Vec<Instance>), String>, Moment),
    /// The backend hints that this machine has changed.
    Hint(BackendId),
    Offer(Variant, Result<Offer, BackendError>),
    Stray(Stray, Result<Option<Box<Instance>>, BackendError>),
    Signal(String, Result<f64, String>),
    Machine(Slot, Report),
}

/// What came of [`Work`] on one machine.
pub enum Report {
    /// From `create` or `start`.
    Launched(Result<Box<Instance>, BackendError>),
    Inspected(Result<Option<Box<Instance>>, BackendError>),
    Terminated(Result<(), BackendError>),
    Marked(Result<(), BackendError>),
    Log(String),
    Node(Result<(), SwarmError>),
    Probe {
        ticket: u64,
        result: ProbeResult,
    },
    Effect {
        policy: PolicyName,
        key: String,
        outcome: Outcome,
    },
}

/// Something to do once the pass is committed.
pub enum Action {
    Offer(Variant, Table),
    InspectStray(Handle),
    Machine(Slot, Box<Work>),
    /// Watches the machine's health, and reports with this ticket.
    Probe(Slot, u64, Box<Probe>),
    StopProbe(Slot),
    /// Abandons the machine's call or effect.
    Stop(Slot, Lane),
    HandOver(HostId),
}

pub enum Work {
    Create(Launch),
    Start(Handle, Launch),
    /// That it is not found counts only at the group's location.
    Inspect(Handle, Option<Location>),
    Terminate(Handle),
    Mark(Handle, Marks),
    ReadLog(Handle, Table),
    WriteNode(NodeId, u64, NodeSpec),
    RemoveNode(NodeId),
    Effect(EffectOrder),
}

pub struct EffectOrder {
    pub policy: PolicyName,
    pub key: String,
    pub effect: Effect,
    pub values: Values,
    pub grants: Grants,
    pub base_dir: Arc<Path>,
}

/// Work on one machine runs in lanes, each doing one thing at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Backend,
    Node,
    Effect(PolicyName),
}

/// The result of a pass, beside its changes to the group.
#[derive(Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    /// Not yet numbered.
    pub events: Vec<Event>,
    pub decisions: Vec<Decision>,
    /// When to pass again if nothing else happens.
    pub wake_at: Option<Moment>,
    /// A machine is starting or stopping, and its backend will send no event when it has.
    pub wants_listing: bool,
    /// Pass again after the next reading of the Swarm, even if it shows no change.
    pub wants_reading: bool,
    /// The pending tasks that the group makes room for, if that was decided.
    pub claimed_tasks: Option<BTreeSet<String>>,
    /// The group was being destroyed, and nothing is left of it.
    pub finished: bool,
}
