//! Which machines are due for a voluntary disruption, and the order that policies give them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use reeve_model::ids::MachineId;
use reeve_model::policy::{Expiry, Ordering, OwnMachine, Reason};

use super::{Pass, count_machines};
use crate::guard::{Rule, is_out_of_service};
use crate::state::{Disruption, Duty, Entry, Requested, Slot, Step};

impl Pass<'_> {
    /// Marks the machines that are due, and has the self-update policies put them in order.
    pub(super) fn queue(&mut self) -> Option<(Ordering, Vec<Slot>)> {
        let due = self.mark_due();
        if due.is_empty() && !self.disrupted().into_iter().any(|slot| self.machine(slot).seen.own) {
            return None;
        }
        let queue = due.iter().map(|&slot| self.machine(slot).id.clone()).collect();
        let ordering = match self.decide(Ordering { queue, ..Ordering::default() }) {
            Ok(ordering) => ordering,
            Err(held) => {
                self.notes.blocked |= held.failed;
                held.reasons.into_iter().for_each(|reason| self.wait(reason));
                return None;
            }
        };
        let mut left: BTreeSet<_> = due.into_iter().collect();
        let named = ordering.queue.iter().filter_map(|id| self.group.machines.slot_of(id.as_str()));
        let mut queue: Vec<_> = named.filter(|slot| left.remove(slot)).collect();
        // The leader's machine is accounted for even if it was left out.
        queue.extend(left.extract_if(.., |&slot| {
            self.machine(slot).seen.own && ordering.own_machine != OwnMachine::HandOver
        }));
        if !left.is_empty() {
            self.wait(format!("a self-update policy holds back {}", count_machines(left.len() as u32)));
        }
        Some((ordering, queue))
    }

    /// The machines that are due: removals, those asked for by name, dirty ones, then the oldest.
    fn mark_due(&mut self) -> Vec<Slot> {
        let expired = self.expired();
        let surplus = self.surplus();
        let update_held = self.group.head.canaries().is_some_and(|count| self.count_updated() >= count);
        let successors = self.successors(|disruption| disruption.step == Step::Surge);
        let reason = |slot: Slot, machine: &Entry| match machine.requested {
            _ if !machine.is_undisturbed() || machine.seen.unhealthy => None,
            _ if surplus.contains(&slot) => Some(Reason::ScaleIn),
            Some(Requested::Replacement | Requested::ForcedReplacement) => Some(Reason::Manual),
            // Taking it would call off its predecessor's disruption, which would only begin again.
            _ if successors.contains(&machine.id) => None,
            _ if self.needs_update(machine) && !(update_held && expired.contains(&slot)) => {
                Some(Reason::Update)
            }
            _ => expired.contains(&slot).then_some(Reason::Expired),
        };
        let mut due: Vec<_> =
            self.group.machines.iter().filter_map(|(slot, it)| Some((slot, reason(slot, it)?))).collect();
        due.sort_by_cached_key(|&(slot, reason)| {
            let machine = self.machine(slot);
            (reason != Reason::ScaleIn, machine.requested.is_none(), !machine.dirty, machine.launched_at)
        });
        due.iter().for_each(|&(slot, reason)| self.seen(slot).due = Some(reason));
        due.into_iter().map(|(slot, _)| slot).collect()
    }

    /// Asks the lifetime policies, and returns the machines to rotate now.
    fn expired(&mut self) -> BTreeSet<Slot> {
        let expiry = match self.decide(Expiry::default()) {
            Ok(expiry) => expiry,
            Err(held) => {
                held.reasons
                    .into_iter()
                    .for_each(|reason| self.warn(format!("no machine is rotated: {reason}")));
                return BTreeSet::new();
            }
        };
        let machines = &mut self.group.machines;
        machines.iter_mut().for_each(|(_, machine)| machine.seen.overdue = false);
        let overdue: Vec<_> = expiry.overdue.iter().filter_map(|id| machines.slot_of(id.as_str())).collect();
        overdue.into_iter().for_each(|slot| machines.seen(slot).overdue = true);
        // What has not come up cannot have lived too long, and rotating it would never end.
        let rotate = expiry.rotate.iter().filter_map(|id| machines.slot_of(id.as_str()));
        rotate.filter(|&slot| machines[slot].verified).collect()
    }

    /// In a group of members, the machines that have no name in it, or whose name another has.
    pub(super) fn misfits(&self) -> Vec<Slot> {
        let members = &self.group.head.spec.members;
        if members.is_empty() {
            return Vec::new();
        }
        let mut free: BTreeSet<_> = members.iter().collect();
        let mut staying: Vec<_> =
            self.group.machines.iter().filter(|(_, machine)| machine.is_staying()).collect();
        staying
            .sort_by_key(|(_, machine)| (!machine.seen.own, !machine.protected, is_out_of_service(machine)));
        staying.retain(|(_, machine)| !machine.member.as_ref().is_some_and(|name| free.remove(name)));
        staying.into_iter().map(|(slot, _)| slot).collect()
    }

    /// The machines that a group which is too large should give up.
    fn surplus(&mut self) -> BTreeSet<Slot> {
        let head = &self.group.head;
        let (mut candidates, excess) = if head.spec.members.is_empty() {
            let excess = self.census.staying.saturating_sub(head.target) as usize;
            (
                if excess > 0 { self.group.machines.select(|it| it.is_undisturbed()) } else { Vec::new() },
                excess,
            )
        } else {
            let misfits = self.misfits();
            let excess = misfits.len();
            (misfits, excess)
        };
        if excess == 0 {
            return BTreeSet::new();
        }
        let successors = self.successors(|_| true);
        candidates.retain(|&slot| {
            let machine = self.machine(slot);
            !successors.contains(&machine.id) && !machine.protected && !self.shows_work(slot)
                || !self.guard.enforces(Rule::Protection)
        });
        let (keep, crowding) = (self.launch_revision(Some(0)), self.crowding());
        candidates.sort_by_cached_key(|&slot| {
            let machine = self.machine(slot);
            let active = machine.node.as_ref().is_none_or(|node| node.duty == Duty::Active);
            let wanted = machine.revision == keep && !machine.dirty;
            let in_service = machine.is_in_service();
            (
                machine.seen.own,
                machine.requested.is_none(),
                in_service,
                !machine.seen.overdue,
                wanted,
                machine.failed_by.is_none(),
                active,
                Reverse((crowding.get(&slot).copied(), slot)),
            )
        });
        // One that seems idle is waited for until that is certain, and no other goes in its place.
        candidates.truncate(excess);
        candidates.retain(|&slot| !self.may_have_work(self.machine(slot)));
        if candidates.len() < excess {
            let line = format!(
                "{} too many, but the rest are protected, have work or are succeeding others",
                count_machines((excess - candidates.len()) as u32)
            );
            self.wait(line);
        }
        candidates.into_iter().collect()
    }

    fn successors(&self, of: impl Fn(&Disruption) -> bool) -> BTreeSet<MachineId> {
        let disruptions = self.disrupted().into_iter().map(|slot| self.disruption(slot));
        disruptions.filter(|it| of(it)).filter_map(|it| it.successor.clone()).collect()
    }

    /// Each staying machine's number within its subnet. Removing the highest first keeps the spread.
    fn crowding(&self) -> BTreeMap<Slot, u32> {
        let mut counts = BTreeMap::<_, u32>::new();
        let mut number = |subnet| *counts.entry(subnet).and_modify(|count| *count += 1).or_default();
        let staying = self.group.machines.iter().filter(|(_, machine)| machine.is_staying());
        staying.filter_map(|(slot, it)| Some((slot, number(it.placement.subnet.as_ref()?)))).collect()
    }
}
