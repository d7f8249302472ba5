//! Running the effects of a handler's answer, one after another.
//!
//! The effects are stored with the answer, and their results are not. So each runs at least once:
//! a new leader runs them again, under the same keys.

use reeve_model::effect::{Effect, EffectResult, MAX_EFFECTS, Outcome, Request};
use reeve_model::ids::PolicyName;
use reeve_model::policy::{Checkpoint, Parking, Reply};
use reeve_model::ports::backend::RESERVED_PREFIX;
use reeve_model::time::format_duration;
use serde_json::json;

use super::{EffectOrder, Pass, Work};
use crate::state::{Applied, Slot, Turn};

/// The most that the handlers of one machine may have stored, as JSON: state, effects and labels.
/// It keeps a page of machines within the size of a record.
const MAX_STORED: usize = 20 * 1024;

impl Pass<'_> {
    pub(super) fn vet_effects(
        &self,
        handler: &Applied,
        slot: Slot,
        effects: &[Effect],
        reply: &Reply,
    ) -> Result<(), String> {
        if effects.len() > MAX_EFFECTS {
            return Err(format!("it asks for more than {MAX_EFFECTS} effects at once"));
        }
        let machine = self.machine(slot);
        let others: Vec<_> =
            self.disruption(slot).chain.iter().filter(|link| link.policy != handler.info().name).collect();
        if json!([effects, reply.state, others, machine.labels]).to_string().len() > MAX_STORED {
            return Err(format!(
                "the state and effects of this machine's handlers exceed {MAX_STORED} bytes"
            ));
        }
        let values = self.values(machine);
        for effect in effects {
            handler.info().allow.check(&effect.request, &values)?;
            let Request::Label { set, remove } = &effect.request else { continue };
            let parks = |key: &str| matches!(&self.group.head.parking, Some(Parking::Label { key: own, .. }) if own == key);
            if let Some(key) =
                set.keys().chain(remove).find(|key| key.starts_with(RESERVED_PREFIX) || parks(key))
            {
                return Err(format!("the label {key:?} is Reeve's own"));
            }
        }
        Ok(())
    }

    /// Moves a handler's effects on, and says whether all have ended.
    pub(super) fn run_effects(&mut self, slot: Slot, index: usize, handler: &Applied) -> bool {
        let name = &handler.info().name;
        loop {
            let results = &self.turn(slot, name).results;
            let (next, failed) = (
                results.len(),
                matches!(results.last(), Some(EffectResult { outcome: Outcome::Error(_), .. })),
            );
            let Some(effect) = self.link(slot, index).effects.get(next).cloned() else { return true };
            let outcome = match failed {
                true => Some(Outcome::Error("skipped, because an effect before it failed".into())),
                false => self.run_effect(slot, index, handler, &effect),
            };
            let Some(outcome) = outcome else { return false };
            self.push_result(slot, name, &effect, outcome);
        }
    }

    /// Begins an effect or looks in on it. Returns its outcome if it has one now.
    fn run_effect(
        &mut self,
        slot: Slot,
        index: usize,
        handler: &Applied,
        effect: &Effect,
    ) -> Option<Outcome> {
        let (info, now) = (handler.info(), self.now.moment);
        let began = self.turn(slot, &info.name).began;
        let drains = effect.request == Request::Drain {};
        if began.is_none() && drains {
            if !self.passes(slot, Checkpoint::Drain) || !self.may_take_out(slot) {
                return None;
            }
            self.edit_disruption(slot, |disruption| disruption.free = false);
        }
        self.turn(slot, &info.name).began.get_or_insert(now);
        let ended = match &effect.request {
            Request::Exec(_) | Request::Http(_) if began.is_some() => return None,
            Request::Exec(_) | Request::Http(_) => {
                let values = self.values(self.machine(slot));
                // The grant may have been withdrawn since the effect was stored.
                if let Err(reason) = info.allow.check(&effect.request, &values) {
                    return Some(Outcome::Error(reason));
                }
                let (policy, key, grants) =
                    (info.name.clone(), self.effect_key(slot, index), info.allow.clone());
                let (effect, base_dir) = (effect.clone(), self.base_dir());
                self.work(slot, Work::Effect(EffectOrder { policy, key, effect, values, grants, base_dir }));
                return None;
            }
            Request::Label { set, remove } => {
                self.edit(slot, |machine| {
                    machine.labels.retain(|key, _| !remove.contains(key));
                    machine.labels.extend(set.clone());
                });
                self.has_written_labels(slot)
            }
            Request::Cordon {} => {
                self.cordon(slot);
                self.has_settled(slot)
            }
            Request::Drain {} => {
                self.drain(slot);
                self.has_drained(slot)
            }
        };
        if ended {
            return Some(Outcome::Output(json!({})));
        }
        let timed_out = self.has_come(began.unwrap_or(now) + effect.timeout());
        timed_out
            .then(|| Outcome::Error(format!("it did not end within {}", format_duration(effect.timeout()))))
    }

    pub(super) fn take_effect_result(
        &mut self,
        slot: Slot,
        policy: &PolicyName,
        key: &str,
        outcome: Outcome,
    ) {
        let machine = self.machine(slot);
        let (Some(disruption), Some(turn)) = (&machine.disruption, machine.seen.turns.get(policy)) else {
            return;
        };
        let Some(index) = disruption.chain.iter().position(|link| link.policy == *policy) else { return };
        let effect = disruption.chain[index].effects.get(turn.results.len()).cloned();
        if let Some(effect) = effect.filter(|_| self.effect_key(slot, index) == key) {
            self.push_result(slot, policy, &effect, outcome);
        }
    }

    /// The idempotency key of a handler's next effect.
    fn effect_key(&self, slot: Slot, index: usize) -> String {
        let link = self.link(slot, index);
        let next = self.machine(slot).seen.turns.get(&link.policy).map_or(0, |turn| turn.results.len());
        format!("{}-{}-{}-{next}", self.disruption(slot).id, link.policy, link.round)
    }

    fn push_result(&mut self, slot: Slot, policy: &PolicyName, effect: &Effect, outcome: Outcome) {
        let turn = self.turn(slot, policy);
        turn.results.push(EffectResult { kind: effect.request.kind().to_owned(), outcome });
        turn.began = None;
    }

    fn turn(&mut self, slot: Slot, policy: &PolicyName) -> &mut Turn {
        self.seen(slot).turns.entry(policy.clone()).or_default()
    }
}
