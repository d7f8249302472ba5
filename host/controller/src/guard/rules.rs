//! The names of the rules, and which of them are on.

use reeve_model::words;

words! {
    /// The guard's rules, as `docs/architecture.md` lists them.
    Rule {
        /// Only this store's machines are touched, and only retired ones are collected.
        Ownership = "ownership",
        /// One budget covers all disruptions of a group.
        Budget = "budget",
        /// The target stays within its bounds, and launches in flight count as capacity.
        Bounds = "bounds",
        /// Members and managers go one at a time, and managers leave Raft first.
        OneAtATime = "one-at-a-time",
        /// A leader leaves its own machine alone.
        OwnMachine = "own-machine",
        /// A failed, partial or stale read is unknown, not empty.
        UnknownReads = "unknown-reads",
        /// Protected machines stay, and scale-in takes no node that has work.
        Protection = "protection",
        /// A machine that has worked is repaired only on evidence that a new one does better.
        EarnedRepair = "earned-repair",
        /// A check condemns a machine only if it has passed for some machine, and the probe was made.
        ProvenCheck = "proven-check",
        /// Marks alone do not make a machine Reeve's.
        Provenance = "provenance",
        /// A leader that looks in another place than the group lives in does nothing to it.
        Location = "location",
        /// A handler that is missing has not agreed.
        Consent = "consent",
        /// A machine is not stopped while it may get requests, nor before its departure.
        Serving = "serving",
    }
}

/// What the guard knows beyond the group itself.
#[derive(Clone, Copy, Default)]
pub struct Guard {
    /// A rule that is switched off, to show that the simulation notices.
    pub(super) disabled: Option<Rule>,
    /// A policy that may be a handler of the group is not in force.
    pub(super) lacks_policy: bool,
}

impl Guard {
    pub fn new(disabled: Option<Rule>) -> Self {
        Self { disabled, lacks_policy: false }
    }

    pub fn lacking_policy(self, lacks_policy: bool) -> Self {
        Self { lacks_policy, ..self }
    }

    pub(super) fn enforces(self, rule: Rule) -> bool {
        self.disabled != Some(rule)
    }
}
