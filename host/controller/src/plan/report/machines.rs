//! The status of single machines and disruptions.

use reeve_model::status::{DisruptionStatus, HandlerStatus, LifecycleStatus, MachineState, MachineStatus};

use crate::plan::policies::machine_state;
use crate::state::{Chain, Editor, Entry, Group, Method, Slot, Traffic};

/// More than are ever under way. Late arrivals that have failed can be as many as the machines.
const MAX_SHOWN_RUNS: usize = 200;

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
        serving: machine.observed.traffic == Traffic::Serving,
        protected: machine.protected(),
        dirty: machine.dirty(),
        overdue: machine.observed.overdue,
        detail: machine.observed.readiness.detail().filter(|_| machine.is_live()).map(str::to_owned),
    }
}

fn handlers(chain: &Chain) -> Vec<HandlerStatus> {
    let handlers = chain.iter().map(|link| HandlerStatus {
        policy: link.policy().clone(),
        serial: link.serial(),
        state: link.progress(),
        message: link.full_message(),
    });
    handlers.collect()
}

pub fn lifecycle_statuses(group: &Editor) -> Vec<LifecycleStatus> {
    let runs = group.machines.values().filter_map(|machine| Some((machine.id(), machine.hook_run()?)));
    let statuses =
        runs.take(MAX_SHOWN_RUNS.min(group.counts().hooked as usize)).map(|(id, run)| LifecycleStatus {
            machine: id.clone(),
            event: run.event,
            started_at: run.started_at,
            handlers: handlers(&run.chain),
        });
    statuses.collect()
}

pub fn disruption_status(group: &Editor, slot: Slot) -> DisruptionStatus {
    let disruption = group.disruption(slot);
    DisruptionStatus {
        machine: group[slot].id().clone(),
        reason: disruption.reason(),
        started_at: disruption.started_at(),
        in_place: disruption.method() == Method::InPlace,
        successor: disruption.successor().cloned(),
        handlers: handlers(disruption.chain()),
    }
}
