//! Asking the update handlers for their part in a disruption that has not begun.

use std::time::Duration;

use reeve_model::event::PolicyAnswer;
use reeve_model::policy::{Answer, Checkpoint, Kind, Question, Reason, Stance};
use reeve_model::spec::UpdateMode;
use reeve_model::status::DecisionSummary;

use super::candidates::Candidate;
use super::retag::is_tag;
use crate::guard::Budget;
use crate::plan::notes::NoAnswer;
use crate::plan::pass::Pass;
use crate::plan::policies::{self, Turn};
use crate::state::{Deferral, Disruption, Link, Machine, Method, Slot};

/// When a deferring handler is asked again, if it does not say.
pub const DEFAULT_DEFERRAL: Duration = Duration::from_secs(5);

pub struct Assessment {
    /// With its method and its chain.
    pub draft: Disruption,
    /// Only its tags change, and no handler claims them.
    pub only_retags: bool,
    pub deferral: Option<Deferral>,
    /// Why it is held, if a handler failed.
    pub failure: Option<NoAnswer>,
    /// Why the group's `update_mode` rules it out, if it does.
    pub forbidden: Option<String>,
    pub answers: Vec<PolicyAnswer>,
}

fn draft(pass: &mut Pass, Candidate { slot, reason }: Candidate) -> Disruption {
    let name = pass.random_name();
    let (group, machine) = (&pass.group, &pass.group[slot]);
    // A canary that is replaced by choice is succeeded by a canary.
    let is_canary = reason.is_voluntary() && !group.is_outdated(machine);
    let others = || group.record.canaries().map(|_| group.count_updated().saturating_sub(is_canary.into()));
    let to = if reason == Reason::Update {
        group.record.revision().clone()
    } else {
        group.launch_revision(others())
    };
    Disruption::draft(
        format!("{}-{name}", machine.id()),
        reason,
        pass.now.wall,
        to,
        Budget::of(group).unavailable,
    )
}

/// If `asks_all`, a handler that defers or fails keeps no other from being asked, and takes part:
/// so it is for a repair, and for a preview.
pub fn assess(pass: &mut Pass, candidate: Candidate, asks_all: bool) -> Assessment {
    let (Candidate { slot, reason }, draft) = (candidate, draft(pass, candidate));
    let snapshot = policies::disruption_snapshot(&pass.group, slot, &draft);
    let mut unclaimed: Vec<_> = snapshot.changes.iter().map(|change| change.field.clone()).collect();
    let (mut chain, mut answers, mut deferral, mut failure) = (Vec::new(), Vec::new(), None, None);
    let failed_by = pass.group[slot].failed_by().filter(|_| reason == Reason::ScaleIn);
    let mut handlers = pass.group.memory.policies.of_kind(Kind::Update);
    handlers.retain(|handler| Some(&handler.info().name) != failed_by);
    policies::round(handlers.iter().map(|it| (it, it.info().serial && !asks_all)), |handler| {
        let name = &handler.info().name;
        let link = |claimant| Link::new(name.clone(), handler.info().serial, claimant);
        let question = Question::Assess { disruption: snapshot.clone(), checkpoint: Checkpoint::Start };
        let reply = match policies::call(pass, handler, None, None, question) {
            Ok(reply) => reply,
            Err(no_answer) => {
                answers.push(handler.answered("failed", &no_answer));
                if handler.blocks() {
                    chain.push(link(false));
                    failure = Some(no_answer);
                }
                return if handler.blocks() && !asks_all { Turn::Stuck } else { Turn::Done };
            }
        };
        let stance = if let Answer::Assess(stance) = &reply.answer { stance } else { &Stance::Defer };
        answers.push(handler.answered(describe(stance), &reply.message));
        match stance {
            _ if handler.is_shadow() => return Turn::Done,
            Stance::Abstain => {}
            Stance::Claim(claims) => {
                let is_covered = |field: &String| claims.iter().any(|claim| covers(claim, field));
                unclaimed.retain(|field| !is_covered(field));
                chain.extend(snapshot.changes.iter().any(|it| is_covered(&it.field)).then(|| link(true)));
            }
            Stance::TakePart | Stance::Defer => chain.push(link(false)),
        }
        if *stance != Stance::Defer || pass.group[slot].is_forced() {
            return Turn::Done;
        }
        let until = pass.now.moment + policies::requested_wait(&reply, DEFAULT_DEFERRAL);
        deferral.get_or_insert(Deferral {
            policy: name.clone(),
            until,
            checkpoint: None,
            message: reply.message,
        });
        Turn::Pending
    });

    let (machine, mode) = (&pass.group[slot], pass.group.record.spec().disruption.update_mode);
    unclaimed.retain(|field| !is_tag(&pass.group, field));
    let has_claimant = chain.iter().any(Link::claimant);
    // What keeps a machine from coming up would outlast a handler's update, and be blamed on it.
    let is_allowed =
        mode == UpdateMode::InPlace || (mode == UpdateMode::Auto && (machine.served() || !has_claimant));
    let all_claimed = !snapshot.changes.is_empty() && unclaimed.is_empty();
    let in_place = reason == Reason::Update && is_allowed && all_claimed && !machine.dirty();
    let is_forbidden = reason == Reason::Update && mode == UpdateMode::InPlace && !in_place;
    let only_retags = in_place && !has_claimant;
    chain.retain(|link| !only_retags && (in_place || !link.claimant()));
    let draft = if in_place { draft.with_method(Method::InPlace) } else { draft }.with_chain(chain.into());
    Assessment {
        draft,
        only_retags,
        deferral,
        failure,
        forbidden: is_forbidden.then(|| not_in_place(machine, &unclaimed)),
        answers,
    }
}

fn not_in_place(machine: &Machine, unclaimed: &[String]) -> String {
    let id = machine.id();
    let why = match unclaimed.is_empty() || machine.dirty() {
        true => {
            format!("the spec of {id} is not known: replace it with `reeve machine replace --force {id}`")
        }
        false => format!("no handler claims {} for {id}", unclaimed.join(", ")),
    };
    format!("update_mode is \"in-place\", but {why}")
}

/// Keeps an assessment for `reeve explain`.
pub fn record_assessment(pass: &mut Pass, slot: Slot, answers: &[PolicyAnswer], verdict: String) {
    let (kind, machine) = (Kind::Update, Some(pass.group[slot].id().clone()));
    let summary = DecisionSummary { kind, at: pass.now.wall, machine, answers: answers.to_vec(), verdict };
    pass.group.memory_mut().decisions.insert(kind, summary);
}

/// A claim on a table covers every field in it.
fn covers(claim: &str, field: &str) -> bool {
    field.strip_prefix(claim).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn describe(stance: &Stance) -> String {
    match stance {
        Stance::Abstain => "abstain".into(),
        Stance::TakePart => "take part".into(),
        Stance::Claim(fields) => format!("claim {}", fields.join(", ")).chars().take(200).collect(),
        Stance::Defer => "defer".into(),
    }
}
