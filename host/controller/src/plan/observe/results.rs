//! What the result of each piece of work on a machine means.

use reeve_model::event::EventKind;
use reeve_model::ports::backend::{BackendError, Instance, InstanceState, Provenance};
use reeve_model::ports::local::ProbeResult;
use reeve_model::spec::BackendKind;

use super::images::record_image;
use crate::guard::Cause;
use crate::plan::io::{LATE_EFFECT, WorkResult};
use crate::plan::pass::Pass;
use crate::plan::rollout::{self, FailureKind};
use crate::plan::{capacity, chain, probes, retire, swarm};
use crate::state::{Editor, Machine, ObservedInstance, PERSISTENT_FAILURES, Slot, Stage};

/// How many bytes of a crashed container's output are kept.
const MAX_KEPT_OUTPUT: usize = 2 * 1024;

pub fn take_result(pass: &mut Pass, slot: Slot, result: WorkResult) {
    if pass.group.machines.get(slot).is_none() {
        return;
    }
    let (now, observed) = (pass.now.moment, pass.group.observed_mut(slot));
    match result {
        WorkResult::Launched(result) => take_launched(pass, slot, result),
        WorkResult::NotSent(error) => observed.backend.failed(format!("it cannot be launched: {error}"), now),
        WorkResult::Inspected(Ok(None)) => {
            observed.backend.succeeded();
            observed.ended.get_or_insert(now);
        }
        WorkResult::Inspected(Ok(Some(instance))) => {
            observed.backend.succeeded();
            take_inspected(pass, slot, instance);
        }
        WorkResult::Inspected(Err(error)) => {
            observed.suspect = true;
            observed.backend.failed(format!("cannot read it from the backend: {error}"), now);
        }
        WorkResult::Terminated(Ok(())) => {
            observed.backend.succeeded();
            (observed.suspect, observed.survived) = (true, false);
            pass.group.edit(slot, Machine::record_terminated);
        }
        WorkResult::Terminated(Err(error)) => {
            observed.backend.failed(format!("cannot terminate it: {error}"), now)
        }
        WorkResult::Marked(Ok(())) => {
            observed.backend.succeeded();
            pass.group.edit(slot, Machine::record_marked);
        }
        WorkResult::Marked(Err(error)) => observed.backend.failed(format!("cannot mark it: {error}"), now),
        WorkResult::Retagged(revision, Ok(())) => {
            observed.backend.succeeded();
            pass.group.edit(slot, |machine| machine.record_tags(&revision));
        }
        WorkResult::Retagged(revision, Err(error)) => {
            observed.backend.failed(format!("cannot change its tags: {error}"), now);
            let late_tags = &mut pass.group.memory_mut().late_tags;
            late_tags.retain(|_, (_, until)| *until > now);
            late_tags.insert(slot, (revision, now + LATE_EFFECT));
        }
        WorkResult::Log(log) => {
            observed.backend.succeeded();
            let id = pass.group[slot].id().clone();
            pass.group.record_mut().attach_log(&id, &log);
            if pass.group.has_unread_output(&pass.group[slot]) {
                keep_output(pass, slot, log.trim_end());
            }
        }
        WorkResult::Node(result) => swarm::take_write_result(pass, slot, result),
        WorkResult::Probe { ticket, result } if observed.probe_ticket == Some(ticket) => {
            if result == ProbeResult::Passed {
                rollout::pass_trial(pass, slot);
            }
            pass.group.observed_mut(slot).probe = Some(result);
        }
        WorkResult::Probe { .. } => {}
        WorkResult::Effect { policy, key, outcome } => {
            chain::take_effect_result(&mut pass.group, slot, &policy, &key, outcome);
        }
    }
}

fn keep_output(pass: &mut Pass, slot: Slot, output: &str) {
    pass.group.observed_mut(slot).is_output_read = true;
    let tail = &output[output.ceil_char_boundary(output.len().saturating_sub(MAX_KEPT_OUTPUT))..];
    if !tail.is_empty() {
        pass.group.take_room(tail.len());
        pass.event(EventKind::Output, Some(slot), format!("its last output:\n{tail}"));
    }
}

fn take_inspected(pass: &mut Pass, slot: Slot, instance: Box<Instance>) {
    if pass.group[slot].stage() == Stage::Launching {
        take_launched(pass, slot, Ok(instance));
    } else if was_released_since_backup(&pass.group, slot, &instance) {
        pass.event(EventKind::Operator, Some(slot), "it was released after the backup, and stays so");
        retire::release(pass, slot);
    } else {
        let is_ending = matches!(instance.state, InstanceState::Stopping | InstanceState::Ended);
        if !is_ending && pass.group[slot].retirement().is_some_and(|it| it.terminated()) {
            let (now, observed) = (pass.now.moment, pass.group.observed_mut(slot));
            observed.survived = true;
            observed.backend.failed("the backend accepted its termination, and still has it".into(), now);
        }
        take_instance(pass, slot, *instance);
    }
}

/// An empty store knows of no release since the backup that is restored into it. Only the
/// machine itself shows one.
fn was_released_since_backup(group: &Editor, slot: Slot, instance: &Instance) -> bool {
    let (record, machine) = (&group.record, &group[slot]);
    let lost_marks =
        record.spec().backend == BackendKind::Ec2 && instance.marks.is_none() && !machine.unmarked();
    // One that was adopted again has a new id.
    let is_marked_released = instance.provenance == Provenance::Released
        && instance.marks.as_ref().is_some_and(|marks| marks.machine == *machine.id());
    record.unconfirmed()
        && (lost_marks || is_marked_released)
        && instance.state != InstanceState::Ended
        && machine.is_undisturbed()
}

pub fn take_launched(pass: &mut Pass, slot: Slot, result: Result<Box<Instance>, BackendError>) {
    let (now, was_created) = (pass.now.moment, pass.group[slot].stage() == Stage::Created);
    pass.hurry();
    let observed = pass.group.observed_mut(slot);
    observed.unsent = false;
    let instance = match result {
        Ok(instance) if was_created && instance.state == InstanceState::Created => {
            return observed.backend.failed("the backend did not start it".into(), now);
        }
        Ok(instance) => *instance,
        Err(BackendError::Unknown(error)) => {
            // What this call may have made is too new for its absence to prove anything.
            observed.known_since = now;
            observed.backend.failed(format!("its launch is in doubt: {error}"), now);
            if observed.backend.error.as_ref().is_some_and(|it| it.failures >= PERSISTENT_FAILURES) {
                capacity::avoid_placement(pass, slot);
            }
            return;
        }
        Err(error) => {
            observed.backend.succeeded();
            return take_refusal(pass, slot, &error);
        }
    };
    observed.backend.succeeded();
    (observed.known_since, observed.proving_since, observed.launched) = (now, now, true);
    let stage = if instance.state == InstanceState::Created { Stage::Created } else { Stage::Started };
    pass.group.edit(slot, |machine| machine.record_launch(stage, instance.backend_id.clone()));
    record_image(pass, slot, &instance, !was_created);
    if stage == Stage::Started {
        let (placement, revision) =
            (pass.group[slot].placement().clone(), pass.group[slot].revision().clone());
        pass.group.record_mut().end_shortage(&placement);
        let backend_id = instance.backend_id.clone().unwrap_or_default();
        pass.event(
            EventKind::Launched,
            Some(slot),
            format!("started as {backend_id}, at revision {revision}"),
        );
    }
    take_instance(pass, slot, instance);
}

/// Ends a launch that the backend has definitely refused.
fn take_refusal(pass: &mut Pass, slot: Slot, error: &BackendError) {
    if pass.group[slot].is_live() {
        pass.event(EventKind::LaunchFailed, Some(slot), error.to_string());
        capacity::want_type_of(&mut pass.group, slot);
        let placement = pass.group[slot].placement().clone();
        match error {
            BackendError::NoCapacity(cause) => {
                pass.group.record_mut().begin_shortage(placement, cause, pass.now.wall)
            }
            _ => rollout::machine_failed(pass, slot, FailureKind::LaunchRefused, &error.to_string()),
        }
        // The guard refuses only for a machine that has started all the same, and that one stays.
        let _ = retire::retire(pass, slot, Cause::LaunchRefused);
    }
    if pass.group[slot].stage() == Stage::Launching {
        retire::forget(pass, slot);
    }
}

/// Takes the backend's word on a machine.
pub fn take_instance(pass: &mut Pass, slot: Slot, instance: Instance) {
    record_image(pass, slot, &instance, false);
    let Instance { state, detail, health, check, ended_by, proxied, ip, port, .. } = instance;
    let (now, observed) = (pass.now.moment, pass.group.observed_mut(slot));
    if state == InstanceState::Ended {
        observed.ended.get_or_insert(now);
    }
    let has_moved = observed.instance.as_ref().is_some_and(|before| (&before.ip, before.port) != (&ip, port));
    if observed.probe_ticket.is_none() && observed.container_health() != health {
        observed.probe = None;
    }
    let first_result_within = check.map_or(0, |it| it.first_result_within.as_secs_f64().ceil() as u16);
    observed.instance = Some(ObservedInstance {
        state,
        detail: detail.into(),
        health,
        first_result_within,
        ended_by,
        proxied,
        ip,
        port,
        at: now,
    });
    if has_moved {
        probes::stop(pass, slot);
    }
}
