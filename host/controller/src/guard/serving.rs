//! The rule `serving`: a machine is not stopped while it may get requests, nor before its departure.

use std::time::Duration;

use reeve_model::policy::Reason;

use super::refusal::{Refusal, require};
use super::rules::{Guard, Rule};
use crate::state::{Editor, Slot, Traffic};

/// How long an unhealthy machine is kept for its departure. The rest of that runs after it has
/// stopped, since its replacement may need its place.
const REPAIR_HEAD_START: Duration = Duration::from_secs(10);

/// Whether the machine has left the serving set, and its last requests have had their time.
pub fn check_drained(group: &Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    let (machine, drain_for) = (&group[slot], group.record.spec().traffic.drain_for.unwrap_or_default());
    if (group.record.pollers().is_empty() && drain_for.is_zero()) || !guard.enforces(Rule::Serving) {
        return Ok(());
    }
    match machine.observed.traffic {
        _ if machine.observed.is_lost() || !machine.served() => Ok(()),
        Traffic::Never => Ok(()),
        Traffic::Out(since) => {
            require(since + drain_for <= group.now().moment, Refusal::Draining { until: since + drain_for })
        }
        Traffic::Leaving(since) => Err(Refusal::Polled(group.unaware_poller(since).cloned())),
        Traffic::Unknown | Traffic::Serving => Err(Refusal::Polled(None)),
    }
}

/// Whether a retired machine may be stopped, or its node drained.
pub fn check_stop(group: &Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    let machine = &group[slot];
    check_drained(group, guard, slot)?;
    if !machine.owes_departure() || machine.observed.is_lost() || !guard.enforces(Rule::Serving) {
        return Ok(());
    }
    let is_repair = machine.reason() == Some(Reason::Unhealthy) && !machine.interrupted();
    let until = group.memory.hooks_began.get(&slot).filter(|_| is_repair).map(|at| *at + REPAIR_HEAD_START);
    require(until.is_some_and(|until| until <= group.now().moment), Refusal::Departing { until })
}
