//! Asking the update handlers for their part in a disruption, at its start and at checkpoints.

use std::time::Duration;

use reeve_model::Table;
use reeve_model::event::{EventKind, PolicyAnswer};
use reeve_model::policy::{Answer, Checkpoint, Kind, Question, Reason, Stance};
use reeve_model::spec::UpdateMode;
use reeve_model::status::{DecisionSummary, HandlerState};

use super::Pass;
use super::consult::wait_asked;
use super::order::{Place, Turn, round};
use crate::state::{Deferral, Disruption, Link, Method, Slot, Step};

/// When a deferring handler is asked again, if it does not say.
const DEFAULT_DEFERRAL: Duration = Duration::from_secs(5);

/// What the handlers make of a disruption that has not begun.
pub struct Assessment {
    /// The disruption, with its method and chain.
    pub disruption: Disruption,
    /// The changed fields that no handler can apply in place.
    pub unclaimed: Vec<String>,
    pub deferral: Option<Deferral>,
    /// Why it is held, if a handler failed.
    pub failure: Option<String>,
    pub answers: Vec<PolicyAnswer>,
}

impl Pass<'_> {
    /// A disruption as it is before the handlers have had their say.
    fn outline(&mut self, slot: Slot, reason: Reason) -> Disruption {
        // A canary that is replaced by choice is succeeded by a canary.
        let is_canary = reason.is_voluntary() && !self.is_outdated(self.machine(slot));
        let head = &self.group.head;
        let others = || head.canaries().map(|_| self.count_updated().saturating_sub(is_canary.into()));
        let to =
            if reason == Reason::Update { head.revision.clone() } else { self.launch_revision(others()) };
        let name = self.random_name();
        Disruption {
            id: format!("{}-{name}", self.machine(slot).id),
            reason,
            method: if reason == Reason::ScaleIn { Method::Remove } else { Method::Replace },
            started_at: self.now.wall,
            to,
            step: Step::Chain,
            successor: None,
            allowance: self.guard.budget.unavailable,
            free: false,
            touched: false,
            provisional: false,
            chain: Vec::new(),
            unknown: Table::new(),
        }
    }

    /// Asks the handlers. If `regardless`, all are asked, and one that defers or fails takes part:
    /// so it is for a repair, and for a preview.
    pub(super) fn assess(&mut self, slot: Slot, reason: Reason, regardless: bool) -> Assessment {
        let disruption = self.outline(slot, reason);
        let snapshot = self.disruption_snapshot(slot, &disruption);
        let unclaimed = snapshot.changes.iter().map(|change| change.field.clone()).collect();
        let mut found =
            Assessment { disruption, unclaimed, deferral: None, failure: None, answers: Vec::new() };
        let forced = self.machine(slot).is_forced();
        let mut handlers = self.policies_of(Kind::Update);
        let failed_by = self.machine(slot).failed_by.as_deref().filter(|_| reason == Reason::ScaleIn);
        handlers.retain(|handler| Some(&handler.info().name) != failed_by);
        let serial = |index: usize| handlers[index].info().serial;
        let places = (0..handlers.len()).map(|index| Place { index, serial: serial(index) && !regardless });
        round(places, |index| {
            let handler = &handlers[index];
            let name = &handler.info().name;
            let link =
                |claimant| Link { policy: name.clone(), serial: serial(index), claimant, ..Link::default() };
            let question = Question::Assess { disruption: snapshot.clone(), checkpoint: Checkpoint::Start };
            let reply = match self.ask(handler, None, None, question) {
                Ok(reply) => reply,
                Err(failure) => {
                    found.answers.push(handler.answered("failed", &failure));
                    if !handler.blocks() {
                        return Turn::Done;
                    }
                    found.disruption.chain.push(link(false));
                    found.failure = Some(failure);
                    return if regardless { Turn::Done } else { Turn::Stuck };
                }
            };
            let stance = if let Answer::Assess(stance) = &reply.answer { stance } else { &Stance::Defer };
            found.answers.push(handler.answered(describe(stance), &reply.message));
            match stance {
                _ if handler.is_shadow() => {}
                Stance::Abstain => {}
                Stance::Claim(claims) => {
                    let covered = |field: &String| claims.iter().any(|claim| covers(claim, field));
                    found.unclaimed.retain(|field| !covered(field));
                    found
                        .disruption
                        .chain
                        .extend(snapshot.changes.iter().any(|it| covered(&it.field)).then(|| link(true)));
                }
                Stance::TakePart | Stance::Defer => found.disruption.chain.push(link(false)),
            }
            if *stance != Stance::Defer || handler.is_shadow() || forced {
                return Turn::Done;
            }
            let until = self.now.moment + wait_asked(&reply, DEFAULT_DEFERRAL);
            let message = format!("{name} defers: {}", reply.message);
            found.deferral.get_or_insert(Deferral { policy: name.clone(), until, message });
            Turn::Pending
        });

        let allowed = match self.group.head.spec.disruption.update_mode {
            // What keeps a machine from coming up would outlast the update, and be blamed on it.
            UpdateMode::Auto => self.machine(slot).served,
            mode => mode == UpdateMode::InPlace,
        };
        let all_claimed = !snapshot.changes.is_empty() && found.unclaimed.is_empty();
        if reason == Reason::Update && allowed && all_claimed && !self.machine(slot).dirty {
            found.disruption.method = Method::InPlace;
        } else {
            found.disruption.chain.retain(|link| !link.claimant);
        }
        found
    }

    /// Keeps an assessment for `reeve explain`.
    pub(super) fn note_assessment(&mut self, slot: Slot, answers: &[PolicyAnswer], verdict: String) {
        let machine = Some(self.machine(slot).id.clone());
        let summary = DecisionSummary {
            kind: Kind::Update,
            at: self.now.wall,
            machine,
            answers: answers.to_vec(),
            verdict,
        };
        self.group.memory.decisions.insert(Kind::Update, summary);
    }

    /// Whether a handler's "not now" still stands. If so, the status says it.
    pub(super) fn is_deferred(&mut self, slot: Slot) -> bool {
        let Some(deferral) = self.seen(slot).deferral.take() else { return false };
        if self.has_come(deferral.until) || self.machine(slot).is_forced() {
            return false;
        }
        self.wait_on(slot, &deferral.message);
        self.seen(slot).deferral = Some(deferral);
        true
    }

    pub(super) fn defer(&mut self, slot: Slot, deferral: Deferral, answers: Vec<PolicyAnswer>) {
        // One event for each handler's run of deferrals, however many machines it puts off.
        let deferring: Vec<_> =
            answers.iter().filter(|it| it.answer == "defer").map(|it| it.policy.as_str()).collect();
        if self.is_news("deferral".into(), &deferring.join(" ")) {
            self.event(EventKind::Decision, Some(slot), &deferral.message).answers = answers;
        }
        self.seen(slot).deferral = Some(Box::new(deferral));
        self.is_deferred(slot);
    }

    /// Asks the handlers of a machine's chain again, before a step that cannot be undone.
    pub(super) fn passes(&mut self, slot: Slot, checkpoint: Checkpoint) -> bool {
        if self.is_urgent(slot) || self.machine(slot).is_forced() {
            return true;
        }
        if self.is_deferred(slot) {
            return false;
        }
        let disruption = self.disruption(slot).clone();
        let snapshot = self.disruption_snapshot(slot, &disruption);
        for link in disruption.chain.iter().filter(|link| link.progress != HandlerState::Skipped) {
            let Some(handler) = self.handler(&link.policy) else { continue };
            match self.ask(
                &handler,
                Some(slot),
                None,
                Question::Assess { disruption: snapshot.clone(), checkpoint },
            ) {
                Ok(reply) if reply.answer == Answer::Assess(Stance::Defer) => {
                    let until = self.now.moment + wait_asked(&reply, DEFAULT_DEFERRAL);
                    let message = format!("{} defers at {checkpoint}: {}", link.policy, reply.message);
                    self.defer(
                        slot,
                        Deferral { policy: link.policy.clone(), until, message },
                        vec![handler.answered("defer", &reply.message)],
                    );
                    return false;
                }
                Err(failure) if handler.blocks() => {
                    self.blocked_on(slot, failure);
                    return false;
                }
                Ok(_) | Err(_) => {}
            }
        }
        true
    }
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
