//! Asking the autoscale policies, and carrying out what the guard lets through.

use std::collections::BTreeMap;

use reeve_model::event::EventKind;
use reeve_model::ids::MachineId;
use reeve_model::policy::{Kind, Parking, Scaling};
use reeve_model::ports::swarm::{Node, Service};
use reeve_model::spec::SwarmSpec;

use super::Pass;
use crate::state::{Duty, Requested, Slot};

/// The most types that are stored for launches to come. Any more get the preferred type.
const MAX_WANTED_TYPES: usize = 1024;
/// The longest key or value of a parking label, and the longest name of a type.
const MAX_WORD: usize = 256;

impl Pass<'_> {
    /// Whether policies decide the target. One that this leader lacks may be among them.
    pub(super) fn is_autoscaled(&mut self) -> bool {
        let in_force = self.policies_of(Kind::Autoscale).iter().any(|policy| !policy.is_shadow());
        self.group.head.spec.max.is_some() && (in_force || self.hold.is_some())
    }

    /// What the autoscale policies propose, if the group has any and they decide.
    pub(super) fn scaling(&mut self) -> Option<Scaling> {
        self.group.head.spec.max?;
        let head = &self.group.head;
        let held = match self.decide(Scaling {
            target: head.target,
            parking: head.parking.clone(),
            ..Scaling::default()
        }) {
            Ok(scaling) => return Some(scaling),
            Err(held) => held,
        };
        held.reasons.into_iter().for_each(|reason| self.warn(format!("the target stays as it is: {reason}")));
        None
    }

    pub(super) fn autoscale(&mut self) {
        if !self.is_autoscaled() {
            // Nothing else would ever open them.
            let parked = self
                .group
                .machines
                .select(|it| it.node.as_ref().is_some_and(|node| node.duty != Duty::Active));
            parked.into_iter().for_each(|slot| self.activate(slot));
        }
        let Some(scaling) = self.scaling() else { return };
        self.plan.claimed_tasks = Some(scaling.claimed.iter().cloned().collect());
        let too_long = matches!(&scaling.parking, Some(Parking::Label { key, active, parked })
            if key.is_empty() || [key, active, parked].iter().any(|word| word.len() > MAX_WORD));
        if too_long {
            self.object(None, "the parking label is empty or too long".into());
        } else if let Some(parking) = &scaling.parking {
            self.set_parking(parking);
        }
        for slot in self.slots(&scaling.activate) {
            self.activate(slot);
        }
        // The policy that is missing may be the very one that would have said no.
        let may_shrink = self.hold.is_none() && !self.group.head.paused;
        for slot in self.slots(&scaling.park).into_iter().filter(|_| may_shrink) {
            if let Err(why) = self.park(slot) {
                self.object(Some(slot), format!("not parked: {why}"));
            }
        }
        self.resize(&scaling, may_shrink);
        self.report_on_tasks(&scaling);
    }

    fn resize(&mut self, scaling: &Scaling, may_shrink: bool) {
        let before = self.group.head.target;
        let mut target = self.guard.clamp(&self.group.head.spec, scaling.target);
        if target != scaling.target {
            self.object(
                None,
                format!("a target of {} is outside min and max, so it is {target}", scaling.target),
            );
        }
        if target < before && !may_shrink {
            self.overrule(
                Kind::Autoscale,
                "the group does not shrink while it is paused or a policy is missing",
            );
            return;
        }
        for slot in self.slots(&scaling.terminate).into_iter().take(before.saturating_sub(target) as usize) {
            let machine = self.machine(slot);
            let why = match () {
                // It is left to the next pass, which comes at once.
                () if !self.group.machines.has_room() => {
                    target += 1;
                    continue;
                }
                () if !machine.is_undisturbed() || machine.requested.is_some() => {
                    "it is on its way out already"
                }
                () if self.guard.check_protection(machine).is_err() => "it is protected",
                () if self.may_have_work(machine) => "its node may have work",
                () => {
                    self.edit(slot, |machine| machine.requested = Some(Requested::Removal));
                    continue;
                }
            };
            // No other machine goes in its place.
            target += 1;
            self.object(Some(slot), format!("not removed: {why}"));
        }
        if target != before {
            self.set_target(target);
            self.event(EventKind::Scaled, None, format!("the target goes from {before} to {target}"));
            let wanted = &mut self.group.head.wanted_types;
            let types = scaling.launch.iter().filter(|name| name.as_str().len() <= MAX_WORD);
            wanted.extend(types.take(target.saturating_sub(before) as usize).cloned());
            wanted.truncate(MAX_WANTED_TYPES);
        }
    }

    fn object(&mut self, slot: Option<Slot>, message: String) {
        let subject = slot.map(|slot| format!("{} is ", self.machine(slot).id)).unwrap_or_default();
        self.overrule(Kind::Autoscale, &format!("{subject}{message}"));
        self.refuse(slot, message);
    }

    fn slots(&self, ids: &[MachineId]) -> Vec<Slot> {
        ids.iter().filter_map(|id| self.group.machines.slot_of(id.as_str())).collect()
    }

    fn report_on_tasks(&mut self, scaling: &Scaling) {
        if scaling.parking.is_some() && self.group.head.spec.swarm.is_none() {
            self.warn("a policy scales it for a Swarm, but its file has no [swarm] table".into());
        }
        let (Some(reading), Some(swarm)) = (self.reading(), self.group.head.spec.swarm.clone()) else {
            return;
        };
        let reasons: BTreeMap<_, _> = scaling.unplaceable.iter().map(|it| (&it.task, &it.reason)).collect();
        for task in &reading.view.pending {
            if let Some(reason) = reasons.get(&task.id) {
                self.warn(format!("a task of service {} is unplaceable: {reason}", task.service));
            }
        }
        let Some(Parking::Label { key, active, parked }) = self.group.head.parking.clone() else { return };
        let mut parked_node = swarm;
        parked_node.labels.insert(key.clone(), parked);
        let ours: Vec<_> = self.group.machines.values().filter_map(|it| self.node_of(it)).collect();
        let exposed = |service: &&Service| !service.global && may_run_on(service, &parked_node, &ours);
        for service in reading.view.services.iter().filter(exposed) {
            let name = &service.name;
            self.warn(format!(
                "service {name} could land on a parked node: add the constraint node.labels.{key}=={active}"
            ));
        }
    }
}

/// Whether nothing in a service's constraints rules out a node with this role and these labels.
/// A service that is pinned by name to one node must be pinned to one of `ours`.
fn may_run_on(service: &Service, node: &SwarmSpec, ours: &[&Node]) -> bool {
    service.constraints.iter().all(|constraint| {
        let Some((field, value)) = constraint.split_once("==").or(constraint.split_once("!=")) else {
            return true;
        };
        let (field, equal) = (field.trim(), constraint.contains("=="));
        let meets = |actual: &str| actual.eq_ignore_ascii_case(value.trim()) == equal;
        // Case matters only in a label's own name.
        match field.to_ascii_lowercase().as_str() {
            "node.role" => meets(node.role.as_str()),
            "node.id" if equal => ours.iter().any(|it| meets(it.id.as_str())),
            "node.hostname" if equal => ours.iter().any(|it| meets(&it.hostname)),
            lower => lower.strip_prefix("node.labels.").is_none_or(|key| {
                meets(node.labels.get(&field[field.len() - key.len()..]).map_or("", String::as_str))
            }),
        }
    })
}
