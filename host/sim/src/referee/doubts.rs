//! The invariants for days on which things are not as they seem: an outage fails every check, a
//! check is wrong or cannot be made, or a handler is missing.

use reeve_controller::Rule;
use reeve_model::ids::{BackendId, GroupName};
use reeve_model::policy::Reason;
use serde_json::Value;

use super::Charter;
use super::charter::OLD_NEWS;
use super::deeds::{Breach, require};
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
        ids.iter().for_each(|id| self.machine_mut(id).into_iter().for_each(|it| it.dossier.verified = true));
    }

    /// An outage is about to fail the checks of a group's machines.
    pub(crate) fn note_outage(&mut self, group: &GroupName) {
        self.note_verified();
        let of_group: Vec<_> = self.machines_of(group.as_str()).map(|it| it.id.clone()).collect();
        for id in of_group {
            let Some(Machine { dossier, .. }) = self.machine_mut(&id) else { continue };
            dossier.sound =
                dossier.verified && dossier.serving && !dossier.has_failed && dossier.reason.is_none();
        }
        self.referee.charters.get_mut(group).into_iter().for_each(|charter| charter.place_tried = None);
    }

    /// Judges that handlers are told of a repair.
    pub(super) fn judge_repair(&mut self, id: &BackendId) {
        let Some(machine) = self.machine(id).filter(|_| self.referee.judging) else { return };
        let Some(charter) = machine.group().and_then(|group| self.referee.charters.get(group)) else {
            return;
        };
        let dossier = &machine.dossier;
        if dossier.verified
            && dossier.serving
            && !dossier.has_failed
            && !dossier.slow
            && !charter.updated_in_place
        {
            return self.breach(Rule::ProvenCheck, format_args!("{id} has never failed, and is condemned"));
        }
        // The controller may still count a machine that has died.
        let unnoticed = charter.losses.iter().filter(|at| **at + OLD_NEWS >= self.now()).count();
        let worked = self.machines_of(charter.spec.name.as_str()).filter(|it| it.dossier.served_at.is_some());
        let is_surplus = worked.count() + unnoticed > charter.target as usize;
        self.machine_mut(id).into_iter().for_each(|machine| machine.dossier.surplus = is_surplus);
    }

    /// Whether the machine is being repaired for nothing but an outage, which still lasts.
    pub(super) fn is_blamed_for_outage(&self, machine: &Machine) -> bool {
        let dossier = &machine.dossier;
        let is_sound = dossier.sound && machine.healthy && !dossier.surplus && !dossier.forced;
        is_sound && dossier.reason == Some(Reason::Unhealthy) && self.is_in_outage(machine)
    }

    /// Without surge one place may be tried, and with it none.
    pub(super) fn check_repair(&self, machine: &Machine, charter: &Charter) -> Result<(), Breach> {
        if !self.is_blamed_for_outage(machine) || charter.is_autoscaled() {
            return Ok(());
        }
        require(
            charter.surge() == 0,
            Rule::EarnedRepair,
            "it goes in an outage, with no successor verified",
        )?;
        let is_the_place = charter.place_tried.as_ref().is_none_or(|place| *place == machine.id);
        require(is_the_place, Rule::EarnedRepair, "it is the second to go in an outage")
    }

    /// Each handler that the group names must have said yes. After a no, an undo goes on without it.
    pub(super) fn check_consent(&self, machine: &Machine, charter: &Charter) -> Result<(), Breach> {
        if !machine.dossier.verified || machine.dossier.forced {
            return Ok(());
        }
        let named = HANDLERS.iter().filter(|(name, _)| charter.spec.policies.contains_key(*name));
        named.into_iter().try_for_each(|(name, program)| {
            let mut runs = self.surroundings.runs.iter().filter(|run| run.program == *program);
            let settled = runs.any(|run| {
                run.exit_code == 1 || (run.exit_code == 0 && run.machine.as_ref() == Some(&machine.id))
            });
            require(settled, Rule::Consent, &format!("handler {name} has not agreed"))
        })
    }
}
