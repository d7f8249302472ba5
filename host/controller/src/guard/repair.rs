//! The rule `earned-repair`: whether a machine may be repaired now.
//!
//! When the database is down, every machine fails its check, and so does every new one. So a machine
//! that has worked is given up only on evidence that a new one does better, or as the one place in
//! which to look for that evidence. The simulation's `outages` scripts show each case.

use std::collections::BTreeSet;
use std::time::Duration;

use reeve_model::policy::Reason;
use reeve_model::ports::swarm::Voter;
use reeve_model::time::Moment;

use super::budget::{Budget, goes_one_at_a_time, may_surge_for_repair};
use super::protection::check_protection;
use super::refusal::{Refusal, require};
use super::rules::{Guard, Rule};
use crate::state::{Editor, Entry, Slot};

/// How a repair may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// The machine stays until its successor is verified.
    Surge,
    TerminateFirst,
    /// The group does not need another in its place.
    Remove,
}

/// What the rest of a group shows about the cause of a failure. It takes a walk over the group, so
/// it is gathered once for all of a pass's repairs.
pub struct Evidence {
    /// When the newest machine in service was launched, if this leader saw that.
    newest: Option<Moment>,
    /// The same, among those that have been in service for longer than a probe can lag.
    newest_lasting: Option<Moment>,
    changes_at: Option<Moment>,
    /// One machine fails, and the others have been well all the while.
    alone: bool,
    /// A machine that takes up the surge is failing too, so nothing puts off its end.
    room_is_coming: bool,
    /// How many repairs may be waiting for another, which must therefore not wait for them.
    stalled: u32,
    /// Handlers have begun on the leader's own machine. Stalled or not, the next leader will end it.
    own_is_given_up: bool,
    extra_members: BTreeSet<Slot>,
}

impl Evidence {
    pub fn gather(group: &Editor, stalled: u32) -> Self {
        let (machines, now, lag) = (&group.machines, group.now().moment, probe_lag(group));
        let new =
            || machines.values().filter(|it| it.is_live() && it.is_in_service() && it.observed.launched);
        let lasts_at = |machine: &Entry| machine.observed.readiness_since + lag;
        Self {
            newest: new().map(|it| it.observed.known_since).max(),
            newest_lasting: new().filter(|it| lasts_at(it) <= now).map(|it| it.observed.known_since).max(),
            changes_at: new().map(lasts_at).filter(|moment| *moment > now).min(),
            alone: fails_alone(group),
            room_is_coming: machines
                .values()
                .any(|it| it.is_live() && !it.is_staying() && !it.observed.is_ready()),
            stalled,
            own_is_given_up: machines.values().any(|it| {
                let has_begun = it.disruption().is_some_and(|disruption| disruption.touched());
                it.observed.own && has_begun && it.reason() == Some(Reason::Unhealthy) && !it.is_in_service()
            }),
            extra_members: group.extra_members().into_iter().collect(),
        }
    }

    /// When it will show more, if nothing else changes.
    pub fn changes_at(&self) -> Option<Moment> {
        self.changes_at
    }

    /// Whether a machine that was launched after this one began to fail is in service.
    fn suggests_fault(&self, machine: &Entry) -> bool {
        self.newest > Some(machine.observed.readiness_since)
    }

    fn shows_fault(&self, machine: &Entry) -> bool {
        self.newest_lasting > Some(machine.observed.readiness_since)
            || (self.alone && self.suggests_fault(machine))
    }
}

/// How long a machine whose check would pass again may still be seen to fail it.
fn probe_lag(group: &Editor) -> Duration {
    let health = group.health(group.record.revision());
    health.interval + health.timeout.min(health.unhealthy_after)
}

fn fails_alone(group: &Editor) -> bool {
    let live = || group.machines.values().filter(|machine| machine.is_live());
    let failing = live().find(|machine| machine.observed.unhealthy).filter(|_| group.counts().failing == 1);
    failing.is_some_and(|failing| {
        let began = failing.observed.readiness_since;
        let is_older =
            |it: &&Entry| it.verified() && it.id() != failing.id() && it.observed.known_since <= began;
        let mut others = live().filter(is_older).peekable();
        others.peek().is_some()
            && others.all(|it| it.observed.is_ready() && it.observed.readiness_since <= began)
    })
}

/// Whether a machine has only just recovered from what began with this one's failure, so that this
/// one may be well again too. See `a_failed_handler_is_not_passed_over_as_an_outage_ends`.
pub fn may_be_recovering(group: &Editor, slot: Slot) -> bool {
    let (began, now) = (group[slot].observed.readiness_since, group.now().moment);
    group.machines.values().any(|it| {
        let since = it.observed.readiness_since;
        it.is_in_service()
            && it.observed.proving_since < began
            && began < since
            && now.since(since) < probe_lag(group)
    })
}

/// The best way that the machine's place in the group allows.
fn best_repair(group: &Editor, evidence: &Evidence, slot: Slot) -> Repair {
    let (spec, nodes) = (group.record.spec(), group.nodes());
    let is_surplus = spec.members.is_empty() && group.counts().staying > group.record.target();
    // A successor to a manager could not be promoted while the dead one has a vote.
    let is_dead_manager = spec.is_managers()
        && nodes.reading.is_some()
        && nodes.of(&group[slot]).is_none_or(|node| node.voter != Some(Voter::Reachable));
    match () {
        () if is_surplus || evidence.extra_members.contains(&slot) => Repair::Remove,
        () if is_dead_manager || Budget::of(group).surge == 0 => Repair::TerminateFirst,
        () => Repair::Surge,
    }
}

/// Whether the repair of an unhealthy machine may begin, and how.
pub fn check_repair(
    group: &Editor,
    guard: Guard,
    evidence: &Evidence,
    slot: Slot,
) -> Result<Repair, Refusal> {
    let (machine, counts, target) = (&group[slot], group.counts(), group.record.target());
    let (best, forced) = (best_repair(group, evidence, slot), machine.is_forced());
    let at_once = if best == Repair::Remove { best } else { Repair::TerminateFirst };
    let repairs = counts.repairs.saturating_sub(evidence.stalled);
    // A repair is over when the machine that it led to has proved itself, or has failed too.
    let (busy, widespread) = (repairs > 0 || counts.proving > 0, counts.is_mostly_failing());

    require(machine.needs_repair(), Refusal::NoCause)?;
    check_protection(guard, machine)?;
    require(forced || !group.record.restored(), Refusal::Restored)?;
    // The backend's own word needs no evidence.
    if machine.interrupted() {
        return Ok(at_once);
    }
    if goes_one_at_a_time(group, guard) && (repairs > 0 || counts.leaving > 0 || (busy && !forced)) {
        return Err(if evidence.alone || counts.failing == 1 {
            Refusal::OneAtATime
        } else {
            Refusal::Unearned
        });
    }
    if forced {
        return Ok(at_once);
    }
    require(!(busy && widespread && guard.enforces(Rule::Budget)), Refusal::Unearned)?;
    if !machine.has_been_verified() {
        return Ok(at_once);
    }
    if best == Repair::Surge && may_surge_for_repair(group, guard) {
        return Ok(Repair::Surge);
    }
    let undecided = evidence.suggests_fault(machine) && !evidence.shows_fault(machine);
    let is_trying_another = busy
        || evidence.own_is_given_up
        || counts.untried > 0
        || counts.present > counts.live
        || counts.occupying < target;
    let earned = match best {
        // No machine could take an extra member's name, so none has to prove anything.
        Repair::Remove => !undecided && (counts.tried > target || evidence.extra_members.contains(&slot)),
        _ if evidence.shows_fault(machine) && !widespread => true,
        Repair::Surge if evidence.room_is_coming => false,
        _ => !undecided && !is_trying_another,
    };
    require(earned || !guard.enforces(Rule::EarnedRepair), Refusal::Unearned).map(|()| at_once)
}

/// Whether a successor in service shows that its predecessor is at fault. An outage ends for both,
/// and the successor may be the first to be probed.
pub(super) fn check_outlasted(group: &Editor, guard: Guard, successor: &Entry) -> Result<(), Refusal> {
    let until = successor.observed.readiness_since + probe_lag(group);
    let conclusive = until <= group.now().moment || fails_alone(group) || !guard.enforces(Rule::EarnedRepair);
    require(conclusive, Refusal::MayRecover { until })
}
