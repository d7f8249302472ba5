//! What the failure of one machine means for launches, and whether it halts the rollout.

use std::time::Duration;

use super::halt::{failure, halt};
use crate::plan::pass::Pass;
use crate::plan::{capacity, retire};
use crate::state::GroupRecord;
use crate::state::{PERSISTENT_FAILURES, Slot, YOUNG, placements};

/// A verified machine that stops being ready this soon after it got a new revision counts against
/// the rollout. It includes the time to start, which on EC2 is minutes.
const PROBATION: Duration = Duration::from_secs(600);

/// Refused launches halt a rollout once each placement has been tried, or after so many.
const MOST_REFUSALS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    LaunchRefused,
    Lost,
    /// The cloud ended it, which is not its revision's fault.
    Reclaimed,
    Unhealthy,
}

/// The machine itself is the caller's to deal with.
pub fn machine_failed(pass: &mut Pass, slot: Slot, kind: FailureKind, cause: &str) {
    let (record, machine, now) = (&pass.group.record, &pass.group[slot], pass.now);
    if !machine.is_staying() || record.destroying() || record.is_observed() {
        return;
    }
    let (verified, member) = (machine.verified(), machine.member().cloned());
    let is_new = record.is_rolling_out(machine.revision());
    let is_young = now.wall.since(machine.launched_at()) < YOUNG && machine.launched_at() <= now.wall;
    let failed_at = if kind == FailureKind::Lost { now.moment } else { machine.observed.readiness_since };
    let on_probation = failed_at.since(machine.observed.proving_since) < PROBATION;
    let predecessor = pass.group.predecessor(slot);
    // While a sweep lasts, this may be the successor of a rollout that is over.
    let by_choice = record.sweep().is_none()
        && predecessor.is_some_and(|it| pass.group.disruption(it).reason().is_voluntary());
    let already_halted = is_new && record.halt().is_some();
    let failure = failure(pass, Some(slot), format!("{}: {cause}", machine.id()));

    let key = pass.group.template_key(machine.revision(), machine.member());
    let placements = pass
        .group
        .memory
        .offers
        .get(&key)
        .and_then(|it| it.as_ref().ok())
        .map_or(1, |it| placements(it).len());
    if !verified || kind == FailureKind::Reclaimed {
        capacity::avoid_placement(pass, slot);
    }

    let keeps_failing = |record: &GroupRecord| record.backoffs().values().any(|backoff| backoff.persistent);
    let kept_failing = keeps_failing(&pass.group.record);
    let record = pass.group.record_mut();
    let failed_launches = match (!verified || (kind == FailureKind::Lost && is_young)) && !already_halted {
        true => record.count_failure(slot, member, failure.clone(), kind == FailureKind::Unhealthy),
        false => 0,
    };
    let early_failures =
        record.count_early_failure(verified && is_new && on_probation && kind != FailureKind::Reclaimed);
    let halts = match kind {
        FailureKind::LaunchRefused => {
            is_new && failed_launches >= (placements as u32).clamp(PERSISTENT_FAILURES, MOST_REFUSALS)
        }
        FailureKind::Reclaimed => false,
        _ if verified => is_new && early_failures >= PERSISTENT_FAILURES,
        _ => is_new || by_choice,
    };
    if halts {
        halt(pass, failure);
    } else if !kept_failing && keeps_failing(&pass.group.record) && pass.group.record.halt().is_none() {
        // Status shows this as a halt, so those who are told of halts hear of it too.
        pass.out.failing_launches = Some(failure);
    }
    if kind == FailureKind::Unhealthy && (predecessor.is_some() || (is_new && !verified)) {
        retire::give_up_on(pass, slot);
    }
}
