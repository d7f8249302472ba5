//! Passing a proposal through the self-update, lifetime or autoscale policies, in order.
//!
//! Autoscale policies of one priority are peers, and their names decide nothing. All are shown the same
//! proposal, and their amendments are merged. Those that kept it are then shown the result, since they
//! may object to that.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::event::{EventKind, PolicyAnswer};
use reeve_model::ids::PolicyName;
use reeve_model::policy::{Answer, Expiry, Fleet, Kind, Ordering, OwnMachine, Question, Scaling, Verdict};
use reeve_model::status::DecisionSummary;
use serde::Serialize;
use serde_json::{Value, json};

use super::call::{call, next_state, requested_wait};
use super::merge::merge;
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
    /// How the amendments of peers become one, for a kind that has peers.
    const MERGE: Option<Merge<Self>> = None;

    fn question(self, fleet: Arc<Fleet>) -> Question;

    fn verdict(answer: Answer) -> Option<Verdict<Self>>;

    /// What it comes to, in a few words. A change of these words makes an event.
    fn describe(&self) -> String;

    /// The same, without what it says only to later policies.
    fn for_host(self) -> Self {
        self
    }
}

type Merge<P> = fn(&P, &[P]) -> P;

/// One step of a decision.
#[derive(Clone, Copy)]
enum Step<'a> {
    Ask(&'a ConfiguredPolicy),
    /// Asks a peer again, if it kept another proposal than the present one.
    AskAgain(&'a ConfiguredPolicy),
    /// Makes the amendments since the last such step the proposal.
    Adopt,
    /// The same, but the proposal stands for the peers that made it, and counts as an amendment.
    AdoptObjections,
}

/// The steps for these policies, each with whether it is serial. One in shadow comes after its peers.
fn steps(policies: &[Arc<ConfiguredPolicy>], has_peers: bool) -> Vec<(Step<'_>, bool)> {
    let mut steps = Vec::new();
    for tier in policies.chunk_by(|one, next| has_peers && one.info().priority == next.info().priority) {
        let peers = tier.iter().filter(|it| !it.is_shadow());
        steps.extend(peers.clone().map(|it| (Step::Ask(it), it.info().serial)));
        steps.push((Step::Adopt, false));
        if peers.clone().count() > 1 {
            steps.extend(peers.map(|it| (Step::AskAgain(it), false)));
            steps.push((Step::AdoptObjections, false));
        }
        steps.extend(tier.iter().filter(|it| it.is_shadow()).map(|it| (Step::Ask(it), false)));
    }
    steps
}

/// The proposal so far, and how it came about.
struct Draft<P> {
    fleet: Arc<Fleet>,
    proposal: P,
    amendments: Vec<P>,
    /// The peers that have kept a proposal which has not been changed since.
    keepers: Vec<PolicyName>,
    answers: Vec<PolicyAnswer>,
    holds: Vec<NoAnswer>,
}

impl<P: Proposal> Draft<P> {
    fn take(&mut self, pass: &mut Pass, step: Step) -> Turn {
        match step {
            Step::Ask(policy) => return give_turn(pass, policy, self),
            Step::AskAgain(policy) => {
                let name = &policy.info().name;
                let has_kept = |it: &PolicyAnswer| it.policy == *name && it.answer == "keep";
                if !self.keepers.contains(name) && self.answers.extract_if(.., |it| has_kept(it)).count() > 0
                {
                    return give_turn(pass, policy, self);
                }
            }
            Step::Adopt => self.adopt(),
            Step::AdoptObjections => {
                self.amendments.push(self.proposal.clone());
                self.adopt();
            }
        }
        Turn::Done
    }

    fn adopt(&mut self) {
        let mut amendments = std::mem::take(&mut self.amendments);
        let merged =
            P::MERGE.filter(|_| amendments.len() > 1).map(|merge| merge(&self.proposal, &amendments));
        if let Some(proposal) = merged.or(amendments.pop()).filter(|it| *it != self.proposal) {
            (self.proposal, self.keepers) = (proposal, Vec::new());
        }
    }
}

/// The proposal as the policies leave it, or why they have not decided.
pub fn decide<P: Proposal>(pass: &mut Pass, proposal: P) -> Result<P, Vec<NoAnswer>> {
    let policies = pass.group.memory.policies.of_kind(P::KIND);
    if policies.is_empty() {
        return Ok(proposal);
    }
    pass.group.share_labels();
    let (fleet, at_first) = (Arc::new(fleet(pass)), proposal.describe());
    let (amendments, keepers, answers, holds) = Default::default();
    let mut draft = Draft { fleet, proposal, amendments, keepers, answers, holds };
    let decided = round(steps(&policies, P::MERGE.is_some()), |step| draft.take(pass, step));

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
    let words = match &verdict {
        Verdict::Keep => "keep".to_owned(),
        Verdict::Amend(proposal) => proposal.describe(),
        Verdict::Pending => "pending".to_owned(),
    };
    let answer = policy.answered(&words, &reply.message);
    draft.answers.push(answer.clone());
    match verdict {
        _ if policy.is_shadow() => {
            let (is_pending, actual) = (verdict == Verdict::Pending, draft.proposal.clone().for_host());
            let amended =
                if let Verdict::Amend(proposal) = verdict { Some(proposal.for_host()) } else { None };
            let differs = amended.as_ref().map_or(is_pending, |it| *it != actual);
            let (its, actual) = match &amended {
                Some(proposal) if words == actual.describe() => contrast(proposal, &actual),
                _ => (words, actual.describe()),
            };
            let difference = format!("policy {name} would have answered: {its} (in place of: {actual})");
            if pass.update_message(&key, if differs { &difference } else { "" }) && differs {
                pass.event(EventKind::Shadow, None, difference).answers = vec![answer];
            }
        }
        Verdict::Keep => draft.keepers.push(name.clone()),
        Verdict::Amend(proposal) => draft.amendments.push(proposal),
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
    const MERGE: Option<Merge<Self>> = Some(merge);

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
            list("close ", &self.close),
            list("terminate ", &self.terminate),
        ];
        let target = format!("target {}", self.target);
        [target].into_iter().chain(actions.into_iter().flatten()).collect::<Vec<_>>().join(", ")
    }

    fn for_host(self) -> Self {
        Self { at_least: 0, ..self }
    }
}

fn list(prefix: &str, names: &[impl Borrow<str>]) -> Option<String> {
    let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
    (!names.is_empty()).then(|| format!("{prefix}{}{more}", names[..names.len().min(NAMED)].join(" ")))
}
