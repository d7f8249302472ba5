//! What lifecycle and rollout policies are shown, and what a rollout policy answers.

use std::collections::BTreeMap;
use std::ops::Deref;

use crate::{Context, Duration, Reply, Subject, Timestamp};

/// One machine's arrival or departure, with the [`Context`] of the call.
#[derive(Clone, Debug, Default)]
pub struct LifecycleEvent {
    pub(crate) context: Context,
    /// Unique, and the same in every call on every leader.
    pub id: String,
    /// Why a machine departs: the reason of its disruption, `lost`, `destroyed` or `launch-failed`.
    pub reason: Option<String>,
    /// When it began.
    pub started_at: Timestamp,
    /// The machine. A departure has the address that the arrival had.
    pub machine: Subject,
}

impl Deref for LifecycleEvent {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// A rollout whose canaries are all verified, with the [`Context`] of the call.
#[derive(Clone, Debug, Default)]
pub struct Canaries {
    pub(crate) context: Context,
    /// The revision that an abort goes back to.
    pub previous_revision: String,
    /// When the new revision was applied.
    pub started_at: Timestamp,
    /// The ids of the machines that have the new revision.
    pub machines: Vec<String>,
    /// How each signal is measured, by its name.
    pub sampling: BTreeMap<String, Sampling>,
}

impl Deref for Canaries {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// How a signal is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampling {
    /// The time between two readings.
    pub interval: Duration,
    /// How far back its query looks.
    pub window: Duration,
}

/// The answer to [`Rollout::judge`](crate::Rollout::judge).
pub type Ruling = Reply<Judgement>;

/// What a policy makes of the canaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    /// It cannot tell yet.
    Hold,
    /// The rollout may go on, if all other rollout policies agree.
    Promote,
    /// The rollout is undone.
    Abort,
}

impl Ruling {
    /// Keeps the rollout at its canaries.
    pub fn hold(why: impl Into<String>) -> Self {
        Self::new(Judgement::Hold).because(why)
    }

    /// Lets the rollout go on.
    pub fn promote(why: impl Into<String>) -> Self {
        Self::new(Judgement::Promote).because(why)
    }

    /// Undoes the rollout.
    pub fn abort(why: impl Into<String>) -> Self {
        Self::new(Judgement::Abort).because(why)
    }
}
