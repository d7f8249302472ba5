//! What one leader has observed of a machine. None of it is stored: a new leader looks for itself,
//! and until it has, the machine is unknown and nothing is done to it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use reeve_model::effect::EffectResult;
use reeve_model::ids::{Address, PolicyName};
use reeve_model::policy::{Checkpoint, Reason};
use reeve_model::ports::backend::{ContainerHealth, EndedBy, InstanceState};
use reeve_model::ports::local::ProbeResult;
use reeve_model::time::{Moment, Timestamp};

use super::retry::Retry;
use super::serving::Traffic;

#[derive(Clone, Default)]
pub struct Observed {
    /// When this leader learned the backend's id for it.
    pub known_since: Moment,
    /// This leader saw it being launched, at `known_since`.
    pub launched: bool,
    /// This leader recorded its launch, and no call that could have made it has left the host.
    pub unsent: bool,
    /// It is retired, and its launch never got an answer. The backend is told to end it by its mark.
    pub given_up: bool,
    /// Its backend accepted its termination, and has since shown that it is not ending.
    pub survived: bool,
    /// By how many seconds the wall clock has been stepped since its launch.
    pub clock_step: i32,
    /// When this leader began to wait for it to be verified.
    pub proving_since: Moment,
    pub instance: Option<ObservedInstance>,
    /// The backend should be asked about it.
    pub suspect: bool,
    /// When the backend confirmed that it runs no more.
    pub ended: Option<Moment>,
    /// The backend call on it, of which there is one at a time.
    pub backend: Retry,
    /// Tells the running probe's results from those of an earlier one.
    pub probe_ticket: Option<u64>,
    pub probe: Option<ProbeResult>,
    pub readiness: Readiness,
    /// When `readiness` last went from one of its three kinds to another.
    pub readiness_since: Moment,
    /// It has been ready since `proving_since`, if only for a moment.
    pub was_ready: bool,
    /// It passes its check, and is unready only because its arrival is not done.
    pub arriving: bool,
    pub traffic: Traffic,
    /// It has ended by itself, and this leader has read its last output.
    pub is_output_read: bool,
    pub unhealthy: bool,
    pub own: bool,
    pub overdue: bool,
    /// Why this pass would like to disrupt it.
    pub due: Option<Reason>,
    pub deferral: Option<Box<Deferral>>,
    pub node: Option<Box<ObservedNode>>,
    pub effects: BTreeMap<PolicyName, EffectProgress>,
}

impl Observed {
    pub fn new(now: Moment) -> Self {
        Self { known_since: now, proving_since: now, readiness_since: now, ..Self::default() }
    }

    pub fn is_ready(&self) -> bool {
        self.readiness == Readiness::Ready
    }

    pub fn is_unready(&self) -> bool {
        matches!(self.readiness, Readiness::Unready(_))
    }

    pub fn state(&self) -> Option<InstanceState> {
        self.instance.as_ref().map(|instance| instance.state)
    }

    pub fn container_health(&self) -> Option<ContainerHealth> {
        self.instance.as_ref()?.health
    }

    /// Whether nothing can have been made for it so far.
    pub fn is_unsent(&self) -> bool {
        self.unsent && !self.backend.in_flight
    }

    /// Whether it has ended, or is ending and cannot come back. That can take hours.
    pub fn is_lost(&self) -> bool {
        self.ended.is_some() || self.state() == Some(InstanceState::Stopping)
    }

    pub fn cause_of_end(&self) -> &str {
        let is_ending =
            |it: &&ObservedInstance| matches!(it.state, InstanceState::Stopping | InstanceState::Ended);
        match self.instance.as_ref().filter(is_ending) {
            Some(instance) if !instance.detail.is_empty() => &instance.detail,
            _ if self.ended.is_none() => "it is shutting down",
            _ => "its backend no longer has it",
        }
    }

    pub fn node_mut(&mut self) -> &mut ObservedNode {
        self.node.get_or_insert_default()
    }
}

/// A machine as its backend last showed it.
#[derive(Clone, Debug, PartialEq)]
pub struct ObservedInstance {
    pub state: InstanceState,
    pub detail: Box<str>,
    pub health: Option<ContainerHealth>,
    /// The seconds that its HEALTHCHECK may take to give a first result.
    pub first_result_within: u16,
    pub ended_by: EndedBy,
    pub proxied: bool,
    pub ip: Option<Address>,
    pub port: Option<u16>,
    pub at: Moment,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    Unready(Box<str>),
    /// It could not be checked. This is neither: it gives no capacity, and starts no repair.
    Unknown(std::borrow::Cow<'static, str>),
}

impl Default for Readiness {
    fn default() -> Self {
        Self::Unknown("it has not been checked yet".into())
    }
}

impl Readiness {
    /// Why the machine is not ready.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::Unready(detail) => Some(detail),
            Self::Unknown(detail) => Some(detail),
        }
    }
}

/// A handler's "not now". It is not asked again before `until`.
#[derive(Clone, Debug, PartialEq)]
pub struct Deferral {
    pub policy: PolicyName,
    pub until: Moment,
    /// `None` before the disruption has begun.
    pub checkpoint: Option<Checkpoint>,
    pub message: String,
}

impl fmt::Display for Deferral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.checkpoint.map(|checkpoint| format!(" at {checkpoint}")).unwrap_or_default();
        write!(f, "{} defers{at}: {}", self.policy, self.message)
    }
}

/// The effects of a handler's last answer, as far as they have got.
#[derive(Clone, Default)]
pub struct EffectProgress {
    pub results: Vec<EffectResult>,
    /// When the next effect began, if it has.
    pub began: Option<Moment>,
    /// The handler is not called before this.
    pub not_before: Moment,
}

/// What successive readings of the Swarm have shown of a node.
#[derive(Clone, Default)]
pub struct ObservedNode {
    /// It has no work.
    pub idle: Streak,
    pub idle_since: Timestamp,
    /// It takes no new tasks.
    pub closed: Streak,
    /// It is drained, and not in Raft.
    pub withdrawn: Streak,
    /// The Swarm has no node for the machine.
    pub absent: Streak,
    pub write: Retry,
    /// Readings that began before this do not show Reeve's last write.
    pub written: Moment,
}

/// How long something has been true. One reading proves little, because it may be incomplete,
/// and because the scheduler may have a task on its way.
#[derive(Clone, Copy, Default)]
pub struct Streak(Option<Moment>);

impl Streak {
    /// Takes in a reading, and says whether the streak begins with it.
    pub fn update(&mut self, holds: bool, now: Moment) -> bool {
        let begins = holds && self.0.is_none();
        self.0 = holds.then(|| self.0.unwrap_or(now));
        begins
    }

    /// Whether it still held in a reading that began more than `span` after it was first seen.
    pub fn outlasted(self, span: Duration, reading_began: Moment) -> bool {
        self.0.is_some_and(|since| reading_began > since + span)
    }

    pub fn holds(self) -> bool {
        self.0.is_some()
    }
}
