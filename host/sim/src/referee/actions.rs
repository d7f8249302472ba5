//! The invariants on what a host does to a machine or its node.

use reeve_controller::Rule;
use reeve_model::ids::{BackendId, MachineId};
use reeve_model::policy::Reason;

use super::desired::MAX_STALENESS;
use super::{DesiredState, Invariant};
use crate::executor::Host;
use crate::world::{Call, Machine, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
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

pub(super) type RuleViolation = (Rule, String);

impl World {
    pub(crate) fn judge_call(&mut self, host: Host, call: Call) {
        if self.referee.judging && (call.acts() || call == Call::Notify) && self.leader() != Some(host) {
            self.violate(Invariant::Lease, format_args!("{host} sent {call:?} without holding the lease"));
        }
        if self.referee.judging && call.acts() && self.hosts[host.0].looks_elsewhere {
            self.violate_rule(
                Rule::Location,
                format_args!("{host} sent {call:?}, though it looks elsewhere"),
            );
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

    pub(crate) fn judge_foreign_change(&mut self, id: &BackendId) {
        let is_look_alike = self.machine(id).is_some_and(|machine| machine.is_look_alike);
        if self.referee.judging {
            let rule = if is_look_alike { Rule::Provenance } else { Rule::Ownership };
            self.violate_rule(
                rule,
                format_args!("a host tried to change {id} or its node, which is not ours"),
            );
        }
    }

    /// Judges what a host knew when it sent the call: whose machine it is, and where the host runs.
    pub(crate) fn judge_attempt(&mut self, host: Host, id: &BackendId, action: Action) {
        let Some(machine) = self.machine_mut(id) else { return };
        if !machine.ours {
            return self.judge_foreign_change(id);
        }
        machine.facts.terminate_sent |= action == Action::Terminate;
        let takes = matches!(action, Action::Drain | Action::Demote | Action::Terminate);
        let destroying = self.desired_of(id).is_some_and(|desired| desired.destroying);
        if self.referee.judging && takes && self.machine_of(host) == Some(id) && !destroying {
            self.violate_rule(
                Rule::OwnMachine,
                format_args!("{host} sent {action:?} for its own machine, {id}"),
            );
        }
    }

    /// Judges an action that is about to take effect.
    pub(crate) fn judge_action(&mut self, id: &BackendId, action: Action) {
        let Some(desired) = self.desired_of(id) else { return };
        desired.updated_in_place |= action == Action::Reload;
        // An autoscaler may park a node by draining it, and a parked machine counts as ready.
        let parks = action == Action::Drain && desired.is_autoscaled();
        let takes = !parks && !matches!(action, Action::Touch | Action::Evict);
        if let Err((rule, why)) = self.check_action(id, action, takes) {
            self.violate_rule(rule, format_args!("{action:?} of {id}: {why}"));
        }
        if takes && self.machine(id).is_some_and(|machine| self.is_blamed_for_outage(machine)) {
            self.desired_of(id).into_iter().for_each(|desired| desired.place_tried = Some(id.clone()));
        }
        if let Some(Machine { facts, .. }) = self.machine_mut(id).filter(|_| takes) {
            facts.serving = false;
            facts.withdrawn |= action == Action::Drain;
        }
    }

    fn check_action(&self, id: &BackendId, action: Action, takes: bool) -> Result<(), RuleViolation> {
        let machine = self.machine(id).filter(|machine| self.referee.judging && machine.is_live());
        let Some(machine) = machine else { return Ok(()) };
        let Some(desired) = machine.group().and_then(|group| self.referee.desired.get(group)) else {
            return Ok(());
        };
        self.check_node(machine, desired, action)?;
        if action == Action::Terminate {
            self.check_stop(machine, desired)?;
        }
        let facts = &machine.facts;
        if !takes || desired.destroying || facts.late {
            return Ok(());
        }
        require(!facts.protected, Rule::Protection, "it is protected")?;
        self.check_repair(machine, desired)?;
        if action == Action::Terminate {
            self.check_consent(machine, desired)?;
        }
        let collected = facts.forgotten && facts.assessed_at.is_none();
        require(!collected, Rule::Ownership, "it was collected for being unknown")?;
        if facts.serving {
            require(
                desired.has_cause || facts.slow,
                Rule::UnknownReads,
                "it serves, and nothing in its group is due",
            )?;
        }
        if facts.serving && !facts.thought_starting { self.check_budget(machine, desired) } else { Ok(()) }
    }

    fn check_node(
        &self,
        machine: &Machine,
        desired: &DesiredState,
        action: Action,
    ) -> Result<(), RuleViolation> {
        let Some(node) = machine.node.as_ref().and_then(|node| self.swarm.node(node)) else { return Ok(()) };
        let has_work = self.swarm.running_work(node).next().is_some();
        // A machine goes without handlers when it is parked by a drain, or was never seen ready.
        let seen_from = machine.facts.served_at.map(|at| at.max(self.local.probes_fail_until));
        let known_to_serve = seen_from.is_some_and(|at| at + MAX_STALENESS < self.now())
            && (machine.facts.verified || !desired.has_had_wrong_check);
        let shrinks = machine.facts.reason.map_or(known_to_serve, |reason| reason == Reason::ScaleIn)
            && !desired.destroying;
        match action {
            Action::Evict => require(false, Rule::Protection, "a change of labels stops running tasks"),
            Action::Terminate if node.voter.is_some() && !desired.destroying => {
                require(false, Rule::OneAtATime, "it is still a Raft voter")
            }
            Action::Drain | Action::Terminate => {
                require(!(shrinks && has_work), Rule::Protection, "scale-in takes a node that has work")
            }
            Action::RemoveNode => {
                // A late copy of a machine has its engine label, and is not to stay.
                let is_to_go = machine.facts.terminate_sent || machine.facts.late;
                require(is_to_go, Rule::UnknownReads, "its machine runs, and is to stay")
            }
            Action::Touch | Action::Demote | Action::Reload => Ok(()),
        }
    }

    fn check_budget(&self, machine: &Machine, desired: &DesiredState) -> Result<(), RuleViolation> {
        let others = self.serving(&desired.spec.name) - 1;
        let excused = desired.excused(machine.facts.assessed_at.unwrap_or_default());
        let out = desired.target.saturating_sub(others + excused);
        let counts = format!("it leaves {others} of {} serving, with {excused} excused", desired.target);
        let serial = !desired.spec.members.is_empty() || desired.spec.is_managers();
        let shrinks = desired.is_autoscaled() && machine.facts.reason == Some(Reason::ScaleIn);
        require(out <= 1 || !serial, Rule::OneAtATime, &counts)?;
        require(out <= desired.unavailable(), if shrinks { Rule::Bounds } else { Rule::Budget }, &counts)
    }
}

pub(super) fn require(holds: bool, rule: Rule, otherwise: &str) -> Result<(), RuleViolation> {
    if holds { Ok(()) } else { Err((rule, otherwise.to_owned())) }
}
