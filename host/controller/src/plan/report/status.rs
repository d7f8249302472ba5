//! Saying how the group stands at the end of a pass, and what it waits on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reeve_model::ids::{MachineId, PolicyName};
use reeve_model::policy::Signal;
use reeve_model::ports::local::ProbeResult;
use reeve_model::status::{
    Condition, DecisionSummary, DisruptionStatus, Failure, GroupStatus, Phase, RolloutEntry,
};
use reeve_model::time::Moment;

use super::machines::{disruption_status, lifecycle_statuses, machine_status};
use super::signals::{demand, signal_statuses};
use crate::guard::Budget;
use crate::plan::notes::{Hold, MachineWait, NoAnswer, Notes, Wait, Warning};
use crate::plan::pass::Pass;
use crate::plan::policies::signals;
use crate::plan::rollout::{Progress, undo_target};
use crate::state::{Editor, Entry, Locations, StatusPages};

/// What readers are given until the next pass. Ages are filled in when it is read.
pub struct GroupReport {
    pub at: Moment,
    /// Without its disruptions and machines, of which a reader may want only some.
    pub status: GroupStatus,
    /// What the status has as text.
    pub waits: Vec<Wait>,
    pub warnings: Vec<Warning>,
    /// The waits of the machines that the status has no room for.
    pub more_waits: Vec<Wait>,
    /// What was last applied to the group has been undone.
    pub is_taken_back: bool,
    pub secrets: Arc<BTreeSet<String>>,
    pub disruptions: Vec<DisruptionStatus>,
    pub machines: StatusPages,
    pub history: Vec<RolloutEntry>,
    pub decisions: Vec<DecisionSummary>,
    pub policy_errors: BTreeMap<PolicyName, String>,
    pub locations: Locations,
    pub serving: ServingReport,
}

/// What discovery needs beside the machines.
pub struct ServingReport {
    pub is_known: bool,
    /// When a machine last left the set.
    pub changed_at: Moment,
    /// What pollers get while no machine serves.
    pub last: BTreeSet<MachineId>,
    pub port: Option<u16>,
}

pub fn status(pass: &Pass, progress: &Progress) -> GroupReport {
    let (group, record, spec) = (&pass.group, &pass.group.record, pass.group.record.spec());
    let errors = group.memory.policies.errors.iter();
    let policy_errors = errors.map(|((name, _), error)| (name.clone(), error.clone())).collect();
    // The halt, or else the failure of launches that keep failing.
    let persistent =
        record.backoffs().values().find(|backoff| backoff.persistent && !progress.has_converged());
    let failure = record.halt().or(persistent.map(|backoff| &backoff.last));

    let mut notes = pass.notes.clone();
    let more_waits = std::mem::take(&mut notes.more_waits);
    if record.destroying() && group.memory.listing_error.is_some() {
        notes.headline = Some(Wait::BackendGone(spec.name.clone()));
    }
    if record.paused() && !record.destroying() {
        notes.waits.push_shared(Wait::Held(Hold::Paused));
    }
    if !group.templates.contains_key(record.revision()) {
        notes.block_all(Wait::RevisionLost);
    }
    note_capacity(group, progress, &mut notes);
    note_policies(pass, progress, &policy_errors, &mut notes);
    let (phase, cause) = phase(group, progress, &notes, failure);
    if phase == Phase::Updating {
        note_budget(group, &mut notes);
        // Where the old revision keeps failing, the group never settles, and promoting is the way out.
        let canaries = || group.machines.values().filter(|it| it.is_staying() && !group.is_outdated(it));
        let is_proven = |count| canaries().all(|it| it.verified()) && canaries().count() >= count as usize;
        let is_unsettled = group.counts().failing > 0 || group.counts().ready < record.target();
        if is_unsettled && record.canaries().is_some_and(is_proven) {
            notes.wait(Wait::Canary);
        }
    }
    let (waits, warnings) = in_order(notes, phase, cause);

    let of_waits = waits.iter().filter_map(|it| Some((it.condition()?, it.to_string())));
    let of_warnings = warnings.iter().filter_map(|it| Some((it.condition()?, it.to_string())));

    let status = GroupStatus {
        name: spec.name.clone(),
        backend: spec.backend,
        mode: spec.mode,
        generation: record.generation(),
        target: record.target(),
        min: spec.min,
        max: spec.max,
        revision: record.revision().clone(),
        health: spec.health.digest(),
        undo_to: record.fallback().filter(|it| group.templates.contains_key(*it)).cloned(),
        undo_target: undo_target(group),
        promotable: record.halt().is_none() && group.has_proven_canary(),
        after: spec.after.clone(),
        demand: demand(pass),
        phase,
        destroying: record.destroying(),
        age_seconds: 0.0,
        total: group.machines.len() as u32,
        ready: group.counts().ready,
        updated: progress.updated,
        waiting_on: waits.iter().map(ToString::to_string).collect(),
        warnings: warnings.iter().map(ToString::to_string).collect(),
        conditions: of_waits.chain(of_warnings).map(|(kind, message)| Condition { kind, message }).collect(),
        // Whoever waits for a failure wants its log too.
        halted: failure.filter(|failure| failure.log.is_some()).map(without_empty_log),
        undone: record.undone().map(without_empty_log),
        signals: signal_statuses(group),
        disruptions: Vec::new(),
        lifecycle: lifecycle_statuses(group),
        machines: Vec::new(),
    };
    GroupReport {
        at: pass.now.moment,
        status,
        waits,
        warnings,
        more_waits,
        is_taken_back: record.taken_back().is_some(),
        secrets: group.memory.secrets.clone().unwrap_or_default().1,
        disruptions: group.disrupted().into_iter().map(|slot| disruption_status(group, slot)).collect(),
        machines: group
            .memory
            .status
            .next(&group.machines, record.revision(), |machine| machine_status(group, machine)),
        history: record.history().clone(),
        decisions: group.memory.decisions.values().cloned().collect(),
        policy_errors,
        locations: Locations::of(record),
        serving: ServingReport {
            is_known: match group.memory.listed && group.memory.elsewhere.is_empty() {
                true => group.memory.serving.unknown == 0,
                false => group.machines.values().all(|it| !it.served()),
            },
            last: group.memory.serving.last.clone(),
            changed_at: group.memory.serving.changed_at,
            port: spec.traffic.port,
        },
    }
}

fn note_capacity(group: &Editor, progress: &Progress, notes: &mut Notes) {
    let (mut unchecked, mut why_unchecked) = (0, None);
    let out_of_service = group.eventful().map(|(_, it)| it).filter(|it| it.is_live() && !it.is_in_service());
    for machine in out_of_service.take(progress.out_of_service as usize) {
        let ending = machine.interrupted().then_some("its backend is about to end it");
        let why =
            || MachineWait::NotInService(ending.or(machine.observed.readiness.detail()).map(str::to_owned));
        notes.waits.push(|| Wait::Machine(machine.id().clone(), why()));
        if let Some(ProbeResult::Unknown(why)) = &machine.observed.probe {
            (unchecked, why_unchecked) = (unchecked + 1, why_unchecked.or(Some(why)));
        }
    }
    if let Some(why) = why_unchecked {
        notes.warn(Warning::CannotProbe(unchecked, why.clone()));
    }
    if progress.missing > 0 {
        notes.wait(Wait::Launches(progress.missing));
    }
    for shortage in
        group.record.shortages().iter().filter(|it| !it.timer.remaining(group.now().wall).is_zero())
    {
        notes.warn(Warning::Shortage(shortage.placement.clone(), shortage.cause.clone()));
    }
}

fn note_budget(group: &Editor, notes: &mut Notes) {
    let (Budget { target, unavailable, .. }, ready) = (Budget::of(group), group.counts().ready);
    // An update in place may take one machine out whatever the budget is.
    let is_in_place = |it: &Entry| it.dirty() || (it.verified_before() && !it.verified());
    let is_excused = || ready + 1 >= target && group.machines.values().any(is_in_place);
    if ready + unavailable < target && !is_excused() {
        notes.warn(Warning::BelowBudget(target - unavailable));
    }
}

fn note_policies(pass: &Pass, progress: &Progress, errors: &BTreeMap<PolicyName, String>, notes: &mut Notes) {
    for (name, error) in errors {
        notes.warn(Warning::PolicyFailed(name.clone(), error.clone()));
    }
    if let Some(missing) = pass.missing_policy.clone() {
        notes.warnings.push_shared(Wait::Held(Hold::MissingPolicy(missing)).into());
    }
    for Signal { name, error, .. } in signals(&pass.group) {
        if let Some(error) = error {
            notes.warn(Warning::SignalFailed { name, error });
        }
    }
    if progress.overdue > 0 {
        notes.warn(Warning::Overdue(progress.overdue));
    }
}

/// The group's phase, and its cause if no other note gives that.
fn phase(
    group: &Editor,
    progress: &Progress,
    notes: &Notes,
    failure: Option<&Failure>,
) -> (Phase, Option<Wait>) {
    let (record, counts) = (&group.record, group.counts());
    let is_settled =
        counts.proving + counts.disrupted + counts.leaving == 0 && counts.staying >= record.target();
    match failure.map(|failure| failure.cause.clone()) {
        _ if !group.memory.elsewhere.is_empty() => (Phase::Blocked, None),
        _ if record.destroying() => (Phase::Scaling, None),
        Some(cause) if record.halt().is_some() => (Phase::Blocked, Some(Wait::Halted(cause))),
        Some(cause) => (Phase::Blocked, Some(Wait::LaunchesFail(cause))),
        None if record.paused() => (Phase::Paused, Some(Wait::Held(Hold::Paused))),
        // What cannot be seen, or could not be replaced, only looks steady.
        None if !group.templates.contains_key(record.revision()) => (Phase::Blocked, None),
        None if let Some(error) = group.memory.listing_error.clone().filter(|_| progress.has_converged()) => {
            (Phase::Blocked, Some(Wait::ListingFailed(error)))
        }
        None if progress.has_converged() => (Phase::Steady, None),
        None if record.is_observed() => (Phase::Paused, None),
        None if notes.blocked => (Phase::Blocked, None),
        None if notes.at_canary && is_settled => (Phase::Paused, Some(Wait::Canary)),
        None if progress.updating => (Phase::Updating, None),
        None => (Phase::Scaling, None),
    }
}

/// What says most comes first: the phase's cause, the headline, then what holds up single machines.
/// A steady group waits on nothing, so what it would wait on is a warning.
fn in_order(notes: Notes, phase: Phase, cause: Option<Wait>) -> (Vec<Wait>, Vec<Warning>) {
    let Notes { headline, mut waits, mut warnings, .. } = notes;
    waits.items.retain(|wait| Some(wait) != cause.as_ref());
    warnings.items.retain(|warning| !matches!(warning, Warning::Wait(wait) if Some(wait) == cause.as_ref()));
    waits.items.sort_by_key(|wait| !matches!(wait, Wait::Machine(..)));
    let mut waits: Vec<_> = cause.into_iter().chain(headline).chain(waits.into_vec()).collect();
    // What a gate says comes before the commands that overrule it.
    waits.sort_by_key(|wait| phase != Phase::Paused || !matches!(wait, Wait::Policy(NoAnswer::Holds(..))));
    if phase == Phase::Steady {
        waits.drain(..).for_each(|wait| warnings.push(|| wait.into()));
    } else if waits.is_empty() {
        waits.push(Wait::NextPass);
    }
    (waits, warnings.into_vec())
}

fn without_empty_log(failure: &Failure) -> Failure {
    Failure { log: failure.log.clone().filter(|log| !log.is_empty()), ..failure.clone() }
}
