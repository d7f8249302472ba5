//! Having the guard record a disruption, and announcing it. Every reason comes this way.

use reeve_model::event::EventKind;

use super::assess::{Assessment, record_assessment};
use super::handlers::DEFERRAL_SUBJECT;
use crate::guard::{self, Evidence};
use crate::plan::notes::MachineWait;
use crate::plan::pass::Pass;
use crate::plan::{cancel, capacity, swarm};
use crate::state::{Method, Slot, Step};

/// Says whether the disruption has begun. It has not if its successor cannot be launched yet.
pub fn begin(
    pass: &mut Pass,
    slot: Slot,
    assessment: Assessment,
    surges: bool,
    evidence: Option<&Evidence>,
) -> bool {
    let Assessment { draft, answers, .. } = assessment;
    let (reason, method) = (draft.reason(), draft.method());
    let vacancy = pass.group[slot].vacancy_when_due(reason);
    let successor = surges
        .then(|| capacity::prepare_successor(pass, slot, draft.to().clone(), vacancy.clone()))
        .flatten();
    let what = match (&successor, method) {
        (None, _) if surges => return false,
        (Some(successor), _) => format!("to be replaced by {}", successor.id()),
        (None, Method::Replace) => "to be replaced".to_owned(),
        (None, Method::InPlace) => "to be updated in place".to_owned(),
        (None, Method::Remove) => "to be removed".to_owned(),
    };
    if let Err(refusal) =
        guard::begin_disruption(&mut pass.group, pass.guard, slot, draft, successor, evidence)
    {
        pass.wait_on(slot, MachineWait::DueButRefused(reason, refusal));
        return false;
    }
    // That of an arrival, which begins again if the machine stays.
    cancel::stop_chain(pass, slot);
    match pass.group.disruption(slot).step() {
        Step::Closing => swarm::cordon(&mut pass.group, slot),
        Step::Chain if method == Method::Replace => {
            capacity::want_type_of(&mut pass.group, slot);
            pass.group.record_mut().add_vacancy(vacancy);
        }
        Step::Chain | Step::Surge => {}
    }

    let verdict = format!("{what} ({reason})");
    record_assessment(pass, slot, &answers, verdict.clone());
    for answer in answers.iter().filter(|answer| answer.shadow && answer.answer != "abstain") {
        let message = format!("policy {} would have answered: {}", answer.policy, answer.answer);
        pass.event(EventKind::Shadow, Some(slot), message).answers = vec![answer.clone()];
    }
    let event = pass.event(EventKind::Disruption, Some(slot), verdict);
    (event.reason, event.answers) = (Some(reason), answers);
    pass.update_message(DEFERRAL_SUBJECT, "");
    true
}
