//! What one leader remembers about a group between passes. None of it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use reeve_model::event::PolicyAnswer;
use reeve_model::ids::{BackendId, HostId, Location, MachineId, MemberName, PolicyName, Revision};
use reeve_model::policy::{Kind, OnFailure, Policy, PolicyInfo, PolicyMode, PolicySet, Scope};
use reeve_model::ports::backend::{Notice, Offer, Placement};
use reeve_model::ports::local::Reading;
use reeve_model::spec::GroupSpec;
use reeve_model::status::DecisionSummary;
use reeve_model::template::overlay;
use reeve_model::time::{Moment, Now};
use reeve_model::{Labels, Table};

use super::chain::Link;
use super::machines::Slot;
use super::retry::Retry;
use super::serving::ServingMemory;
use super::status_pages::StatusPages;

/// Names a `[machine]` table: a revision, and the member whose overrides apply.
pub type TemplateKey = (Revision, Option<MemberName>);

/// A machine with the group's marks for which the group has no record.
pub type Unrecorded = (MachineId, Option<BackendId>);

#[derive(Clone, Default)]
pub struct Memory {
    /// Whether the backend has given a full listing. Before that, nothing is known.
    pub listed: bool,
    pub listing_error: Option<String>,
    /// Where this leader looks, for each service in which the group lives elsewhere.
    pub elsewhere: BTreeMap<String, Location>,
    pub unrecorded: BTreeMap<Unrecorded, Retry>,
    /// Running machines that have the group's marks, and that Reeve cannot be shown to have made.
    pub look_alikes: BTreeSet<BackendId>,
    pub offers: BTreeMap<TemplateKey, Result<Offer, Retry>>,
    pub avoided: BTreeMap<Placement, Avoidance>,
    /// The backend's notices, which may be for any group's machines.
    pub notices: BTreeMap<BackendId, Notice>,
    pub notice_error: Option<String>,
    /// Writes of tags that failed: the revision whose tags they were, and until when they may still land.
    pub late_tags: BTreeMap<Slot, (Revision, Moment)>,
    /// When a node that had work was last drained or retired.
    pub tasks_moved_at: Option<Moment>,
    /// In a group that parks: the machines that are to be replaced, and wait only for their turn or
    /// for their work to end.
    pub due_nodes: BTreeSet<MachineId>,
    /// Those of each revision, for its machines to share. The newest is first.
    pub labels: Vec<(Revision, Arc<Labels>)>,
    pub judged_by: HealthTerms,
    pub signals: BTreeMap<String, ObservedSignal>,
    /// The posts of notices, by receiver.
    pub receivers: BTreeMap<String, Retry>,
    /// The receivers that have answered that they want no more.
    pub gone_receivers: BTreeSet<String>,
    /// How many notices there was no room for since the outbox was last empty.
    pub dropped_notices: u32,
    pub policies: GroupPolicies,
    pub decisions: BTreeMap<Kind, DecisionSummary>,
    /// The last message on each subject, so that a standing condition makes one event.
    pub last_messages: BTreeMap<String, String>,
    /// The guard's refusals in the last pass, for the same purpose.
    pub refusals: BTreeSet<String>,
    pub status: StatusPages,
    pub serving: ServingMemory,
    /// When this leader first worked on each arrival or departure that is under way.
    pub hooks_began: BTreeMap<Slot, Moment>,
    /// When each host was first chosen to take over.
    pub next_leaders: BTreeMap<HostId, Moment>,
    pub next_ticket: u64,
    /// The time of the last pass.
    pub clock: Option<Now>,
    pub crash_loops: BTreeMap<Option<MemberName>, CrashLoop>,
    /// When the last pass that asked the handlers began, if they used up their time in it.
    pub slow_handlers_at: Option<Moment>,
    /// Slow handlers are not asked before this.
    pub handlers_rest_until: Moment,
    /// The disruption that is advanced first, so that each gets its turn when time is short.
    pub next_to_advance: Slot,
    /// The secrets that the group uses, as of this revision.
    pub secrets: Option<(Revision, Arc<BTreeSet<String>>)>,
    /// When the Swarm was first found unreadable, if it still is.
    pub swarm_unreadable: Option<Moment>,
}

/// What the quiet machines were found well by, apart from what is known of each.
#[derive(Clone, Default, PartialEq)]
pub struct HealthTerms {
    pub leaders_machine: Option<String>,
    pub is_probed: bool,
    pub has_check: bool,
    pub has_swarm: bool,
}

#[derive(Clone, Default)]
pub struct ObservedSignal {
    pub last: Option<(f64, Moment)>,
    pub error: Option<String>,
}

impl ObservedSignal {
    /// A partial reading is an error, and its value counts only if it is no lower than the last.
    pub fn record(&mut self, reading: Result<Reading, String>, now: Moment) {
        let counts =
            |it: &&Reading| it.partial.is_none() || self.last.is_none_or(|(last, _)| it.value >= last);
        self.last = reading.as_ref().ok().filter(counts).map(|it| (it.value, now)).or(self.last);
        self.error =
            reading.map_or_else(Some, |it| it.partial.map(|why| format!("the result is partial: {why}")));
    }
}

/// The policies that apply to a group. It is made anew when they or the group's file change, which
/// gives each failing policy a fresh start.
#[derive(Clone, Default)]
pub struct GroupPolicies {
    /// The set that they come from.
    pub set: Arc<PolicySet>,
    /// In order.
    pub all: Vec<Arc<ConfiguredPolicy>>,
    /// The chain of an arrival. `None` until the lifecycle policies have said whether they take part.
    pub hooks: Option<Vec<Link>>,
    pub validated: BTreeSet<PolicyName>,
    /// A handler backs off for each machine by itself.
    pub backoffs: BTreeMap<(PolicyName, Kind, Option<Slot>), Retry>,
    /// Why the last call of a policy's function failed.
    pub errors: BTreeMap<(PolicyName, &'static str), String>,
}

impl GroupPolicies {
    pub fn new(set: &Arc<PolicySet>, spec: &GroupSpec) -> Self {
        let configure = |policy: &Arc<dyn Policy>| {
            let (info, named) = (policy.info(), spec.policies.get(&policy.info().name));
            let mut settings = info.settings.clone();
            named.iter().for_each(|named| overlay(&mut settings, &named.settings));
            let applies = named.map_or(info.scope == Scope::All, |named| named.enabled);
            applies.then(|| Arc::new(ConfiguredPolicy { policy: policy.clone(), settings }))
        };
        Self {
            set: set.clone(),
            all: set.in_order().iter().filter_map(configure).collect(),
            ..Self::default()
        }
    }

    pub fn of_kind(&self, kind: Kind) -> Vec<Arc<ConfiguredPolicy>> {
        self.all.iter().filter(|policy| policy.info().kinds.contains(&kind)).cloned().collect()
    }

    /// The policy of this kind and name, if it is in force for the group.
    pub fn handler(&self, kind: Kind, name: &PolicyName) -> Option<Arc<ConfiguredPolicy>> {
        self.of_kind(kind).into_iter().find(|it| it.info().name == *name && !it.is_shadow())
    }
}

/// A policy, with its settings for one group.
pub struct ConfiguredPolicy {
    pub policy: Arc<dyn Policy>,
    pub settings: Table,
}

impl ConfiguredPolicy {
    pub fn info(&self) -> &PolicyInfo {
        self.policy.info()
    }

    pub fn is_shadow(&self) -> bool {
        self.info().mode == PolicyMode::Shadow
    }

    /// Whether a failure of it holds the decision.
    pub fn blocks(&self) -> bool {
        self.info().on_failure == OnFailure::Block && !self.is_shadow()
    }

    pub fn answered(&self, answer: impl Into<String>, message: impl ToString) -> PolicyAnswer {
        let PolicyInfo { name, digest, .. } = self.info();
        let (policy, digest, shadow) = (name.clone(), digest.clone(), self.is_shadow());
        PolicyAnswer { policy, digest, answer: answer.into(), message: message.to_string(), shadow }
    }
}

/// Machines that come up, and end soon after.
#[derive(Clone)]
pub struct CrashLoop {
    /// In a row.
    pub crashes: u32,
    /// Machines from this slot on were launched after the last crash.
    pub since: Slot,
    pub cause: String,
    pub wait: Duration,
    pub not_before: Moment,
    pub over_at: Moment,
}

/// A placement in which launches or new machines have failed.
#[derive(Clone, Default)]
pub struct Avoidance {
    /// Since a machine was last verified there.
    pub failures: u32,
    pub until: Moment,
}
