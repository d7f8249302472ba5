//! Ending a disruption without ending its machine.

use reeve_model::event::EventKind;

use super::io::{Action, Lane};
use super::pass::Pass;
use super::probes;
use crate::state::{Disruption, Machine, Method, NodeRecord, Slot, Step};

/// Calls a disruption off, and opens the machine's node again.
pub fn cancel(pass: &mut Pass, slot: Slot, why: &str) {
    let Some(method) = pass.group[slot].disruption().map(Disruption::method) else { return };
    pass.event(EventKind::Disruption, Some(slot), format!("called off: {why}"));
    end_disruption(pass, slot);
    pass.group.edit_node(slot, NodeRecord::uncordon);
    // Its handler may be restarting it. See `an_update_in_place_that_is_undone_halfway_keeps_its_budget`.
    if method == Method::InPlace && pass.group[slot].dirty() {
        probes::forget_readiness(pass, slot);
    }
}

/// Drops the disruption's record, and stops what its handlers have under way.
pub fn end_disruption(pass: &mut Pass, slot: Slot) {
    pass.group.observed_mut(slot).deferral = None;
    stop_chain(pass, slot);
    pass.group.edit(slot, Machine::end_disruption);
}

/// Stops the effects of the machine's chain, and forgets what this leader knows of that chain.
pub fn stop_chain(pass: &mut Pass, slot: Slot) {
    for policy in std::mem::take(&mut pass.group.observed_mut(slot).effects).into_keys() {
        pass.out.actions.push(Action::Stop(slot, Lane::Effect(policy)));
    }
    let memory = pass.group.memory_mut();
    memory.policies.backoffs.retain(|(_, _, of), _| *of != Some(slot));
    memory.hooks_began.remove(&slot);
}

/// Stops the machine from being anyone's successor. A predecessor that still serves goes on
/// serving; one that is further along is made up for like any missing machine.
pub fn drop_as_successor(pass: &mut Pass, slot: Slot) {
    match pass.group.predecessor(slot) {
        Some(old) if pass.group.disruption(old).step() == Step::Surge => {
            cancel(pass, old, "its successor is gone")
        }
        Some(old) => pass.group.edit_disruption(old, Disruption::drop_successor),
        None => {}
    }
}
