//! Calling one policy: its settings, the guard's check of its answer, and backing off a failure.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::policy::{Call, Decision, FailureKind, Kind, PolicyFailure, Question, Reply};
use reeve_model::time::MAX_DURATION;
use serde_json::Value;

use super::snapshot::{group_summary, signals};
use crate::guard;
use crate::plan::notes::NoAnswer;
use crate::plan::pass::Pass;
use crate::state::{ConfiguredPolicy, Slot};

/// A policy cannot ask to be woken sooner than this.
pub const SHORTEST_WAIT: Duration = Duration::from_millis(20);

/// How long a reply asks to be left alone, or `default`.
pub fn requested_wait(reply: &Reply, default: Duration) -> Duration {
    reply.wake_after.unwrap_or(default).clamp(SHORTEST_WAIT, MAX_DURATION)
}

/// The state to store after a reply.
pub fn next_state(reply: &Reply, before: Option<Value>) -> Option<Value> {
    reply.state.clone().or(before).filter(|state| !state.is_null())
}

/// Calls a policy, unless it is backing off. `slot` is the machine whose chain it is in.
pub fn call(
    pass: &mut Pass,
    policy: &ConfiguredPolicy,
    slot: Option<Slot>,
    state: Option<Value>,
    question: Question,
) -> Result<Reply, NoAnswer> {
    let name = &policy.info().name;
    let (key, function) = ((name.clone(), question.kind(), slot), (name.clone(), function_name(&question)));
    let mut retry = pass.group.memory_mut().policies.backoffs.remove(&key).unwrap_or_default();
    if pass.poll_retry(&retry) {
        let failure = match call_now(pass, policy, slot, state, question) {
            Ok(reply) => {
                pass.group.memory_mut().policies.errors.remove(&function);
                return Ok(reply);
            }
            Err(failure) => failure.to_string(),
        };
        if retry.error.is_none() {
            let outcome = if policy.blocks() { "the decision is held" } else { "going on without it" };
            pass.event(EventKind::Policy, slot, format!("policy {name} failed, {outcome}: {failure}"));
        }
        retry.failed(failure, pass.now.moment);
    }
    let error = retry.error.clone().expect("only a failure leads here");
    pass.wake_at(error.retry_at);
    let policies = &mut pass.group.memory_mut().policies;
    policies.backoffs.insert(key, retry);
    policies.errors.insert(function, error.message.clone());
    Err(NoAnswer::Failed(name.clone(), error.message))
}

fn call_now(
    pass: &mut Pass,
    policy: &ConfiguredPolicy,
    slot: Option<Slot>,
    state: Option<Value>,
    question: Question,
) -> Result<Reply, PolicyFailure> {
    let info = policy.info();
    if !pass.group.memory.policies.validated.contains(&info.name) {
        policy.policy.validate(&policy.settings)?;
        if let Some(signal) =
            info.signals.iter().find(|it| !pass.group.record.spec().signals.contains_key(*it))
        {
            return Err(PolicyFailure::missing_signal(signal));
        }
        pass.group.memory_mut().policies.validated.insert(info.name.clone());
    }
    let call = Call {
        now: pass.now.wall,
        seed: pass.random.u32(..),
        settings: policy.settings.clone(),
        state,
        group: group_summary(&pass.group),
        signals: signals(&pass.group),
        question,
    };
    let called = match call.question.kind() {
        Kind::Update | Kind::Lifecycle => pass.time_handler(|| policy.policy.call(&call)),
        _ => policy.policy.call(&call),
    };
    let result = called.result.clone();
    let (name, digest, shadow) = (info.name.clone(), info.digest.clone(), policy.is_shadow());
    pass.out.decisions.push(Decision { policy: name, digest, shadow, call, called });
    let reply = result?;
    let subject = slot.map(|slot| (&*pass.group[slot], pass.values(slot)));
    if let Err(reason) = guard::check_answer(&pass.group, info, subject, &reply) {
        pass.record_refusal(slot, format!("the answer of policy {}: {reason}", info.name));
        return Err(PolicyFailure::new(FailureKind::InvalidAnswer, reason));
    }
    Ok(reply)
}

fn function_name(question: &Question) -> &'static str {
    match question {
        Question::Assess { .. } => "assess",
        Question::Handle { .. } => "handle",
        Question::Order { .. } => "order",
        Question::Expire { .. } => "expire",
        Question::Scale { .. } => "scale",
        Question::Lifecycle { .. } => "lifecycle",
        Question::Judge { .. } => "judge",
    }
}
