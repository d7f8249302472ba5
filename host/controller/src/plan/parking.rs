//! Opening and closing nodes: parking for an autoscaler, and cordon and drain for a disruption.
//!
//! Changing a label evicts the running tasks whose constraint it breaks. So a node is parked in
//! three steps: pause it, see that no task was on its way, and only then write the label.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::policy::Parking;
use reeve_model::ports::swarm::{Availability, Node, NodeState};

use super::Pass;
use super::node::SETTLE;
use crate::state::{Duty, NodeRecord, Slot, Streak};

impl Pass<'_> {
    /// Records how the group parks. Nodes that were parked by a drain are parked by label instead,
    /// or they would pass for an operator's. The other way, a node counts as open and is parked anew.
    pub(super) fn set_parking(&mut self, parking: &Parking) {
        let before = self.group.head.parking.replace(parking.clone());
        if before != Some(Parking::Drain) || *parking == Parking::Drain {
            return;
        }
        let parked = |node: &NodeRecord| node.duty == Duty::Parked;
        for slot in
            self.group.machines.select(|it| it.is_undisturbed() && it.node.as_deref().is_some_and(parked))
        {
            self.edit_node(slot, |record| {
                (record.set_duty, record.set_availability) = (true, Some(Availability::Active))
            });
        }
    }

    /// Begins to park a machine, or says why the guard will not.
    pub(super) fn park(&mut self, slot: Slot) -> Result<(), &'static str> {
        let machine = self.machine(slot);
        let (Some(record), Some(node)) = (&machine.node, self.node_of(machine)) else {
            return Err("it has no node");
        };
        match record.duty {
            Duty::Parking | Duty::Parked => return Ok(()),
            _ if !self.group.machines.has_room() => return Ok(()),
            _ if self.group.head.parking.is_none() => return Err("the proposal does not say how to park"),
            _ if machine.seen.own => return Err("the leader runs on it"),
            _ if self.guard.check_protection(machine).is_err() => return Err("it is protected"),
            _ if !machine.is_undisturbed() => return Err("it is being disrupted"),
            _ if self.may_have_work(machine) => return Err("its node may have work"),
            _ if record.set_duty || record.set_availability.is_some() => {
                return Err("its node is being opened");
            }
            _ if node.spec.availability != Availability::Active => {
                return Err("someone else has closed its node");
            }
            Duty::Active => {}
        }
        self.edit_node(slot, |record| {
            (record.duty, record.set_availability) = (Duty::Parking, Some(Availability::Pause))
        });
        Ok(())
    }

    pub(super) fn activate(&mut self, slot: Slot) {
        // The next pass comes at once, and is asked for the same.
        if !self.group.machines.has_room() {
            return;
        }
        let machine = self.machine(slot);
        let Some(record) =
            machine.node.as_ref().filter(|it| it.duty != Duty::Active && machine.is_undisturbed())
        else {
            return;
        };
        // A node that is parked by label is open, unless an operator has closed it.
        let by_label = self.node_of(machine).is_some_and(|node| self.has_parked_label(node));
        let closed_by_us = record.duty == Duty::Parking || record.set_availability.is_some() || !by_label;
        self.edit_node(slot, |record| {
            (record.duty, record.set_duty) = (Duty::Active, true);
            record.set_availability = closed_by_us.then_some(Availability::Active);
        });
        // It has not been idle as an active node, so it is not parked again at once.
        self.seen(slot).node().idle = Streak::default();
    }

    pub(super) fn advance_parking(&mut self, slot: Slot) {
        let machine = self.machine(slot);
        let (Some(record), Some(node)) = (machine.node.clone(), self.node_of(machine)) else { return };
        let label_pending = record.duty == Duty::Parked && record.set_duty;
        if (record.duty == Duty::Parking || label_pending)
            && !self.has_parked_label(node)
            && node.work().next().is_some()
        {
            self.event(EventKind::Node, Some(slot), "parking is called off: work arrived");
            return self.activate(slot);
        }
        let labelled_active = match &self.group.head.parking {
            Some(Parking::Label { key, active, .. }) => node.spec.labels.get(key) == Some(active),
            _ => true,
        };
        let open = node.spec.availability == Availability::Active && labelled_active;
        match record.duty {
            // An operator has opened it since it settled, so a task may be on its way again.
            Duty::Parked if label_pending && open => self.activate(slot),
            _ if record.set_availability.is_some() || record.set_duty => {}
            // An operator has had a hand in it, and has the last word.
            Duty::Parking if node.spec.availability != Availability::Pause => {
                self.edit_node(slot, |it| it.duty = Duty::Active)
            }
            Duty::Parked if open => self.edit_node(slot, |record| record.duty = Duty::Active),
            Duty::Active if self.has_parked_label(node) && !labelled_active && machine.is_undisturbed() => {
                self.edit_node(slot, |record| record.duty = Duty::Parked);
                self.wake_in(Duration::ZERO);
            }
            Duty::Parking if self.has_settled(slot) && self.is_idle(self.machine(slot)) => {
                let by_drain = self.group.head.parking == Some(Parking::Drain);
                self.edit_node(slot, |record| {
                    (record.duty, record.set_duty) = (Duty::Parked, true);
                    record.set_availability =
                        Some(if by_drain { Availability::Drain } else { Availability::Active });
                });
            }
            Duty::Parking => self.plan.wants_reading = true,
            Duty::Active | Duty::Parked => {}
        }
    }

    pub(super) fn has_parked_label(&self, node: &Node) -> bool {
        matches!(&self.group.head.parking, Some(Parking::Label { key, parked, .. }) if node.spec.labels.get(key) == Some(parked))
    }

    pub(super) fn cordon(&mut self, slot: Slot) {
        self.close(slot, Availability::Pause);
    }

    pub(super) fn drain(&mut self, slot: Slot) {
        self.close(slot, Availability::Drain);
    }

    fn close(&mut self, slot: Slot, how: Availability) {
        let machine = self.machine(slot);
        let (Some(record), Some(node)) = (&machine.node, self.node_of(machine)) else { return };
        let present = record.set_availability.unwrap_or(node.spec.availability);
        let was_open = present == Availability::Active || record.duty == Duty::Parking;
        self.edit_node(slot, |record| {
            record.cordoned |= was_open;
            if record.duty == Duty::Parking {
                record.duty = Duty::Active;
            }
            if present != how && present != Availability::Drain {
                record.set_availability = Some(how);
            }
        });
    }

    /// Opens a node again, if it was a disruption that closed it.
    pub(super) fn uncordon(&mut self, slot: Slot) {
        self.edit_node(slot, |record| {
            if std::mem::take(&mut record.cordoned) {
                record.set_availability = Some(Availability::Active);
            }
        });
    }

    /// Whether the machine's node has been closed for so long that no task can still arrive.
    pub(super) fn has_settled(&mut self, slot: Slot) -> bool {
        self.has_been_closed(slot, SETTLE)
    }

    pub(super) fn has_drained(&mut self, slot: Slot) -> bool {
        let machine = self.machine(slot);
        // The tasks of a node that is down are never seen to stop.
        let emptied = self.node_of(machine).is_none_or(|node| {
            node.spec.availability == Availability::Drain
                && (node.state == NodeState::Down || self.is_idle(machine))
        });
        self.has_been_closed(slot, Duration::ZERO) && emptied
    }

    fn has_been_closed(&mut self, slot: Slot, span: Duration) -> bool {
        self.plan.wants_reading = true;
        let machine = self.machine(slot);
        let written = machine.node.as_ref().is_some_and(|record| record.set_availability.is_none());
        self.has_no_node(machine) || (written && self.has_lasted(machine, |seen| seen.closed, span))
    }
}
