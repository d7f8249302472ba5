//! The invariants on service: no machine is stopped while a load balancer sends it requests, and
//! every arrival gets its departure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reeve_controller::Rule;
use reeve_model::ids::MachineId;
use reeve_model::policy::{LifecycleEvent, Reason};
use reeve_model::serving::ServingSet;

use super::actions::{RuleViolation, require};
use super::{DesiredState, Invariant};
use crate::world::{Machine, World};

/// The lifecycle policy that scenarios name, and the program that it runs.
pub(crate) const LEDGER: &str = "ledger";
/// A poller that has had no answer for this long may have been given up.
const SILENCE: Duration = Duration::from_secs(30);
/// How long a commit and a call take together, without faults.
const CALL_TIME: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct ServingFacts {
    /// The machines that the load balancer was last given, and when.
    balanced: BTreeSet<MachineId>,
    answered_at: Duration,
    /// The store has recorded the load balancer since it was last silent.
    is_known: bool,
    /// The last event that a host has sent to the ledger for each machine.
    ledger: BTreeMap<MachineId, LifecycleEvent>,
}

impl World {
    pub(crate) fn record_poll(&mut self, sets: Vec<ServingSet>) {
        let is_stored = |set: &ServingSet| {
            self.store
                .records
                .get(&format!("groups/{}", set.group))
                .is_some_and(|it| it.value.contains("\"pollers\""))
        };
        let (is_known, now) = (sets.iter().all(is_stored), self.now());
        let balanced = sets.into_iter().flat_map(|set| set.endpoints).map(|it| it.machine).collect();
        let facts = &mut self.referee.serving;
        (facts.balanced, facts.answered_at, facts.is_known) = (balanced, now, is_known);
    }

    /// The machines that the load balancer sends requests to.
    pub fn balanced(&self) -> impl Iterator<Item = &Machine> {
        self.referee.serving.balanced.iter().filter_map(|id| self.cloud.marked(id.as_str()))
    }

    pub(crate) fn record_hook(&mut self, machine: MachineId, event: LifecycleEvent) {
        self.referee.serving.ledger.insert(machine, event);
    }

    /// The ledger has told a host that it has the machine.
    pub(crate) fn record_arrived(&mut self, machine: &MachineId) {
        let Some(id) = self.cloud.marked(machine.as_str()).map(|it| it.id.clone()) else { return };
        if let Some(Machine { facts, healthy, .. }) = self.machine_mut(&id) {
            // It passed its check before it arrived, so one that is sick by now has failed like any other.
            facts.serving |= !std::mem::replace(&mut facts.arrived, true) && !*healthy;
        }
        self.review(&id);
    }

    /// Judges the termination of a machine that runs.
    pub(super) fn check_stop(&self, machine: &Machine, desired: &DesiredState) -> Result<(), RuleViolation> {
        let (facts, Some(marks)) = (&self.referee.serving, machine.marks()) else { return Ok(()) };
        if machine.facts.late {
            return Ok(());
        }
        let is_balanced = facts.is_known
            && self.now() < facts.answered_at + SILENCE
            && facts.balanced.contains(&marks.machine);
        // With no other machine to turn to, the load balancer is not given an empty list.
        let is_untouched = |it: &Machine| it.facts.serving && it.facts.assessed_at.is_none();
        let has_other = self
            .balanced()
            .any(|it| it.id != machine.id && it.group() == machine.group() && is_untouched(it));
        // A disruption may have ordered its stop just before the group was destroyed.
        let was_on_its_way = machine.facts.assessed_at.is_some_and(|at| self.now() < at + CALL_TIME);
        let is_destroyed = desired.destroying && !was_on_its_way;
        require(!is_balanced || !(has_other || is_destroyed), Rule::Serving, "a load balancer still has it")?;
        let may_depart_later = machine.facts.reason == Some(Reason::Unhealthy);
        let is_owed = facts.ledger.get(&marks.machine) == Some(&LifecycleEvent::Arrival);
        require(!is_owed || may_depart_later, Rule::Serving, "it has arrived, and not departed")
    }

    /// Once the cluster has converged, the ledger has no machine that is gone.
    pub(crate) fn judge_ledger(&mut self) {
        let is_gone = |id: &MachineId| self.cloud.marked(id.as_str()).is_none_or(|it| !it.is_live());
        let mut entries = self.referee.serving.ledger.iter();
        if let Some((id, _)) = entries.find(|(id, event)| **event == LifecycleEvent::Arrival && is_gone(id)) {
            let id = id.clone();
            self.violate(
                Invariant::Departure,
                format_args!("{id} has arrived and is gone, and had no departure"),
            );
        }
    }
}
