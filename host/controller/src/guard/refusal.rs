//! Why the guard says no.

use reeve_model::ids::MachineId;
use reeve_model::time::Moment;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the budget needs {floor} other machines available, and there are {available}")]
    Floor { floor: u32, available: u32 },
    #[error("machines are updated in place one at a time while max_unavailable is 0")]
    OneInPlace,
    #[error("members and managers go one at a time, and only while all the others are ready")]
    OneAtATime,
    #[error("machines that are being removed take up the surge")]
    Crowded,
    #[error("the group has no machine too many")]
    Needed,
    #[error("the health check has never passed, so a new machine has to pass it before the next one goes")]
    Unproven,
    #[error("the budget has no room for a successor")]
    NoSurge,
    /// `unhealthy` is the machine itself, if force would end the wait.
    #[error("its successor {successor} has yet to prove itself{}", force_hint(.unhealthy.as_ref()))]
    Successor { successor: MachineId, unhealthy: Option<MachineId> },
    #[error("its successor is ready, and it may be about to recover too")]
    MayRecover { until: Moment },
    #[error("it serves on until another machine has taken its place")]
    ServesOn { until: Moment },
    #[error("the service {service} has replicas that were moved, and do not run yet")]
    ReplicasMoving { service: String, until: Moment },
    #[error("the cause may not be the machines, so a new machine has to prove itself before the next repair")]
    Unearned,
    #[error(
        "the group was restored from a backup or a damaged store, and is not repaired until `reeve rollout resume`"
    )]
    Restored,
    #[error("its handlers have not all agreed")]
    NoConsent,
    /// With a poller that has yet to see that.
    #[error("it is leaving the serving set{}", poller_hint(.0.as_ref()))]
    Polled(Option<String>),
    #[error("it has left the serving set, and its last requests may be in flight")]
    Draining { until: Moment },
    #[error("its departure is not done")]
    Departing { until: Option<Moment> },
    #[error("it is protected")]
    Protected,
    #[error("the leader runs on it")]
    OwnMachine,
    #[error(
        "task {task} of the job {service} has yet to end; `reeve machine replace --force {machine}` does not wait"
    )]
    Job { task: String, service: String, machine: MachineId },
    #[error("making sure that its node has no job")]
    JobMayArrive,
    #[error("the Swarm is being read again")]
    OldReading,
    #[error("its node may have work")]
    MayHaveWork,
    #[error("it has no node")]
    NoNode,
    #[error("the proposal does not say how to park")]
    NoWayToPark,
    #[error("its node is being opened")]
    BeingOpened,
    #[error("someone else has closed its node")]
    ClosedByOperator,
    #[error("it is being disrupted")]
    Disrupted,
    #[error("it is not being disrupted")]
    NotDisrupted,
    #[error("it is on its way out already")]
    Leaving,
    /// The planner has asked for something that the records give no cause for.
    #[error("its record gives no cause for that")]
    NoCause,
}

impl Refusal {
    /// When it lapses, if nothing else changes.
    pub fn until(&self) -> Option<Moment> {
        match self {
            Self::MayRecover { until }
            | Self::ServesOn { until }
            | Self::ReplicasMoving { until, .. }
            | Self::Draining { until } => Some(*until),
            Self::Departing { until } => *until,
            _ => None,
        }
    }
}

fn poller_hint(poller: Option<&String>) -> String {
    poller.map(|name| format!(", and the poller {name} has yet to see that")).unwrap_or_default()
}

fn force_hint(machine: Option<&MachineId>) -> String {
    machine
        .map(|id| format!("; `reeve machine replace --force {id}` does not wait for that"))
        .unwrap_or_default()
}

pub(super) fn require(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise) }
}
