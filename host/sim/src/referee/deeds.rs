//! The invariants on what a host does to a machine or its node.

use reeve_controller::Rule;
use reeve_model::ids::{BackendId, MachineId};
use reeve_model::policy::Reason;

use super::charter::OLD_NEWS;
use super::{Charter, Invariant};
use crate::executor::Host;
use crate::world::{Call, Machine, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    /// Any change that takes nothing away.
    Touch,
    /// A change of labels that stops running tasks.
    Evict,
    Drain,
    Demote,
    /// The restart of an in-place update.
    Reload,
    Terminate,
    RemoveNode,
}

pub(super) type Breach = (Rule, String);

impl World {
    pub(crate) fn judge_call(&mut self, host: Host, call: Call) {
        if self.referee.judging && call.acts() && self.leader() != Some(host) {
            self.violate(Invariant::Lease, format_args!("{host} sent {call:?} without holding the lease"));
        }
        if self.referee.judging && call.acts() && self.hosts[host.0].looks_elsewhere {
            self.breach(Rule::Location, format_args!("{host} sent {call:?}, though it looks elsewhere"));
        }
    }

    /// The referee cannot read the controller's records, but a recorded machine's id is in one.
    pub(crate) fn judge_record(&mut self, machine: &MachineId, invariant: Invariant) {
        let mut records = self.store.records.values();
        if self.referee.judging && !records.any(|record| record.value.contains(machine.as_str())) {
            self.violate(
                invariant,
                format_args!("the backend is called for {machine}, which no record names"),
            );
        }
    }

    pub(crate) fn judge_trespass(&mut self, id: &BackendId) {
        let is_look_alike = self.machine(id).is_some_and(|machine| machine.is_look_alike);
        if self.referee.judging {
            let rule = if is_look_alike { Rule::Provenance } else { Rule::Ownership };
            self.breach(rule, format_args!("a host tried to change {id} or its node, which is not ours"));
        }
    }

    /// Judges what a host knew when it sent the call: whose machine it is, and where the host runs.
    pub(crate) fn judge_attempt(&mut self, host: Host, id: &BackendId, deed: Deed) {
        let Some(machine) = self.machine_mut(id) else { return };
        if !machine.ours {
            return self.judge_trespass(id);
        }
        machine.dossier.condemned |= deed == Deed::Terminate;
        let takes = matches!(deed, Deed::Drain | Deed::Demote | Deed::Terminate);
        let destroying = self.charter_of(id).is_some_and(|charter| charter.destroying);
        if self.referee.judging && takes && self.machine_of(host) == Some(id) && !destroying {
            self.breach(Rule::OwnMachine, format_args!("{host} sent {deed:?} for its own machine, {id}"));
        }
    }

    /// Judges a deed that is about to take effect.
    pub(crate) fn judge_deed(&mut self, id: &BackendId, deed: Deed) {
        let Some(charter) = self.charter_of(id) else { return };
        charter.updated_in_place |= deed == Deed::Reload;
        // An autoscaler may park a node by draining it, and a parked machine counts as ready.
        let parks = deed == Deed::Drain && charter.is_autoscaled();
        let takes = !parks && !matches!(deed, Deed::Touch | Deed::Evict);
        if let Err((rule, why)) = self.check_deed(id, deed, takes) {
            self.breach(rule, format_args!("{deed:?} of {id}: {why}"));
        }
        if takes && self.machine(id).is_some_and(|machine| self.is_blamed_for_outage(machine)) {
            self.charter_of(id).into_iter().for_each(|charter| charter.place_tried = Some(id.clone()));
        }
        if let Some(Machine { dossier, .. }) = self.machine_mut(id).filter(|_| takes) {
            dossier.serving = false;
            dossier.withdrawn |= deed == Deed::Drain;
        }
    }

    fn check_deed(&self, id: &BackendId, deed: Deed, takes: bool) -> Result<(), Breach> {
        let machine = self.machine(id).filter(|machine| self.referee.judging && machine.is_live());
        let Some(machine) = machine else { return Ok(()) };
        let Some(charter) = machine.group().and_then(|group| self.referee.charters.get(group)) else {
            return Ok(());
        };
        self.check_node(machine, charter, deed)?;
        let dossier = &machine.dossier;
        if !takes || charter.destroying || dossier.late {
            return Ok(());
        }
        require(!dossier.protected, Rule::Protection, "it is protected")?;
        self.check_repair(machine, charter)?;
        if deed == Deed::Terminate {
            self.check_consent(machine, charter)?;
        }
        let collected = dossier.forgotten && dossier.assessed_at.is_none();
        require(!collected, Rule::Ownership, "it was collected for being unknown")?;
        if dossier.serving {
            require(
                charter.has_cause || dossier.slow,
                Rule::UnknownReads,
                "it serves, and nothing in its group is due",
            )?;
        }
        if dossier.serving && !dossier.thought_starting {
            self.check_budget(machine, charter)
        } else {
            Ok(())
        }
    }

    fn check_node(&self, machine: &Machine, charter: &Charter, deed: Deed) -> Result<(), Breach> {
        let Some(node) = machine.node.as_ref().and_then(|node| self.swarm.node(node)) else { return Ok(()) };
        let has_work = self.swarm.running_work(node).next().is_some();
        // A machine goes without handlers when it is parked by a drain, or was never seen ready.
        let known_to_serve = machine.dossier.served_at.is_some_and(|at| at + OLD_NEWS < self.now());
        let shrinks = machine.dossier.reason.map_or(known_to_serve, |reason| reason == Reason::ScaleIn)
            && !charter.destroying;
        match deed {
            Deed::Evict => require(false, Rule::Protection, "a change of labels stops running tasks"),
            Deed::Terminate if node.voter.is_some() && !charter.destroying => {
                require(false, Rule::OneAtATime, "it is still a Raft voter")
            }
            Deed::Drain | Deed::Terminate => {
                require(!(shrinks && has_work), Rule::Protection, "scale-in takes a node that has work")
            }
            Deed::RemoveNode => {
                require(machine.dossier.condemned, Rule::UnknownReads, "its machine runs, and is to stay")
            }
            Deed::Touch | Deed::Demote | Deed::Reload => Ok(()),
        }
    }

    fn check_budget(&self, machine: &Machine, charter: &Charter) -> Result<(), Breach> {
        let others = self.serving(&charter.spec.name) - 1;
        let excused = charter.excused(machine.dossier.assessed_at.unwrap_or_default());
        let out = charter.target.saturating_sub(others + excused);
        let counts = format!("it leaves {others} of {} serving, with {excused} excused", charter.target);
        let serial = !charter.spec.members.is_empty() || charter.spec.is_managers();
        let shrinks = charter.is_autoscaled() && machine.dossier.reason == Some(Reason::ScaleIn);
        require(out <= 1 || !serial, Rule::OneAtATime, &counts)?;
        require(out <= charter.unavailable(), if shrinks { Rule::Bounds } else { Rule::Budget }, &counts)
    }
}

pub(super) fn require(holds: bool, rule: Rule, otherwise: &str) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err((rule, otherwise.to_owned())) }
}
