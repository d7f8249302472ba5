//! Seeing retired machines to their end, and destroying a group.

use reeve_model::event::EventKind;
use reeve_model::ports::swarm::Voter;

use super::records::{drop_record, forget, retire};
use crate::guard::{self, Cause, Refusal};
use crate::plan::hand_over::{eligible_host, hand_over};
use crate::plan::notes::{MachineWait, Wait};
use crate::plan::pass::Pass;
use crate::plan::swarm;
use crate::state::{Retirement, Slot};

/// Retires every machine, without the update handlers. A group that is only observed just forgets them.
pub fn destroy(pass: &mut Pass) {
    let (machines, nodes) = (&pass.group.machines, pass.group.nodes());
    let left = machines.len() as u32;

    let mut live = machines.select(|machine| machine.is_live() && (!machine.observed.own || left == 1));
    live.sort_by_key(|&slot| nodes.of(&machines[slot]).is_some_and(|it| it.voter == Some(Voter::Reachable)));
    for slot in live {
        if !pass.group.has_room() {
            break;
        } else if pass.group.record.is_observed() {
            drop_record(pass, slot);
        } else if retire(pass, slot, Cause::Destroyed).is_err() {
            // Managers go one by one.
            break;
        }
    }
    pass.notes.wait(Wait::Destroying(left));
}

pub fn collect(pass: &mut Pass) {
    if pass.group.counts().live as usize == pass.group.machines.len() {
        return;
    }
    for slot in pass.group.select_eventful(|machine| !machine.is_live()) {
        if !pass.group.has_room() {
            break;
        }
        let machine = &pass.group[slot];
        let (terminated, ended) =
            (machine.retirement().is_some_and(Retirement::terminated), machine.observed.ended.is_some());
        if pass.group.record.is_observed() {
            if ended || pass.group.record.destroying() {
                drop_record(pass, slot);
            }
        } else if machine.observed.unsent && !machine.observed.backend.in_flight {
            pass.event(EventKind::Terminated, Some(slot), "it was never launched");
            forget(pass, slot);
        } else if let Err(refusal) = guard::check_stop(&pass.group, pass.guard, slot) {
            refusal.until().into_iter().for_each(|until| pass.wake_at(until));
            pass.wait_on(slot, MachineWait::Refused(refusal));
        } else if guard::must_hand_over(&pass.group, machine, || eligible_host(pass, None).is_some()) {
            hand_over(pass, slot, None);
        } else if leave_swarm(pass, slot) && terminated && ended {
            if pass.group[slot].owes_departure() {
                pass.wait_on(slot, MachineWait::Refused(Refusal::Departing { until: None }));
            } else {
                pass.event(EventKind::Terminated, Some(slot), "it is gone");
                forget(pass, slot);
            }
        } else {
            // No event need come when it has ended, and no listing need show it.
            pass.out.wants_listing |= terminated && !ended;
            pass.wait_on(slot, MachineWait::Terminating);
        }
    }
}

/// Takes the next step out of the Swarm, and says whether no node is left.
fn leave_swarm(pass: &mut Pass, slot: Slot) -> bool {
    if guard::skips_swarm(&pass.group, slot) {
        return true;
    }
    pass.out.wants_reading = true;
    let (machine, nodes) = (&pass.group[slot], pass.group.nodes());
    let ended = machine.observed.ended;
    let Some(reading) = nodes.reading else {
        pass.wait_on(slot, MachineWait::SwarmUnreadable);
        pass.wake_in(guard::SWARM_PATIENCE);
        return false;
    };
    let Some(node) = nodes.of(machine) else {
        // It could have joined up to its last moment.
        return nodes.has_no_node(machine) && ended.is_some_and(|ended| reading.began > ended);
    };
    if guard::end_swarm(&mut pass.group, slot).is_ok() {
        return true;
    }
    if (guard::withdraws_first(pass.guard) || ended.is_some()) && swarm::poll_write(pass, slot) {
        match guard::withdraw_node(&pass.group, pass.guard, slot) {
            Some(write) => swarm::start_write(pass, slot, write),
            None if node.voter.is_some() => pass.wait_on(slot, MachineWait::LeavingRaft),
            None => {}
        }
    }
    false
}
