//! Writing to nodes, one write at a time for each, and promoting managers.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ports::swarm::{Node, NodeState, SwarmError, Voter};
use reeve_model::spec::Role;

use super::parking::{activate, advance_parking};
use super::spec::{wanted_labels, wanted_spec};
use crate::guard::{self, Approved, Refusal};
use crate::plan::io::Work;
use crate::plan::notes::MachineWait;
use crate::plan::pass::Pass;
use crate::state::{Editor, Entry, NodeRecord, ObservedNode, ParkingState, Slot};

/// Brings the nodes of live machines into line with their records. `is_stranded` says whether the
/// leader runs on a machine, and no host can take over.
pub fn write_nodes(pass: &mut Pass, is_stranded: fn(&Pass, Slot) -> bool) {
    let nodes = pass.group.nodes();
    if nodes.reading.is_none() || pass.group.record.is_observed() {
        return;
    }
    let promoted = next_to_promote(&pass.group, |slot| is_stranded(pass, slot));
    for slot in pass.group.machines.select(|machine| machine.is_live() && machine.node().is_some()) {
        if !poll_write(pass, slot) || !pass.group.has_room() {
            continue;
        }
        advance_parking(pass, slot);
        let machine = &pass.group[slot];
        let Some((record, node)) = machine.node().zip(nodes.of(machine)) else { continue };
        let (mut spec, overruled) = (wanted_spec(&pass.group, machine, record, node), record.overruled());
        if spec == node.spec && !overruled {
            confirm(pass, slot);
        }
        if promoted == Some(slot) {
            spec.role = Role::Manager;
        }
        if spec != node.spec || overruled {
            match guard::write_node(&pass.group, slot, spec) {
                Ok(write) => start_write(pass, slot, write),
                // An earlier leader meant this. A parking is called off; a disruption is handed over.
                Err(Refusal::OwnMachine) => activate(&mut pass.group, slot),
                Err(refusal) => pass.wait_on(slot, MachineWait::Refused(refusal)),
            }
        }
    }
}

fn confirm(pass: &mut Pass, slot: Slot) {
    let (labels, before) = (wanted_labels(&pass.group, &pass.group[slot]), pass.group[slot].node().cloned());
    if let Some(record) = before.as_ref().filter(|record| record.pending_label() || !record.prepared()) {
        let is_parked = record.parking() == ParkingState::Parked;
        pass.event(
            EventKind::Node,
            Some(slot),
            if is_parked { "its node is parked" } else { "its node is open for work" },
        );
        pass.wake_now();
    }
    pass.group.edit_node(slot, |record| record.confirm(labels));
    pass.out.wants_reading |= before.as_ref() != pass.group[slot].node();
}

/// Managers join as workers, and are promoted one at a time: a new voter that does not come up
/// must not be one of two. None is promoted while a dead one that is on its way out has a vote.
fn next_to_promote(group: &Editor, is_stranded: impl Fn(Slot) -> bool) -> Option<Slot> {
    let reading = group.nodes().reading.filter(|_| group.record.spec().is_managers())?;
    let nodes = || group.machines.iter().filter_map(|(slot, it)| Some((slot, it, group.nodes().of(it)?)));
    let unsettled = nodes().any(|(slot, machine, node)| {
        let votes = node.spec.role == Role::Manager || node.voter.is_some();
        let changing = !machine.is_staying() || !(machine.verified() || machine.observed.unhealthy);
        let writing =
            machine.observed.node.as_ref().is_some_and(|it| it.write.in_flight || it.written > reading.began);
        // One that the Swarm or the leader cannot spare goes only once another has been promoted.
        let is_needed =
            machine.observed.node.as_ref().is_some_and(|it| it.write.error.is_some()) || is_stranded(slot);
        writing
            || (votes
                && changing
                && (node.voter != Some(Voter::Reachable) || (!machine.is_live() && !is_needed)))
    });
    let waits = |machine: &Entry, node: &Node| {
        machine.is_undisturbed()
            && machine.node().is_some_and(NodeRecord::prepared)
            && node.state == NodeState::Ready
            && node.spec.role == Role::Worker
            && node.voter.is_none()
    };
    nodes().find(|(_, machine, node)| waits(machine, node)).map(|(slot, ..)| slot).filter(|_| !unsettled)
}

/// Says whether the last write has ended, and the reading shows what came of it.
pub fn poll_write(pass: &mut Pass, slot: Slot) -> bool {
    let ObservedNode { write, written, .. } = pass.group.observed_mut(slot).node_mut().clone();
    if let Some(message) = write.message() {
        pass.wait_on(slot, MachineWait::CallFailed(message));
    }
    let is_current = pass.group.nodes().reading.is_some_and(|reading| reading.began >= written);
    pass.out.wants_reading |= !is_current;
    // Until the backend has been listed, this leader may be looking in the wrong place.
    pass.poll_retry(&write) && is_current && pass.group.memory.listed
}

pub fn start_write(pass: &mut Pass, slot: Slot, write: Approved) {
    pass.group.observed_mut(slot).node_mut().write.in_flight = true;
    pass.start(slot, Work::Guarded(write));
}

pub fn take_write_result(pass: &mut Pass, slot: Slot, result: Result<(), SwarmError>) {
    let (now, observed) = (pass.now.moment, pass.group.observed_mut(slot).node_mut());
    // A nanosecond on, so that a reading which began in the same instant does not count.
    observed.written = now + Duration::from_nanos(1);
    match result {
        Ok(()) | Err(SwarmError::Conflict) => {
            observed.write.succeeded();
            pass.group.edit_node(slot, NodeRecord::record_written);
        }
        Err(error) => observed.write.failed(format!("cannot change its node: {error}"), now),
    }
    pass.out.wants_reading = true;
}
