//! Judging each machine: ready, verified, unhealthy or lost.
//!
//! All timers here run on this leader's monotonic clock. A new leader starts them again, which
//! can delay a repair but never hasten one.

use std::mem::discriminant;
use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ports::backend::InstanceState;
use reeve_model::ports::local::{Probe, ProbeResult};
use reeve_model::time::format_duration;

use super::check::LONGEST_TRIAL;
use super::launch::YOUNG;
use super::rollout::Mishap;
use super::{Action, Pass};
use crate::guard::{Census, Rule};
use crate::state::{Entry, Readiness, Retirement, Slot, Stage};

/// Without a health check, running is ready. A command that exits at once is running for an
/// instant too, so a machine must last this long before an old one is given up for it.
const SHORTEST_PROOF: Duration = Duration::from_millis(250);
/// A broken release may take some seconds to give up, so the first of its machines must last longer.
const FIRST_PROOF: Duration = Duration::from_secs(10);

impl Pass<'_> {
    /// Retires the machines that have ended by themselves, and says whether there were any.
    pub(super) fn find_lost(&mut self) -> bool {
        let lost = self.group.machines.select(|machine| machine.is_live() && machine.seen.ended.is_some());
        for &slot in &lost {
            if !self.group.machines.has_room() {
                break;
            }
            let sighting = self.machine(slot).seen.sighting.as_ref();
            let detail = sighting.filter(|it| it.state == InstanceState::Ended && !it.detail.is_empty());
            let cause = detail.map_or("its backend no longer has it", |it| &it.detail).to_owned();
            self.event(EventKind::Lost, Some(slot), &cause);
            self.machine_failed(slot, Mishap::Lost, &cause);
            if self.machine(slot).is_staying() {
                self.want_type_of(slot);
            }
            self.retire(slot, Retirement { lost: true, ..Retirement::default() });
        }
        !lost.is_empty()
    }

    pub(super) fn judge_machines(&mut self) {
        // A large group does not fit in the processor's cache, so one walk does all that it can.
        let (mut slots, mut were_due, mut census) = (Vec::new(), Vec::new(), Census::default());
        for (slot, machine) in self.group.machines.iter() {
            were_due.extend(machine.seen.due.map(|_| slot));
            if self.is_well_as_before(machine) {
                census += Census::of(machine);
            } else {
                slots.push(slot);
            }
        }
        were_due.into_iter().for_each(|slot| self.seen(slot).due = None);
        for &slot in &slots {
            let own = self.is_own(self.machine(slot));
            let readiness = self.readiness(self.machine(slot));
            let now = self.now.moment;
            let seen = self.seen(slot);
            if discriminant(&readiness) != discriminant(&seen.readiness) {
                seen.readiness_since = now;
            }
            (seen.own, seen.readiness) = (own, readiness);
        }
        // Judging one machine can change another.
        let is_eventful = !slots.is_empty();
        for slot in slots {
            let machine = self.machine(slot);
            if machine.is_live() && machine.stage == Stage::Started {
                self.start_probe(slot);
                self.judge(slot);
            }
        }
        self.census = if is_eventful { Census::take(self.group.machines.values()) } else { census };
    }

    fn is_own(&self, machine: &Entry) -> bool {
        self.guard.enforces(Rule::OwnMachine) && self.runs_on(&self.world.host, machine)
    }

    /// Whether judging the machine would change nothing, as for nearly all in any pass.
    fn is_well_as_before(&self, machine: &Entry) -> bool {
        let seen = &machine.seen;
        (machine.verified && seen.is_ready() && !seen.unhealthy && seen.own == self.is_own(machine))
            && (seen.probe_ticket.is_some() || self.group.health(&machine.revision).check.is_none())
            && self.readiness(machine) == Readiness::Ready
    }

    fn readiness(&self, machine: &Entry) -> Readiness {
        if machine.stage != Stage::Started {
            return Readiness::Unready("it is being launched".into());
        }
        let Some(sighting) = &machine.seen.sighting else { return Readiness::default() };
        let unready = |state: &str| match &*sighting.detail {
            "" => Readiness::Unready(format!("it is {state}").into()),
            detail => Readiness::Unready(format!("it is {state}: {detail}").into()),
        };
        let health = match sighting.state {
            _ if machine.seen.ended.is_some() => return unready("gone"),
            InstanceState::Created | InstanceState::Starting => return unready("starting"),
            InstanceState::Stopped => return unready("stopped"),
            InstanceState::Stopping | InstanceState::Ended => return unready("shutting down"),
            InstanceState::Running if self.group.health(&machine.revision).check.is_none() => {
                Readiness::Ready
            }
            InstanceState::Running => match &machine.seen.probe {
                None => Readiness::default(),
                Some(ProbeResult::Passed) => Readiness::Ready,
                Some(ProbeResult::Unknown(why)) if self.guard.enforces(Rule::ProvenCheck) => {
                    Readiness::Unknown(format!("it cannot be checked: {why}").into())
                }
                Some(ProbeResult::Failed(output) | ProbeResult::Unknown(output)) => {
                    Readiness::Unready(output.as_str().into())
                }
            },
        };
        match (health, self.node_readiness(machine)) {
            (failed @ Readiness::Unready(_), _) | (failed, Readiness::Ready) | (_, failed) => failed,
        }
    }

    fn judge(&mut self, slot: Slot) {
        let machine = self.machine(slot);
        match &machine.seen.readiness {
            Readiness::Ready if machine.verified => {
                // What kept it from working may be what kept launches from working.
                if std::mem::take(&mut self.seen(slot).unhealthy) {
                    self.group.head.backoffs.values_mut().for_each(|it| it.timer.wait = Duration::ZERO);
                }
            }
            Readiness::Ready => self.verify(slot),
            Readiness::Unready(_) if !machine.seen.unhealthy => self.time_out(slot),
            Readiness::Unready(_) => {}
            Readiness::Unknown(_) => self.seen(slot).unhealthy = false,
        }
    }

    fn verify(&mut self, slot: Slot) {
        let seen = self.seen(slot);
        (seen.unhealthy, seen.was_ready) = (false, true);
        if !self.group.machines.has_room() {
            return;
        }
        let is_first = self.is_first_unchecked(slot);
        let machine = self.machine(slot);
        let health = self.group.health(&machine.revision);
        let shortest = match self.backoff_of(machine) {
            _ if is_first => FIRST_PROOF,
            Some(backoff) if backoff.persistent => YOUNG,
            _ if health.check.is_none() => SHORTEST_PROOF,
            _ => Duration::ZERO,
        };
        let verified = self.has_come(machine.seen.readiness_since + health.stable_for.max(shortest));
        self.edit(slot, |machine| (machine.served, machine.verified) = (true, verified));
        if verified {
            let revision = self.machine(slot).revision.clone();
            self.event(EventKind::Ready, Some(slot), format!("ready at revision {revision}"));
            self.group.head.stable.get_or_insert(revision);
        }
    }

    /// Whether the machine tries a new revision of which nothing else, not even a check, tells.
    fn is_first_unchecked(&mut self, slot: Slot) -> bool {
        let (head, machine) = (&self.group.head, self.machine(slot));
        let health = self.group.health(&machine.revision);
        let is_new = machine.revision == head.revision && head.fallback().is_some();
        if !is_new || health.check.is_some() || !health.stable_for.is_zero() {
            return false;
        }
        let variant = self.variant(&machine.revision, machine.member.as_ref());
        let shows = |it: &Entry| {
            it.verified
                && it.is_live()
                && it.revision == variant.0
                && self.variant(&it.revision, it.member.as_ref()) == variant
        };
        let known = self.has_lasted.get(&variant).copied();
        let has_lasted = known.unwrap_or_else(|| self.group.machines.values().any(shows));
        self.has_lasted.insert(variant, has_lasted);
        !has_lasted
    }

    /// Marks an unready machine unhealthy, once its time is up.
    fn time_out(&mut self, slot: Slot) {
        let machine = self.machine(slot);
        // Its handlers may well have stopped what the check looks for.
        if machine.disruption.as_ref().is_some_and(|it| it.touched && machine.dirty) {
            return;
        }
        let (health, seen) = (self.group.health(&machine.revision), &machine.seen);
        let to_start =
            (!machine.verified).then_some((seen.proving_since, health.start_timeout, "was not ready within"));
        let was_ready = machine.verified || seen.was_ready;
        let on_trial = self.fails_only_a_trial(slot);
        let patience =
            if on_trial { health.unhealthy_after.min(LONGEST_TRIAL) } else { health.unhealthy_after };
        let to_recover = was_ready.then_some((seen.readiness_since, patience, "has been unready for"));
        let limits = to_start.into_iter().chain(to_recover);
        let Some((since, limit, words)) = limits.min_by_key(|(since, limit, _)| *since + *limit) else {
            return;
        };
        let detail = seen.readiness.detail().unwrap_or_default().to_owned();
        if self.has_come(since + limit) && self.group.machines.has_room() {
            let cause = format!("it {words} {}: {detail}", format_duration(limit));
            if on_trial {
                return self.fail_trial(slot, &cause);
            }
            self.seen(slot).unhealthy = true;
            self.event(EventKind::Unhealthy, Some(slot), &cause);
            self.machine_failed(slot, Mishap::Unhealthy, &cause);
        }
    }

    fn start_probe(&mut self, slot: Slot) {
        let machine = self.machine(slot);
        if machine.seen.probe_ticket.is_some() || machine.seen.state() != Some(InstanceState::Running) {
            return;
        }
        let health = self.group.health(&machine.revision);
        let Some(check) = health.check.clone() else { return };
        let (values, base_dir) = (self.values(machine), self.base_dir());
        let probe = Probe { check, values, interval: health.interval, timeout: health.timeout, base_dir };
        let ticket = self.group.memory.next_ticket;
        self.group.memory.next_ticket += 1;
        self.seen(slot).probe_ticket = Some(ticket);
        self.plan.actions.push(Action::Probe(slot, ticket, Box::new(probe)));
    }

    /// Forgets what the probe has found. A machine that still needs one gets a new one.
    pub(super) fn stop_probe(&mut self, slot: Slot) {
        let seen = self.seen(slot);
        seen.probe = None;
        if seen.probe_ticket.take().is_some() {
            self.plan.actions.push(Action::StopProbe(slot));
        }
    }
}
