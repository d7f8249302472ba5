//! The way out: a retired machine leaves its Swarm, is terminated, has its node removed, and is
//! forgotten. Only a machine that is recorded as retired ever goes this way.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ids::MachineId;
use reeve_model::ports::swarm::{Node, NodeState, Voter};
use reeve_model::spec::Role;

use super::node::{SETTLE, withdrawn};
use super::{Action, Lane, Pass, Reading, Work, count_machines};
use crate::guard::{Census, Rule};
use crate::state::{Entry, Machine, Retirement, Slot, Stage};

/// How many forgotten machines are remembered by id.
const FORMER: usize = 32;
/// How long the tasks of a drained node get to stop, before its machine is terminated anyway.
const LONGEST_DRAIN: Duration = Duration::from_secs(120);
/// How long `destroy` waits for a Swarm that cannot be read. It may have been destroyed first.
const SWARM_PATIENCE: Duration = Duration::from_secs(30);

impl Pass<'_> {
    pub(super) fn retire(&mut self, slot: Slot, retirement: Retirement) {
        self.unlink(slot);
        self.end_disruption(slot);
        self.stop_probe(slot);
        self.seen(slot).due = None;
        self.edit(slot, |machine| (machine.retired, machine.requested) = (Some(Box::new(retirement)), None));
    }

    /// Forgets a machine that has gone. If it shows up after all, it is retired on sight.
    pub(super) fn drop_record(&mut self, slot: Slot) {
        let id = self.machine(slot).id.clone();
        let former = &mut self.group.head.former;
        former.retain(|known| *known != id);
        former.push_back(id);
        former.drain(..former.len().saturating_sub(FORMER));
        self.let_go(slot);
    }

    /// Retires again the forgotten machines that have left a node behind. One can join and die
    /// while its launch is in doubt, and the launch then ends as a refusal.
    pub(super) fn recall_former(&mut self, reading: &Reading) {
        let is_down = |node: &Node| node.state == NodeState::Down;
        let left_a_node =
            |id: &&MachineId| reading.labelled(id).any(is_down) && self.group.machines.find(id).is_none();
        let former = self.group.head.former.iter().filter(|_| !self.is_observed());
        for id in former.filter(left_a_node).cloned().collect::<Vec<_>>() {
            let retired = Some(Box::new(Retirement { lost: true, ..Retirement::default() }));
            let (revision, launched_at) = (self.group.head.revision.clone(), self.now.wall);
            self.add(Machine {
                id,
                revision,
                launched_at,
                stage: Stage::Started,
                retired,
                ..Machine::default()
            });
        }
    }

    /// Lets a machine run on by itself. Its marks do not bring it back.
    pub(super) fn release(&mut self, slot: Slot) {
        self.group.head.released.insert(self.machine(slot).id.clone());
        self.unlink(slot);
        self.let_go(slot);
    }

    pub(super) fn let_go(&mut self, slot: Slot) {
        self.stop_probe(slot);
        self.attach_log(slot, "");
        self.census -= Census::of(self.machine(slot));
        self.group.machines.remove(slot);
        self.plan.actions.extend([Lane::Backend, Lane::Node].map(|lane| Action::Stop(slot, lane)));
        self.wake_in(Duration::ZERO);
    }

    /// Retires every machine, without the handlers. Managers go one by one, and the leader's last.
    pub(super) fn destroy(&mut self) {
        let machines = &self.group.machines;
        self.plan.finished = machines.is_empty() && self.group.memory.strays.is_empty();
        let (left, managers) = (machines.len(), self.group.head.spec.is_managers());
        let mut live = machines.select(|machine| machine.is_live() && (!machine.seen.own || left == 1));
        live.sort_by_key(|&slot| {
            self.node_of(self.machine(slot)).is_some_and(|it| it.voter == Some(Voter::Reachable))
        });
        for slot in live {
            let others_leaving = self.group.machines.len() as u32 > self.census.live;
            if self.is_observed() && self.group.machines.has_room() {
                self.let_go(slot);
            } else if self.group.machines.has_room() && !(managers && others_leaving) {
                self.retire(slot, Retirement::default());
            }
        }
        self.wait(format!("being destroyed: {} left", count_machines(left as u32)));
    }

    pub(super) fn collect_retired(&mut self) {
        if self.census.live as usize == self.group.machines.len() {
            return;
        }
        for slot in self.group.machines.select(|machine| !machine.is_live()) {
            if !self.group.machines.has_room() {
                break;
            }
            let machine = self.machine(slot);
            let terminated = machine.retired.as_ref().is_some_and(|retirement| retirement.terminated);
            if self.is_observed() {
                if machine.seen.ended.is_some() || self.group.head.destroying {
                    self.let_go(slot);
                }
            } else if self.is_own_to_keep(machine) {
                self.hand_over(slot, None);
            } else if self.leave_swarm(slot) && terminated && self.machine(slot).seen.ended.is_some() {
                self.event(EventKind::Terminated, Some(slot), "it is gone");
                self.drop_record(slot);
            } else {
                // No event need come when it has ended, and no listing need show it.
                self.plan.wants_listing |= terminated && self.machine(slot).seen.ended.is_none();
                self.wait_on(slot, "it is being terminated");
            }
        }
    }

    /// Whether the leader runs on it, and so may not end it. Destroying the group ends it all the
    /// same, as the last act, if no other host can.
    fn is_own_to_keep(&self, machine: &Entry) -> bool {
        let last_act =
            || self.group.head.destroying && self.group.machines.len() == 1 && self.successor(None).is_none();
        machine.seen.own && machine.seen.ended.is_none() && !last_act()
    }

    /// Whether the group is being destroyed, and has waited long enough for a Swarm that cannot be read.
    fn has_given_up_on_swarm(&self) -> bool {
        let unreadable = self.group.memory.swarm_unreadable;
        self.group.head.destroying
            && unreadable.is_some_and(|since| self.now.moment.since(since) >= SWARM_PATIENCE)
    }

    /// Whether a launch that is in doubt is ended without being repeated, for which there would be
    /// no join token. The backend then looks for the machine by its mark.
    pub(super) fn is_abandoned(&self, machine: &Entry) -> bool {
        machine.retired.as_ref().is_some_and(|it| it.terminated || self.has_given_up_on_swarm())
    }

    /// Whether the machine's way out does not lead through a Swarm.
    fn skips_swarm(&self, machine: &Entry) -> bool {
        let head = &self.group.head;
        let harmless = !head.spec.is_managers() || machine.seen.own || machine.seen.ended.is_some();
        head.spec.swarm.is_none()
            || machine.stage == Stage::Launching
            || machine.retired.as_ref().is_some_and(|retirement| retirement.ends_swarm)
            || (self.has_given_up_on_swarm() && harmless)
    }

    /// Takes the next step out of the Swarm, and says whether no node is left.
    fn leave_swarm(&mut self, slot: Slot) -> bool {
        let machine = self.machine(slot);
        if self.skips_swarm(machine) {
            return true;
        }
        let (ended, node, absent) = (machine.seen.ended, self.node_of(machine), self.has_no_node(machine));
        self.plan.wants_reading = true;
        let Some(reading) = self.reading() else {
            self.wait_on(slot, "it cannot leave a Swarm that cannot be read");
            self.wake_in(SWARM_PATIENCE);
            return false;
        };
        let Some(node) = node else {
            // It could have joined up to its last moment.
            return absent && ended.is_some_and(|ended| reading.began > ended);
        };
        let only_voter =
            node.voter.is_some() && reading.view.nodes.iter().filter(|it| it.voter.is_some()).count() == 1;
        if only_voter && self.group.head.destroying {
            self.edit(slot, |machine| machine.retired.get_or_insert_default().ends_swarm = true);
            return true;
        }
        let demotes = self.guard.enforces(Rule::OneAtATime) || ended.is_some();
        if demotes && self.may_write_node(slot) {
            if node.spec.role == Role::Manager || (ended.is_none() && node.spec != withdrawn(node)) {
                self.write_node(slot, Work::WriteNode(node.id.clone(), node.version, withdrawn(node)));
            } else if node.voter.is_some() {
                self.wait_on(slot, "its node has yet to leave Raft");
            } else if ended.is_some() {
                self.write_node(slot, Work::RemoveNode(node.id.clone()));
            }
        }
        false
    }

    /// Whether a machine is retired, and all that must come before its termination has.
    pub(super) fn is_ready_to_terminate(&self, slot: Slot) -> bool {
        let machine = self.machine(slot);
        if machine.retired.as_ref().is_none_or(|retirement| retirement.terminated)
            || self.is_own_to_keep(machine)
        {
            return false;
        }
        if machine.seen.ended.is_some() || self.skips_swarm(machine) || !self.guard.enforces(Rule::OneAtATime)
        {
            return true;
        }
        let withdrawn_for = |span| self.has_lasted(machine, |seen| seen.withdrawn, span);
        // A promotion that was called off can still put the node in Raft for a moment.
        let proof = if self.group.head.spec.is_managers() { SETTLE } else { Duration::ZERO };
        let emptied =
            self.node_of(machine).is_some_and(|node| node.tasks.is_empty() || node.state == NodeState::Down);
        self.has_no_node(machine) || (withdrawn_for(proof) && emptied) || withdrawn_for(LONGEST_DRAIN)
    }
}
