//! The invariants under faults that mislead the controller: an outage fails every check, a check
//! is wrong or cannot be made, or a handler is missing.

use reeve_controller::Rule;
use reeve_model::ids::{BackendId, GroupName};
use reeve_model::policy::Reason;
use serde_json::Value;

use super::DesiredState;
use super::actions::{RuleViolation, require};
use super::desired::MAX_STALENESS;
use crate::world::{Machine, World};

/// The handlers that scenarios name, each with the program whose success is its consent.
const HANDLERS: [(&str, &str); 2] = [("backup", "backup"), ("cmdb", crate::seeded::WEBHOOK_URL)];

impl World {
    /// Notes which machines have worked so far. Only the store can say which were verified.
    pub(crate) fn note_verified(&mut self) {
        fn collect(value: &Value, ids: &mut Vec<BackendId>) {
            match value {
                Value::Object(fields) if value["verified"] == true => {
                    ids.extend(fields.get("backend_id").and_then(Value::as_str).map(Into::into));
                }
                Value::Object(fields) => fields.values().for_each(|field| collect(field, ids)),
                Value::Array(items) => items.iter().for_each(|item| collect(item, ids)),
                _ => {}
            }
        }
        let mut ids = Vec::new();
        for record in self.store.records.values() {
            collect(&serde_json::from_str(&record.value).unwrap_or_default(), &mut ids);
        }
        ids.iter().for_each(|id| self.machine_mut(id).into_iter().for_each(|it| it.facts.verified = true));
    }

    /// An outage is about to fail the checks of a group's machines.
    pub(crate) fn note_outage(&mut self, group: &GroupName) {
        self.note_verified();
        let of_group: Vec<_> = self.machines_of(group.as_str()).map(|it| it.id.clone()).collect();
        for id in of_group {
            let Some(Machine { facts, .. }) = self.machine_mut(&id) else { continue };
            facts.met_outage = true;
            facts.healthy_before_outage =
                facts.verified && facts.serving && !facts.has_failed && facts.reason.is_none();
        }
        self.referee.desired.get_mut(group).into_iter().for_each(|desired| desired.place_tried = None);
    }

    /// Judges that handlers are told of a repair.
    pub(super) fn judge_repair(&mut self, id: &BackendId) {
        let Some(machine) = self.machine(id).filter(|_| self.referee.judging) else { return };
        let Some(desired) = machine.group().and_then(|group| self.referee.desired.get(group)) else {
            return;
        };
        let facts = &machine.facts;
        let has_failed = facts.has_failed || facts.met_outage;
        if facts.verified && facts.serving && !has_failed && !facts.slow && !desired.updated_in_place {
            return self
                .violate_rule(Rule::ProvenCheck, format_args!("{id} has never failed, and is condemned"));
        }
        // The controller may still count a machine that has died.
        let unnoticed = desired.losses.iter().filter(|at| **at + MAX_STALENESS >= self.now()).count();
        let worked = self.machines_of(desired.spec.name.as_str()).filter(|it| it.facts.served_at.is_some());
        let is_surplus = worked.count() + unnoticed > desired.target as usize;
        self.machine_mut(id).into_iter().for_each(|machine| machine.facts.surplus = is_surplus);
    }

    /// Whether the machine is being repaired for nothing but an outage, which still lasts.
    pub(super) fn is_blamed_for_outage(&self, machine: &Machine) -> bool {
        let facts = &machine.facts;
        let was_healthy = facts.healthy_before_outage && machine.healthy && !facts.surplus && !facts.forced;
        let is_repaired = facts.reason == Some(Reason::Unhealthy) && !machine.is_interrupted();
        was_healthy && is_repaired && self.is_in_outage(machine)
    }

    /// Without surge one place may be tried, and with it none.
    pub(super) fn check_repair(
        &self,
        machine: &Machine,
        desired: &DesiredState,
    ) -> Result<(), RuleViolation> {
        if !self.is_blamed_for_outage(machine) || desired.is_autoscaled() {
            return Ok(());
        }
        require(
            desired.surge() == 0,
            Rule::EarnedRepair,
            "it goes in an outage, with no successor verified",
        )?;
        let is_the_place = desired.place_tried.as_ref().is_none_or(|place| *place == machine.id);
        // A lower target can take the place away before anything was tried in it.
        let live: Vec<_> = self.machines_of(desired.spec.name.as_str()).filter(|it| it.is_live()).collect();
        let is_untried = live.len() >= desired.target as usize
            && live.iter().all(|it| it.facts.healthy_before_outage && !it.facts.withdrawn);
        require(is_the_place || is_untried, Rule::EarnedRepair, "it is the second to go in an outage")
    }

    pub(crate) fn note_unanswered_effect(&mut self, id: &BackendId, program: &str) {
        self.machine_mut(id).into_iter().for_each(|it| it.facts.unanswered.push(program.to_owned()));
    }

    /// Whether the program got no reply for a machine of an earlier revision. That fails an update,
    /// and its undo removes this machine.
    fn may_have_failed_update(&self, program: &str, machine: &Machine, desired: &DesiredState) -> bool {
        let revision = |machine: &Machine| machine.marks().map(|marks| marks.revision.clone());
        self.machines_of(desired.spec.name.as_str())
            .take_while(|older| older.id != machine.id)
            .filter(|older| revision(older) != revision(machine))
            .any(|older| older.facts.unanswered.iter().any(|it| it == program))
    }

    /// Each handler that the group names must have said yes. After a no, an undo goes on without it.
    pub(super) fn check_consent(
        &self,
        machine: &Machine,
        desired: &DesiredState,
    ) -> Result<(), RuleViolation> {
        // A handler that fails on a machine that has failed does not keep it.
        let is_excused = machine.facts.has_failed && !machine.facts.unanswered.is_empty();
        if !machine.facts.verified || machine.facts.forced || is_excused {
            return Ok(());
        }
        let named = HANDLERS.iter().filter(|(name, _)| desired.spec.policies.contains_key(*name));
        named.into_iter().try_for_each(|(name, program)| {
            let mut runs = self.local.runs.iter().filter(|run| run.program == *program);
            let settled = runs.any(|run| {
                run.exit_code == 1 || (run.exit_code == 0 && run.machine.as_ref() == Some(&machine.id))
            });
            let settled = settled || self.may_have_failed_update(program, machine, desired);
            require(settled, Rule::Consent, &format!("handler {name} has not agreed"))
        })
    }
}
