//! The invariants on launches: no twin, no overshoot, and no hammering of a backend that refuses.

use std::time::Duration;

use reeve_controller::Rule;
use reeve_model::ids::BackendId;
use reeve_model::policy::Reason;
use reeve_model::ports::backend::{InstanceState, Marks};

use super::Dossier;
use super::charter::OLD_NEWS;
use crate::world::{Machine, World};

/// A group may be refused this often in [`REFUSAL_WINDOW`] for each machine that it could have.
/// With no backoff it would be refused a hundred times more.
const REFUSALS_PER_MACHINE: usize = 20;
const REFUSAL_WINDOW: Duration = Duration::from_secs(60);

impl World {
    pub(crate) fn judge_refusal(&mut self, marks: &Marks) {
        let (now, referee) = (self.now(), &mut self.referee);
        let Some(charter) = referee.charters.get_mut(&marks.group).filter(|_| referee.judging) else {
            return;
        };
        referee.refused.insert(marks.machine.clone());
        charter.refusals.retain(|at| *at + REFUSAL_WINDOW > now);
        charter.refusals.push_back(now);
        let count = charter.refusals.len();
        if count > REFUSALS_PER_MACHINE * (charter.highest + charter.surge()) as usize {
            self.breach(
                Rule::Bounds,
                format_args!("{} was refused {count} launches in a minute", marks.group),
            );
        }
    }

    /// No controller can stop a late copy of a call from making a machine that it has given up.
    pub(crate) fn judge_creation(&mut self, id: &BackendId, repeated: bool) {
        let marks = self.machine(id).and_then(Machine::marks);
        let late = repeated || marks.is_some_and(|marks| self.referee.refused.contains(&marks.machine));
        self.machine_mut(id).into_iter().for_each(|machine| machine.dossier.late = late);
    }

    /// Judges a machine that has just been set running.
    pub(crate) fn judge_launch(&mut self, id: &BackendId) {
        let Some(machine) = self.machine(id).filter(|it| self.referee.judging && !it.dossier.late) else {
            return;
        };
        let Some(Marks { group, member, .. }) = machine.marks().cloned() else { return };
        let Some(charter) = self.referee.charters.get(&group) else { return };
        // The controller cannot count these until a listing shows them.
        let peers = || {
            self.machines_of(group.as_str())
                .filter(|peer| !peer.dossier.late && !peer.dossier.forgotten && !peer.dossier.released)
        };

        let is_twin = |peer: &&Machine| {
            let runs = !matches!(peer.instance.state, InstanceState::Created | InstanceState::Ended);
            runs && peer.id != *id && member.is_some() && peer.marks().is_some_and(|it| it.member == member)
        };
        let twin = peers().find(is_twin).map(|twin| twin.id.clone());
        if let Some(twin) = twin {
            return self.breach(Rule::OneAtATime, format_args!("{id} and {twin} run as one member"));
        }

        let is_spare_successor = |peer: &Machine| {
            peer.dossier.reason == Some(Reason::ScaleIn) && !charter.has_shrunk && !charter.is_autoscaled()
        };
        // A machine that has failed, or that goes and is not replaced, takes none of the surge.
        // Nor does one that was kept after all, if this launch may have been decided before that.
        let counted = |peer: &&Machine| {
            let Dossier { condemned, has_failed, reprieved_at, .. } = peer.dossier;
            peer.is_live()
                && !condemned
                && !has_failed
                && (!peer.dossier.takes_no_surge() || is_spare_successor(peer))
                && reprieved_at.is_none_or(|at| at + OLD_NEWS < self.now())
        };
        let count = peers().filter(counted).count();
        let slow_start = peers().any(|peer| {
            peer.dossier.assessed_at.is_some() && (peer.dossier.served_at.is_none() || peer.dossier.slow)
        });
        let (ceiling, rule) = match charter.has_cause || slow_start {
            _ if charter.is_autoscaled() => (charter.highest + charter.surge(), Rule::Bounds),
            true => (charter.highest + charter.surge(), Rule::Budget),
            false => (charter.highest, Rule::UnknownReads),
        };
        if count > ceiling as usize {
            self.breach(
                rule,
                format_args!("{id} makes {count} machines in {group}, which may have {ceiling}"),
            );
        }
    }
}
