//! Calling one policy: its settings, the guard's check of its answer, and backing off a failure.

use std::sync::Arc;
use std::time::Duration;

use reeve_model::event::{EventKind, PolicyAnswer};
use reeve_model::ids::{MachineId, PolicyName};
use reeve_model::policy::{
    Answer, Call, Decision, FailureKind, Kind, MAX_POLICY_STATE, OnFailure, PolicyFailure, PolicyInfo,
    PolicyMode, PolicySet, Progress, Question, Reply, Scope, Verdict,
};
use reeve_model::spec::GroupSpec;
use reeve_model::template::overlay;
use serde_json::Value;

use super::{Pass, Surroundings};
use crate::guard::Rule;
use crate::state::{Applied, Roster, Slot};

/// A policy cannot ask to be woken sooner than this.
pub const SHORTEST_WAIT: Duration = Duration::from_millis(20);

/// The policies that apply to a group, in order, each with its settings.
pub fn applicable(set: &PolicySet, spec: &GroupSpec) -> Vec<Arc<Applied>> {
    let apply = |policy: &Arc<dyn reeve_model::policy::Policy>| {
        let (info, named) = (policy.info(), spec.policies.get(&policy.info().name));
        let mut settings = info.settings.clone();
        named.iter().for_each(|named| overlay(&mut settings, &named.settings));
        let applies = named.map_or(info.scope == Scope::All, |named| named.enabled);
        applies.then(|| Arc::new(Applied { policy: policy.clone(), settings }))
    };
    set.in_order().iter().filter_map(apply).collect()
}

/// Why the group's disruptions are held, if a policy that may have a say in them is not in force.
pub fn hold(world: &Surroundings, spec: &GroupSpec) -> Option<String> {
    let mut named = spec.policies.iter().filter(|_| world.without != Some(Rule::Consent));
    world.hold.clone().or_else(|| {
        let (name, _) = named.find(|(name, used)| used.enabled && world.policies.get(name).is_none())?;
        Some(format!(
            "disruptions are held: the group's file names policy {name}, which is not loaded: put it back, \
             or apply the file without [policies.{name}]"
        ))
    })
}

impl Applied {
    pub fn info(&self) -> &PolicyInfo {
        self.policy.info()
    }

    pub fn is_shadow(&self) -> bool {
        self.info().mode == PolicyMode::Shadow
    }

    /// Whether a failure of it holds the decision.
    pub fn blocks(&self) -> bool {
        self.info().on_failure == OnFailure::Block && !self.is_shadow()
    }

    pub fn answered(&self, answer: impl Into<String>, message: &str) -> PolicyAnswer {
        let PolicyInfo { name, digest, .. } = self.info();
        let (policy, digest, shadow) = (name.clone(), digest.clone(), self.is_shadow());
        PolicyAnswer { policy, digest, answer: answer.into(), message: message.to_owned(), shadow }
    }
}

/// How long a reply asks to be left alone, or `default`.
pub fn wait_asked(reply: &Reply, default: Duration) -> Duration {
    reply.wake_after.unwrap_or(default).clamp(SHORTEST_WAIT, reeve_model::time::MAX_DURATION)
}

/// The state to store after a reply.
pub fn next_state(reply: &Reply, before: Option<Value>) -> Option<Value> {
    reply.state.clone().or(before).filter(|state| !state.is_null())
}

impl Pass<'_> {
    pub(super) fn refresh_roster(&mut self) {
        let set = &self.world.policies;
        if self.group.memory.roster.as_ref().is_some_and(|roster| Arc::ptr_eq(&roster.set, set)) {
            return;
        }
        self.group.memory.roster = Some(Roster {
            set: set.clone(),
            policies: applicable(set, &self.group.head.spec),
            validated: Default::default(),
            backoffs: Default::default(),
            errors: Default::default(),
        });
        self.group.memory.decisions.clear();
        // Whoever deferred may have changed its mind, or be gone.
        self.group.machines.iter_mut().for_each(|(_, machine)| machine.seen.deferral = None);
    }

    pub(super) fn roster(&mut self) -> &mut Roster {
        self.refresh_roster();
        self.group.memory.roster.as_mut().expect("it was just made")
    }

    pub(super) fn policies_of(&mut self, kind: Kind) -> Vec<Arc<Applied>> {
        self.roster()
            .policies
            .iter()
            .filter(|applied| applied.info().kinds.contains(&kind))
            .cloned()
            .collect()
    }

    /// The handler of this name, if it is in force for the group.
    pub(super) fn handler(&mut self, name: &PolicyName) -> Option<Arc<Applied>> {
        self.policies_of(Kind::Update).into_iter().find(|it| it.info().name == *name && !it.is_shadow())
    }

    /// Calls a policy, unless it is backing off. `slot` is the machine whose chain it is in.
    /// An error is a sentence that names the policy.
    pub(super) fn ask(
        &mut self,
        applied: &Applied,
        slot: Option<Slot>,
        state: Option<Value>,
        question: Question,
    ) -> Result<Reply, String> {
        let name = &applied.info().name;
        let (key, function) = ((name.clone(), question.kind(), slot), (name.clone(), function_of(&question)));
        let mut calls = self.roster().backoffs.remove(&key).unwrap_or_default();
        if self.may_call(&calls) {
            let failure = match self.call(applied, slot, state, question) {
                Ok(reply) => {
                    self.roster().errors.remove(&function);
                    return Ok(reply);
                }
                Err(failure) => failure.to_string(),
            };
            if calls.trouble.is_none() {
                let outcome = if applied.blocks() { "the decision is held" } else { "going on without it" };
                self.event(EventKind::Policy, slot, format!("policy {name} failed, {outcome}: {failure}"));
            }
            calls.failed(failure, self.now.moment);
        }
        let trouble = calls.trouble.clone().expect("only a failure leads here");
        self.wake_at(trouble.retry_at);
        self.roster().backoffs.insert(key, calls);
        self.roster().errors.insert(function, trouble.message.clone());
        Err(format!("policy {name} failed: {}", trouble.message))
    }

    fn call(
        &mut self,
        applied: &Applied,
        slot: Option<Slot>,
        state: Option<Value>,
        question: Question,
    ) -> Result<Reply, PolicyFailure> {
        let info = applied.info();
        if !self.roster().validated.contains(&info.name) {
            applied.policy.validate(&applied.settings)?;
            if let Some(signal) =
                info.signals.iter().find(|it| !self.group.head.spec.signals.contains_key(*it))
            {
                let message =
                    format!("it needs the signal {signal}: add [signals.{signal}] to the group file");
                return Err(PolicyFailure::new(FailureKind::InvalidSettings, message));
            }
            self.roster().validated.insert(info.name.clone());
        }
        let call = Call {
            now: self.now.wall,
            seed: self.random.u32(..),
            settings: applied.settings.clone(),
            state,
            group: self.summary(),
            signals: self.signals(),
            question,
        };
        let called = applied.policy.call(&call);
        let result = called.result.clone();
        let (policy, digest, shadow) = (info.name.clone(), info.digest.clone(), applied.is_shadow());
        self.plan.decisions.push(Decision { policy, digest, shadow, call, called });
        let reply = result?;
        if let Err(reason) = self.vet(applied, slot, &reply) {
            self.refuse(slot, format!("the answer of policy {}: {reason}", info.name));
            return Err(PolicyFailure::new(FailureKind::InvalidAnswer, reason));
        }
        Ok(reply)
    }

    /// The guard's check of an answer as a whole: it names only this group's machines, asks only
    /// for what is granted, and fits in the store.
    fn vet(&self, applied: &Applied, slot: Option<Slot>, reply: &Reply) -> Result<(), String> {
        if reply.state.as_ref().is_some_and(|state| state.to_string().len() > MAX_POLICY_STATE) {
            return Err(format!("its state is larger than {MAX_POLICY_STATE} bytes"));
        }
        let named: Vec<&[MachineId]> = match (&reply.answer, slot) {
            (Answer::Handle(Progress::Pending(effects)), Some(slot)) => {
                return self.vet_effects(applied, slot, effects, reply);
            }
            (Answer::Order(Verdict::Amend(ordering)), _) => vec![&ordering.queue],
            (Answer::Expire(Verdict::Amend(expiry)), _) => vec![&expiry.rotate, &expiry.overdue],
            (Answer::Scale(Verdict::Amend(scaling)), _) => {
                vec![&scaling.activate, &scaling.park, &scaling.terminate]
            }
            _ => Vec::new(),
        };
        match named.into_iter().flatten().find(|id| self.group.machines.slot_of(id.as_str()).is_none()) {
            Some(id) => {
                let id = &id.as_str()[..id.as_str().floor_char_boundary(100)];
                Err(format!("it names {id:?}, which is not a machine of group {}", self.group.head.spec.name))
            }
            None => Ok(()),
        }
    }
}

fn function_of(question: &Question) -> &'static str {
    match question {
        Question::Assess { .. } => "assess",
        Question::Handle { .. } => "handle",
        Question::Order { .. } => "order",
        Question::Expire { .. } => "expire",
        Question::Scale { .. } => "scale",
    }
}
