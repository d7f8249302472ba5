//! What goes into a pass, and what comes out of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::Table;
use reeve_model::effect::{Effect, Grants, Outcome};
use reeve_model::event::Event;
use reeve_model::ids::{BackendId, GroupName, HostId, Location, MachineId, PolicyName, Revision, StoreId};
use reeve_model::notify::{self, Receiver};
use reeve_model::placeholders::Values;
use reeve_model::policy::{Decision, PolicySet};
use reeve_model::ports::backend::{BackendError, Handle, Instance, Launch, Marks, Notice, Offer};
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::ports::local::{Probe, ProbeResult, Reading};
use reeve_model::ports::swarm::SwarmError;
use reeve_model::serving::Poller;
use reeve_model::status::Failure;
use reeve_model::time::Moment;

use super::notes::{MissingPolicy, Unsettled};
use crate::guard::{Approved, GuardedCall};
use crate::settings::Settings;
use crate::state::{Slot, SwarmReading, TemplateKey, Unrecorded};
use crate::tasks::Tasks;

/// How long a backend call that failed, or never got an answer, may still take effect.
pub const LATE_EFFECT: Duration = Duration::from_secs(20);

/// What a pass knows of the cluster beyond its group.
#[derive(Clone, Default)]
pub struct ClusterView {
    pub settings: Arc<Settings>,
    pub store: StoreId,
    /// Only for measuring how long handlers take. Without it, they are all asked in one pass.
    pub stopwatch: Option<Tasks>,
    /// This host.
    pub host: HostRecord,
    pub hosts: Arc<Vec<HostRecord>>,
    pub policies: Arc<PolicySet>,
    /// It holds the disruptions of every group.
    pub missing_policy: Option<MissingPolicy>,
    /// Machines that were let go and still carry their marks.
    pub released: Arc<BTreeSet<MachineId>>,
    /// The machines that another store has launched for a group of this name, and that still run.
    pub foreign: Vec<Instance>,
    /// The latest attempt to read the Swarm, if there has been one.
    pub swarm: Option<Result<Arc<SwarmReading>, String>>,
    /// The pending tasks that this group may make room for.
    pub offered_tasks: BTreeSet<String>,
    /// For each group that this one comes after: which of it and those before it are not steady at
    /// what was last applied to them.
    pub unsettled: BTreeMap<GroupName, Vec<(GroupName, Unsettled)>>,
}

/// One group's part of a listing. The groups share the whole, so that a large fleet is not held twice.
#[derive(Default)]
pub struct Listed {
    pub all: Arc<Vec<Instance>>,
    /// Places in `all`.
    pub own: Vec<usize>,
}

impl Listed {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Instance> {
        self.own.iter().map(|&place| &self.all[place])
    }
}

/// Something that was learned since the last pass.
pub enum Observation {
    /// Where the backend looked, the machines that carry the group's marks, and when it began.
    Listing {
        location: Location,
        instances: Listed,
        began: Moment,
    },
    ListingFailed {
        error: String,
        location: Option<Location>,
        began: Moment,
    },
    Notices(Result<Vec<Notice>, BackendError>),
    /// The backend hints that this machine has changed.
    Hint(BackendId),
    Offer(TemplateKey, Result<Offer, BackendError>),
    Unrecorded(Unrecorded, Result<Option<Box<Instance>>, BackendError>),
    Signal(String, Result<Reading, String>),
    /// With the `changed_at` of the serving set that it got, or why it was refused.
    Polled(Poller, Result<Moment, String>),
    Machine(Slot, WorkResult),
    Notified {
        receiver: String,
        notice: String,
        delivery: Delivery,
    },
}

/// What came of posting a notice.
pub enum Delivery {
    Taken,
    /// The receiver wants no more.
    Unwanted,
    Failed(String),
}

/// What came of [`Work`] on one machine.
pub enum WorkResult {
    /// From `create` or `start`.
    Launched(Result<Box<Instance>, BackendError>),
    /// The host could not fill in the launch's placeholders, so the backend has heard nothing.
    NotSent(String),
    Inspected(Result<Option<Box<Instance>>, BackendError>),
    Terminated(Result<(), BackendError>),
    Marked(Result<(), BackendError>),
    Retagged(Revision, Result<(), String>),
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
    Offer(TemplateKey, Table),
    InspectUnrecorded(Handle),
    Machine(Slot, Box<Work>),
    /// Watches the machine's health, and reports with this ticket.
    Probe(Slot, u64, Box<Probe>),
    StopProbe(Slot),
    /// Abandons the machine's call or effect.
    Stop(Slot, Lane),
    HandOver(HostId),
    /// With the receiver's name.
    Notify(String, Box<(Receiver, notify::Notice)>),
}

pub enum Work {
    Create(Launch),
    Start(Handle, Launch),
    /// That it is not found counts only at the group's location.
    Inspect(Handle, Option<Location>),
    Mark(Handle, Marks),
    Retag(RetagCall),
    ReadLog(Handle, Table),
    Effect(EffectCall),
    Guarded(Approved),
}

impl Work {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Guarded(approved) if !matches!(approved.call(), GuardedCall::Terminate(_)) => Lane::Node,
            Self::Effect(call) => Lane::Effect(call.policy.clone()),
            _ => Lane::Backend,
        }
    }
}

pub struct RetagCall {
    pub handle: Handle,
    pub revision: Revision,
    /// With their placeholders still in them. `None` removes a tag.
    pub tags: BTreeMap<String, Option<String>>,
    pub values: Values,
}

pub struct EffectCall {
    pub policy: PolicyName,
    pub key: String,
    pub effect: Effect,
    pub values: Values,
    pub grants: Grants,
    pub base_dir: Arc<Path>,
    pub ends_with_host: bool,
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
pub struct PassOutput {
    pub actions: Vec<Action>,
    /// Not yet numbered.
    pub events: Vec<Event>,
    /// The failure with which the group's launches have begun to count as failing for good.
    pub failing_launches: Option<Failure>,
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
