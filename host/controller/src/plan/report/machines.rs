//! The status of single machines and disruptions.

use reeve_model::status::{DisruptionStatus, HandlerStatus, MachineState, MachineStatus};

use crate::plan::policies::machine_state;
use crate::state::{Editor, Entry, Group, Method, Slot};

pub fn machine_status(group: &Group, machine: &Entry) -> MachineStatus {
    let instance = machine.observed.instance.as_ref();
    MachineStatus {
        id: machine.id().clone(),
        backend_id: machine.backend_id().cloned(),
        member: machine.member().cloned(),
        revision: machine.revision().clone(),
        state: match machine_state(machine) {
            // Policies go by whether it has stayed ready for long enough.
            MachineState::Starting if machine.observed.is_ready() => MachineState::Ready,
            state => state,
        },
        launched_at: machine.launched_at(),
        age_seconds: 0.0,
        ip: instance.and_then(|instance| instance.ip.clone()),
        port: instance.and_then(|instance| instance.port),
        machine_type: machine.placement().machine_type.clone(),
        node: machine.node().map(|node| node.id().clone()),
        labels: group.labels(machine),
        protected: machine.protected(),
        dirty: machine.dirty(),
        overdue: machine.observed.overdue,
        detail: machine.observed.readiness.detail().filter(|_| machine.is_live()).map(str::to_owned),
    }
}

pub fn disruption_status(group: &Editor, slot: Slot) -> DisruptionStatus {
    let disruption = group.disruption(slot);
    let handlers = disruption.chain().iter().map(|link| HandlerStatus {
        policy: link.policy().clone(),
        serial: link.serial(),
        state: link.progress(),
        message: link.message().clone(),
    });
    DisruptionStatus {
        machine: group[slot].id().clone(),
        reason: disruption.reason(),
        started_at: disruption.started_at(),
        in_place: disruption.method() == Method::InPlace,
        successor: disruption.successor().cloned(),
        handlers: handlers.collect(),
    }
}
