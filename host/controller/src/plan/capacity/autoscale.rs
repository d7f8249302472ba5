//! Asking the autoscale policies, and carrying out what the guard lets through.

use reeve_model::event::EventKind;
use reeve_model::ids::MachineId;
use reeve_model::policy::{Kind, Parking, Scaling};

use super::services::warn_of_tasks;
use crate::guard::{self, Refusal};
use crate::plan::notes::Warning;
use crate::plan::pass::Pass;
use crate::plan::{policies, swarm};
use crate::state::{Group, NodeRecord, Requested, Slot};

/// The longest key or value of a parking label, and the longest name of a type.
const MAX_WORD: usize = 256;

/// Whether policies decide the target. One that this leader lacks may be among them.
pub fn is_autoscaled(pass: &Pass) -> bool {
    let in_force =
        || pass.group.memory.policies.of_kind(Kind::Autoscale).iter().any(|policy| !policy.is_shadow());
    pass.group.record.spec().max.is_some() && (pass.missing_policy.is_some() || in_force())
}

/// What the autoscale policies propose, if the group has any and they decide.
pub fn propose_scaling(pass: &mut Pass) -> Option<Scaling> {
    let record = &pass.group.record;
    record.spec().max?;
    let unchanged =
        Scaling { target: record.target(), parking: record.parking().cloned(), ..Scaling::default() };
    let decided = policies::decide(pass, unchanged);
    decided.map_err(|holds| holds.into_iter().for_each(|hold| pass.notes.warn(Warning::NotScaled(hold)))).ok()
}

pub fn autoscale(pass: &mut Pass) {
    if !is_autoscaled(pass) {
        // Nothing else would ever open them.
        open_nodes(pass, |node| !node.is_active());
    }
    let scaling = propose_scaling(pass);
    if scaling.is_none() || pass.missing_policy.is_some() {
        // No policy may be there to open them when work comes.
        // See `closed_nodes_open_while_their_policy_is_missing`.
        open_nodes(pass, NodeRecord::is_closed);
    }
    let Some(scaling) = scaling else { return };
    pass.out.claimed_tasks = Some(scaling.claimed.iter().cloned().collect());
    let is_invalid = matches!(&scaling.parking, Some(Parking::Label { key, active, parked })
        if key.is_empty() || [key, active, parked].iter().any(|word| word.len() > MAX_WORD));
    if is_invalid {
        overrule(pass, None, "the parking label is empty or too long".into());
    } else if let Some(parking) = &scaling.parking {
        swarm::set_parking(&mut pass.group, parking);
    }
    for slot in slots(&pass.group, &scaling.activate) {
        swarm::activate(&mut pass.group, slot);
    }
    // The policy that is missing may be the very one that would have said no.
    let may_shrink = pass.missing_policy.is_none() && !pass.group.record.paused();
    for slot in slots(&pass.group, &scaling.park).into_iter().filter(|_| may_shrink) {
        if let Err(refusal) = guard::park(&mut pass.group, pass.guard, slot) {
            overrule(pass, Some(slot), format!("not parked: {refusal}"));
        }
    }
    for slot in slots(&pass.group, &scaling.close).into_iter().filter(|_| may_shrink) {
        close(pass, slot);
    }
    resize(pass, &scaling, may_shrink);
    warn_of_tasks(&pass.group, &scaling, &mut pass.notes);
}

fn open_nodes(pass: &mut Pass, chosen: fn(&NodeRecord) -> bool) {
    if pass.group.record.spec().swarm.is_some() {
        for slot in pass.group.machines.select(|it| it.node().is_some_and(chosen)) {
            swarm::activate(&mut pass.group, slot);
        }
    }
}

fn close(pass: &mut Pass, slot: Slot) {
    let is_closed = |pass: &Pass| pass.group[slot].node().is_some_and(NodeRecord::is_closed);
    let was_closed = is_closed(pass);
    match guard::close(&mut pass.group, pass.guard, slot) {
        // The next reading wakes the group, and the policy asks again.
        Err(Refusal::BeingOpened) => {}
        Err(refusal) => overrule(pass, Some(slot), format!("not closed: {refusal}")),
        Ok(()) if is_closed(pass) && !was_closed => {
            pass.event(EventKind::Node, Some(slot), "its node is closed to new work, until it is empty");
        }
        Ok(()) => {}
    }
}

fn resize(pass: &mut Pass, scaling: &Scaling, may_shrink: bool) {
    let before = pass.group.record.target();
    let mut target = guard::clamp(pass.guard, pass.group.record.spec(), scaling.target);
    if target != scaling.target {
        overrule(
            pass,
            None,
            format!("a target of {} is outside min and max, so it is {target}", scaling.target),
        );
    }
    if target < before && !may_shrink {
        let remark = "the group does not shrink while it is paused or a policy is missing";
        return policies::amend_verdict(pass, Kind::Autoscale, remark);
    }
    for slot in
        slots(&pass.group, &scaling.terminate).into_iter().take(before.saturating_sub(target) as usize)
    {
        if !pass.group.has_room() {
            // It is left to the next pass, which comes at once.
            target += 1;
        } else if let Err(refusal) = guard::check_removal(&pass.group, pass.guard, slot) {
            // No other machine goes in its place.
            target += 1;
            overrule(pass, Some(slot), format!("not removed: {refusal}"));
        } else {
            pass.group.edit(slot, |machine| machine.set_requested(Some(Requested::Removal)));
        }
    }
    if target != before {
        guard::set_target(&mut pass.group, pass.guard, target);
        pass.event(EventKind::Scaled, None, format!("the target goes from {before} to {target}"));
        let types = scaling.launch.iter().filter(|name| name.as_str().len() <= MAX_WORD);
        pass.group.record_mut().want_types(types.take(target.saturating_sub(before) as usize).cloned());
    }
}

/// Records that a part of the proposal is not carried out.
fn overrule(pass: &mut Pass, slot: Option<Slot>, message: String) {
    let subject = slot.map(|slot| format!("{} is ", pass.group[slot].id())).unwrap_or_default();
    policies::amend_verdict(pass, Kind::Autoscale, &format!("{subject}{message}"));
    pass.record_refusal(slot, message);
}

fn slots(group: &Group, ids: &[MachineId]) -> Vec<Slot> {
    ids.iter().filter_map(|id| group.machines.slot_of(id.as_str())).collect()
}
