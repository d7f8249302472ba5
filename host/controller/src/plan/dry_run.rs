//! What would be done, by the real policies' answers, without doing it: for groups that are only
//! observed, and for `reeve plan`.

use reeve_model::event::EventKind;
use reeve_model::status::{PlanAction, PlanStep};

use super::capacity;
use super::disrupt::{self, Candidate, Obstacle, Queue};
use super::notes::{Wait, count_machines};
use super::pass::Pass;
use super::policies::Proposal;
use crate::state::{Disruption, Entry, Method};

/// How many machines' handlers are asked in each pass over a group that is observed.
const OBSERVED_STEPS: usize = 10;

/// Says what Reeve would do to a group that it only observes.
pub fn announce(pass: &mut Pass) {
    let mut intentions = Vec::new();
    if let Some(scaling) = capacity::propose_scaling(pass) {
        let acts = scaling.target != pass.group.record.target()
            || !scaling.park.is_empty()
            || !scaling.close.is_empty()
            || !scaling.activate.is_empty();
        intentions.extend(acts.then(|| format!("would scale: {}", scaling.describe())));
    }
    let missing = count_missing(pass);
    intentions.extend((missing > 0).then(|| format!("would launch {}", count_machines(missing))));
    for PlanStep { machine, reason, action, .. } in list_steps(pass, OBSERVED_STEPS) {
        let verb = match action {
            PlanAction::Replace => "replace",
            PlanAction::InPlace => "update in place",
            PlanAction::Remove => "remove",
            PlanAction::Leave => continue,
        };
        intentions.push(format!("would {verb} {machine} ({reason})"));
    }
    let all = intentions.join("; ");
    if pass.update_message("observed", &all) && !all.is_empty() {
        pass.event(EventKind::Observed, None, all);
    }
    intentions.into_iter().for_each(|intention| pass.notes.wait(Wait::DryRun(intention)));
}

pub fn count_missing(pass: &Pass) -> u32 {
    match pass.group.record.spec().members.is_empty() {
        true => pass.group.record.target().saturating_sub(pass.group.counts().staying),
        false => capacity::vacancies(&pass.group, pass.guard).len() as u32,
    }
}

/// The disruptions under way, and those of the first `limit` candidates.
pub fn list_steps(pass: &mut Pass, limit: usize) -> Vec<PlanStep> {
    let under_way = |slot| step(&pass.group[slot], pass.group.disruption(slot), Some("under way".into()));
    let mut steps: Vec<_> = pass.group.disrupted().into_iter().map(under_way).collect();
    let mut candidates = disrupt::unhealthy(&pass.group);
    let Queue { ordering, candidates: queue, held_back } = disrupt::queue(pass).unwrap_or_default();
    candidates.extend(queue);
    if candidates.len() > limit {
        pass.notes.wait(Wait::NotPreviewed(candidates.len() - limit));
    }
    for candidate @ Candidate { slot, reason } in candidates.into_iter().take(limit) {
        let assessment = disrupt::assess(pass, candidate, true);
        let machine = &pass.group[slot];
        let why_left = match disrupt::obstacle(pass, candidate, &ordering, false) {
            Some(Obstacle::Refused(refusal)) => Some(refusal.to_string()),
            Some(Obstacle::Exempt) => Some("the leader runs on it, and it is exempt".to_owned()),
            // These only put it off.
            Some(Obstacle::Held(_) | Obstacle::Canary | Obstacle::GoesLast) | None => assessment.forbidden,
        };
        let note = (assessment.failure.map(|failure| failure.to_string()))
            .or(assessment.deferral.filter(|_| reason.is_voluntary()).map(|deferral| deferral.to_string()))
            .or(machine.observed.own.then(|| "the leader runs on it, and hands over first".to_owned()));
        let step = step(machine, &assessment.draft, note);
        steps.push(match why_left {
            Some(_) => PlanStep { action: PlanAction::Leave, handlers: Vec::new(), note: why_left, ..step },
            None => step,
        });
    }
    steps.extend(held_back.into_iter().take(limit).map(|Candidate { slot, reason }| PlanStep {
        machine: pass.group[slot].id().clone(),
        member: pass.group[slot].member().cloned(),
        reason,
        action: PlanAction::Leave,
        handlers: Vec::new(),
        note: Some("a self-update policy holds it back".into()),
    }));
    steps
}

fn step(machine: &Entry, disruption: &Disruption, note: Option<String>) -> PlanStep {
    PlanStep {
        machine: machine.id().clone(),
        member: machine.member().cloned(),
        reason: disruption.reason(),
        action: match disruption.method() {
            Method::Replace => PlanAction::Replace,
            Method::InPlace => PlanAction::InPlace,
            Method::Remove => PlanAction::Remove,
        },
        handlers: disruption.chain().iter().map(|link| link.policy().clone()).collect(),
        note,
    }
}
