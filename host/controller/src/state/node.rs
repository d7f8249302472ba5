//! The stored record of a machine's Swarm node.

use reeve_model::ids::NodeId;
use reeve_model::policy::Parking;
use reeve_model::ports::swarm::{Availability, Node};
use reeve_model::{Labels, Table, is_default};
use serde::{Deserialize, Serialize};

use super::permit::Permit;

/// Reeve writes to a node only to carry out a change that is recorded here, so whatever an operator
/// does to it in between is left alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    id: NodeId,
    #[serde(rename = "duty")]
    parking: ParkingState,
    /// While it is parking: its work may go on, and it is parked once that has ended. An older host
    /// does not know this, and calls the parking off.
    #[serde(default, skip_serializing_if = "is_default")]
    waits_for_work: bool,
    /// Whether its first labels and availability have been written.
    #[serde(default, skip_serializing_if = "is_default")]
    prepared: bool,
    /// The group's and handlers' labels, as last written.
    #[serde(default, skip_serializing_if = "is_default")]
    labels: Labels,
    /// An availability that is yet to be written.
    #[serde(default, skip_serializing_if = "is_default", rename = "set_availability")]
    pending_availability: Option<Availability>,
    /// Whether the parking label is yet to be written.
    #[serde(default, skip_serializing_if = "is_default", rename = "set_duty")]
    pending_label: bool,
    /// A change was called off whose write may still be on its way. Only another write, even of the
    /// same spec, moves the node's version on and so shuts it out.
    /// See `a_late_write_does_not_close_a_node_whose_scale_in_was_called_off`.
    #[serde(default, skip_serializing_if = "is_default")]
    overruled: bool,
    /// A disruption closed it while it was open, so Reeve is the one to open it again.
    #[serde(default, skip_serializing_if = "is_default")]
    cordoned: bool,
    #[serde(flatten)]
    unknown: Table,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ParkingState {
    #[default]
    Active,
    /// Paused, until it is certain that no task is on its way to it.
    Parking,
    Parked,
}

impl NodeRecord {
    getters! {
        copy {
            parking: ParkingState, prepared: bool, pending_availability: Option<Availability>, pending_label: bool,
            overruled: bool,
        }
        borrow { id: NodeId, labels: Labels, }
    }

    pub fn is_active(&self) -> bool {
        self.parking == ParkingState::Active
    }

    /// Whether an autoscaler has closed it to new work.
    pub fn is_closed(&self) -> bool {
        self.parking == ParkingState::Parking && self.waits_for_work
    }

    pub fn has_pending_write(&self) -> bool {
        self.pending_availability.is_some() || self.pending_label
    }

    /// A node that is left as its operator has it.
    pub fn found(node: &Node, is_parked: bool) -> Self {
        let parking = if is_parked { ParkingState::Parked } else { ParkingState::Active };
        Self { id: node.id.clone(), parking, prepared: true, ..Self::default() }
    }

    /// A node that has just joined, and is to be opened.
    pub fn joined(node: &Node) -> Self {
        let pending_availability = Some(Availability::Active);
        Self { id: node.id.clone(), pending_availability, pending_label: true, ..Self::default() }
    }

    /// Keeps a node that has just joined from being opened, unless its disruption is called off.
    pub fn keep_closed(&mut self, node: &Node) {
        if self.pending_availability == Some(Availability::Active) {
            self.cordoned = true;
            self.pending_availability =
                (node.spec.availability == Availability::Active).then_some(Availability::Pause);
        }
    }

    pub fn begin_parking(&mut self, _: Permit, waits_for_work: bool) {
        self.waits_for_work = waits_for_work;
        (self.parking, self.pending_availability) = (ParkingState::Parking, Some(Availability::Pause));
    }

    pub fn finish_parking(&mut self, _: Permit, how: Option<&Parking>) {
        let availability =
            if how == Some(&Parking::Drain) { Availability::Drain } else { Availability::Active };
        (self.parking, self.pending_label, self.pending_availability) =
            (ParkingState::Parked, true, Some(availability));
    }

    /// Has a node that is parked by a drain parked by its label instead.
    pub fn park_by_label(&mut self) {
        (self.pending_label, self.pending_availability) = (true, Some(Availability::Active));
    }

    pub fn activate(&mut self, reopens: bool) {
        (self.parking, self.pending_label) = (ParkingState::Active, true);
        self.pending_availability = reopens.then_some(Availability::Active);
    }

    /// An operator has parked or opened it. Nothing is written.
    pub fn follow_operator(&mut self, is_parked: bool) {
        self.parking = if is_parked { ParkingState::Parked } else { ParkingState::Active };
    }

    pub fn cordon(&mut self, node: &Node) {
        self.close(node, Availability::Pause);
    }

    pub fn drain(&mut self, _: Permit, node: &Node) {
        self.close(node, Availability::Drain);
    }

    fn close(&mut self, node: &Node, how: Availability) {
        let present = self.pending_availability.unwrap_or(node.spec.availability);
        self.cordoned |= self.stop_parking() || present == Availability::Active;
        if present != how && present != Availability::Drain {
            self.pending_availability = Some(how);
        }
    }

    /// Opens it again, if it was a disruption that closed it.
    pub fn uncordon(&mut self) {
        if std::mem::take(&mut self.cordoned) {
            self.pending_availability = Some(Availability::Active);
        }
    }

    /// Opens it, if Reeve had closed it for something that is no longer under way.
    pub(super) fn reopen(&mut self) {
        if std::mem::take(&mut self.cordoned) | self.stop_parking() {
            self.overruled |= self.pending_availability.replace(Availability::Active).is_some();
        }
    }

    fn stop_parking(&mut self) -> bool {
        let was_parking = self.parking == ParkingState::Parking;
        if was_parking {
            self.parking = ParkingState::Active;
        }
        was_parking
    }

    /// A write has been answered, so none is on its way.
    pub fn record_written(&mut self) {
        self.overruled = false;
    }

    /// The Swarm shows the node as it was to be.
    pub fn confirm(&mut self, labels: Labels) {
        (self.prepared, self.pending_label, self.pending_availability, self.labels) =
            (true, false, None, labels);
        self.waits_for_work = self.is_closed();
    }

    /// Makes a change, and notes if it takes back one that was pending.
    pub(super) fn edit(&mut self, change: impl FnOnce(&mut Self)) {
        let pending = |it: &Self| it.has_pending_write().then_some((it.pending_availability, it.parking));
        let before = pending(self);
        change(self);
        self.overruled |= before.zip(pending(self)).is_some_and(|(before, after)| before != after);
    }
}
