//! Passing a proposal through the self-update, lifetime or autoscale policies, in order.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::event::{EventKind, PolicyAnswer};
use reeve_model::policy::{Answer, Expiry, Fleet, Kind, Ordering, OwnMachine, Question, Scaling, Verdict};
use reeve_model::status::DecisionSummary;
use serde::Serialize;
use serde_json::{Value, json};

use super::call::{call, next_state, requested_wait};
use super::priority::{Turn, round};
use super::snapshot::fleet;
use crate::plan::notes::NoAnswer;
use crate::plan::pass::Pass;
use crate::state::ConfiguredPolicy;

/// When a pending policy is asked again, if it does not say.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);
/// How many machines a description names.
const NAMED: usize = 5;

pub trait Proposal: Clone + PartialEq + Serialize {
    const KIND: Kind;

    fn question(self, fleet: Arc<Fleet>) -> Question;

    fn verdict(answer: Answer) -> Option<Verdict<Self>>;

    /// What it comes to, in a few words. A change of these words makes an event.
    fn describe(&self) -> String;
}

/// The proposal so far, and how it came about.
struct Draft<P> {
    fleet: Arc<Fleet>,
    proposal: P,
    answers: Vec<PolicyAnswer>,
    holds: Vec<NoAnswer>,
}

/// The proposal as the policies leave it, or why they have not decided.
pub fn decide<P: Proposal>(pass: &mut Pass, proposal: P) -> Result<P, Vec<NoAnswer>> {
    let policies = pass.group.memory.policies.of_kind(P::KIND);
    if policies.is_empty() {
        return Ok(proposal);
    }
    pass.group.share_labels();
    let (fleet, at_first) = (Arc::new(fleet(pass)), proposal.describe());
    let mut draft = Draft { fleet, proposal, answers: Vec::new(), holds: Vec::new() };
    let in_order = policies.iter().map(|it| (it, it.info().serial && !it.is_shadow()));
    let decided = round(in_order, |policy| give_turn(pass, policy, &mut draft));

    let Draft { proposal, answers, holds, .. } = draft;
    let verdict = if decided { proposal.describe() } else { "held".to_owned() };
    let changes: Vec<_> =
        answers.iter().filter(|it| !it.shadow && it.answer != "keep").map(|it| &*it.answer).collect();
    if pass.update_message(P::KIND.as_str(), &changes.join(";")) && changes.iter().any(|it| *it != at_first) {
        pass.event(EventKind::Decision, None, format!("{}: {verdict}", P::KIND)).answers = answers.clone();
    }
    let summary = DecisionSummary { kind: P::KIND, at: pass.now.wall, machine: None, answers, verdict };
    pass.group.memory_mut().decisions.insert(P::KIND, summary);
    if decided { Ok(proposal) } else { Err(holds) }
}

/// Adds the guard's word to the latest decision of a kind.
pub fn amend_verdict(pass: &mut Pass, kind: Kind, remark: &str) {
    if let Some(decision) = pass.group.memory_mut().decisions.get_mut(&kind) {
        decision.verdict += &format!("; {remark}");
    }
}

fn give_turn<P: Proposal>(pass: &mut Pass, policy: &ConfiguredPolicy, draft: &mut Draft<P>) -> Turn {
    let name = &policy.info().name;
    let key = format!("{name}/{}", P::KIND);
    let state = pass.group.record.policy_state().get(&key).cloned();
    let question = draft.proposal.clone().question(draft.fleet.clone());
    let reply = match call(pass, policy, None, state.clone(), question) {
        Ok(reply) => reply,
        Err(failure) => {
            draft.answers.push(policy.answered("failed", &failure));
            draft.holds.extend(policy.blocks().then_some(failure));
            return if policy.blocks() { Turn::Stuck } else { Turn::Done };
        }
    };
    pass.group.record_mut().set_policy_state(&key, next_state(&reply, state));
    let verdict = P::verdict(reply.answer.clone()).unwrap_or(Verdict::Pending);
    if reply.wake_after.is_some() || verdict == Verdict::Pending {
        pass.wake_in(requested_wait(&reply, DEFAULT_WAIT));
    }
    let (words, differs) = match &verdict {
        Verdict::Keep => ("keep".to_owned(), false),
        Verdict::Amend(proposal) => (proposal.describe(), *proposal != draft.proposal),
        Verdict::Pending => ("pending".to_owned(), true),
    };
    let answer = policy.answered(&words, &reply.message);
    draft.answers.push(answer.clone());
    match verdict {
        _ if policy.is_shadow() => {
            let (its, actual) = match &verdict {
                Verdict::Amend(proposal) if words == draft.proposal.describe() => {
                    contrast(proposal, &draft.proposal)
                }
                _ => (words, draft.proposal.describe()),
            };
            let difference = format!("policy {name} would have answered: {its} (in place of: {actual})");
            if pass.update_message(&key, if differs { &difference } else { "" }) && differs {
                pass.event(EventKind::Shadow, None, difference).answers = vec![answer];
            }
        }
        Verdict::Keep => {}
        Verdict::Amend(proposal) => draft.proposal = proposal,
        Verdict::Pending => {
            draft.holds.push(NoAnswer::Pending(name.clone(), reply.message));
            return Turn::Pending;
        }
    }
    Turn::Done
}

/// The fields in which two proposals differ, as each has them.
fn contrast<P: Serialize>(one: &P, other: &P) -> (String, String) {
    let (one, other) = (json!(one), json!(other));
    let fields = [&one, &other].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    let differing: BTreeSet<_> = fields.filter(|field| one[*field] != other[*field]).collect();
    let describe = |own: &Value, other: &Value| {
        let field = |name: &&String| format!("{name} {}", excerpt(&own[*name], &other[*name]));
        differing.iter().map(field).collect::<Vec<_>>().join(", ")
    };
    (describe(&one, &other), describe(&other, &one))
}

/// A value in a few words. A long list is shown from where it departs from `other`.
fn excerpt(value: &Value, other: &Value) -> String {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Array(items) if !items.is_empty() => {
            let shared = items.iter().enumerate().take_while(|(at, item)| other[*at] == **item).count();
            let start = if shared < NAMED { 0 } else { shared.min(items.len() - 1) };
            let names: Vec<_> = items[start..].iter().map(word).collect();
            list(if start > 0 { "… " } else { "" }, &names).unwrap_or_default()
        }
        Value::Array(_) | Value::Null => "none".into(),
        _ => word(value),
    }
}

impl Proposal for Ordering {
    const KIND: Kind = Kind::SelfUpdate;

    fn question(self, fleet: Arc<Fleet>) -> Question {
        Question::Order { fleet, proposal: self }
    }

    fn verdict(answer: Answer) -> Option<Verdict<Self>> {
        if let Answer::Order(verdict) = answer { Some(verdict) } else { None }
    }

    fn describe(&self) -> String {
        match self.own_machine {
            OwnMachine::HandOver => "each machine takes its turn",
            OwnMachine::Wait => "the leader's machine waits",
            OwnMachine::Exempt => "the leader's machine is exempt",
        }
        .to_owned()
    }
}

impl Proposal for Expiry {
    const KIND: Kind = Kind::Lifetime;

    fn question(self, fleet: Arc<Fleet>) -> Question {
        Question::Expire { fleet, proposal: self }
    }

    fn verdict(answer: Answer) -> Option<Verdict<Self>> {
        if let Answer::Expire(verdict) = answer { Some(verdict) } else { None }
    }

    fn describe(&self) -> String {
        list("rotate ", &self.rotate).unwrap_or_else(|| "rotate none".to_owned())
    }
}

impl Proposal for Scaling {
    const KIND: Kind = Kind::Autoscale;

    fn question(self, fleet: Arc<Fleet>) -> Question {
        Question::Scale { fleet, proposal: self }
    }

    fn verdict(answer: Answer) -> Option<Verdict<Self>> {
        if let Answer::Scale(verdict) = answer { Some(verdict) } else { None }
    }

    fn describe(&self) -> String {
        let actions = [
            list("activate ", &self.activate),
            list("park ", &self.park),
            list("terminate ", &self.terminate),
        ];
        let target = format!("target {}", self.target);
        [target].into_iter().chain(actions.into_iter().flatten()).collect::<Vec<_>>().join(", ")
    }
}

fn list(prefix: &str, names: &[impl Borrow<str>]) -> Option<String> {
    let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
    (!names.is_empty()).then(|| format!("{prefix}{}{more}", names[..names.len().min(NAMED)].join(" ")))
}
