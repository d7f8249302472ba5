//! A repair has to earn the next one.
//!
//! When the database is down, every machine fails its check, and so does every new one. So a machine
//! that has worked is given up only on evidence that a new one does better, or as the one place in
//! which to look for that evidence.

use std::time::Duration;

use reeve_model::time::Moment;

use super::{Census, Guard, Refusal, Rule};
use crate::state::{Entry, Group};

/// How a repair may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// The machine stays until its successor is verified.
    Surge,
    TerminateFirst,
    /// The group does not need another in its place.
    Remove,
}

/// What the rest of a group shows about the cause of a failure.
pub struct Evidence {
    /// How long a machine whose check would pass again may still be seen to fail it.
    lag: Duration,
    /// When the newest machine in service was launched, if this leader saw that.
    newest: Option<Moment>,
    /// The same, among those that have been in service for longer than `lag`.
    newest_lasting: Option<Moment>,
    /// When the next of them will have been.
    pub changes_at: Option<Moment>,
    /// One machine fails, and the others have been well all the while.
    alone: bool,
    /// A machine that takes up the surge is failing too, so nothing puts off its end.
    room_is_coming: bool,
}

impl Evidence {
    pub fn gather(group: &Group, census: &Census, now: Moment) -> Self {
        let (health, machines) = (group.health(&group.head.revision), &group.machines);
        let lag = health.interval + health.timeout.min(health.unhealthy_after);
        let new = || machines.values().filter(|it| it.is_live() && it.is_in_service() && it.seen.launched);
        let lasts_at = |machine: &Entry| machine.seen.readiness_since + lag;
        let failing = machines.values().find(|it| it.is_live() && it.seen.unhealthy);
        let alone = failing.filter(|_| census.ailing == 1).is_some_and(|failing| {
            let began = failing.seen.readiness_since;
            let is_older = |it: &&Entry| {
                it.is_live() && it.verified && it.id != failing.id && it.seen.known_since <= began
            };
            let mut others = machines.values().filter(is_older).peekable();
            others.peek().is_some() && others.all(|it| it.seen.is_ready() && it.seen.readiness_since <= began)
        });
        Self {
            lag,
            newest: new().map(|it| it.seen.known_since).max(),
            newest_lasting: new().filter(|it| lasts_at(it) <= now).map(|it| it.seen.known_since).max(),
            changes_at: new().map(lasts_at).filter(|moment| *moment > now).min(),
            alone,
            room_is_coming: machines
                .values()
                .any(|it| it.is_live() && !it.is_staying() && !it.seen.is_ready()),
        }
    }

    /// When a successor in service shows that its predecessor is at fault. An outage ends for both,
    /// and the successor may be the first to be probed.
    pub fn conclusive_at(&self, successor: &Entry) -> Moment {
        successor.seen.readiness_since + if self.alone { Duration::ZERO } else { self.lag }
    }

    /// Whether a machine that was launched after this one began to fail is in service.
    fn suggests(&self, machine: &Entry) -> bool {
        self.newest > Some(machine.seen.readiness_since)
    }

    fn shows(&self, machine: &Entry) -> bool {
        self.newest_lasting > Some(machine.seen.readiness_since) || (self.alone && self.suggests(machine))
    }
}

impl Guard {
    /// Whether the repair of an unhealthy machine may begin, and how. `wanted` is the best way that
    /// the machine's place in the group allows.
    pub fn check_repair(
        &self,
        census: &Census,
        evidence: &Evidence,
        machine: &Entry,
        wanted: Repair,
    ) -> Result<Repair, Refusal> {
        let forced = machine.is_forced();
        // A repair is over when the machine that it led to has proved itself, or has failed too.
        let busy = census.repairs > 0 || census.proving > 0;
        let widespread = census.is_mostly_ailing();
        let at_once = if wanted == Repair::Remove { wanted } else { Repair::TerminateFirst };
        if self.restored && !forced {
            return Err(Refusal::Restored);
        }
        if self.one_at_a_time && (census.repairs > 0 || census.leaving > 0 || (busy && !forced)) {
            return Err(if evidence.alone || census.ailing == 1 {
                Refusal::OneAtATime
            } else {
                Refusal::Unearned
            });
        }
        if forced {
            return Ok(at_once);
        }
        if self.enforces(Rule::Budget) && busy && widespread {
            return Err(Refusal::Unearned);
        }
        let can_surge = wanted == Repair::Surge && self.budget.surge > 0;
        if !machine.has_been_verified() {
            return Ok(at_once);
        }
        if can_surge && self.may_surge(census) {
            return Ok(Repair::Surge);
        }
        let undecided = evidence.suggests(machine) && !evidence.shows(machine);
        let is_trying_elsewhere = busy
            || census.untried > 0
            || census.present > census.live
            || census.occupying < self.budget.target;
        let earned = match wanted {
            Repair::Remove => !undecided && census.tried > self.budget.target,
            _ if evidence.shows(machine) && !widespread => true,
            _ if can_surge && evidence.room_is_coming => false,
            _ => !undecided && !is_trying_elsewhere,
        };
        if earned || !self.enforces(Rule::EarnedRepair) { Ok(at_once) } else { Err(Refusal::Unearned) }
    }
}
