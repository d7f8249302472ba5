//! Deciding to launch: how many, where, at which revision, and when after a failure.
//! No policy is asked here, so none can keep a lost machine from being replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ids::{MemberName, Revision, TypeName};
use reeve_model::policy::Reason;
use reeve_model::ports::backend::{BackendError, Offer, Placement};
use reeve_model::status::Failure;
use reeve_model::time::{Timer, format_duration};

use super::rollout::Mishap;
use super::{Action, Pass, count_machines};
use crate::guard::Census;
use crate::state::{
    Backoff, Calls, Duty, Entry, Machine, Retirement, Shortage, Slot, Stage, Variant, doubled,
};

/// A machine that dies this soon after its start counts as a failed launch.
pub const YOUNG: Duration = Duration::from_secs(2);
/// Launches back off from this many failures in a row. Fewer may be bad luck, or `kill`.
pub const PERSISTENT_FAILURES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const FIRST_SHORTAGE: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// How many of a group's launches are in flight at once.
const MAX_LAUNCHES: u32 = 32;

impl Pass<'_> {
    pub(super) fn fill_vacancies(&mut self) {
        self.end_backoffs();
        // One of them may be the very machine that seems to be missing.
        if !self.group.memory.strays.is_empty() {
            return;
        }
        let mut updated = self.group.head.canaries().map(|_| self.count_updated());
        for member in self.vacancies() {
            let revision = self.launch_revision(updated);
            let is_update = revision == self.group.head.revision;
            let wanted = self.group.head.wanted_types.front().cloned();
            if self.launch(member.clone(), revision, wanted, None).is_some() {
                self.group.head.wanted_types.pop_front();
                updated = updated.map(|count| count + u32::from(is_update));
            } else if member.is_none() {
                break;
            }
        }
        if self.census.staying >= self.group.head.target {
            self.group.head.wanted_types.clear();
        }
    }

    /// The members that have no machine, or a `None` for each machine that a sized group lacks.
    pub(super) fn vacancies(&self) -> Vec<Option<MemberName>> {
        let members = &self.group.head.spec.members;
        if members.is_empty() {
            return vec![None; self.guard.launches(&self.census) as usize];
        }
        // A lost member's remains go first, as they may hold its port, unless that keeps failing.
        let holds_name = |machine: &&Entry| match &machine.retired {
            Some(retirement) if machine.seen.ended.is_some() => {
                !retirement.terminated && machine.seen.backend.trouble.is_none()
            }
            _ => true,
        };
        let taken: BTreeSet<_> =
            self.group.machines.values().filter(holds_name).flat_map(|it| &it.member).collect();
        members.iter().filter(|member| !taken.contains(member)).cloned().map(Some).collect()
    }

    /// How many staying machines have the group's revision, or are getting it in place.
    pub(super) fn count_updated(&self) -> u32 {
        let revision = &self.group.head.revision;
        let updated = |machine: &Machine| {
            machine.disruption.as_ref().map_or(&machine.revision, |it| &it.to) == revision
        };
        self.group.machines.values().filter(|machine| machine.is_staying() && updated(machine)).count() as u32
    }

    /// The revision for a launch that is not itself an update. `updated` is [`Self::count_updated`],
    /// which matters only at a canary.
    pub(super) fn launch_revision(&self, updated: Option<u32>) -> Revision {
        let head = &self.group.head;
        let at_canary =
            head.canaries().is_some_and(|count| updated.unwrap_or_else(|| self.count_updated()) >= count);
        let fallback = head.fallback().filter(|it| self.group.templates.contains_key(*it));
        fallback.filter(|_| head.halt.is_some() || at_canary).unwrap_or(&head.revision).clone()
    }

    pub(super) fn has_launch_room(&self) -> bool {
        self.census.launching < MAX_LAUNCHES && self.group.machines.has_room()
    }

    /// Records the intent to launch one machine, unless launches have to wait.
    pub(super) fn launch(
        &mut self,
        member: Option<MemberName>,
        revision: Revision,
        wanted: Option<TypeName>,
        replacing: Option<Slot>,
    ) -> Option<Slot> {
        if !self.has_launch_room() || self.is_backing_off(&member) {
            return None;
        }
        let placement = self.place(&self.variant(&revision, member.as_ref()), wanted, replacing)?;
        let id = self.new_machine_id();
        Some(self.add(Machine {
            id,
            revision,
            member,
            placement,
            launched_at: self.now.wall,
            ..Machine::default()
        }))
    }

    /// Launches the successor of a machine. In an autoscaled group it is of the same type, and as
    /// open for work.
    pub(super) fn launch_successor(&mut self, slot: Slot, revision: Revision) -> Option<Slot> {
        let machine = self.machine(slot);
        let active = machine.node.as_ref().is_some_and(|node| node.duty == Duty::Active);
        let successor = self.launch(None, revision, self.type_to_keep(slot), Some(slot))?;
        self.edit(successor, |machine| machine.starts_active = active);
        Some(successor)
    }

    /// Has the next launch make up for this machine with one of its type.
    pub(super) fn want_type_of(&mut self, slot: Slot) {
        if let Some(kept) = self.type_to_keep(slot) {
            self.group.head.wanted_types.push_front(kept);
        }
    }

    fn type_to_keep(&self, slot: Slot) -> Option<TypeName> {
        self.group.head.spec.max.and(self.machine(slot).placement.machine_type.clone())
    }

    pub(super) fn is_backing_off(&mut self, member: &Option<MemberName>) -> bool {
        let backoff = self.group.head.backoffs.get(&member.clone().unwrap_or_default());
        let Some(backoff) = backoff.filter(|backoff| backoff.persistent) else { return false };
        let (since, wait) = (backoff.since, backoff.timer.remaining(self.now.wall));
        let line =
            format!("launches back off for {}: {}", format_duration(backoff.timer.wait), backoff.last.cause);
        // Until one has succeeded, launches go one at a time.
        let on_trial = |machine: &Machine| machine.is_live() && machine.member == *member;
        let trying = self.group.machines.range(since, self.group.head.next_slot).any(|(_, it)| on_trial(it));
        let backing_off = !self.has_come(self.now.moment + wait) || trying;
        if backing_off {
            self.notes.waiting.push_once(line);
        }
        backing_off
    }

    pub(super) fn backoff_of(&self, machine: &Machine) -> Option<&Backoff> {
        self.group.head.backoffs.get(machine.member.as_ref().map_or("", MemberName::as_str))
    }

    /// Counts a failed launch, and returns how many there have been in a row.
    pub(super) fn count_failure(&mut self, slot: Slot, failure: Failure, slow: bool) -> u32 {
        let before = self.backoff_of(self.machine(slot));
        let failures = match before {
            Some(backoff) if slot < backoff.since => return backoff.failures,
            Some(backoff) => backoff.failures.saturating_add(1),
            None => 1,
        };
        let wait = doubled(FIRST_BACKOFF, failures.saturating_sub(PERSISTENT_FAILURES), LONGEST_BACKOFF);
        let backoff = Backoff {
            failures,
            since: self.group.head.next_slot,
            timer: Timer { set_at: self.now.wall, wait },
            last: failure,
            persistent: slow || failures >= PERSISTENT_FAILURES,
            unknown: before.map(|backoff| backoff.unknown.clone()).unwrap_or_default(),
        };
        let member = self.machine(slot).member.clone().unwrap_or_default();
        self.group.head.backoffs.insert(member, backoff);
        failures
    }

    /// Forgets failures once nothing is left to launch. A refused successor leaves its group whole,
    /// so this waits for the end of the pass, which knows whether a machine is still due.
    pub(super) fn drop_needless_backoffs(&mut self) {
        let Census { proving, ailing, disrupted, staying, .. } = self.census;
        let whole = proving + ailing + disrupted == 0 && staying >= self.group.head.target;
        if self.group.head.backoffs.is_empty() || !whole || !self.group.memory.listed {
            return;
        }
        let wants_successor = |machine: &Entry| {
            let reason = machine.seen.due.or(machine.seen.overdue.then_some(Reason::Expired));
            reason.is_some_and(|reason| reason != Reason::ScaleIn && self.hold_on(machine, reason).is_none())
        };
        if !self.group.machines.values().any(wants_successor) {
            self.group.head.backoffs.clear();
        }
    }

    /// Forgets failures once a later launch has lasted.
    fn end_backoffs(&mut self) {
        for (member, backoff) in self.group.head.backoffs.clone() {
            let proof = (self.group.machines.range(backoff.since, self.group.head.next_slot))
                .filter(|(_, it)| {
                    it.is_live() && it.verified && it.member.clone().unwrap_or_default() == member
                })
                .map(|(_, machine)| machine.seen.proving_since + YOUNG)
                .min();
            if proof.is_some_and(|lasted| self.has_come(lasted)) {
                self.group.head.backoffs.remove(&member);
            }
        }
    }

    /// Ends a launch that the backend has definitely refused.
    pub(super) fn launch_refused(&mut self, slot: Slot, error: &BackendError) {
        if self.machine(slot).is_live() {
            self.event(EventKind::LaunchFailed, Some(slot), error.to_string());
            self.want_type_of(slot);
            match error {
                BackendError::NoCapacity(cause) => self.note_shortage(slot, cause),
                _ => self.machine_failed(slot, Mishap::Refused, &error.to_string()),
            }
            self.retire(slot, Retirement::default());
        }
        if self.machine(slot).stage == Stage::Launching {
            self.drop_record(slot);
        }
    }

    fn note_shortage(&mut self, slot: Slot, cause: &str) {
        let placement = self.machine(slot).placement.clone();
        let shortages = &mut self.group.head.shortages;
        let before = shortages.iter().position(|it| it.placement == placement).map(|at| shortages.remove(at));
        let failures = match &before {
            Some(before) if !before.timer.remaining(self.now.wall).is_zero() => before.failures,
            Some(before) => before.failures.saturating_add(1),
            None => 1,
        };
        let timer =
            Timer { set_at: self.now.wall, wait: doubled(FIRST_SHORTAGE, failures - 1, LONGEST_BACKOFF) };
        let unknown = before.map(|it| it.unknown).unwrap_or_default();
        shortages.push(Shortage { placement, failures, timer, cause: cause.to_owned(), unknown });
    }

    pub(super) fn shortage(&self, placement: &Placement) -> Option<&Shortage> {
        let lasting = |it: &&Shortage| !it.timer.remaining(self.now.wall).is_zero();
        self.group.head.shortages.iter().find(|it| it.placement == *placement).filter(lasting)
    }

    /// The first type that has capacity, in the subnet that has the fewest machines.
    fn place(
        &mut self,
        variant: &Variant,
        wanted: Option<TypeName>,
        replacing: Option<Slot>,
    ) -> Option<Placement> {
        let Some(Ok(offer)) = self.group.memory.offers.get(variant) else {
            self.group.memory.offers.entry(variant.clone()).or_insert_with(|| Err(Calls::default()));
            return None;
        };
        let mut placements = placements(offer);
        if placements.len() > 1 {
            let mut used = BTreeMap::<_, u32>::new();
            for (_, machine) in
                self.group.machines.iter().filter(|(slot, it)| it.is_staying() && Some(*slot) != replacing)
            {
                *used.entry(&machine.placement.subnet).or_default() += 1;
            }
            placements.sort_by_key(|it| {
                let preference =
                    offer.types.iter().position(|kind| Some(&kind.name) == it.machine_type.as_ref());
                (it.machine_type != wanted, preference, used.get(&it.subnet).copied())
            });
        }
        if let Some(found) = placements.iter().find(|placement| self.shortage(placement).is_none()) {
            return Some(found.clone());
        }
        for shortage in self.group.head.shortages.clone() {
            self.wake_in(shortage.timer.remaining(self.now.wall).max(FIRST_BACKOFF));
        }
        let missing = self.group.head.target.saturating_sub(self.census.staying).max(1);
        self.wait(format!("capacity for {}", count_machines(missing)));
        None
    }

    /// Names a `[machine]` table. Members without overrides share one.
    pub(super) fn variant(&self, revision: &Revision, member: Option<&MemberName>) -> Variant {
        let overridden = |name: &&MemberName| {
            self.group.templates.get(revision).is_some_and(|it| it.overrides.contains_key(*name))
        };
        (revision.clone(), member.filter(overridden).cloned())
    }

    pub(super) fn fetch_offers(&mut self) {
        let Self { group, .. } = self;
        // Fetched ahead, so that replacing a lost machine does not have to wait for it.
        if group.head.spec.members.is_empty() {
            group
                .memory
                .offers
                .entry((group.head.revision.clone(), None))
                .or_insert_with(|| Err(Calls::default()));
        }
        let wanted = |(revision, _): &Variant| {
            *revision == group.head.revision || Some(revision) == group.head.stable.as_ref()
        };
        group.memory.offers.retain(|variant, _| wanted(variant));
        let missing: Vec<_> = (group.memory.offers.iter())
            .filter_map(|(variant, offer)| Some((variant.clone(), offer.as_ref().err()?.clone())))
            .collect();
        for (variant, mut calls) in missing {
            if let Some(trouble) = &calls.trouble {
                self.warn(format!("nothing can be launched: {}", trouble.message));
            }
            let Some(template) = self.group.templates.get(&variant.0).cloned() else { continue };
            if self.may_call(&calls) {
                calls.in_flight = true;
                self.plan
                    .actions
                    .push(Action::Offer(variant.clone(), template.for_member(variant.1.as_ref())));
                self.group.memory.offers.insert(variant, Err(calls));
            }
        }
    }

    pub(super) fn take_offer(&mut self, variant: Variant, result: Result<Offer, BackendError>) {
        match (self.group.memory.offers.get_mut(&variant), result) {
            (Some(known), Ok(offer)) => *known = Ok(offer),
            (Some(Err(calls)), Err(error)) => calls.failed(error.to_string(), self.now.moment),
            _ => {}
        }
    }
}

/// Every type in every subnet. There is always at least one.
pub fn placements(offer: &Offer) -> Vec<Placement> {
    fn or_none<T>(items: impl Iterator<Item = T>) -> Vec<Option<T>> {
        let items: Vec<_> = items.map(Some).collect();
        if items.is_empty() { vec![None] } else { items }
    }
    let types =
        or_none(offer.types.iter().map(|it| it.name.clone()).filter(|it| it.as_str() != Offer::DEFAULT_TYPE));
    let subnets = or_none(offer.subnets.iter().cloned());
    let in_subnets = |machine_type: Option<TypeName>| {
        subnets
            .iter()
            .map(move |subnet| Placement { machine_type: machine_type.clone(), subnet: subnet.clone() })
    };
    types.into_iter().flat_map(in_subnets).collect()
}
