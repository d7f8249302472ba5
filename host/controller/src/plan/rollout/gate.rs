//! Asking the rollout policies about the canaries. One abort undoes the rollout, and it is promoted
//! when all agree.

use std::time::Duration;

use reeve_model::event::{EventKind, PolicyAnswer};
use reeve_model::policy::{Answer, Judgement, Kind, Question, RolloutSnapshot, Sampling};
use reeve_model::spec::GroupSpec;
use reeve_model::status::{DecisionSummary, Failure};

use super::halt::{failure, halt};
use super::revision::{undo, undo_revision};
use crate::plan::notes::{NoAnswer, Wait};
use crate::plan::pass::Pass;
use crate::plan::policies::{self, Turn};
use crate::state::{ConfiguredPolicy, Editor, Entry};

/// When a policy that holds is asked again, if it does not say.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);

/// What the policies have said so far.
#[derive(Default)]
struct Votes {
    answers: Vec<PolicyAnswer>,
    promotes: bool,
    abort: Option<Failure>,
}

/// Says whether it has undone the rollout.
pub fn judge_canaries(pass: &mut Pass) -> bool {
    let gates = pass.group.memory.policies.of_kind(Kind::Rollout);
    if gates.is_empty() && pass.missing_policy.is_none() {
        return false;
    }
    let Some(rollout) = snapshot(&pass.group) else {
        // What a policy has learned is about canaries that are gone.
        gates.iter().for_each(|gate| pass.group.record_mut().set_policy_state(&state_key(gate), None));
        return false;
    };
    // Where all machines are canaries, nothing else keeps the rollout from completing.
    let names_missing = pass.group.record.spec().policies.keys().any(|name| pass.lacks_policy(name));
    pass.notes.is_gated = names_missing || gates.iter().any(|gate| !gate.is_shadow());
    pass.notes.at_canary |= pass.notes.is_gated;
    let are_ready =
        rollout.canaries.iter().filter_map(|id| pass.group.machines.find(id)).all(Entry::is_in_service);
    if !are_ready || pass.group.record.paused() || pass.missing_policy.is_some() {
        return false;
    }

    let mut votes = Votes::default();
    let in_order = gates.iter().map(|gate| (gate, gate.info().serial && !gate.is_shadow()));
    let all_agree = policies::round(in_order, |gate| give_turn(pass, gate, &rollout, &mut votes));
    let Votes { answers, promotes, abort } = votes;
    let (revision, previous) = (pass.group.record.revision().clone(), undo_revision(&pass.group));
    let is_undone = abort.is_some() && previous.is_some();
    let verdict = if let Some(failure) = abort {
        pass.event(EventKind::Decision, None, format!("revision {revision} is aborted")).answers =
            answers.clone();
        halt(pass, failure.clone());
        if let Some(previous) = previous {
            undo(pass, previous);
            pass.group.record_mut().record_undone(failure);
        }
        "aborted"
    } else if all_agree && promotes {
        pass.event(EventKind::Decision, None, format!("revision {revision} is promoted")).answers =
            answers.clone();
        pass.group.record_mut().promote();
        "promoted"
    } else {
        "held"
    };
    if verdict != "held" {
        (pass.notes.is_gated, pass.notes.at_canary) = (false, false);
    }
    let summary = DecisionSummary {
        kind: Kind::Rollout,
        at: pass.now.wall,
        machine: None,
        answers,
        verdict: verdict.into(),
    };
    pass.group.memory_mut().decisions.insert(Kind::Rollout, summary);
    is_undone
}

/// What a policy has learned does not hold for other signals or settings.
pub fn restart_gates(pass: &mut Pass, before: &GroupSpec) {
    for gate in pass.group.memory.policies.of_kind(Kind::Rollout) {
        let (spec, name) = (pass.group.record.spec(), &gate.info().name);
        if spec.signals != before.signals || spec.policies.get(name) != before.policies.get(name) {
            pass.group.record_mut().set_policy_state(&state_key(&gate), None);
        }
    }
}

/// `None` unless a rollout is at its canaries, and all of those are verified.
fn snapshot(group: &Editor) -> Option<RolloutSnapshot> {
    let record = &group.record;
    let count = record.canaries().filter(|_| record.halt().is_none())?.min(record.target()).max(1);
    let canaries = || group.machines.values().filter(|it| it.is_staying() && !group.is_outdated(it));
    let signals = record.spec().signals.iter();
    let sampling =
        signals.map(|(name, it)| (name.clone(), Sampling { interval: it.interval, window: it.window() }));
    (canaries().count() >= count as usize && canaries().all(|it| it.verified())).then_some(())?;
    Some(RolloutSnapshot {
        previous_revision: record.fallback()?.clone(),
        started_at: record.history().last()?.applied_at,
        canaries: canaries().map(|it| it.id().clone()).collect(),
        sampling: sampling.collect(),
    })
}

fn state_key(gate: &ConfiguredPolicy) -> String {
    format!("{}/{}", gate.info().name, Kind::Rollout)
}

fn give_turn(pass: &mut Pass, gate: &ConfiguredPolicy, rollout: &RolloutSnapshot, votes: &mut Votes) -> Turn {
    let (name, key) = (&gate.info().name, state_key(gate));
    let state = pass.group.record.policy_state().get(&key).cloned();
    let reply =
        match policies::call(pass, gate, None, state.clone(), Question::Judge { rollout: rollout.clone() }) {
            Ok(reply) => reply,
            Err(failure) => {
                votes.answers.push(gate.answered("failed", &failure));
                if !gate.blocks() {
                    return Turn::Done;
                }
                pass.notes.wait(Wait::Policy(failure));
                return Turn::Pending;
            }
        };
    pass.group.record_mut().set_policy_state(&key, policies::next_state(&reply, state));
    let judgement = if let Answer::Judge(judgement) = reply.answer { judgement } else { Judgement::Hold };
    let answer = gate.answered(judgement.as_str(), &reply.message);
    votes.answers.push(answer.clone());
    if judgement == Judgement::Hold {
        pass.wake_in(policies::requested_wait(&reply, DEFAULT_WAIT));
    }
    match judgement {
        _ if gate.is_shadow() => {
            let message = format!("policy {name} would have answered: {judgement}");
            if pass.update_message(&key, &format!("{message} {}", rollout.started_at.0)) {
                pass.event(EventKind::Shadow, None, message).answers = vec![answer];
            }
            Turn::Done
        }
        Judgement::Promote => {
            votes.promotes = true;
            Turn::Done
        }
        Judgement::Hold => {
            pass.notes.wait(Wait::Policy(NoAnswer::Holds(name.clone(), reply.message)));
            Turn::Pending
        }
        Judgement::Abort => {
            votes.abort = Some(failure(pass, None, format!("policy {name} aborted it: {}", reply.message)));
            Turn::Stuck
        }
    }
}
