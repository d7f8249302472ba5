//! Running the effects of a handler's answer, one after another.
//!
//! The effects are stored with the answer, and their results are not. So each runs at least once:
//! a new leader runs them again, under the same keys.

use reeve_model::effect::{Effect, EffectResult, Outcome, Request};
use reeve_model::ids::PolicyName;
use reeve_model::time::format_duration;
use serde_json::json;

use super::owner::{Owner, link};
use crate::plan::io::{EffectCall, Work};
use crate::plan::pass::Pass;
use crate::plan::swarm;
use crate::state::{ConfiguredPolicy, Editor, EffectProgress, Entry, Slot};

/// Moves a handler's effects on, and says whether all have ended.
pub fn run_effects(
    pass: &mut Pass,
    owner: &dyn Owner,
    slot: Slot,
    index: usize,
    handler: &ConfiguredPolicy,
) -> bool {
    let name = &handler.info().name;
    loop {
        let results = &progress(&mut pass.group, slot, name).results;
        let (next, failed) =
            (results.len(), results.last().is_some_and(|it| matches!(it.outcome, Outcome::Error(_))));
        let Some(effect) = link(&pass.group, slot, index).effects().get(next).cloned() else { return true };
        let outcome = match failed {
            true => Some(Outcome::Error("skipped, because an effect before it failed".into())),
            false => run_effect(pass, owner, slot, handler, &effect),
        };
        let Some(outcome) = outcome else { return false };
        push_result(&mut pass.group, slot, name, &effect, outcome);
    }
}

/// Begins an effect or looks in on it. Returns its outcome if it has one now.
fn run_effect(
    pass: &mut Pass,
    owner: &dyn Owner,
    slot: Slot,
    handler: &ConfiguredPolicy,
    effect: &Effect,
) -> Option<Outcome> {
    let info = handler.info();
    let has_begun = progress(&mut pass.group, slot, &info.name).began.is_some();
    if matches!(effect.request, Request::Drain {}) && !owner.drain(pass, slot, has_begun) {
        return None;
    }
    let began = *progress(&mut pass.group, slot, &info.name).began.get_or_insert(pass.now.moment);
    let ended = match &effect.request {
        Request::Exec(_) | Request::Http(_) if has_begun => return None,
        Request::Exec(_) | Request::Http(_) => {
            let values = pass.values(slot);
            // The grant may have been withdrawn since the effect was stored.
            if let Err(reason) = info.allow.check(&effect.request, &values) {
                return Some(Outcome::Error(reason));
            }
            let (key, effect) = next_effect(&pass.group[slot], &info.name)?;
            let (policy, grants, base_dir) = (info.name.clone(), info.allow.clone(), pass.base_dir());
            // An arrival that outlived its leader could finish after the next leader's departure.
            let ends_with_host = pass.group[slot].disruption().is_none();
            let call = EffectCall { policy, key, effect, values, grants, base_dir, ends_with_host };
            pass.start(slot, Work::Effect(call));
            return None;
        }
        Request::Label { set, remove } => {
            pass.group.edit(slot, |machine| machine.relabel(set, remove));
            swarm::has_written_labels(&pass.group, &pass.group[slot])
        }
        Request::Cordon {} => {
            swarm::cordon(&mut pass.group, slot);
            swarm::poll_settled(pass, slot)
        }
        Request::Drain {} => swarm::poll_drained(pass, slot),
    };
    if ended {
        return Some(Outcome::Output(json!({})));
    }
    let timed_out = pass.poll_timer(began + effect.timeout());
    timed_out.then(|| Outcome::Error(format!("it did not end within {}", format_duration(effect.timeout()))))
}

pub fn take_effect_result(group: &mut Editor, slot: Slot, policy: &PolicyName, key: &str, outcome: Outcome) {
    if let Some((_, effect)) = next_effect(&group[slot], policy).filter(|(expected, _)| expected == key) {
        push_result(group, slot, policy, &effect, outcome);
    }
}

/// The first of a handler's effects that has no result, with its idempotency key.
fn next_effect(machine: &Entry, policy: &PolicyName) -> Option<(String, Effect)> {
    let (id, chain) = machine.chain()?;
    let (link, next) = (&chain[chain.position(policy)?], machine.observed.effects.get(policy)?.results.len());
    Some((format!("{id}-{policy}-{}-{next}", link.round()), link.effects().get(next)?.clone()))
}

fn push_result(group: &mut Editor, slot: Slot, policy: &PolicyName, effect: &Effect, outcome: Outcome) {
    let progress = progress(group, slot, policy);
    progress.results.push(EffectResult { kind: effect.request.kind().to_owned(), outcome });
    progress.began = None;
}

fn progress<'a>(group: &'a mut Editor, slot: Slot, policy: &PolicyName) -> &'a mut EffectProgress {
    group.observed_mut(slot).effects.entry(policy.clone()).or_default()
}
