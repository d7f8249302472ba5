//! The invariants on launches: no twin, no overshoot, and no hammering of a backend that refuses.

use std::time::Duration;

use reeve_controller::Rule;
use reeve_model::ids::BackendId;
use reeve_model::policy::Reason;
use reeve_model::ports::backend::{InstanceState, Marks};

use super::MachineFacts;
use super::desired::MAX_STALENESS;
use crate::world::{Machine, World};

/// A group may be refused this often in [`REFUSAL_WINDOW`] for each machine that it could have.
/// With no backoff it would be refused a hundred times more.
const REFUSALS_PER_MACHINE: usize = 20;
const REFUSAL_WINDOW: Duration = Duration::from_secs(60);

impl World {
    pub(crate) fn judge_refusal(&mut self, marks: &Marks) {
        let (now, referee) = (self.now(), &mut self.referee);
        let Some(desired) = referee.desired.get_mut(&marks.group).filter(|_| referee.judging) else {
            return;
        };
        referee.refused.insert(marks.machine.clone());
        desired.refusals.retain(|at| *at + REFUSAL_WINDOW > now);
        desired.refusals.push_back(now);
        let count = desired.refusals.len();
        if count > REFUSALS_PER_MACHINE * (desired.highest + desired.surge()) as usize {
            self.violate_rule(
                Rule::Bounds,
                format_args!("{} was refused {count} launches in a minute", marks.group),
            );
        }
    }

    /// No controller can stop a late copy of a call from making a machine that it has given up.
    pub(crate) fn judge_creation(&mut self, id: &BackendId, repeated: bool) {
        let marks = self.machine(id).and_then(Machine::marks);
        let late = repeated || marks.is_some_and(|marks| self.referee.refused.contains(&marks.machine));
        self.machine_mut(id).into_iter().for_each(|machine| machine.facts.late = late);
    }

    /// Judges a machine that has just been set running.
    pub(crate) fn judge_launch(&mut self, id: &BackendId) {
        let Some(machine) = self.machine(id).filter(|it| self.referee.judging && !it.facts.late) else {
            return;
        };
        let Some(Marks { group, member, .. }) = machine.marks().cloned() else { return };
        let Some(desired) = self.referee.desired.get(&group) else { return };
        // The controller cannot count these until a listing shows them.
        let peers = || {
            self.machines_of(group.as_str())
                .filter(|peer| !peer.facts.late && !peer.facts.forgotten && !peer.facts.released)
        };

        let is_twin = |peer: &&Machine| {
            let runs = !matches!(peer.instance.state, InstanceState::Created | InstanceState::Ended);
            runs && peer.id != *id && member.is_some() && peer.marks().is_some_and(|it| it.member == member)
        };
        let twin = peers().find(is_twin).map(|twin| twin.id.clone());
        if let Some(twin) = twin {
            return self.violate_rule(Rule::OneAtATime, format_args!("{id} and {twin} run as one member"));
        }

        let is_spare_successor = |peer: &Machine| {
            peer.facts.reason == Some(Reason::ScaleIn) && !desired.has_shrunk && !desired.is_autoscaled()
        };
        // A machine that has failed, or that goes and is not replaced, takes none of the surge.
        // Nor does one that was kept after all, if this launch may have been decided before that.
        let counted = |peer: &&Machine| {
            let MachineFacts { terminate_sent, has_failed, cancelled_at, .. } = peer.facts;
            peer.is_live()
                && !terminate_sent
                && !has_failed
                && (!peer.facts.takes_no_surge() || is_spare_successor(peer))
                && cancelled_at.is_none_or(|at| at + MAX_STALENESS < self.now())
        };
        let count = peers().filter(counted).count();
        let slow_start = peers().any(|peer| {
            peer.facts.assessed_at.is_some() && (peer.facts.served_at.is_none() || peer.facts.slow)
        });
        let (ceiling, rule) = match desired.has_cause || slow_start {
            _ if desired.is_autoscaled() => (desired.highest + desired.surge(), Rule::Bounds),
            true => (desired.highest + desired.surge(), Rule::Budget),
            false => (desired.highest, Rule::UnknownReads),
        };
        if count > ceiling as usize {
            self.violate_rule(
                rule,
                format_args!("{id} makes {count} machines in {group}, which may have {ceiling}"),
            );
        }
    }
}
