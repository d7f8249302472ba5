//! Starting and stopping the probe of a machine's health.

use reeve_model::placeholders::names_in;
use reeve_model::ports::backend::InstanceState;
use reeve_model::ports::local::Probe;
use reeve_model::spec::{BackendKind, Check};

use super::io::Action;
use super::pass::Pass;
use crate::state::{Readiness, Slot};

pub fn start(pass: &mut Pass, slot: Slot) {
    let machine = &pass.group[slot];
    if machine.observed.probe_ticket.is_some() || machine.observed.state() != Some(InstanceState::Running) {
        return;
    }
    let health = pass.group.health(machine.revision());
    let Some(check) = health.check.clone() else { return };
    let (values, base_dir) = (pass.values(slot), pass.base_dir());
    // A check that spells its address out can only mean a published port.
    let is_published = pass.group.record.spec().backend == BackendKind::Docker
        && matches!(&check, Check::Tcp(address) if !names_in(address).any(|name| name == "ip"));
    let proxied = is_published || machine.observed.instance.as_ref().is_some_and(|it| it.proxied);
    let probe = Probe {
        check,
        headers: health.headers.clone(),
        values,
        interval: health.interval,
        timeout: health.timeout,
        base_dir,
        proxied,
    };
    let ticket = pass.group.memory.next_ticket;
    pass.group.memory_mut().next_ticket += 1;
    pass.group.observed_mut(slot).probe_ticket = Some(ticket);
    pass.out.actions.push(Action::Probe(slot, ticket, Box::new(probe)));
}

/// Forgets what the probe has found. A machine that still needs one gets a new one.
pub fn stop(pass: &mut Pass, slot: Slot) {
    let observed = pass.group.observed_mut(slot);
    observed.probe = None;
    if observed.probe_ticket.take().is_some() {
        pass.out.actions.push(Action::StopProbe(slot));
    }
}

/// What was seen before an update in place says nothing about its result.
pub fn forget_readiness(pass: &mut Pass, slot: Slot) {
    stop(pass, slot);
    let observed = pass.group.observed_mut(slot);
    (observed.readiness, observed.unhealthy) = (Readiness::default(), false);
    observed.proving_since = pass.now.moment;
    pass.group.recount();
    pass.wake_now();
}
