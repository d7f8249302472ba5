//! The guard: the rules that hold whatever the policies propose. Each verdict here is a pure
//! function of counts and flags. The planner asks before each step that could do harm.

mod budget;
mod census;
mod repair;

pub use budget::Budget;
pub use census::Census;
use reeve_model::spec::{GroupSpec, MAX_GROUP_SIZE};
use reeve_model::words;
pub use repair::{Evidence, Repair};

use crate::state::{Disruption, Entry, Group, Method};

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
    }
}

/// Why a step may not be taken now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the budget needs {floor} other machines available, and there are {available}")]
    Floor { floor: u32, available: u32 },
    #[error("machines are updated in place one at a time while max_unavailable is 0")]
    OneInPlace,
    #[error("members and managers go one at a time, and only while all the others are ready")]
    OneAtATime,
    #[error("the cause may not be the machines, so a new machine has to prove itself before the next repair")]
    Unearned,
    #[error("the group was restored from a backup, and is not repaired until `reeve rollout resume`")]
    Restored,
    #[error("machines that are being removed take up the surge")]
    Crowded,
    #[error("it is protected")]
    Protected,
}

/// The guard, as it applies to one group in one pass.
#[derive(Clone, Copy)]
pub struct Guard {
    pub budget: Budget,
    one_at_a_time: bool,
    /// A machine must have ended before the one in its place starts.
    exclusive: bool,
    restored: bool,
    without: Option<Rule>,
}

impl Guard {
    pub fn new(group: &Group, without: Option<Rule>) -> Self {
        let (head, exclusive) = (&group.head, group.exclusive_mount().is_some());
        let serial = !head.spec.members.is_empty() || head.spec.is_managers();
        Self {
            budget: Budget::new(&head.spec, head.target, exclusive),
            exclusive,
            restored: head.restored,
            one_at_a_time: serial && without != Some(Rule::OneAtATime),
            without,
        }
    }

    pub fn enforces(&self, rule: Rule) -> bool {
        self.without != Some(rule)
    }

    pub fn clamp(&self, spec: &GroupSpec, target: u32) -> u32 {
        if self.enforces(Rule::Bounds) { spec.clamp(target) } else { target.min(MAX_GROUP_SIZE) }
    }

    /// How many machines a sized group may launch now, not counting successors.
    pub fn launches(&self, census: &Census) -> u32 {
        let uncounted = if self.enforces(Rule::Bounds) { 0 } else { census.launching.min(1) };
        let free = self.budget.target.saturating_sub(census.live + census.leaving);
        self.budget.launches(census).min(if self.exclusive { free } else { u32::MAX }) + uncounted
    }

    pub fn check_protection(&self, machine: &Entry) -> Result<(), Refusal> {
        let stays = machine.protected && !machine.is_forced() && self.enforces(Rule::Protection);
        if stays { Err(Refusal::Protected) } else { Ok(()) }
    }

    /// Whether a successor may be launched while the machine that it replaces serves on.
    pub fn may_surge(&self, census: &Census) -> bool {
        let alone = census.disrupted == 0 && census.leaving == 0;
        self.enforces(Rule::Budget) && self.budget.has_surge_room(census) && (alone || !self.one_at_a_time)
    }

    /// Whether a machine may be taken out of service for a voluntary reason.
    pub fn check_take(&self, census: &Census, machine: &Entry, method: Method) -> Result<(), Refusal> {
        let others = census.without(machine);
        if self.one_at_a_time && (others.out > 0 || others.leaving > 0) {
            return Err(Refusal::OneAtATime);
        }
        if is_out_of_service(machine) {
            return Ok(());
        }
        if method == Method::InPlace && self.budget.unavailable == 0 && self.enforces(Rule::Budget) {
            if others.disrupted > 0 || others.proving > 0 {
                return Err(Refusal::OneInPlace);
            }
            return self.check_rest(&others, 1);
        }
        self.check_rest(&others, self.budget.unavailable)
    }

    /// Whether a machine's voluntary replacement may begin without a successor. One is launched at
    /// once if there is surge, and machines that are being removed may still take that up.
    pub fn check_replace(&self, census: &Census, machine: &Entry) -> Result<(), Refusal> {
        self.check_take(census, machine, Method::Replace)?;
        let crowded = self.budget.surge > 0 && census.present > census.occupying;
        if crowded && self.enforces(Rule::Budget) { Err(Refusal::Crowded) } else { Ok(()) }
    }

    /// Whether a machine whose disruption has been free may be drained or changed in place.
    pub fn check_take_out(
        &self,
        census: &Census,
        machine: &Entry,
        disruption: &Disruption,
    ) -> Result<(), Refusal> {
        if is_out_of_service(machine) {
            return Ok(());
        }
        let mut others = census.without(machine);
        others.available += others.recovered;
        if self.one_at_a_time && (others.out > others.recovered || others.leaving > 0) {
            return Err(Refusal::OneAtATime);
        }
        let least = u32::from(disruption.method == Method::InPlace);
        self.check_rest(&others, self.budget.unavailable.max(disruption.allowance).max(least))
    }

    /// Whether a machine whose chain has finished may be retired. The chain may have taken hours,
    /// so the others are looked at again.
    pub fn check_retire(
        &self,
        census: &Census,
        machine: &Entry,
        disruption: &Disruption,
    ) -> Result<(), Refusal> {
        let others = census.without(machine);
        if self.one_at_a_time && others.leaving > 0 {
            return Err(Refusal::OneAtATime);
        }
        if is_out_of_service(machine) {
            return Ok(());
        }
        // If the ceiling is what keeps the missing machines from being launched, waiting cannot help.
        let settled = census.proving == 0 && census.leaving == 0 && others.ailing == 0;
        let in_the_way = settled && census.staying < self.budget.target && self.budget.launches(census) == 0;
        match self.check_rest(&others, self.budget.unavailable.max(disruption.allowance)) {
            Err(Refusal::Floor { .. }) if in_the_way => Ok(()),
            verdict => verdict,
        }
    }

    fn check_rest(&self, others: &Census, allowance: u32) -> Result<(), Refusal> {
        let short = others.live + 1 < self.budget.target;
        if self.one_at_a_time && (others.in_service < others.live || short) {
            return Err(Refusal::OneAtATime);
        }
        let floor = self.budget.target.saturating_sub(allowance);
        if self.enforces(Rule::Budget) && others.available < floor {
            return Err(Refusal::Floor { floor, available: others.available });
        }
        Ok(())
    }
}

/// Whether disrupting the machine takes nothing away. One that has only just turned unready does
/// not count: if the leader's own probes failed, that would be every machine at once.
pub fn is_out_of_service(machine: &Entry) -> bool {
    machine.seen.unhealthy || (!machine.verified && machine.seen.is_unready())
}
