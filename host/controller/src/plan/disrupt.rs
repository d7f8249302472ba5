//! Taking each disruption through its steps: surge, hand-over, chain and finish.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ids::HostId;
use reeve_model::policy::{Checkpoint, Ordering, OwnMachine, Reason};
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::ports::swarm::Availability;
use reeve_model::status::HandlerState;

use super::{Action, Lane, Pass};
use crate::guard::{Census, Rule, is_out_of_service};
use crate::state::{Disruption, Entry, Method, Readiness, Requested, Retirement, Slot, Step};

impl Pass<'_> {
    pub(super) fn disruption(&self, slot: Slot) -> &Disruption {
        self.machine(slot).disruption.as_ref().expect("a disrupted machine")
    }

    pub(super) fn edit_disruption(&mut self, slot: Slot, change: impl FnOnce(&mut Disruption)) {
        self.edit(slot, |machine| machine.disruption.as_deref_mut().map_or((), change));
    }

    pub(super) fn disrupted(&self) -> Vec<Slot> {
        match self.census.disrupted {
            0 => Vec::new(),
            _ => self.group.machines.select(|machine| machine.disruption.is_some()),
        }
    }

    /// Whether the disruption is a repair, or has become one. Nothing can defer or pause it then.
    pub(super) fn is_urgent(&self, slot: Slot) -> bool {
        let disruption = self.disruption(slot);
        !disruption.reason.is_voluntary()
            || (self.machine(slot).seen.unhealthy && disruption.method != Method::InPlace)
    }

    /// The machine whose successor this one is.
    pub(super) fn predecessor(&self, slot: Slot) -> Option<Slot> {
        let id = Some(&self.machine(slot).id);
        self.disrupted().into_iter().find(|&other| self.disruption(other).successor.as_ref() == id)
    }

    /// Stops the machine from being anyone's successor. A predecessor that still serves goes on
    /// serving; one that is further along is made up for like any missing machine.
    pub(super) fn unlink(&mut self, slot: Slot) {
        match self.predecessor(slot) {
            Some(old) if self.disruption(old).step == Step::Surge => {
                self.cancel(old, "its successor is gone")
            }
            Some(old) => self.edit_disruption(old, |disruption| disruption.successor = None),
            None => {}
        }
    }

    /// Ends a disruption and keeps the machine.
    pub(super) fn cancel(&mut self, slot: Slot, why: &str) {
        if self.machine(slot).disruption.is_some() {
            self.event(EventKind::Disruption, Some(slot), format!("called off: {why}"));
            self.end_disruption(slot);
            self.uncordon(slot);
        }
    }

    pub(super) fn end_disruption(&mut self, slot: Slot) {
        let seen = self.seen(slot);
        seen.deferral = None;
        for policy in std::mem::take(&mut seen.turns).into_keys() {
            self.plan.actions.push(Action::Stop(slot, Lane::Effect(policy)));
        }
        self.roster().backoffs.retain(|(_, _, of), _| *of != Some(slot));
        self.edit(slot, |machine| machine.disruption = None);
    }

    /// Cancels the disruptions that have had no effect yet, and have lost their point.
    pub(super) fn call_off_disruptions(&mut self) {
        for slot in self.disrupted() {
            let (machine, disruption) = (self.machine(slot), self.disruption(slot));
            let recovered = machine.is_in_service();
            let members = &self.group.head.spec.members;
            let needed = match &machine.member {
                _ if members.is_empty() => self.census.staying < self.group.head.target,
                Some(name) => {
                    members.contains(name)
                        && !self
                            .group
                            .machines
                            .values()
                            .any(|it| it.is_staying() && it.member == machine.member)
                }
                None => false,
            };
            let why = match disruption.reason {
                _ if disruption.touched => continue,
                _ if self.guard.check_protection(machine).is_err() => "it is protected",
                Reason::ScaleIn if needed => "the group needs it after all",
                Reason::Unhealthy if recovered => "it has recovered",
                _ if disruption.free && recovered => "it is in service now, so it has to wait for the budget",
                _ => continue,
            };
            self.cancel(slot, why);
        }
        if self.census.removals == 0 {
            return;
        }
        for slot in
            self.group.machines.select(|it| it.requested == Some(Requested::Removal) && it.is_undisturbed())
        {
            if self.census.staying <= self.group.head.target {
                self.edit(slot, |machine| machine.requested = None);
            } else if self.shows_work(slot) {
                self.keep_for_work(slot);
            }
        }
    }

    pub(super) fn shows_work(&self, slot: Slot) -> bool {
        let node = self.node_of(self.machine(slot)).filter(|_| self.guard.enforces(Rule::Protection));
        node.is_some_and(|node| node.work().next().is_some())
    }

    /// Calls off a removal. If an autoscaler named the machine, no other goes in its place.
    fn keep_for_work(&mut self, slot: Slot) {
        if self.machine(slot).requested == Some(Requested::Removal) {
            self.set_target(self.guard.clamp(&self.group.head.spec, self.group.head.target + 1));
            self.edit(slot, |machine| machine.requested = None);
        }
        self.refuse(Some(slot), "not removed: work arrived on its node".into());
        self.cancel(slot, "work arrived on its node");
        self.wake_in(Duration::ZERO);
    }

    /// Moves on the machines whose successors have proved themselves. The room that a successor
    /// makes is its predecessor's, and a machine behind it in the queue must not take it first.
    pub(super) fn end_surges(&mut self) {
        for slot in self.disrupted() {
            let machine = self.machine(slot);
            let surged = |it: &Disruption| it.step == Step::Surge && self.has_proved_successor(it);
            if machine.disruption.as_deref().is_some_and(surged)
                && !machine.seen.own
                && self.group.machines.has_room()
            {
                self.advance(slot, None);
            }
        }
    }

    fn has_proved_successor(&self, disruption: &Disruption) -> bool {
        let successor = disruption.successor.as_ref().and_then(|id| self.group.machines.find(id));
        successor.is_some_and(|it| it.is_in_service())
    }

    pub(super) fn advance_disruptions(&mut self, ordering: Option<&Ordering>) {
        for slot in self.disrupted() {
            // Retiring one machine can call off the disruption of another.
            if self.machine(slot).disruption.is_some() && self.group.machines.has_room() {
                self.advance(slot, ordering);
            }
        }
    }

    fn advance(&mut self, slot: Slot, ordering: Option<&Ordering>) {
        let (machine, urgent) = (self.machine(slot), self.is_urgent(slot));
        let Disruption { reason, step, method, touched, .. } = *self.disruption(slot);
        if let Err(refusal) = self.guard.check_protection(machine) {
            return self.blocked_on(slot, format_args!("its disruption cannot go on: {refusal}"));
        }
        if let Some((hold, blocks)) = self.hold_on(machine, reason).filter(|_| !urgent) {
            let hold = hold.to_owned();
            self.notes.blocked |= blocks;
            return self.notes.waiting.push_once(hold);
        }
        let own = machine.seen.own;
        if own && !urgent && !touched && ordering.is_some_and(|it| it.own_machine == OwnMachine::Exempt) {
            self.wake_in(Duration::ZERO);
            return self.cancel(slot, "the leader runs on it, and it is exempt");
        }
        if step == Step::Surge && !self.has_surged(slot, urgent) {
            return;
        }
        if self.disruption(slot).provisional {
            if self.lacks_consent(slot) {
                return;
            }
            if self.hold.is_none() {
                self.complete_chain(slot);
            }
        }
        if own {
            if urgent || ordering.is_some() {
                self.hand_over(slot, ordering);
            }
            return;
        }
        if step == Step::Closing && !urgent && !self.has_closed(slot) {
            return;
        }
        if step != Step::Chain {
            let free = is_out_of_service(self.machine(slot));
            self.edit_disruption(slot, |disruption| (disruption.step, disruption.free) = (Step::Chain, free));
        }
        if self.run_chain(slot) {
            if method == Method::InPlace { self.finish_in_place(slot) } else { self.finish_by_retiring(slot) }
        }
    }

    /// Whether the successor has proved itself, and the rest of the group can spare the machine.
    fn has_surged(&mut self, slot: Slot, urgent: bool) -> bool {
        let (machine, disruption) = (self.machine(slot), self.disruption(slot));
        let (id, is_repair) =
            (disruption.successor.clone().unwrap_or_default(), !disruption.reason.is_voluntary());
        if machine.seen.unhealthy && machine.is_forced() {
            return true;
        }
        if !self.has_proved_successor(disruption) {
            let way_out = match machine.seen.unhealthy {
                true => format!("; `reeve machine replace --force {}` does not wait for that", machine.id),
                false => String::new(),
            };
            self.wait_on(slot, format_args!("its successor {id} has yet to prove itself{way_out}"));
            return false;
        }
        let successor = self.group.machines.slot_of(id.as_str()).filter(|_| is_repair);
        if successor.is_some_and(|successor| !self.has_earned_repair(slot, successor)) {
            return false;
        }
        let allowed = self.guard.check_take(&self.census, self.machine(slot), Method::Replace);
        urgent || allowed.map_err(|refusal| self.wait_on(slot, refusal)).is_ok()
    }

    /// Whether it is certain that the node of a machine that is to be removed has no work.
    fn has_closed(&mut self, slot: Slot) -> bool {
        if self.shows_work(slot) {
            self.keep_for_work(slot);
            return false;
        }
        let closed = self.has_settled(slot) && !self.may_have_work(self.machine(slot));
        if !closed {
            self.plan.wants_reading = true;
            self.wait_on(slot, "making sure that its node has no work");
        }
        closed
    }

    /// The host to lead next: the one that the policies name, if it can, else any that can.
    pub(super) fn successor(&self, ordering: Option<&Ordering>) -> Option<HostId> {
        let named = ordering.and_then(|ordering| ordering.successor.as_ref());
        let eligible = self.hosts().into_iter().filter(|host| host.eligible);
        eligible.map(|host| host.id).min_by_key(|id| Some(id) != named)
    }

    /// The host to lead in place of the one on this machine. Failing all else, one whose machine is
    /// being disrupted will do, if that disruption may be waiting for this one. That can only be so
    /// in one direction, as long as the hosts agree on which machines are healthy.
    pub(super) fn heir(&self, slot: Slot, ordering: Option<&Ordering>) -> Option<HostId> {
        let own = self.machine(slot);
        let is_free = |machine: &Entry| machine.disruption.as_ref().is_some_and(|it| it.free);
        let may_stand_in = |it: &Entry| {
            let may_wait = own.seen.unhealthy || (is_free(it) && !is_free(own));
            may_wait && it.is_live() && it.is_in_service() && !it.seen.own
        };
        let stands_in = |host: &&HostRecord| {
            host.problem.is_none()
                && self.group.machines.values().any(|it| may_stand_in(it) && self.runs_on(host, it))
        };
        self.successor(ordering)
            .or_else(|| self.world.hosts.iter().find(stands_in).map(|host| host.id.clone()))
    }

    pub(super) fn hand_over(&mut self, slot: Slot, ordering: Option<&Ordering>) {
        let Some(successor) = self.heir(slot, ordering) else { return self.lacks_successor(slot) };
        let message = format!("the leader runs on it, and hands over to {successor}");
        if self.is_news("hand-over".into(), &message) {
            self.event(EventKind::Leader, Some(slot), &message);
        }
        self.wait_on(slot, message);
        self.plan.actions.push(Action::HandOver(successor));
    }

    pub(super) fn lacks_successor(&mut self, slot: Slot) {
        let why = "the leader runs on it, and no ready host on another machine can take over";
        self.blocked_on(slot, why);
        self.refuse(Some(slot), format!("not disrupted: {why}"));
    }

    /// Whether a handler may take the machine out of service. A disruption that began at no cost
    /// has to wait for the budget here, if the machine has come into service since.
    pub(super) fn may_take_out(&mut self, slot: Slot) -> bool {
        let disruption = self.disruption(slot);
        if !disruption.free {
            return true;
        }
        if let Err(refusal) = self.guard.check_take_out(&self.census, self.machine(slot), disruption) {
            self.wait_on(slot, format_args!("it may be in service again, and {refusal}"));
            self.refuse(Some(slot), format!("not taken out of service yet: {refusal}"));
            return false;
        }
        true
    }

    /// Whether draining the machine's node would stop no job. If a handler has drained it, that was
    /// the handler's to decide.
    fn has_finished_jobs(&mut self, slot: Slot) -> bool {
        let (machine, node) = (self.machine(slot), self.node_of(self.machine(slot)));
        let is_drained = node.is_some_and(|node| node.spec.availability == Availability::Drain);
        if machine.node.is_none() || is_drained || machine.is_forced() {
            return true;
        }
        let way_out = format!("`reeve machine replace --force {}` does not wait", machine.id);
        self.cordon(slot);
        if let Some(job) = node.and_then(|node| node.tasks.iter().find(|task| task.job)) {
            self.wait_on(
                slot,
                format_args!("task {} of the job {} has yet to end; {way_out}", job.id, job.service),
            );
            return false;
        }
        let settled = self.has_settled(slot);
        if !settled {
            self.wait_on(slot, "making sure that its node has no job");
        }
        settled
    }

    fn finish_by_retiring(&mut self, slot: Slot) {
        let disruption = self.disruption(slot);
        let (reason, replaced) = (disruption.reason, disruption.method == Method::Replace);
        if let Err(refusal) = self.guard.check_retire(&self.census, self.machine(slot), disruption) {
            self.wait_on(slot, format_args!("its handlers are done, but {refusal}"));
            return self.refuse(Some(slot), format!("not terminated yet: {refusal}"));
        }
        if self.has_finished_jobs(slot) && self.passes(slot, Checkpoint::Terminate) {
            self.event(EventKind::Retired, Some(slot), format!("its handlers are done ({reason})")).reason =
                Some(reason);
            self.retire(
                slot,
                Retirement { replaced_for: replaced.then_some(reason), ..Retirement::default() },
            );
        }
    }

    fn finish_in_place(&mut self, slot: Slot) {
        self.wake_in(Duration::ZERO);
        let disruption = self.disruption(slot);
        if disruption.chain.iter().any(|link| link.claimant && link.progress != HandlerState::Done) {
            self.edit(slot, |machine| machine.dirty = true);
            return self.cancel(slot, "a handler did not apply its fields, so the machine is dirty");
        }
        let revision = disruption.to.clone();
        self.event(EventKind::Updated, Some(slot), format!("updated in place to revision {revision}"))
            .reason = Some(Reason::Update);
        self.end_disruption(slot);
        self.uncordon(slot);
        self.edit(slot, |machine| {
            machine.verified_before = machine.has_been_verified();
            (machine.revision, machine.dirty, machine.verified) = (revision, false, false)
        });
        self.seen(slot).proving_since = self.now.moment;
        let seen = self.seen(slot);
        (seen.was_ready, seen.due) = (false, None);
        self.forget_readiness(slot);
    }

    /// What was seen before an update in place says nothing about its result.
    pub(super) fn forget_readiness(&mut self, slot: Slot) {
        self.stop_probe(slot);
        let seen = self.seen(slot);
        (seen.readiness, seen.unhealthy) = (Readiness::default(), false);
        self.census = Census::take(self.group.machines.values());
        self.wake_in(Duration::ZERO);
    }
}
