//! A reading of the Swarm, and what it shows of a group's machines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::ids::{Location, MachineId, NodeId};
use reeve_model::ports::backend::Marks;
use reeve_model::ports::swarm::{Availability, Node, NodeSpec, SwarmView};
use reeve_model::spec::Role;
use reeve_model::time::Moment;

use super::machines::Entry;
use super::observed::{ObservedNode, Streak};

/// What a Swarm's location is filed under, beside the backends'.
pub const SWARM: &str = "swarm";

/// Swarm's scheduler batches its assignments for up to a second. After that long, no task is still
/// on its way to a node that has been closed.
pub const SETTLE: Duration = Duration::from_millis(1200);

pub struct SwarmReading {
    pub location: Location,
    pub view: Arc<SwarmView>,
    pub index: Arc<NodeIndex>,
    pub began: Moment,
    /// How long it can be relied on.
    pub lifetime: Duration,
    /// Set if the next reading may be put off. From then on, no machine is taken out on this one's word.
    pub old_at: Option<Moment>,
}

impl SwarmReading {
    pub fn node(&self, id: &NodeId) -> Option<&Node> {
        self.index.by_id.get(id).map(|&position| &self.view.nodes[position])
    }

    /// The nodes whose engine says that it is this machine. A machine that rejoined has several.
    pub fn labelled(&self, machine: &MachineId) -> impl Iterator<Item = &Node> + use<'_> {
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

/// The nodes of one group's machines.
#[derive(Clone, Copy)]
pub struct Nodes<'a> {
    /// `None` if the group has no Swarm, or no reading that can be relied on.
    pub reading: Option<&'a SwarmReading>,
    pub(super) has_swarm: bool,
}

impl<'a> Nodes<'a> {
    pub fn of(self, machine: &Entry) -> Option<&'a Node> {
        self.reading?.node(machine.node()?.id())
    }

    /// Whether something about a node has been so for longer than `span`, by two readings.
    pub fn has_lasted(self, machine: &Entry, streak: fn(&ObservedNode) -> Streak, span: Duration) -> bool {
        let observed = machine.observed.node.as_deref();
        self.reading.zip(observed).is_some_and(|(reading, node)| streak(node).outlasted(span, reading.began))
    }

    pub fn is_idle(self, machine: &Entry) -> bool {
        self.has_lasted(machine, |node| node.idle, Duration::ZERO)
    }

    pub fn has_no_node(self, machine: &Entry) -> bool {
        !self.has_swarm || self.has_lasted(machine, |node| node.absent, Duration::ZERO)
    }

    /// Whether the machine's node has taken no new task for longer than `span`.
    pub fn has_been_closed(self, machine: &Entry, span: Duration) -> bool {
        let written = machine.node().is_some_and(|record| record.pending_availability().is_none());
        self.has_no_node(machine) || (written && self.has_lasted(machine, |node| node.closed, span))
    }
}

/// A node as it must be before its machine is terminated.
pub fn withdrawn(node: &Node) -> NodeSpec {
    NodeSpec { role: Role::Worker, availability: Availability::Drain, labels: node.spec.labels.clone() }
}
