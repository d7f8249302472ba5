//! Passing a proposal through the self-update, lifetime or autoscale policies, in order.

use std::sync::Arc;
use std::time::Duration;

use reeve_model::event::{EventKind, PolicyAnswer};
use reeve_model::ids::MachineId;
use reeve_model::policy::{Answer, Expiry, Fleet, Kind, Ordering, OwnMachine, Question, Scaling, Verdict};
use reeve_model::status::DecisionSummary;

use super::Pass;
use super::consult::{next_state, wait_asked};
use super::order::{Place, Turn, round};
use crate::state::Applied;

/// When a pending policy is asked again, if it does not say.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);
/// How many machines a description names.
const NAMED: usize = 5;

pub trait Proposal: Clone + PartialEq {
    const KIND: Kind;

    fn question(self, fleet: Arc<Fleet>) -> Question;

    fn verdict(answer: Answer) -> Option<Verdict<Self>>;

    /// What it comes to, in a few words. A change of these words makes an event.
    fn describe(&self) -> String;
}

/// The proposal so far, and how it came about.
struct Deliberation<P> {
    fleet: Arc<Fleet>,
    proposal: P,
    answers: Vec<PolicyAnswer>,
    holds: Vec<String>,
    failed: bool,
}

/// Why there is no decision.
pub struct Held {
    pub reasons: Vec<String>,
    /// A policy failed, rather than chose to wait.
    pub failed: bool,
}

impl Pass<'_> {
    pub(super) fn decide<P: Proposal>(&mut self, proposal: P) -> Result<P, Held> {
        let policies = self.policies_of(P::KIND);
        if policies.is_empty() {
            return Ok(proposal);
        }
        let (fleet, at_first) = (Arc::new(self.fleet()), proposal.describe());
        let mut so_far =
            Deliberation { fleet, proposal, answers: Vec::new(), holds: Vec::new(), failed: false };
        let places = policies
            .iter()
            .enumerate()
            .map(|(index, it)| Place { index, serial: it.info().serial && !it.is_shadow() });
        let decided = round(places, |index| self.hear(&policies[index], &mut so_far));

        let Deliberation { proposal, answers, holds, failed, .. } = so_far;
        let verdict = if decided { proposal.describe() } else { "held".to_owned() };
        let gist: Vec<_> =
            answers.iter().filter(|it| !it.shadow && it.answer != "keep").map(|it| &*it.answer).collect();
        let noteworthy = gist.iter().any(|answer| *answer != at_first);
        if self.is_news(P::KIND.to_string(), &gist.join(";")) && noteworthy {
            self.event(EventKind::Decision, None, format!("{}: {verdict}", P::KIND)).answers =
                answers.clone();
        }
        let summary = DecisionSummary { kind: P::KIND, at: self.now.wall, machine: None, answers, verdict };
        self.group.memory.decisions.insert(P::KIND, summary);
        if decided { Ok(proposal) } else { Err(Held { reasons: holds, failed }) }
    }

    /// Adds the guard's word to the latest decision of a kind.
    pub(super) fn overrule(&mut self, kind: Kind, remark: &str) {
        if let Some(decision) = self.group.memory.decisions.get_mut(&kind) {
            decision.verdict += &format!("; {remark}");
        }
    }

    fn hear<P: Proposal>(&mut self, applied: &Applied, so_far: &mut Deliberation<P>) -> Turn {
        let name = &applied.info().name;
        let key = format!("{name}/{}", P::KIND);
        let state = self.group.head.policy_state.get(&key).cloned();
        let question = so_far.proposal.clone().question(so_far.fleet.clone());
        let reply = match self.ask(applied, None, state.clone(), question) {
            Ok(reply) => reply,
            Err(failure) => {
                so_far.answers.push(applied.answered("failed", &failure));
                if !applied.blocks() {
                    return Turn::Done;
                }
                so_far.failed = true;
                so_far.holds.push(failure);
                return Turn::Stuck;
            }
        };
        match next_state(&reply, state) {
            Some(state) => self.group.head.policy_state.insert(key.clone(), state),
            None => self.group.head.policy_state.remove(&key),
        };
        let verdict = P::verdict(reply.answer.clone()).unwrap_or(Verdict::Pending);
        if reply.wake_after.is_some() || verdict == Verdict::Pending {
            self.wake_in(wait_asked(&reply, DEFAULT_WAIT));
        }
        let (words, differs) = match &verdict {
            Verdict::Keep => ("keep".to_owned(), false),
            Verdict::Amend(proposal) => (proposal.describe(), *proposal != so_far.proposal),
            Verdict::Pending => ("pending".to_owned(), true),
        };
        let answer = applied.answered(&words, &reply.message);
        so_far.answers.push(answer.clone());
        match verdict {
            _ if applied.is_shadow() => {
                let difference = format!(
                    "policy {name} would have answered: {words} (in place of: {})",
                    so_far.proposal.describe()
                );
                if self.is_news(key, if differs { &difference } else { "" }) && differs {
                    self.event(EventKind::Shadow, None, difference).answers = vec![answer];
                }
            }
            Verdict::Keep => {}
            Verdict::Amend(proposal) => so_far.proposal = proposal,
            Verdict::Pending => {
                so_far.holds.push(format!("policy {name} is pending: {}", reply.message));
                return Turn::Pending;
            }
        }
        Turn::Done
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
        list("rotate", &self.rotate).unwrap_or_else(|| "rotate none".to_owned())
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
        let actions =
            [list("activate", &self.activate), list("park", &self.park), list("terminate", &self.terminate)];
        let target = format!("target {}", self.target);
        [target].into_iter().chain(actions.into_iter().flatten()).collect::<Vec<_>>().join(", ")
    }
}

fn list(verb: &str, machines: &[MachineId]) -> Option<String> {
    let named: Vec<_> = machines.iter().take(NAMED).map(MachineId::as_str).collect();
    let more =
        if machines.len() > NAMED { format!(" and {} more", machines.len() - NAMED) } else { String::new() };
    (!machines.is_empty()).then(|| format!("{verb} {}{more}", named.join(" ")))
}
