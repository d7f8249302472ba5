//! A container's own HEALTHCHECK as the group's check. The engine runs it, so the leader sends no probe.

use reeve_model::ports::backend::{ContainerHealth, InstanceState};
use reeve_model::ports::local::ProbeResult;
use reeve_model::spec::ContainerCheck;

use crate::plan::pass::Pass;
use crate::plan::rollout;
use crate::state::Slot;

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
    if result == ProbeResult::Passed {
        rollout::pass_trial(pass, slot);
    }
    pass.group.observed_mut(slot).probe = Some(result);
}
