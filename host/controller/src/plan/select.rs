//! Choosing which machines to disrupt next: repairs first, then whatever is due, in the order that
//! the self-update policies give and as far as the guard allows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use reeve_model::event::EventKind;
use reeve_model::ids::MachineId;
use reeve_model::policy::{Expiry, Ordering, OwnMachine, Reason};
use reeve_model::spec::UpdateMode;

use super::assess::Assessment;
use super::{Pass, count_machines};
use crate::guard::{Census, Refusal, Rule, is_out_of_service};
use crate::state::{Disruption, Duty, Entry, Method, Requested, Retirement, Slot, Stage, Step};

/// How many machines' handlers are assessed in one pass, so that a pass stays short.
const MAX_ASSESSMENTS: usize = 64;

/// What one walk along the queue has found so far.
#[derive(Default)]
struct Walk {
    assessed: usize,
    /// A machine was deferred, so the next pass skips it and gets further along the queue.
    deferred: bool,
    /// How many more machines may get the new revision before the rollout holds.
    canaries_left: Option<u32>,
    /// A machine turned out to need a replacement while there was room only in place. Those
    /// behind it are not let past.
    replacement_waits: bool,
    /// A machine that is due is protected.
    protected: bool,
    queued: u32,
    refusal: Option<Refusal>,
}

impl Pass<'_> {
    pub(super) fn begin_repairs(&mut self) {
        let mut unhealthy = self.group.machines.select(|it| it.seen.unhealthy && it.is_undisturbed());
        // If nothing new turns healthy, the same place is tried again and the others are spared.
        unhealthy.sort_by_key(|&slot| (self.machine(slot).verified, self.machine(slot).seen.own));
        let surplus: BTreeSet<_> = self.misfits().into_iter().collect();
        let stalled = self.count_stalled_repairs();
        for slot in unhealthy {
            let census = Census { repairs: self.census.repairs.saturating_sub(stalled), ..self.census };
            let allowed =
                self.guard.check_protection(self.machine(slot)).and(self.guard.check_repair(&census));
            if let Err(refusal) = allowed {
                self.notes.blocked |= refusal == Refusal::Protected;
                self.wait_on(slot, format_args!("it is unhealthy, but {refusal}"));
                self.refuse(Some(slot), format!("not repaired: {refusal}"));
                continue;
            }
            if !self.group.machines.has_room() {
                return;
            }
            // A successor to a manager could not be promoted while the dead one has a vote.
            let needed = self.census.staying <= self.group.head.target && !surplus.contains(&slot);
            let surge = needed && self.machine(slot).verified && !self.group.head.spec.is_managers();
            let mut assessment = self.assess(slot, Reason::Unhealthy, true);
            if !needed {
                assessment.disruption.method = Method::Remove;
            }
            self.begin(slot, assessment, surge && self.guard.may_surge(&self.census));
        }
    }

    /// The repairs that may be waiting for another, which must therefore not wait for them: the
    /// machine has recovered, or the leader runs on it and no host can take over.
    fn count_stalled_repairs(&self) -> u32 {
        let is_stalled = |&slot: &Slot| {
            let machine = self.machine(slot);
            let stranded = || machine.seen.own && self.heir(slot, None).is_none();
            self.disruption(slot).reason == Reason::Unhealthy && (machine.is_in_service() || stranded())
        };
        self.disrupted().into_iter().filter(is_stalled).count() as u32
    }

    /// Returns what the self-update policies decided, if they were asked and did decide.
    pub(super) fn begin_voluntary(&mut self) -> Option<Ordering> {
        self.end_surges();
        let (ordering, queue) = self.queue()?;
        let missing = self.group.head.target.saturating_sub(self.census.staying);
        let canaries_left =
            self.group.head.canaries().map(|count| count.saturating_sub(self.count_updated() + missing));
        let mut walk = Walk { canaries_left, ..Walk::default() };
        for slot in queue {
            self.consider(slot, &ordering, &mut walk);
        }
        let busy = self.census.disrupted + self.census.proving + self.census.leaving > 0;
        self.notes.blocked |= walk.protected && !busy;
        if walk.queued > 0 {
            let turn = if walk.queued == 1 { "waits its turn" } else { "wait their turn" };
            // Behind a disruption that is under way, waiting needs no explanation.
            let refusal = walk.refusal.filter(|_| self.census.disrupted == 0);
            let why = refusal.map(|refusal| format!(": {refusal}")).unwrap_or_default();
            self.wait(format!("{} {turn}{why}", count_machines(walk.queued)));
        }
        Some(ordering)
    }

    /// Marks the machines that are due, and has the self-update policies put them in order.
    pub(super) fn queue(&mut self) -> Option<(Ordering, Vec<Slot>)> {
        let due = self.mark_due();
        if due.is_empty() && !self.group.machines.values().any(|it| it.seen.own && it.disruption.is_some()) {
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
    fn misfits(&self) -> Vec<Slot> {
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
            !successors.contains(&machine.id) && !machine.protected && !self.may_have_work(machine)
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
                active,
                Reverse((crowding.get(&slot).copied(), slot)),
            )
        });
        if candidates.len() < excess {
            let line = format!(
                "{} too many, but the rest are protected, have work or are succeeding others",
                count_machines((excess - candidates.len()) as u32)
            );
            self.wait(line);
        }
        candidates.into_iter().take(excess).collect()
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

    /// Whether something other than the budget keeps a due machine waiting. If so, it says what.
    fn is_held(&mut self, slot: Slot, reason: Reason, ordering: &Ordering, walk: &mut Walk) -> bool {
        let machine = self.machine(slot);
        if machine.seen.own && ordering.own_machine == OwnMachine::Exempt {
            let line = format!(
                "{} is exempt from {reason}: the leader runs on it, and self-update is never",
                machine.id
            );
            self.notes.exempt = Some(slot);
            self.warn(line);
        } else if let Err(refusal) = self.guard.check_protection(machine) {
            walk.protected = true;
            self.wait_on(slot, format_args!("it is due ({reason}), but {refusal}"));
            self.refuse(Some(slot), format!("not disrupted ({reason}): {refusal}"));
        } else if let Some((hold, blocks)) = self.hold_on(machine, reason) {
            let hold = hold.to_owned();
            self.notes.blocked |= blocks;
            self.notes.waiting.push_once(hold);
        } else if reason == Reason::Update && walk.canaries_left == Some(0) && !machine.dirty {
            self.notes.at_canary = true;
        } else if machine.seen.own && ordering.own_machine == OwnMachine::Wait {
            self.wait_on(slot, "the leader runs on it, so it goes last");
        } else {
            return self.is_deferred(slot);
        }
        true
    }

    fn consider(&mut self, slot: Slot, ordering: &Ordering, walk: &mut Walk) {
        let Some(reason) = self.machine(slot).seen.due else { return };
        if self.is_held(slot, reason, ordering, walk) {
            return;
        }
        let machine = self.machine(slot);
        if machine.stage != Stage::Started && self.group.machines.has_room() {
            self.event(
                EventKind::Retired,
                Some(slot),
                format!("it has not started, and is no longer wanted ({reason})"),
            );
            // Whatever the reason, it keeps its room: its launch may still land.
            return self.retire(slot, Retirement { replaced_for: Some(reason), ..Retirement::default() });
        }
        let surge =
            reason != Reason::ScaleIn && !is_out_of_service(machine) && self.guard.may_surge(&self.census);
        let take = self.guard.check_take(&self.census, machine, Method::Replace);
        let in_place = reason == Reason::Update
            && !walk.replacement_waits
            && self.guard.check_take(&self.census, machine, Method::InPlace).is_ok();
        let may_replace = if surge { self.has_launch_room() } else { take.is_ok() };
        if !(may_replace || in_place) || !self.group.machines.has_room() {
            walk.queued += 1;
            walk.refusal = walk.refusal.take().or(take.err());
            return;
        }
        if walk.assessed == MAX_ASSESSMENTS {
            walk.queued += 1;
            if walk.deferred {
                self.wake_in(std::time::Duration::ZERO);
            }
            return;
        }

        let assessment = self.assess(slot, reason, false);
        let method = assessment.disruption.method;
        let surge = surge && method == Method::Replace;
        if let Some(failure) = &assessment.failure {
            self.note_assessment(slot, &assessment.answers, "held".into());
            self.notes.blocked = true;
            return self.notes.waiting.push_once(failure.clone());
        }
        if let Some(deferral) = assessment.deferral {
            walk.assessed += 1;
            walk.deferred = true;
            self.note_assessment(slot, &assessment.answers, "deferred".into());
            return self.defer(slot, deferral, assessment.answers);
        }
        if let Some(cause) = self.forbids_replacement(slot, &assessment) {
            return self.halt(self.failure(None, cause));
        }
        let has_room = if method == Method::InPlace { in_place } else { surge || take.is_ok() };
        if has_room && !surge && self.machine(slot).seen.own && self.successor(Some(ordering)).is_none() {
            return self.lacks_successor(slot);
        }
        if has_room && self.begin(slot, assessment, surge) {
            walk.canaries_left =
                walk.canaries_left.map(|left| left.saturating_sub((reason == Reason::Update).into()));
        } else {
            walk.assessed += 1;
            walk.replacement_waits = true;
            walk.queued += 1;
        }
    }

    /// Why the group's `update_mode` rules this disruption out, if it does.
    pub(super) fn forbids_replacement(&self, slot: Slot, assessment: &Assessment) -> Option<String> {
        let Assessment { disruption, unclaimed, .. } = assessment;
        let strict = self.group.head.spec.disruption.update_mode == UpdateMode::InPlace;
        if !strict || disruption.reason != Reason::Update || disruption.method == Method::InPlace {
            return None;
        }
        let id = &self.machine(slot).id;
        Some(match unclaimed.is_empty() || self.machine(slot).dirty {
            true => format!(
                "update_mode is \"in-place\", but the spec of {id} is not known: replace it with `reeve machine replace --force {id}`"
            ),
            false => format!(
                "update_mode is \"in-place\", but no handler claims {} for {id}",
                unclaimed.join(", ")
            ),
        })
    }

    /// Starts a disruption, unless its successor cannot be launched yet.
    fn begin(&mut self, slot: Slot, assessment: Assessment, surge: bool) -> bool {
        let Assessment { mut disruption, answers, .. } = assessment;
        if surge {
            let Some(successor) = self.launch_successor(slot, disruption.to.clone()) else { return false };
            disruption.successor = Some(self.machine(successor).id.clone());
            disruption.step = Step::Surge;
        } else if disruption.method == Method::Replace {
            self.want_type_of(slot);
        } else if disruption.reason == Reason::ScaleIn && self.machine(slot).node.is_some() {
            disruption.step = Step::Closing;
            self.cordon(slot);
        }
        disruption.free = !surge && is_out_of_service(self.machine(slot));
        let what = match (&disruption.successor, disruption.method) {
            (Some(successor), _) => format!("to be replaced by {successor}"),
            (None, Method::Replace) => "to be replaced".to_owned(),
            (None, Method::InPlace) => "to be updated in place".to_owned(),
            (None, Method::Remove) => "to be removed".to_owned(),
        };
        let verdict = format!("{what} ({})", disruption.reason);
        self.note_assessment(slot, &answers, verdict.clone());
        for answer in answers.iter().filter(|answer| answer.shadow && answer.answer != "abstain") {
            let message = format!("policy {} would have answered: {}", answer.policy, answer.answer);
            self.event(EventKind::Shadow, Some(slot), message).answers = vec![answer.clone()];
        }
        let event = self.event(EventKind::Disruption, Some(slot), verdict);
        (event.reason, event.answers) = (Some(disruption.reason), answers);
        self.group.memory.said.remove("deferral");
        self.edit(slot, |machine| machine.disruption = Some(Box::new(disruption)));
        true
    }
}
