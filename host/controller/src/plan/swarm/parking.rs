//! Opening and closing nodes: parking for an autoscaler, and cordons for a disruption.
//!
//! Changing a label evicts the running tasks whose constraint it breaks. So a node is parked in
//! three steps: pause it, see that no task was on its way, and only then write the label. A node that
//! an autoscaler has closed stays at the first step for as long as it has work.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::policy::Parking;
use reeve_model::ports::swarm::{Availability, NO_SERVICE, NodeState};

use super::spec::has_parked_label;
use crate::guard;
use crate::plan::pass::Pass;
use crate::state::{Editor, NodeRecord, ParkingState, SETTLE, Slot, Streak};

/// Records how the group parks. Nodes that were parked by a drain are parked by label instead,
/// or they would pass for an operator's. The other way, a node counts as open and is parked anew.
pub fn set_parking(group: &mut Editor, parking: &Parking) {
    if group.record_mut().set_parking(parking.clone()) != Some(Parking::Drain) || *parking == Parking::Drain {
        return;
    }
    let is_parked = |node: &NodeRecord| node.parking() == ParkingState::Parked;
    for slot in group.machines.select(|it| it.is_undisturbed() && it.node().is_some_and(is_parked)) {
        group.edit_node(slot, NodeRecord::park_by_label);
    }
}

/// Opens a parked node. A commit that is full leaves that to the next pass, which comes at once.
pub fn activate(group: &mut Editor, slot: Slot) {
    let machine = &group[slot];
    let Some(record) =
        machine.node().filter(|it| !it.is_active() && machine.is_undisturbed() && group.has_room())
    else {
        return;
    };
    // A node that is parked by label is open, unless an operator has closed it.
    let by_label = group.nodes().of(machine).is_some_and(|node| has_parked_label(group, node));
    let closed_by_us =
        record.parking() == ParkingState::Parking || record.pending_availability().is_some() || !by_label;
    group.edit_node(slot, |record| record.activate(closed_by_us));
    // It has not been idle as an active node, so it is not parked again at once.
    group.observed_mut(slot).node_mut().idle = Streak::default();
}

pub fn advance_parking(pass: &mut Pass, slot: Slot) {
    let machine = &pass.group[slot];
    let Some((record, node)) = machine.node().zip(pass.group.nodes().of(machine)) else { return };
    let (parking, labelled_parked) = (record.parking(), has_parked_label(&pass.group, node));
    let label_pending = parking == ParkingState::Parked && record.pending_label();
    let has_work = node.work().next().is_some();
    if (parking == ParkingState::Parking || label_pending)
        && !record.is_closed()
        && !labelled_parked
        && has_work
    {
        pass.event(EventKind::Node, Some(slot), "parking is called off: work arrived");
        return activate(&mut pass.group, slot);
    }
    let labelled_active = match pass.group.record.parking() {
        Some(Parking::Label { key, active, .. }) => node.spec.labels.get(key) == Some(active),
        _ => true,
    };
    let open = node.spec.availability == Availability::Active && labelled_active;
    match parking {
        // An operator has opened it since it settled, so a task may be on its way again.
        ParkingState::Parked if label_pending && open => activate(&mut pass.group, slot),
        _ if record.has_pending_write() => {}
        // An operator has had a hand in it, and has the last word.
        ParkingState::Parking if node.spec.availability != Availability::Pause => {
            pass.group.edit_node(slot, |record| record.follow_operator(false));
        }
        ParkingState::Parked if open => pass.group.edit_node(slot, |record| record.follow_operator(false)),
        ParkingState::Active if labelled_parked && !labelled_active && machine.is_undisturbed() => {
            pass.group.edit_node(slot, |record| record.follow_operator(true));
            pass.wake_now();
        }
        ParkingState::Parking if has_work && record.is_closed() => {}
        ParkingState::Parking => {
            pass.out.wants_reading = true;
            // A refusal only means that it is too soon to be sure.
            let _ = guard::finish_parking(&mut pass.group, slot);
        }
        ParkingState::Active | ParkingState::Parked => {}
    }
}

/// Keeps new tasks off the machine's node. Those that run go on.
pub fn cordon(group: &mut Editor, slot: Slot) {
    if let Some(node) = group.nodes().of(&group[slot]) {
        group.edit_node(slot, |record| record.cordon(node));
    }
}

/// Says whether the machine's node has been closed for so long that no task can still arrive.
pub fn poll_settled(pass: &mut Pass, slot: Slot) -> bool {
    pass.out.wants_reading = true;
    pass.group.nodes().has_been_closed(&pass.group[slot], SETTLE)
}

pub fn poll_drained(pass: &mut Pass, slot: Slot) -> bool {
    pass.out.wants_reading = true;
    let (machine, nodes) = (&pass.group[slot], pass.group.nodes());
    // The tasks of a node that is down are never seen to stop.
    let emptied = nodes.of(machine).is_none_or(|node| {
        let has_only_containers = node.work().map(|task| task.service == NO_SERVICE).min() == Some(true);
        node.spec.availability == Availability::Drain
            && (node.state == NodeState::Down || nodes.is_idle(machine) || has_only_containers)
    });
    nodes.has_been_closed(machine, Duration::ZERO) && emptied
}
