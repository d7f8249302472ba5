//! A container's own HEALTHCHECK as the group's check. The engine runs it, so the leader sends no probe.

use std::time::Duration;

use reeve_model::ports::backend::{ContainerHealth, InstanceState};
use reeve_model::ports::local::ProbeResult;
use reeve_model::spec::{ContainerCheck, Health};

use crate::plan::pass::Pass;
use crate::plan::rollout;
use crate::state::{Entry, Observed, Slot, Stage};

const NO_CHECK: &str = "it has no HEALTHCHECK: add one to its image, or `healthcheck` to [machine]";

/// Takes what the backend last showed for the result of a probe.
pub fn take_result(pass: &mut Pass, slot: Slot) {
    let machine = &pass.group[slot];
    let running = machine.observed.instance.as_ref().filter(|it| it.state == InstanceState::Running);
    let Some(instance) = running.filter(|_| machine.is_live()) else { return };
    let failed = |what: &str| match &*instance.detail {
        "" => ProbeResult::Failed(format!("its HEALTHCHECK {what}")),
        output => ProbeResult::Failed(format!("its HEALTHCHECK {what}: {output}")),
    };
    let result = match (pass.group.health(machine.revision()).container, instance.health) {
        (ContainerCheck::Off, _) => return,
        (ContainerCheck::IfPresent, None) | (_, Some(ContainerHealth::Healthy)) => ProbeResult::Passed,
        (ContainerCheck::Required, None) => ProbeResult::Failed(NO_CHECK.into()),
        (_, Some(ContainerHealth::Starting)) => failed("has not passed yet"),
        (_, Some(ContainerHealth::Unhealthy)) => failed("fails"),
    };
    // A container without a HEALTHCHECK proves nothing about another's.
    // See `a_member_without_a_healthcheck_does_not_prove_that_of_another`.
    let is_proof = || instance.health.is_some() || !pass.group.machines.values().any(may_have_check);
    if result == ProbeResult::Passed && pass.group.is_on_trial(machine.revision()) && is_proof() {
        rollout::pass_trial(pass, slot);
    }
    pass.group.observed_mut(slot).probe = Some(result);
}

fn may_have_check(machine: &Entry) -> bool {
    let is_started = machine.is_live() && machine.stage() == Stage::Started;
    is_started && machine.observed.instance.as_ref().is_none_or(|it| it.health.is_some())
}

/// A container is not given up before the engine has had the time to check it once.
pub fn start_timeout(health: &Health, observed: &Observed) -> Duration {
    let waiting = observed.instance.as_ref().filter(|it| it.health == Some(ContainerHealth::Starting));
    let waiting = waiting.filter(|_| health.container != ContainerCheck::Off);
    health.start_timeout.max(Duration::from_secs(waiting.map_or(0, |it| it.first_result_within.into())))
}
