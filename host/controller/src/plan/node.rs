//! Machines as Swarm nodes: finding each one's node, judging it, and writing to it.

use std::collections::BTreeSet;
use std::time::Duration;

use reeve_model::Labels;
use reeve_model::event::EventKind;
use reeve_model::ids::NodeId;
use reeve_model::policy::Parking;
use reeve_model::ports::backend::{InstanceState, Marks};
use reeve_model::ports::swarm::{Availability, Node, NodeSpec, NodeState, SwarmError, Voter};
use reeve_model::spec::Role;

use super::location::{Found, SWARM};
use super::{Pass, Reading, Work};
use crate::guard::Rule;
use crate::state::{Duty, Entry, NodeRecord, NodeSeen, Readiness, Slot, Stage, Step, Streak};

/// Swarm's scheduler batches its assignments for up to a second. After that long, no task is still
/// on its way to a node that has been closed.
pub const SETTLE: Duration = Duration::from_millis(1200);

impl<'a> Pass<'a> {
    /// The latest reading of the Swarm, if the group has one and the reading can be relied on.
    pub(super) fn reading(&self) -> Option<&'a Reading> {
        let reading = self.world.swarm.as_ref()?.as_deref().ok()?;
        self.group.head.spec.swarm.as_ref()?;
        (self.now.moment.since(reading.began) <= reading.lifetime).then_some(reading)
    }

    pub(super) fn node_of(&self, machine: &Entry) -> Option<&'a Node> {
        self.reading()?.node(&machine.node.as_ref()?.id)
    }

    pub(super) fn follow_nodes(&mut self) {
        if self.group.head.spec.swarm.is_none() {
            return;
        }
        let reading = self.reading();
        if reading.is_some_and(|reading| !self.is_reading_of_home(reading)) {
            return;
        }
        if reading.is_some() {
            self.group.memory.swarm_unreadable = None;
        } else {
            self.group.memory.swarm_unreadable.get_or_insert(self.now.moment);
            self.plan.wants_reading = true;
            if let Some(Err(error)) = &self.world.swarm {
                self.warn(format!("the Swarm cannot be read: {error}"));
            }
        }
        reading.into_iter().for_each(|reading| self.recall_former(reading));
        let mut claimed: BTreeSet<NodeId> =
            self.group.machines.values().filter_map(|it| Some(it.node.as_ref()?.id.clone())).collect();
        // One that is recorded as only created may have started, if the reply was lost.
        for slot in self.group.machines.select(|machine| machine.stage != Stage::Launching) {
            let found = reading.and_then(|reading| self.find_node(reading, self.machine(slot), &claimed));
            if let Some(node) =
                found.filter(|node| self.machine(slot).node.as_ref().is_none_or(|it| it.id != node.id))
            {
                claimed.insert(node.id.clone());
                self.take_node(slot, node);
            }
            let (node, now) = (self.node_of(self.machine(slot)), self.now);
            let shows = |condition: fn(&Node) -> bool| node.is_some_and(condition);
            let seen = self.seen(slot).node();
            if seen.idle.update(shows(|node| node.work().next().is_none()), now.moment) {
                seen.idle_since = now.wall;
            }
            seen.closed.update(shows(|node| node.spec.availability != Availability::Active), now.moment);
            seen.withdrawn
                .update(shows(|node| node.spec == withdrawn(node) && node.voter.is_none()), now.moment);
            seen.absent.update(reading.is_some() && node.is_none(), now.moment);
            let idle = seen.idle;
            self.plan.wants_reading |= idle.holds() && !self.is_idle(self.machine(slot));
        }
    }

    fn is_reading_of_home(&mut self, reading: &Reading) -> bool {
        self.lives_at(SWARM, &reading.location, |pass| {
            let nodes = pass.group.machines.values().filter_map(|machine| machine.node.as_ref());
            match nodes.map(|record| reading.node(&record.id).is_some()).max() {
                Some(true) => Found::Some,
                Some(false) => Found::None,
                None => Found::NothingToFind,
            }
        })
    }

    /// The machine's node: by its engine label, else by its address.
    fn find_node(
        &self,
        reading: &'a Reading,
        machine: &Entry,
        claimed: &BTreeSet<NodeId>,
    ) -> Option<&'a Node> {
        let recorded = self.node_of(machine);
        if recorded.is_some_and(|node| node.state != NodeState::Down) {
            return recorded;
        }
        let up = |node: &&Node| node.state == NodeState::Ready;
        let by_address = || {
            let sighting = machine.seen.sighting.as_ref().filter(|it| it.state == InstanceState::Running)?;
            // An adopted machine's engine may still have the id under which it was launched.
            let adopted = machine.served && machine.node.is_none();
            let is_free = |label: &String| adopted && self.group.machines.slot_of(label).is_none();
            let unowned = |node: &Node| {
                node.engine_labels.get(Marks::MACHINE).is_none_or(is_free) && !claimed.contains(&node.id)
            };
            let mut nodes =
                reading.view.nodes.iter().filter(up).filter(|it| {
                    sighting.ip.as_ref().is_some_and(|ip| ip.as_str() == it.address) && unowned(it)
                });
            // An address passes from a dead machine to a new one, so two nodes with it prove nothing.
            nodes.next().filter(|_| nodes.next().is_none() && machine.seen.ended.is_none())
        };
        // A clone of the machine has its engine label too. Once the machine has had a node, another
        // one is its own only if it has joined again from where it is.
        let is_at_its_address = |node: &Node| {
            let ip = machine.seen.sighting.as_ref().and_then(|it| it.ip.as_ref());
            ip.is_some_and(|ip| ip.as_str() == node.address)
                || recorded.is_some_and(|it| it.address == node.address)
        };
        let may_be_its_own = |node: &&Node| {
            machine.node.is_none()
                || is_at_its_address(node)
                || (recorded.is_none() && (node.state == NodeState::Down || machine.is_live()))
        };
        let labelled = || reading.labelled(&machine.id).filter(may_be_its_own);
        (labelled().filter(up).min_by_key(|node| !is_at_its_address(node)))
            .or_else(by_address)
            .or(recorded)
            .or_else(|| labelled().next())
    }

    fn take_node(&mut self, slot: Slot, node: &Node) {
        let machine = self.machine(slot);
        let mut record = NodeRecord { id: node.id.clone(), ..NodeRecord::default() };
        // A machine that was taken back while it booted has joined drained, like any new one.
        let just_joined = machine.seen.node.as_ref().is_some_and(|seen| seen.absent.holds())
            && node.engine_labels.get(Marks::MACHINE).is_some_and(|label| label == machine.id.as_str());
        // The node of an adopted machine is as its operator wants it. So is any that has work.
        if (machine.served && machine.node.is_none() && !just_joined) || node.work().next().is_some() {
            record.prepared = true;
            record.duty = if self.has_parked_label(node) { Duty::Parked } else { Duty::Active };
        } else {
            let parks = self
                .group
                .head
                .parking
                .as_ref()
                .filter(|_| self.group.head.spec.max.is_some() && !machine.starts_active);
            record.duty = if parks.is_some() { Duty::Parked } else { Duty::Active };
            record.set_availability =
                Some(if parks == Some(&Parking::Drain) { Availability::Drain } else { Availability::Active });
            record.set_duty = true;
            // One that is on its way out takes no work, unless its disruption is called off.
            let is_out = machine.disruption.as_ref().is_some_and(|it| it.step != Step::Surge);
            if is_out && record.set_availability == Some(Availability::Active) {
                record.cordoned = true;
                record.set_availability =
                    (node.spec.availability == Availability::Active).then_some(Availability::Pause);
            }
        }
        if machine.is_live() {
            self.event(EventKind::Node, Some(slot), format!("joined the Swarm as node {}", node.id));
        }
        self.seen(slot).node = None;
        self.edit(slot, |machine| machine.node = Some(Box::new(record)));
    }

    pub(super) fn node_readiness(&self, machine: &Entry) -> Readiness {
        let Some(swarm) = &self.group.head.spec.swarm else { return Readiness::Ready };
        let unknown = |why: &'static str| match self.guard.enforces(Rule::UnknownReads) {
            true => Readiness::Unknown(why.into()),
            false => Readiness::Unready(why.into()),
        };
        if self.reading().is_none() {
            return unknown("the Swarm has not been read");
        }
        let (Some(record), Some(node)) = (&machine.node, self.node_of(machine)) else {
            return Readiness::Unready("it has not joined the Swarm".into());
        };
        match node.state {
            NodeState::Unknown => unknown("the Swarm does not know the state of its node"),
            NodeState::Down => Readiness::Unready("its node is down".into()),
            NodeState::Ready if !record.prepared => Readiness::Unready("its node is being labelled".into()),
            NodeState::Ready if swarm.role == Role::Manager && node.voter != Some(Voter::Reachable) => {
                Readiness::Unready("its node is not a reachable manager".into())
            }
            // An update in place is not over while its node is closed.
            NodeState::Ready
                if !machine.verified && record.set_availability == Some(Availability::Active) =>
            {
                Readiness::Unknown("its node is being opened".into())
            }
            NodeState::Ready => Readiness::Ready,
        }
    }

    /// Whether something about a node has been so for longer than `span`, by two readings.
    pub(super) fn has_lasted(
        &self,
        machine: &Entry,
        streak: fn(&NodeSeen) -> Streak,
        span: Duration,
    ) -> bool {
        let seen = machine.seen.node.as_deref();
        self.reading().zip(seen).is_some_and(|(reading, seen)| streak(seen).outlasted(span, reading.began))
    }

    pub(super) fn is_idle(&self, machine: &Entry) -> bool {
        self.has_lasted(machine, |seen| seen.idle, Duration::ZERO)
    }

    pub(super) fn has_no_node(&self, machine: &Entry) -> bool {
        self.group.head.spec.swarm.is_none() || self.has_lasted(machine, |seen| seen.absent, Duration::ZERO)
    }

    pub(super) fn may_have_work(&self, machine: &Entry) -> bool {
        let joined = machine.node.is_some() || machine.served;
        self.guard.enforces(Rule::Protection)
            && joined
            && !self.has_no_node(machine)
            && !self.is_idle(machine)
    }

    /// Swarm stops a task whose constraint a changed label breaks, so a label that a job relies on
    /// stays until the job has ended.
    fn wanted_labels(&self, machine: &Entry) -> Labels {
        let mut labels = self.group.head.spec.swarm.as_ref().map(|it| it.labels.clone()).unwrap_or_default();
        if let Some((record, node)) = machine.node.as_ref().zip(self.node_of(machine)) {
            let constraints = node.tasks.iter().filter(|task| task.job).flat_map(|task| &task.constraints);
            for key in
                constraints.filter_map(|it| it.split(['=', '!']).next()?.trim().strip_prefix("node.labels."))
            {
                match record.labels.get(key) {
                    Some(written) => labels.insert(key.to_owned(), written.clone()),
                    None => labels.remove(key),
                };
            }
        }
        labels.extend(machine.labels.clone());
        labels
    }

    pub(super) fn has_written_labels(&self, slot: Slot) -> bool {
        let machine = self.machine(slot);
        self.has_no_node(machine)
            || machine.node.as_ref().is_none_or(|node| node.labels == self.wanted_labels(machine))
    }

    /// A live machine's node, with the changes that its record asks for.
    pub(super) fn wanted_spec(&self, machine: &Entry, record: &NodeRecord, node: &Node) -> NodeSpec {
        let mut spec = node.spec.clone();
        let labels = self.wanted_labels(machine);
        spec.labels.retain(|key, _| labels.contains_key(key) || !record.labels.contains_key(key));
        spec.labels.extend(labels.into_iter().filter(|(key, value)| record.labels.get(key) != Some(value)));
        if let Some(Parking::Label { key, active, parked }) = &self.group.head.parking
            && (record.set_duty || !spec.labels.contains_key(key))
        {
            spec.labels
                .insert(key.clone(), if record.duty == Duty::Parked { parked } else { active }.clone());
        }
        spec.availability = record.set_availability.unwrap_or(spec.availability);
        spec
    }

    pub(super) fn write_nodes(&mut self) {
        if self.reading().is_none() || self.is_observed() {
            return;
        }
        let promoted = self.next_to_promote();
        for slot in self.group.machines.select(|machine| machine.is_live() && machine.node.is_some()) {
            if !self.may_write_node(slot) || !self.group.machines.has_room() {
                continue;
            }
            self.advance_parking(slot);
            let machine = self.machine(slot);
            let (Some(record), Some(node)) = (&machine.node, self.node_of(machine)) else { continue };
            let mut spec = self.wanted_spec(machine, record, node);
            if machine.seen.own
                && spec.availability == Availability::Drain
                && node.spec.availability != Availability::Drain
            {
                // An earlier leader meant this. A parking is called off; a disruption is handed over.
                self.activate(slot);
                continue;
            }
            let overruled = record.overruled;
            if spec == node.spec && !overruled {
                self.confirm_node(slot);
            }
            if promoted == Some(slot) {
                spec.role = Role::Manager;
            }
            if spec != node.spec || overruled {
                self.write_node(slot, Work::WriteNode(node.id.clone(), node.version, spec));
            }
        }
    }

    fn confirm_node(&mut self, slot: Slot) {
        let labels = self.wanted_labels(self.machine(slot));
        if let Some(record) =
            self.machine(slot).node.as_ref().filter(|record| record.set_duty || !record.prepared)
        {
            let message =
                if record.duty == Duty::Parked { "its node is parked" } else { "its node is open for work" };
            self.event(EventKind::Node, Some(slot), message);
            self.wake_in(Duration::ZERO);
        }
        let before = self.machine(slot).node.clone();
        self.edit_node(slot, |record| {
            (record.prepared, record.set_duty, record.set_availability, record.labels) =
                (true, false, None, labels);
        });
        self.plan.wants_reading |= before != self.machine(slot).node;
    }

    /// Managers join as workers, and are promoted one at a time: a new voter that does not come up
    /// must not be one of two. None is promoted while a dead one that is on its way out has a vote.
    fn next_to_promote(&self) -> Option<Slot> {
        let reading = self.reading().filter(|_| self.group.head.spec.is_managers())?;
        let nodes =
            || self.group.machines.iter().filter_map(|(slot, it)| Some((slot, it, self.node_of(it)?)));
        let unsettled = nodes().any(|(_, machine, node)| {
            let votes = node.spec.role == Role::Manager || node.voter.is_some();
            let changing = !machine.is_staying() || !(machine.verified || machine.seen.unhealthy);
            let writing =
                machine.seen.node.as_ref().is_some_and(|it| it.calls.in_flight || it.written > reading.began);
            writing || (votes && changing && (node.voter != Some(Voter::Reachable) || !machine.is_live()))
        });
        let waits = |machine: &Entry, node: &Node| {
            let prepared = machine.node.as_ref().is_some_and(|record| record.prepared);
            machine.is_undisturbed()
                && prepared
                && node.state == NodeState::Ready
                && node.spec.role == Role::Worker
                && node.voter.is_none()
        };
        nodes().find(|(_, machine, node)| waits(machine, node)).map(|(slot, ..)| slot).filter(|_| !unsettled)
    }

    pub(super) fn edit_node(&mut self, slot: Slot, change: impl FnOnce(&mut NodeRecord)) {
        let pending = |it: &NodeRecord| {
            (it.set_availability.is_some() || it.set_duty).then_some((it.set_availability, it.duty))
        };
        self.edit(slot, |machine| {
            let Some(record) = machine.node.as_deref_mut() else { return };
            let before = pending(record);
            change(record);
            record.overruled |= before.zip(pending(record)).is_some_and(|(before, after)| before != after);
        });
    }

    /// Whether the last write has ended, and the reading shows what came of it.
    pub(super) fn may_write_node(&mut self, slot: Slot) -> bool {
        let NodeSeen { calls, written, .. } = self.seen(slot).node().clone();
        if let Some(trouble) = &calls.trouble {
            self.wait_on(slot, &trouble.message);
        }
        let is_current = self.reading().is_some_and(|reading| reading.began >= written);
        self.plan.wants_reading |= !is_current;
        // Until the backend has been listed, this leader may be looking in the wrong place.
        self.may_call(&calls) && is_current && self.group.memory.listed
    }

    pub(super) fn write_node(&mut self, slot: Slot, work: Work) {
        self.seen(slot).node().calls.in_flight = true;
        self.work(slot, work);
    }

    pub(super) fn take_node_result(&mut self, slot: Slot, result: Result<(), SwarmError>) {
        let now = self.now.moment;
        let seen = self.seen(slot).node();
        // A nanosecond on, so that a reading which began in the same instant does not count.
        seen.written = now + Duration::from_nanos(1);
        match result {
            Ok(()) | Err(SwarmError::Conflict) => {
                seen.calls.succeeded();
                self.edit_node(slot, |record| record.overruled = false);
            }
            Err(error) => seen.calls.failed(format!("cannot change its node: {error}"), now),
        }
        self.plan.wants_reading = true;
    }
}

/// A node as it must be before its machine is terminated.
pub fn withdrawn(node: &Node) -> NodeSpec {
    NodeSpec { role: Role::Worker, availability: Availability::Drain, labels: node.spec.labels.clone() }
}
