//! What a policy answers.

use serde::Serialize;
use serde_json::Value;

use crate::{Claims, Disruption, Duration, Effect, Labels, Reason, Reasons};

/// A verdict, with its reason, the state to keep and when to call again.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Reply<V> {
    /// The decision.
    pub verdict: V,
    /// The reason, shown by `reeve status` and `reeve explain`.
    pub message: String,
    /// A new state for the host to store. `None` keeps the present one, and `null` clears it.
    pub state: Option<Value>,
    /// Call again after this long, even if nothing changes.
    pub wake_after: Option<Duration>,
    /// Requests that are newer than this SDK.
    pub attributes: Labels,
}

impl<V> Reply<V> {
    pub(crate) fn new(verdict: V) -> Self {
        Self { verdict, message: String::new(), state: None, wake_after: None, attributes: Labels::new() }
    }

    /// Gives the reason.
    pub fn because(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// Asks to be called again after `wait`. Of several such requests, the soonest counts.
    ///
    /// An update handler that is pending or defers is not called sooner.
    pub fn wake_after(self, wait: impl Into<Option<Duration>>) -> Self {
        Self { wake_after: self.wake_after.into_iter().chain(wait.into()).min(), ..self }
    }

    /// Has the host store `state`, for [`Context::state`](crate::Context::state) in later calls.
    /// Panics if it cannot be written as JSON.
    pub fn remember(self, state: &impl Serialize) -> Self {
        let state = serde_json::to_value(state).expect("a policy's state must be expressible as JSON");
        Self { state: Some(state), ..self }
    }

    /// Stores `state` only if it differs from `stored`, so that an idle group writes nothing.
    pub fn remember_if_changed<T: Serialize + PartialEq>(self, stored: &T, state: &T) -> Self {
        if stored == state { self } else { self.remember(state) }
    }
}

/// The answer of a self-update, lifetime or autoscale policy.
pub type Answer<P> = Reply<Verdict<P>>;

/// What a policy makes of the proposal so far.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict<P> {
    /// Leave it as it is.
    Keep,
    /// Replace it with this one.
    Amend(P),
    /// Hold the decision for now.
    Pending,
}

impl<P> Answer<P> {
    /// Leaves the proposal as it is.
    pub fn keep() -> Self {
        Self::new(Verdict::Keep)
    }

    /// Replaces the proposal.
    pub fn amend(proposal: P, why: impl Into<String>) -> Self {
        Self::new(Verdict::Amend(proposal)).because(why)
    }

    /// Holds the decision for now.
    pub fn pending(why: impl Into<String>) -> Self {
        Self::new(Verdict::Pending).because(why)
    }

    /// The new proposal, if there is one.
    pub fn amended(&self) -> Option<&P> {
        match &self.verdict {
            Verdict::Amend(proposal) => Some(proposal),
            Verdict::Keep | Verdict::Pending => None,
        }
    }
}

/// The answer to [`Update::assess`](crate::Update::assess). Its state is not stored.
pub type Assessment = Reply<Stance>;

/// A handler's part in a disruption.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stance {
    /// It has nothing to do for this machine.
    Abstain,
    /// It wants its turn in the chain.
    TakePart,
    /// It can apply these changed fields in place, and gets its turn only if all are claimed.
    Claim(Vec<String>),
    /// Not now. Repair of an unhealthy machine cannot be deferred.
    Defer,
}

impl Assessment {
    /// Stays out of this disruption.
    pub fn abstain() -> Self {
        Self::new(Stance::Abstain)
    }

    /// Asks for a turn in the chain.
    pub fn take_part() -> Self {
        Self::new(Stance::TakePart)
    }

    /// Offers to apply these changed fields in place.
    pub fn claim(fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Stance::Claim(fields.into_iter().map(Into::into).collect()))
    }

    /// Puts the disruption off.
    pub fn defer(why: impl Into<String>) -> Self {
        Self::new(Stance::Defer).because(why)
    }

    /// The part of a handler whose operator chooses its `reasons` and `claims`. Without claims it
    /// takes part; with them it acts only on an update of fields that they cover.
    pub fn select(disruption: &Disruption, reasons: &Reasons, claims: &Claims) -> Self {
        if !reasons.contains(&disruption.reason) {
            return Self::abstain().because(format!("{} is not among its reasons", disruption.reason));
        }
        if claims.0.is_empty() {
            return Self::take_part();
        }
        let fields = claims.among(&disruption.changes);
        if disruption.reason != Reason::Update || fields.is_empty() {
            return Self::abstain().because("this is not an update of a field that it claims");
        }
        Self::claim(fields)
    }
}

/// The answer to [`Update::handle`](crate::Update::handle), and that of a [`Lifecycle`](crate::Lifecycle) policy.
pub type Step = Reply<Progress>;

/// How far a handler has got.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// It has finished with this machine, and will not be called for it again.
    Done,
    /// Run these effects in order, if any, and call again.
    Pending(Vec<Effect>),
    /// It cannot finish. In a disruption, the rollout halts and the machine stays. In an arrival, the
    /// launch has failed. A departure goes on without it.
    Failed,
}

impl Step {
    /// Has finished with this machine.
    pub fn done() -> Self {
        Self::new(Progress::Done)
    }

    /// Runs an effect. The next call gets its result.
    pub fn run(effect: impl Into<Effect>) -> Self {
        Self::run_all([effect.into()])
    }

    /// Runs effects in order. An error skips those after it.
    pub fn run_all(effects: impl IntoIterator<Item = Effect>) -> Self {
        Self::new(Progress::Pending(effects.into_iter().collect()))
    }

    /// Waits. The next call comes after `wait`, and gets no results.
    pub fn wait(wait: Duration, why: impl Into<String>) -> Self {
        Self::run_all([]).because(why).wake_after(wait)
    }

    /// Halts the rollout.
    pub fn failed(why: impl Into<String>) -> Self {
        Self::new(Progress::Failed).because(why)
    }

    /// The effects that it asks for.
    pub fn effects(&self) -> &[Effect] {
        match &self.verdict {
            Progress::Pending(effects) => effects,
            Progress::Done | Progress::Failed => &[],
        }
    }
}
