//! A group's machines. They arrive as numbers that point into shared tables, and are read in
//! place: no accessor allocates.

use std::fmt;
use std::ops::{Deref, Range};

use crate::bindings::types::{self as wit, Traits};
use crate::rows::{self, Pairs, Row};
use crate::{Context, Duration, Labels, Node, Platform, Reason, Resources, State, Swarm, Timestamp};

/// A snapshot of a group's machines, with the [`Context`] of the call.
#[derive(Clone, Default)]
pub struct Fleet {
    pub(crate) context: Context,
    /// One [`Row`] for each machine.
    pub(crate) rows: Vec<u32>,
    pub(crate) ids: String,
    pub(crate) words: Vec<String>,
    pub(crate) pairs: Pairs,
    pub(crate) pair_indexes: Vec<u32>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) machine_types: Vec<MachineType>,
    pub(crate) hosts: Vec<Host>,
    pub(crate) swarm: Option<Swarm>,
    pub(crate) attributes: Labels,
}

impl Fleet {
    /// The machines, in the order in which the group acquired them.
    #[inline]
    pub fn machines(&self) -> impl ExactSizeIterator<Item = Machine<'_>> + DoubleEndedIterator + Clone {
        (0..self.rows().len() as u32).map(|index| self.machine(Position(index)))
    }

    /// The machine at a position. Panics if the position came from another fleet, and is too high.
    #[inline]
    pub fn machine(&self, position: Position) -> Machine<'_> {
        Machine { fleet: self, row: &self.rows()[position.0 as usize], position }
    }

    /// The machine with this id. It takes a search.
    pub fn find(&self, id: &str) -> Option<Machine<'_>> {
        self.machines().find(|machine| machine.id() == id)
    }

    /// The types that the group can launch, in its order of preference.
    pub fn machine_types(&self) -> &[MachineType] {
        &self.machine_types
    }

    /// The hosts of the cluster.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// The Swarm, if the group's machines join one.
    pub fn swarm(&self) -> Option<&Swarm> {
        self.swarm.as_ref()
    }

    /// Facts that are newer than this SDK.
    pub fn attributes(&self) -> &Labels {
        &self.attributes
    }

    #[inline]
    fn rows(&self) -> &[Row] {
        self.rows.as_chunks().0
    }

    #[inline]
    fn word(&self, index: u32) -> &str {
        &self.words[index as usize]
    }

    fn optional_word(&self, index: u32) -> Option<&str> {
        Some(self.word(index)).filter(|word| !word.is_empty())
    }

    fn pairs(&self, span: wit::Span) -> impl Iterator<Item = (&str, &str)> {
        self.pair_indexes[range(span)].iter().map(|index| self.pairs.get(*index))
    }
}

impl Deref for Fleet {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

fn range(span: wit::Span) -> Range<usize> {
    span.start as usize..span.end as usize
}

/// Where a machine is in its [`Fleet`]. It means nothing in another call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub(crate) u32);

/// One machine of a [`Fleet`].
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    fleet: &'a Fleet,
    row: &'a Row,
    position: Position,
}

impl<'a> Machine<'a> {
    #[inline(always)]
    fn record(self) -> wit::Machine {
        rows::decode(self.row)
    }

    /// Reeve's id for it.
    pub fn id(self) -> &'a str {
        &self.fleet.ids[range(self.record().id)]
    }

    /// Where it is in the fleet.
    pub fn position(self) -> Position {
        self.position
    }

    /// When it was first launched.
    pub fn launched_at(self) -> Timestamp {
        Timestamp(self.record().launched_at)
    }

    /// The time since it was first launched.
    pub fn age(self) -> Duration {
        self.fleet.now().since(self.launched_at())
    }

    /// Where it is in its life.
    #[inline]
    pub fn state(self) -> State {
        self.fleet.word(self.record().state).into()
    }

    /// Whether it is ready. A parked machine is.
    #[inline]
    pub fn is_ready(self) -> bool {
        matches!(self.state(), State::Ready | State::Parked)
    }

    /// The revision that it has now.
    pub fn revision(self) -> &'a str {
        self.fleet.word(self.record().revision)
    }

    /// Its name, in a group of named members.
    pub fn member(self) -> Option<&'a str> {
        self.fleet.optional_word(self.record().member)
    }

    /// The name of its type.
    pub fn machine_type(self) -> Option<&'a str> {
        self.fleet.optional_word(self.record().machine_type)
    }

    /// Why it is due or being disrupted, if it is.
    pub fn reason(self) -> Option<Reason> {
        self.fleet.optional_word(self.record().reason).map(Reason::from)
    }

    /// Whether its spec differs from the group's.
    pub fn is_outdated(self) -> bool {
        self.record().traits.contains(Traits::OUTDATED)
    }

    /// Whether the operator has protected it from disruption.
    pub fn is_protected(self) -> bool {
        self.record().traits.contains(Traits::PROTECTED)
    }

    /// Whether the leader runs on it.
    pub fn is_leader(self) -> bool {
        self.record().traits.contains(Traits::LEADER)
    }

    /// Whether a disruption of it is under way, or it has been retired.
    pub fn is_disrupted(self) -> bool {
        self.record().traits.contains(Traits::DISRUPTED)
    }

    /// Whether it has been unready for too long.
    pub fn is_unhealthy(self) -> bool {
        self.record().traits.contains(Traits::UNHEALTHY)
    }

    /// Its Swarm node, if it has joined one.
    pub fn node(self) -> Option<&'a Node> {
        self.record().node.map(|index| &self.fleet.nodes[index as usize])
    }

    /// Its labels.
    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.fleet.pairs(self.record().labels)
    }

    /// The value of one label.
    pub fn label(self, key: &str) -> Option<&'a str> {
        self.labels().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// Facts that are newer than this SDK.
    pub fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.fleet.pairs(self.record().attributes)
    }
}

impl fmt::Debug for Machine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id(), self.state())
    }
}

/// A kind of machine that the group can launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineType {
    /// The backend's name for it, or `default` where the backend has no types.
    pub name: String,
    /// Its nominal capacity, if the backend can tell.
    pub capacity: Option<Resources>,
    /// What it runs on.
    pub platform: Platform,
    /// Whether launches of this type have failed, and are not tried for now.
    pub backing_off: bool,
    /// Facts that are newer than this SDK.
    pub attributes: Labels,
}

/// A running Reeve daemon.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// Its id.
    pub id: String,
    /// The machine it runs on, if that is in this group.
    pub machine: Option<Position>,
    /// Whether it leads the cluster.
    pub leader: bool,
    /// Whether it could take over from the leader.
    pub eligible: bool,
    /// Facts that are newer than this SDK.
    pub attributes: Labels,
}
