//! Calling off the disruptions and removals that have had no effect yet, and have lost their point.

use reeve_model::policy::Reason;

use crate::guard;
use crate::plan::cancel::cancel;
use crate::plan::pass::Pass;
use crate::state::{Editor, Entry, Requested, Slot};

pub fn call_off(pass: &mut Pass) {
    for slot in pass.group.disrupted() {
        let (machine, disruption) = (&pass.group[slot], pass.group.disruption(slot));
        let why = match disruption.reason() {
            _ if disruption.touched() || !pass.group.has_room() => continue,
            _ if guard::check_protection(pass.guard, machine).is_err() => "it is protected",
            Reason::ScaleIn if is_needed(&pass.group, machine) => "the group needs it after all",
            _ if !machine.is_in_service() => continue,
            Reason::Unhealthy => "it has recovered",
            _ if disruption.free() => "it is in service now, so it has to wait for the budget",
            _ => continue,
        };
        cancel(pass, slot, why);
    }
    if pass.group.counts().removals == 0 {
        return;
    }
    for slot in
        pass.group.machines.select(|it| it.requested() == Some(Requested::Removal) && it.is_undisturbed())
    {
        if !pass.group.has_room() {
            break;
        } else if pass.group.counts().staying <= pass.group.record.target() {
            pass.group.edit(slot, |machine| machine.set_requested(None));
        } else if guard::shows_work(&pass.group, pass.guard, slot) {
            keep_for_work(pass, slot);
        }
    }
}

fn is_needed(group: &Editor, machine: &Entry) -> bool {
    let members = &group.record.spec().members;
    let is_taken = |name| group.machines.values().any(|it| it.is_staying() && it.member() == Some(name));
    match members.is_empty() {
        true => group.counts().staying < group.record.target(),
        false => machine.member().is_some_and(|name| members.contains(name) && !is_taken(name)),
    }
}

/// Calls off a removal. If an autoscaler named the machine, no other goes in its place.
pub fn keep_for_work(pass: &mut Pass, slot: Slot) {
    if pass.group[slot].requested() == Some(Requested::Removal) {
        let target = pass.group.record.target() + 1;
        guard::set_target(&mut pass.group, pass.guard, target);
        pass.group.edit(slot, |machine| machine.set_requested(None));
    }
    pass.record_refusal(Some(slot), "not removed: work arrived on its node".into());
    cancel(pass, slot, "work arrived on its node");
    pass.wake_now();
}
