//! What one leader has seen of a machine. None of it is stored: a new leader looks for itself,
//! and until it has, the machine is unknown and nothing is done to it.

use std::collections::BTreeMap;
use std::time::Duration;

use reeve_model::effect::EffectResult;
use reeve_model::ids::{Address, PolicyName};
use reeve_model::policy::Reason;
use reeve_model::ports::backend::InstanceState;
use reeve_model::ports::local::ProbeResult;
use reeve_model::time::{Moment, Timestamp};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Seen {
    /// When this leader learned the backend's id for it.
    pub known_since: Moment,
    /// This leader saw it being launched, at `known_since`.
    pub launched: bool,
    /// When this leader began to wait for it to be verified.
    pub proving_since: Moment,
    pub sighting: Option<Sighting>,
    /// The backend should be asked about it.
    pub suspect: bool,
    /// When the backend confirmed that it runs no more.
    pub ended: Option<Moment>,
    /// The backend call on it, of which there is one at a time.
    pub backend: Calls,
    /// Tells the running probe's results from those of an earlier one.
    pub probe_ticket: Option<u64>,
    pub probe: Option<ProbeResult>,
    pub readiness: Readiness,
    /// When `readiness` last went from one of its three kinds to another.
    pub readiness_since: Moment,
    /// It has been ready since `proving_since`, if only for a moment.
    pub was_ready: bool,
    pub unhealthy: bool,
    pub own: bool,
    pub overdue: bool,
    /// Why this pass would like to disrupt it.
    pub due: Option<Reason>,
    pub deferral: Option<Box<Deferral>>,
    pub node: Option<Box<NodeSeen>>,
    pub turns: BTreeMap<PolicyName, Turn>,
}

impl Seen {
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
        self.sighting.as_ref().map(|sighting| sighting.state)
    }

    pub fn node(&mut self) -> &mut NodeSeen {
        self.node.get_or_insert_default()
    }
}

/// A machine as its backend last showed it.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub state: InstanceState,
    pub detail: Box<str>,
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

/// A series of calls, one at a time, that backs off while they fail.
#[derive(Clone, Default)]
pub struct Calls {
    pub in_flight: bool,
    pub trouble: Option<Box<Trouble>>,
}

#[derive(Clone)]
pub struct Trouble {
    pub message: String,
    pub failures: u32,
    pub retry_at: Moment,
}

impl Calls {
    pub fn succeeded(&mut self) {
        *self = Self::default();
    }

    pub fn failed(&mut self, message: String, now: Moment) {
        let failures = self.trouble.as_ref().map_or(0, |trouble| trouble.failures);
        let retry_at = now + doubled(FIRST_RETRY, failures, LONGEST_RETRY);
        self.in_flight = false;
        self.trouble = Some(Box::new(Trouble { message, failures: failures.saturating_add(1), retry_at }));
    }
}

/// `first`, doubled `times` times, and at most `longest`.
pub fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(1 << times.min(20)).min(longest)
}

/// A handler's "not now". It is not asked again before `until`.
#[derive(Clone)]
pub struct Deferral {
    pub policy: PolicyName,
    pub until: Moment,
    pub message: String,
}

/// The effects of a handler's last answer, as far as they have got.
#[derive(Clone, Default)]
pub struct Turn {
    pub results: Vec<EffectResult>,
    /// When the next effect began, if it has.
    pub began: Option<Moment>,
    /// The handler is not called before this.
    pub not_before: Moment,
}

/// What successive readings of the Swarm have shown of a node.
#[derive(Clone, Default)]
pub struct NodeSeen {
    /// It has no work.
    pub idle: Streak,
    pub idle_since: Timestamp,
    /// It takes no new tasks.
    pub closed: Streak,
    /// It is drained, and not in Raft.
    pub withdrawn: Streak,
    /// The Swarm has no node for the machine.
    pub absent: Streak,
    pub calls: Calls,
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
