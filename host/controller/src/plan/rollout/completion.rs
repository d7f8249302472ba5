//! How far the group is from what it should be, and the end of a rollout.

use reeve_model::event::EventKind;
use reeve_model::policy::Reason;

use super::halt::hold;
use crate::plan::capacity;
use crate::plan::pass::Pass;
use crate::state::{Counts, Entry};

/// How the group stands at the end of a pass.
#[derive(Default)]
pub struct Progress {
    /// The two ways in which it can be unfinished.
    pub updating: bool,
    pub scaling: bool,
    pub updated: u32,
    pub overdue: u32,
    /// Live machines that are not in service.
    pub out_of_service: u32,
    pub missing: u32,
}

impl Progress {
    pub fn has_converged(&self) -> bool {
        !self.updating && !self.scaling
    }
}

/// Completes the rollout if the group has converged, and drops what is no longer needed.
pub fn conclude(pass: &mut Pass) -> Progress {
    if has_needless_backoffs(pass) {
        pass.group.record_mut().end_backoffs();
    }
    let (progress, revision) = (progress(pass), pass.group.record.revision().clone());
    if progress.has_converged() && pass.group.record.halt().is_none() {
        let is_stable = pass.group.machines.values().any(|it| *it.revision() == revision);
        if pass.group.record_mut().complete_rollout(is_stable) {
            pass.event(EventKind::Completed, None, format!("steady at revision {revision}"));
        }
    }
    pass.group.prune_revisions();
    pass.group.share_labels();
    if pass.group.memory.secrets.as_ref().is_none_or(|(of, _)| *of != revision) {
        pass.group.memory_mut().secrets = Some((revision, pass.group.secret_names().into()));
    }
    progress
}

/// Whether launches have failed, and nothing is left to launch. A refused successor leaves its
/// group whole, so only the end of a pass knows, when the machines that are due have been found.
fn has_needless_backoffs(pass: &Pass) -> bool {
    let (group, Counts { proving, failing, disrupted, staying, .. }) = (&pass.group, *pass.group.counts());
    let is_whole = proving + failing + disrupted == 0 && staying >= group.record.target();
    let wants_successor = |machine: &Entry| {
        let reason = machine.observed.due.or(machine.observed.overdue.then_some(Reason::Expired));
        reason.is_some_and(|reason| reason != Reason::ScaleIn && hold(pass, machine, reason).is_none())
    };
    !group.record.backoffs().is_empty()
        && is_whole
        && group.memory.listed
        && !group.machines.values().any(wants_successor)
}

fn progress(pass: &Pass) -> Progress {
    let (group, record, memory) = (&pass.group, &pass.group.record, &pass.group.memory);
    let (mut progress, mut staying) =
        (Progress { updated: group.count_quiet(), ..Progress::default() }, group.counts().staying);
    for (slot, machine) in group.eventful() {
        let (is_live, is_exempt) = (machine.is_live(), pass.notes.exempt == Some(slot));
        let reason = machine.reason().or(machine.observed.due.filter(|_| !is_exempt));
        let asked_for =
            is_live && (group.needs_update(machine) || machine.requested().is_some()) && !is_exempt;
        staying -=
            u32::from(is_exempt && machine.observed.due == Some(Reason::ScaleIn) && machine.is_staying());
        progress.updating |= reason.map_or(asked_for, |reason| reason != Reason::ScaleIn);
        progress.updating |= is_live && !machine.stale_tags().is_empty();
        progress.scaling |= reason.is_some() || !is_live;
        progress.updated += u32::from(is_live && !group.is_outdated(machine));
        progress.overdue += u32::from(is_live && machine.observed.overdue);
        progress.out_of_service += u32::from(is_live && !machine.is_in_service());
    }
    progress.missing =
        record.target().saturating_sub(staying).max(capacity::vacancies(group, pass.guard).len() as u32);
    progress.scaling |= staying != record.target() || progress.missing + progress.out_of_service > 0;
    progress.scaling |= record.destroying() || !memory.listed || record.sweep().is_some();
    progress.scaling |= !memory.unrecorded.is_empty() || !memory.elsewhere.is_empty();
    progress.updating |= pass.notes.is_gated;
    // Until the last machine is verified, the rollout is not over.
    progress.updating |= progress.scaling && record.fallback().is_some() && record.halt().is_none();
    progress
}
