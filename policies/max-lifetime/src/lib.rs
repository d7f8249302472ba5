//! The built-in `max-lifetime` policy: replaces old machines, but only while the group is steady.

use reeve_sdk::{Answer, Duration, Expiry, Fleet, Lifetime, Machine, Reason, Scope, State, Timestamp};
use serde::{Deserialize, Serialize};

#[cfg(test)]
mod tests;

/// How long the count of machines must hold after a fall before the group is steady again.
const SETTLE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    max_age: Duration,
    #[serde(default = "one")]
    concurrency: usize,
}

fn one() -> usize {
    1
}

/// What the last call saw.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Observed {
    /// The group's size, without the surge of rotations.
    count: usize,
    /// When the count last fell, until it has settled.
    fell_at: Option<Timestamp>,
}

/// What one walk over the fleet finds.
#[derive(Default)]
struct FleetSummary<'a> {
    /// Machines that are not being disrupted.
    staying: usize,
    unready: usize,
    /// Disruptions for age that are under way.
    rotating: usize,
    /// Disruptions for any other reason.
    leaving: usize,
    /// The oldest machines that could be rotated, oldest first, the leader's aside.
    oldest: Vec<Machine<'a>>,
    overdue_leader: Option<Machine<'a>>,
    next_expiry: Option<Duration>,
}

struct MaxLifetime;

reeve_sdk::export!(MaxLifetime: Lifetime, priority = 100, scope = Scope::Named);

impl Lifetime for MaxLifetime {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        if settings.concurrency == 0 {
            return Err("concurrency: it must be at least 1".into());
        }
        Duration::require_positive([("max_age", Some(settings.max_age))])
    }

    fn decide(fleet: &Fleet, settings: &Settings, mut proposal: Expiry) -> Answer<Expiry> {
        let inherited = !proposal.overdue.is_empty();
        let summary = FleetSummary::of(fleet, settings, &mut proposal);
        if inherited {
            proposal.overdue.sort_unstable();
            proposal.overdue.dedup();
        }
        let target = fleet.group().target as usize;
        let before: Observed = fleet.state();
        let observed = before.next(summary.count(target), fleet.now());
        let settling = observed.fell_at.map(|fell_at| (fell_at + SETTLE).since(fleet.now()));

        let answer = if proposal.overdue.is_empty() {
            Answer::keep()
        } else {
            let action = match summary.obstacle(target, settling.is_some()) {
                Some(obstacle) => format!("rotation waits: {obstacle}"),
                None => summary.rotate(settings.concurrency, &mut proposal.rotate),
            };
            let message = format!("{} over {}; {action}", proposal.overdue.len(), settings.max_age);
            Answer::amend(proposal, message)
        };
        answer.wake_after(summary.next_expiry).wake_after(settling).remember_if_changed(&before, &observed)
    }
}

impl Observed {
    fn next(&self, count: usize, now: Timestamp) -> Self {
        let fell_at = if count < self.count { Some(now) } else { self.fell_at };
        // A fall that lies in the future shows a clock set back. Its wait starts afresh.
        Self { count, fell_at: fell_at.map(|at| at.min(now)).filter(|at| now.since(*at) < SETTLE) }
    }
}

impl<'a> FleetSummary<'a> {
    /// Also adds the overdue machines to `proposal`.
    fn of(fleet: &'a Fleet, settings: &Settings, proposal: &mut Expiry) -> Self {
        let mut summary = Self::default();
        for machine in fleet.machines() {
            let overdue = machine.age() >= settings.max_age;
            if machine.is_disrupted() {
                summary.note_disrupted(machine);
                if overdue && machine.state() != State::Terminating {
                    proposal.overdue.push(machine.position());
                }
                continue;
            }
            summary.staying += 1;
            summary.unready += usize::from(!machine.is_ready());
            if overdue {
                proposal.overdue.push(machine.position());
                summary.note_overdue(machine, settings.concurrency);
            } else {
                let left = settings.max_age - machine.age();
                summary.next_expiry = Some(summary.next_expiry.map_or(left, |next| next.min(left)));
            }
        }
        summary
    }

    fn note_disrupted(&mut self, machine: Machine) {
        match machine.reason() {
            Some(Reason::Expired) => self.rotating += 1,
            _ => self.leaving += 1,
        }
    }

    fn note_overdue(&mut self, machine: Machine<'a>, concurrency: usize) {
        if machine.is_protected() {
            return;
        }
        if machine.is_leader() {
            self.overdue_leader = Some(machine);
            return;
        }
        let place = self.oldest.partition_point(|older| older.launched_at() <= machine.launched_at());
        if place < concurrency {
            self.oldest.truncate(concurrency - 1);
            self.oldest.insert(place, machine);
        }
    }

    /// A rotating machine and its successor count as one, so that a rotation is never a fall.
    fn count(&self, target: usize) -> usize {
        self.leaving + self.staying.max(target.min(self.staying + self.rotating))
    }

    /// Why the group is not steady, if it is not. What rotations under way cause does not count.
    fn obstacle(&self, target: usize, settling: bool) -> Option<String> {
        let count = self.count(target);
        if self.leaving > 0 {
            Some("machines are being disrupted for another reason".into())
        } else if count != target {
            Some(format!("the group has {count} machines and a target of {target}"))
        } else if self.staying - self.unready + self.rotating < target {
            Some(format!("{} of its machines are not ready", self.unready))
        } else {
            settling.then(|| "the group has just shrunk".into())
        }
    }

    /// Adds the machines whose turn it is to `rotate`, and says what it did.
    fn rotate(&self, concurrency: usize, rotate: &mut Vec<String>) -> String {
        // Self-update may hold the leader's machine back for ever, so it never takes another's turn.
        let candidates = if self.oldest.is_empty() { self.overdue_leader.as_slice() } else { &self.oldest };
        let ready = candidates.iter().filter(|machine| machine.is_ready());
        let chosen: Vec<_> =
            ready.take(concurrency.saturating_sub(self.rotating)).map(|it| it.id()).collect();
        for id in &chosen {
            if !rotate.iter().any(|earlier| earlier == id) {
                rotate.push(id.to_string());
            }
        }
        match (chosen.as_slice(), self.rotating) {
            ([], 0) => "protected machines are not rotated".into(),
            ([], rotating) => format!("{rotating} being rotated"),
            (chosen, _) => format!("rotating {}", chosen.join(", ")),
        }
    }
}
