//! What one leader knows of a group's serving set, and of those who poll it.

use std::collections::{BTreeMap, BTreeSet};

use reeve_model::ids::MachineId;
use reeve_model::time::Moment;

/// Where a machine stands towards the serving set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Traffic {
    /// An earlier leader may have had it in the set.
    #[default]
    Unknown,
    /// It has never been in the set.
    Never,
    Serving,
    /// It left the set at this moment, and a poller may not know yet.
    Leaving(Moment),
    /// It gets no new request from this moment on.
    Out(Moment),
}

#[derive(Clone, Default)]
pub struct ServingMemory {
    /// When a machine last left the set. No two changes have the same moment.
    pub changed_at: Moment,
    /// How many machines that have served this leader has yet to look at.
    pub unknown: usize,
    /// The machines that left when no other served. Pollers keep them until one does, or they are stopped.
    pub last: BTreeSet<MachineId>,
    /// By name. The group's record has those that are waited for.
    pub pollers: BTreeMap<String, ObservedPoller>,
}

#[derive(Clone)]
pub struct ObservedPoller {
    /// When it last polled, or this leader first knew of it.
    pub polled_at: Moment,
    /// The `changed_at` of the last set that this leader gave it.
    pub seen: Option<Moment>,
    /// Its last poll failed, or may have, so the next one may be long in coming.
    pub backs_off: bool,
    /// Why its last poll was refused.
    pub refusal: Option<String>,
}
