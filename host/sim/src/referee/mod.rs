//! Judges the controller by what the world shows, and never by its own status.
//!
//! The referee knows what the operator asked for (`desired`) and sees each act of a host as it is
//! sent and as it lands (`actions`, `launches`). Each check must hold for a correct controller, which
//! reads stale state and whose calls arrive late; the allowances for that are named where they apply.

mod actions;
mod desired;
mod launches;
mod misleading;
mod serving;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

pub(crate) use actions::Action;
pub(crate) use desired::DesiredState;
use reeve_controller::Rule;
use reeve_model::ids::{BackendId, GroupName, MachineId};
use reeve_model::policy::Reason;
use reeve_model::ports::backend::InstanceState;
pub(crate) use serving::LEDGER;
pub(crate) use status::STATUS_INTERVAL;

use crate::world::{Machine, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    Guard(Rule),
    /// Only the holder of the lease acts.
    Lease,
    /// A launch is in the store before the backend hears of it.
    Intent,
    /// The leader's status is not far behind the world.
    Truth,
    /// No host loads a damaged copy of a module.
    Integrity,
    /// Every machine whose arrival began gets a departure.
    Departure,
    /// Time passes.
    Progress,
    /// With no faults, the operator is answered and every group becomes what was asked for.
    Convergence,
    /// A converged cluster changes nothing.
    Quiet,
    /// No code panics.
    NoPanic,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{invariant:?} is broken at {:.3} s: {evidence}", at.as_secs_f64())]
pub struct Violation {
    pub invariant: Invariant,
    pub at: Duration,
    pub evidence: String,
}

#[derive(Default)]
pub(crate) struct Referee {
    /// Its checks read whole groups, so benchmarks do without them. It still notes what was asked.
    judging: bool,
    pub desired: BTreeMap<GroupName, DesiredState>,
    /// The first one.
    pub violation: Option<Violation>,
    /// Launches that were refused, and that a copy of the call could still carry out.
    refused: BTreeSet<MachineId>,
    /// The machines that the leader calls ready and that do not work, and since when.
    wrongly_ready: BTreeMap<BackendId, Duration>,
    serving: serving::ServingFacts,
}

impl Referee {
    pub fn new(judging: bool) -> Self {
        Self { judging, ..Self::default() }
    }
}

/// What the referee knows of one machine.
#[derive(Default)]
pub(crate) struct MachineFacts {
    /// When handlers were first asked about it. No disruption of it was admitted before that.
    assessed_at: Option<Duration>,
    /// The reason that they were last given.
    reason: Option<Reason>,
    /// When that was.
    told_at: Duration,
    /// When they were last told of a scale-in or a repair that was then called off.
    cancelled_at: Option<Duration>,
    protected: bool,
    /// It is healthy, in the Swarm if it should be, and not withdrawn.
    serving: bool,
    /// The ledger has taken it in.
    arrived: bool,
    /// When it first served.
    served_at: Option<Duration>,
    /// It took so long to serve that the controller, which hears of it later still, may time it out.
    slow: bool,
    /// Its disruption began before the controller could know that it served, so it costs nothing.
    thought_starting: bool,
    /// It has stopped serving by no act of the controller's.
    has_failed: bool,
    /// The programs whose effect for it got no reply, which a handler takes for a failure.
    unanswered: Vec<String>,
    /// The controller has drained, demoted or terminated it.
    withdrawn: bool,
    /// A host has tried to terminate it.
    terminate_sent: bool,
    /// The store said that it was verified, when a misleading fault last began.
    verified: bool,
    /// An outage has failed its check, whether or not it served then.
    met_outage: bool,
    /// Nothing was wrong with it when an outage began.
    healthy_before_outage: bool,
    /// Its group could do without it, when its repair began.
    surplus: bool,
    /// The operator has had it replaced by force.
    forced: bool,
    /// The operator has asked to let it go.
    released: bool,
    /// A late copy of a call made it, after its launch was over.
    pub late: bool,
    /// It has this store's marks, and the store did not know it.
    pub forgotten: bool,
}

impl MachineFacts {
    fn takes_no_surge(&self) -> bool {
        matches!(self.reason, Some(Reason::ScaleIn | Reason::Unhealthy))
    }
}

impl Machine {
    /// Whether the cloud has begun to take it back, so that no budget can keep it.
    fn is_interrupted(&self) -> bool {
        self.notice.as_ref().is_some_and(|notice| notice.not_before.is_none())
    }

    /// Whether it may have come too late for any record to name it.
    pub(crate) fn may_outlast_its_group(&self) -> bool {
        self.facts.forgotten || self.facts.late
    }

    /// Whether it may have ended before any record named it. The guard then forbids collecting it.
    pub(crate) fn may_lie_unrecorded(&self) -> bool {
        (self.facts.forgotten || self.facts.late) && self.instance.state == InstanceState::Ended
    }
}

impl World {
    pub(crate) fn violate(&mut self, invariant: Invariant, evidence: fmt::Arguments<'_>) -> Violation {
        let violation = Violation { invariant, at: self.now(), evidence: evidence.to_string() };
        if self.referee.violation.is_none() {
            self.note(format_args!("VIOLATION: {violation}"));
        }
        self.referee.violation.get_or_insert(violation).clone()
    }

    fn violate_rule(&mut self, rule: Rule, evidence: fmt::Arguments<'_>) {
        self.violate(Invariant::Guard(rule), evidence);
    }
}
