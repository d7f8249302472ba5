//! Judging each machine: ready, verified, unhealthy or lost.
//!
//! All timers here run on this leader's monotonic clock. A new leader starts them again, which
//! can delay a repair but never hasten one.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::policy::Reason;
use reeve_model::ports::backend::{ContainerHealth, EndedBy, InstanceState};
use reeve_model::spec::ContainerCheck;
use reeve_model::time::format_duration;

use super::container_check;
use crate::guard::{self, Cause};
use crate::plan::pass::Pass;
use crate::plan::rollout::{self, FailureKind};
use crate::plan::{capacity, probes, retire, swarm};
use crate::state::{
    Disruption, Editor, Entry, HealthTerms, Method, ObservedInstance, Readiness, Slot, Stage, TemplateKey,
    YOUNG,
};

/// Without a health check, running is ready. A command that exits at once is running for an
/// instant too, so a machine must last this long before an old one is given up for it.
const SHORTEST_PROOF: Duration = Duration::from_millis(250);
/// A broken release may take some seconds to give up, so the first of its machines must last longer.
const FIRST_PROOF: Duration = Duration::from_secs(10);

/// What a launch runs can change under its revision, so one rotation vouches for the next only this long.
const ROTATION_PROOF: Duration = Duration::from_secs(600);

/// For how long a backend that has since failed is believed that a machine is still starting, or fails its HEALTHCHECK.
const STALE_READING: Duration = Duration::from_secs(10);

const CUT_SHORT: &str = "its update in place was cut short, so it may be restarting";

/// Whether a verified machine vouches for each `[machine]` table, in a rollout or else in a
/// rotation, as far as this pass has looked.
type ProvenTemplates = BTreeMap<(TemplateKey, bool), bool>;

/// Retires the machines that have ended by themselves, and says whether there were any.
pub fn retire_lost(pass: &mut Pass) -> bool {
    let lost = pass.group.select_eventful(|machine| machine.is_live() && machine.observed.is_lost());
    for &slot in &lost {
        if !pass.group.has_room() {
            break;
        }
        pass.hurry();
        let cause = pass.group[slot].observed.cause_of_end().to_owned();
        pass.event(EventKind::Lost, Some(slot), &cause);
        match pass.group[slot].observed.instance.as_ref().map(|it| it.ended_by).unwrap_or_default() {
            EndedBy::Itself | EndedBy::Operator => {
                rollout::machine_failed(pass, slot, FailureKind::Lost, &cause)
            }
            EndedBy::Cloud => rollout::machine_failed(pass, slot, FailureKind::Reclaimed, &cause),
            EndedBy::NoCapacity => {
                let placement = pass.group[slot].placement().clone();
                pass.group.record_mut().begin_shortage(placement, &cause, pass.now.wall);
                capacity::avoid_placement(pass, slot);
            }
        }
        if pass.group[slot].is_staying() {
            capacity::want_type_of(&mut pass.group, slot);
            capacity::count_crash(pass, slot, &cause);
        }
        // The guard asks of a lost machine only what made it one of these.
        let _ = retire::retire(pass, slot, Cause::Lost);
    }
    !lost.is_empty()
}

pub fn judge_health(pass: &mut Pass) {
    stir_if_judged_differently(pass);
    let slots = pass.group.select_eventful(|machine| !is_well_as_before(pass, machine));
    for slot in pass.group.select_eventful(|machine| machine.observed.due.is_some()) {
        pass.group.observed_mut(slot).due = None;
    }
    for &slot in &slots {
        container_check::take_result(pass, slot);
        let machine = &pass.group[slot];
        let (own, readiness) =
            (guard::is_own(pass.guard, &pass.cluster.host, machine), readiness(pass, machine));
        let is_early = readiness == Readiness::Ready && may_be_restarting(pass, slot);
        let readiness = if is_early { Readiness::Unknown(CUT_SHORT.into()) } else { readiness };
        let machine = &pass.group[slot];
        let arrival = (readiness == Readiness::Ready).then(|| pass.group.arrival_wait(machine)).flatten();
        let observed = pass.group.observed_mut(slot);
        observed.arriving = arrival.is_some();
        let readiness = arrival.map_or(readiness, |wait| Readiness::Unready(wait.into()));
        if discriminant(&readiness) != discriminant(&observed.readiness) {
            observed.readiness_since = pass.now.moment;
        }
        (observed.own, observed.readiness) = (own, readiness);
    }
    let mut proven = ProvenTemplates::new();
    for &slot in &slots {
        // Judging one machine can retire another.
        if pass.group[slot].is_live() && pass.group[slot].stage() == Stage::Started {
            probes::start(pass, slot);
            judge(pass, slot, &mut proven);
        }
    }
    pass.group.recount();
}

/// Whether its update in place was cut short so lately that it may only seem ready.
fn may_be_restarting(pass: &mut Pass, slot: Slot) -> bool {
    let machine = &pass.group[slot];
    let health = pass.group.health(machine.revision());
    let is_cut_short =
        machine.dirty() && machine.disruption().is_none_or(|it| it.method() != Method::InPlace);
    let shortest = if health.check.is_some() { Duration::ZERO } else { FIRST_PROOF };
    let until = machine.observed.proving_since + health.stable_for.max(shortest);
    is_cut_short && !pass.poll_timer(until)
}

/// Notes which machines the next pass may skip. It follows the report, which thus has every change to them.
pub fn note_quiet(pass: &mut Pass) {
    stir_if_judged_differently(pass);
    // A Swarm's word on a machine is new in each pass.
    if pass.group.record.spec().swarm.is_none() {
        let to_judge = pass.group.select_eventful(|machine| !is_well_as_before(pass, machine));
        pass.group.note_quiet(&to_judge);
    }
}

/// A quiet machine stays well for as long as it is held to the same.
fn stir_if_judged_differently(pass: &mut Pass) {
    let health = pass.group.health(pass.group.record.revision());
    let terms = HealthTerms {
        leaders_machine: pass.cluster.host.machine.clone(),
        is_probed: health.check.is_some(),
        has_check: health.has_check(),
        has_swarm: pass.group.record.spec().swarm.is_some(),
    };
    if pass.group.memory.judged_by != terms {
        pass.group.memory_mut().judged_by = terms;
        pass.group.stir_all();
    }
}

/// Whether judging the machine would change nothing, as for nearly all in any pass.
fn is_well_as_before(pass: &Pass, machine: &Entry) -> bool {
    let observed = &machine.observed;
    (machine.is_in_service() && !observed.unhealthy)
        && observed.own == guard::is_own(pass.guard, &pass.cluster.host, machine)
        && (observed.probe_ticket.is_some() || pass.group.health(machine.revision()).check.is_none())
        && readiness(pass, machine) == Readiness::Ready
}

fn readiness(pass: &Pass, machine: &Entry) -> Readiness {
    if machine.stage() != Stage::Started {
        return Readiness::Unready("it is being launched".into());
    }
    let Some(instance) = &machine.observed.instance else { return Readiness::default() };
    let unready = |state: &str| match &*instance.detail {
        "" => Readiness::Unready(format!("it is {state}").into()),
        detail => Readiness::Unready(format!("it is {state}: {detail}").into()),
    };
    let health = match instance.state {
        _ if machine.observed.ended.is_some() => return unready("gone"),
        InstanceState::Created | InstanceState::Starting => return unready("starting"),
        InstanceState::Stopped => return unready("stopped"),
        InstanceState::Stopping | InstanceState::Ended => return unready("shutting down"),
        InstanceState::Running if !pass.group.health(machine.revision()).has_check() => Readiness::Ready,
        InstanceState::Running => guard::probe_readiness(pass.guard, machine.observed.probe.as_ref()),
    };
    match (health, swarm::node_readiness(&pass.group, pass.guard, machine)) {
        (failed @ Readiness::Unready(_), _) | (failed, Readiness::Ready) | (_, failed) => failed,
    }
}

fn judge(pass: &mut Pass, slot: Slot, proven: &mut ProvenTemplates) {
    let machine = &pass.group[slot];
    match &machine.observed.readiness {
        Readiness::Ready if machine.verified() => {
            // What kept it from working may be what kept launches from working.
            if std::mem::take(&mut pass.group.observed_mut(slot).unhealthy) {
                pass.group.record_mut().cut_backoffs_short();
            }
        }
        Readiness::Ready => verify(pass, slot, proven),
        Readiness::Unready(_) if !machine.observed.unhealthy => time_out(pass, slot),
        Readiness::Unready(_) => {}
        Readiness::Unknown(_) => pass.group.observed_mut(slot).unhealthy = false,
    }
}

fn verify(pass: &mut Pass, slot: Slot, proven: &mut ProvenTemplates) {
    let observed = pass.group.observed_mut(slot);
    (observed.unhealthy, observed.was_ready) = (false, true);
    if !pass.group.has_room() {
        return;
    }
    let (group, machine) = (&pass.group, &pass.group[slot]);
    let (health, revision) = (group.health(machine.revision()), machine.revision().clone());
    let rolls = group.record.is_rolling_out(&revision);
    let is_checked = health.checks(machine.observed.container_health());
    // Nothing else, not even a check, may tell that new machines do not work.
    let is_first = (rolls || is_rotated_in(machine)) && !is_checked && health.stable_for.is_zero() && {
        let key = (group.template_key(&revision, machine.member()), rolls);
        !*proven.entry(key).or_insert_with_key(|(key, rolls)| has_verified_machine(group, key, *rolls))
    };
    let shortest = match group.record.backoff(machine.member()) {
        _ if is_first => FIRST_PROOF,
        Some(backoff) if backoff.persistent => YOUNG,
        _ if !is_checked => SHORTEST_PROOF,
        _ => Duration::ZERO,
    };
    let is_verified = pass.poll_timer(machine.observed.readiness_since + health.stable_for.max(shortest));
    pass.group.edit(slot, |machine| machine.record_ready(is_verified));
    if is_verified {
        pass.event(EventKind::Ready, Some(slot), format!("ready at revision {revision}"));
        pass.group.record_mut().record_verified(revision);
        let placement = pass.group[slot].placement().clone();
        pass.group.memory_mut().avoided.remove(&placement);
    }
}

fn is_rotated_in(machine: &Entry) -> bool {
    machine.replaces().is_some_and(|vacancy| vacancy.reason == Some(Reason::Expired))
}

fn has_verified_machine(group: &Editor, key: &TemplateKey, rolls: bool) -> bool {
    let is_recent =
        |it: &Entry| is_rotated_in(it) && group.now().wall.since(it.launched_at()) < ROTATION_PROOF;
    let has_key =
        |it: &Entry| *it.revision() == key.0 && group.template_key(it.revision(), it.member()) == *key;
    group.machines.values().any(|it| it.verified() && it.is_live() && (rolls || is_recent(it)) && has_key(it))
}

/// Whether the operator has forced out the machine that a halt names, behind another's disruption. That
/// one may be waiting for this one to be ready, so only a repair can get past it.
fn is_forced_out_of_halt(group: &Editor, machine: &Entry) -> bool {
    let is_named = group.record.halt().is_some_and(|halt| halt.machine.as_ref() == Some(machine.id()));
    is_named && machine.is_forced() && machine.is_undisturbed() && group.counts().disrupted > 0
}

/// Marks an unready machine unhealthy, once its time is up.
fn time_out(pass: &mut Pass, slot: Slot) {
    let (group, machine) = (&pass.group, &pass.group[slot]);
    // Its handlers may well have stopped what the check looks for.
    if machine.dirty() && machine.disruption().is_some_and(Disruption::touched) {
        return;
    }
    let (health, observed) = (group.health(machine.revision()), &machine.observed);
    // Its arrival rests while it is disrupted, and that is not its fault.
    if observed.arriving && machine.disruption().is_some() {
        return;
    }
    let has_failed_arrival = machine.hook_run().is_some_and(|run| run.chain.has_failed());
    if let Some(cause) = group.arrival_wait(machine).filter(|_| has_failed_arrival && group.has_room()) {
        return condemn(pass, slot, &cause);
    }
    // It may have started, or passed its HEALTHCHECK, long ago. The next reading that succeeds brings another pass.
    let is_being_read = observed.suspect || observed.backend.in_flight;
    let is_unread = is_being_read || group.memory.listing_error.is_some() || observed.backend.error.is_some();
    let is_stale = |it: &ObservedInstance| {
        let fails_healthcheck = health.container != ContainerCheck::Off
            && it.health.is_some_and(|it| it != ContainerHealth::Healthy);
        (it.state == InstanceState::Starting || fails_healthcheck)
            && pass.now.moment.since(it.at) > STALE_READING
    };
    if is_unread && observed.instance.as_ref().is_some_and(is_stale) {
        return;
    }
    let on_trial = guard::fails_unproven_check(group, pass.guard, slot)
        && !is_forced_out_of_halt(group, machine)
        && !matches!(swarm::node_readiness(group, pass.guard, machine), Readiness::Unready(_));
    let patience =
        if on_trial { health.unhealthy_after.min(rollout::LONGEST_TRIAL) } else { health.unhealthy_after };
    let to_start = (!machine.verified()).then_some((
        observed.proving_since,
        container_check::start_timeout(health, observed),
        "was not ready within",
    ));
    let was_ready = machine.verified() || observed.was_ready;
    let to_recover = was_ready.then_some((observed.readiness_since, patience, "has been unready for"));
    let first_limit = to_start.into_iter().chain(to_recover).min_by_key(|(since, limit, _)| *since + *limit);
    let Some((since, limit, words)) = first_limit else { return };
    if !pass.poll_timer(since + limit) || !pass.group.has_room() {
        return;
    }
    let detail = pass.group[slot].observed.readiness.detail().unwrap_or_default();
    let cause = format!("it {words} {}: {detail}", format_duration(limit));
    if on_trial {
        return rollout::fail_trial(pass, slot, &cause);
    }
    condemn(pass, slot, &cause);
}

fn condemn(pass: &mut Pass, slot: Slot, cause: &str) {
    pass.group.observed_mut(slot).unhealthy = true;
    pass.event(EventKind::Unhealthy, Some(slot), cause);
    rollout::machine_failed(pass, slot, FailureKind::Unhealthy, cause);
}
