//! A group's machines, with a note of which records have changed since the last commit.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;

use reeve_model::ids::{Address, MachineId, Revision};
use reeve_model::ports::backend::InstanceState;
use reeve_model::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::disruption::Method;
use super::machine::{Machine, Stage};
use super::observed::Observed;
use super::serving::Traffic;

/// A machine's place in its group. Slots count up and are never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Slot(pub u64);

/// A machine's record, and what this leader has observed of it.
#[derive(Clone)]
pub struct Entry {
    record: Machine,
    pub observed: Observed,
}

impl Entry {
    /// When it was launched, by this leader's clock as that is now.
    pub fn launched_at(&self) -> Timestamp {
        self.record.launched_at.stepped(self.observed.clock_step)
    }

    /// Its IP address and its port. A departure gets those that the arrival got.
    pub fn address(&self) -> (Option<Address>, Option<u16>) {
        match (self.lifecycle().filter(|_| !self.is_live()), &self.observed.instance) {
            (Some(lifecycle), _) => (lifecycle.ip().clone(), lifecycle.port()),
            (None, Some(instance)) => (instance.ip.clone(), instance.port),
            (None, None) => (None, None),
        }
    }

    /// Whether it is in the serving set, and nothing could take it out.
    pub fn serves_as_before(&self) -> bool {
        self.observed.traffic == Traffic::Serving && self.observed.is_ready() && self.is_undisturbed()
    }

    /// Whether it serves at this revision, and nothing is under way, due or in doubt for it. All such
    /// machines have the same counts.
    fn is_quiet(&self, revision: &Revision) -> bool {
        let (record, observed) = (&self.record, &self.observed);
        (self.serves_as_before() && self.is_in_service() && record.revision == *revision)
            && (record.stage == Stage::Started && observed.state() == Some(InstanceState::Running))
            && !(record.dirty || record.unmarked || observed.unhealthy || observed.suspect)
            && !(observed.own || observed.overdue || observed.arriving || observed.backend.in_flight)
            && (record.requested.is_none() && record.node.is_none() && record.hook_run().is_none())
            && (observed.due.is_none() && observed.ended.is_none() && observed.backend.error.is_none())
            && record.stale_tags.is_empty()
    }

    pub fn is_in_service(&self) -> bool {
        self.verified && self.observed.is_ready() && !self.interrupted
    }

    /// Whether it has to be replaced, whatever the group's file and policies say.
    pub fn needs_repair(&self) -> bool {
        self.observed.unhealthy || self.interrupted
    }

    /// Whether disrupting it takes nothing away. One that has only just turned unready does not
    /// count: if the leader's own probes failed, that would be every machine at once.
    pub fn is_out_of_service(&self) -> bool {
        self.needs_repair() || (!self.verified && self.observed.is_unready())
    }

    /// Whether its disruption is a repair, or has become one. Nothing can defer or pause it then.
    pub fn is_urgent(&self) -> bool {
        self.disruption().is_some_and(|it| {
            !it.reason.is_voluntary() || (self.needs_repair() && it.method != Method::InPlace)
        })
    }
}

impl Deref for Entry {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.record
    }
}

/// A pass walks over the machines many times, so they lie side by side, in the order of their slots.
/// Most walks skip those that are quiet: that were so when the last pass ended, and are untouched since.
#[derive(Clone, Default)]
pub struct Machines {
    order: Vec<Slot>,
    /// One for each of `order`. Those that were removed leave gaps, until there are many.
    entries: Vec<Option<Entry>>,
    /// One for each of `order` too. They hold for a group that has `quiet_at` as its revision.
    quiet: Vec<bool>,
    quiet_at: Revision,
    /// Only looked up in, so its order cannot make a plan differ between runs.
    slots: HashMap<MachineId, Slot>,
    gaps: usize,
    changed: BTreeSet<Slot>,
}

impl Machines {
    /// Where a slot is in `order`, or would be.
    fn place(&self, slot: Slot) -> Result<usize, usize> {
        // In a run of slots without a break, this finds it at once.
        let behind_last = self.order.last().and_then(|last| last.0.checked_sub(slot.0));
        let guess =
            behind_last.and_then(|behind| (self.order.len() - 1).checked_sub(behind.try_into().ok()?));
        guess.filter(|&guess| self.order[guess] == slot).map_or_else(|| self.order.binary_search(&slot), Ok)
    }

    pub fn get(&self, slot: Slot) -> Option<&Entry> {
        self.entries[self.place(slot).ok()?].as_ref()
    }

    fn entry(&mut self, slot: Slot) -> &mut Entry {
        let place = self.place(slot).expect("a slot in use");
        self.quiet[place] = false;
        self.entries[place].as_mut().expect("a slot in use")
    }

    pub fn slot_of(&self, id: &str) -> Option<Slot> {
        self.slots.get(id).copied()
    }

    /// As [`Self::slot_of`], but it looks beside `near` first. Backends mostly list machines in the order
    /// of their launch, or its reverse, and in a large group each use of the index misses the processor's cache.
    pub fn slot_near(&self, id: &str, near: Option<Slot>) -> Option<Slot> {
        let mut beside =
            near.into_iter().flat_map(|Slot(it)| [it.wrapping_add(1), it.wrapping_sub(1)]).map(Slot);
        beside
            .find(|&slot| self.get(slot).is_some_and(|it| it.id.as_str() == id))
            .or_else(|| self.slot_of(id))
    }

    pub fn find(&self, id: &MachineId) -> Option<&Entry> {
        self.get(self.slot_of(id.as_str())?)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.entries.len() - self.gaps
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        self.range(Slot(0), Slot(u64::MAX))
    }

    pub fn values(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().flatten()
    }

    /// One item for each machine, in a list that is allocated once.
    pub fn map<T>(&self, item: impl FnMut(&Entry) -> T) -> Vec<T> {
        let mut items = Vec::with_capacity(self.len());
        items.extend(self.values().map(item));
        items
    }

    pub fn range(&self, from: Slot, to: Slot) -> impl Iterator<Item = (Slot, &Entry)> {
        let [from, to] = [from, to.max(from)].map(|bound| self.order.partition_point(|slot| *slot < bound));
        let places = self.order[from..to].iter().zip(&self.entries[from..to]);
        places.filter_map(|(slot, entry)| Some((*slot, entry.as_ref()?)))
    }

    /// The slots of the machines that `keep` picks.
    pub fn select(&self, keep: impl Fn(&Entry) -> bool) -> Vec<Slot> {
        self.iter().filter(|(_, entry)| keep(entry)).map(|(slot, _)| slot).collect()
    }

    /// The slots in their order, each with whether it is quiet. Some are those of machines that are gone.
    pub fn slots(&self, revision: &Revision) -> impl Iterator<Item = (Slot, bool)> {
        let holds = self.quiet_at == *revision;
        self.order.iter().zip(&self.quiet).map(move |(slot, quiet)| (*slot, *quiet && holds))
    }

    /// The machines that are not quiet.
    pub(super) fn eventful(&self, revision: &Revision) -> impl Iterator<Item = (Slot, &Entry)> {
        let places = self.slots(revision).zip(&self.entries).filter(|((_, quiet), _)| !quiet);
        places.filter_map(|((slot, _), entry)| Some((slot, entry.as_ref()?)))
    }

    /// Any machine that is quiet.
    pub(super) fn quiet_one(&self, revision: &Revision) -> Option<&Entry> {
        self.slots(revision)
            .zip(&self.entries)
            .filter(|((_, quiet), _)| *quiet)
            .find_map(|(_, it)| it.as_ref())
    }

    pub(super) fn note_quiet(&mut self, revision: &Revision, except: &[Slot]) {
        if self.quiet_at != *revision {
            self.quiet_at = revision.clone();
            self.stir_all();
        }
        for (place, quiet) in self.quiet.iter_mut().enumerate().filter(|(_, quiet)| !**quiet) {
            *quiet = self.entries[place].as_ref().is_none_or(|it| it.is_quiet(revision))
                && except.binary_search(&self.order[place]).is_err();
        }
    }

    /// No machine is quiet for the rest of this pass.
    pub(super) fn stir_all(&mut self) {
        self.quiet.fill(false);
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (Slot, &mut Entry)> {
        self.stir_all();
        self.order.iter().zip(&mut self.entries).filter_map(|(slot, entry)| Some((*slot, entry.as_mut()?)))
    }

    pub(super) fn observed(&mut self, slot: Slot) -> &mut Observed {
        &mut self.entry(slot).observed
    }

    pub(super) fn insert(&mut self, slot: Slot, record: Machine, observed: Observed) {
        self.slots.insert(record.id.clone(), slot);
        let entry = Entry { record, observed };
        match self.place(slot) {
            Ok(place) => {
                self.gaps -= usize::from(self.entries[place].replace(entry).is_none());
                self.quiet[place] = false;
            }
            Err(place) => {
                // Doubling would leave up to half of a large list unused.
                if self.entries.len() == self.entries.capacity() {
                    self.entries.reserve_exact(self.entries.len() / 16 + 1);
                }
                self.order.insert(place, slot);
                self.quiet.insert(place, false);
                self.entries.insert(place, Some(entry));
            }
        }
        self.changed.insert(slot);
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        let Ok(place) = self.place(slot) else { return };
        let Some(entry) = self.entries[place].take() else { return };
        self.quiet[place] = false;
        self.slots.remove(&entry.id);
        self.changed.insert(slot);
        self.gaps += 1;
        if self.gaps * 16 > self.entries.len() {
            self.order = self.iter().map(|(slot, _)| slot).collect();
            self.entries.retain(Option::is_some);
            self.entries.shrink_to(2 * self.order.len());
            (self.gaps, self.quiet) = (0, vec![false; self.order.len()]);
            // Removals leave marks in the index, for which a rollout would double it.
            self.slots.clear();
            let ids = self.entries.iter().flatten().map(|entry| entry.id.clone());
            self.slots.extend(ids.zip(self.order.iter().copied()));
        }
    }

    /// Changes a record, and says whether it is now different. An edit that changes nothing costs no write.
    pub(super) fn edit(&mut self, slot: Slot, change: impl FnOnce(&mut Machine)) -> bool {
        let record = &mut self.entry(slot).record;
        let before = record.clone();
        change(record);
        let differs = *record != before;
        self.changed.extend(differs.then_some(slot));
        differs
    }

    /// The slots whose records were changed, added or removed since this was last called.
    pub fn take_changed(&mut self) -> BTreeSet<Slot> {
        std::mem::take(&mut self.changed)
    }
}

impl std::ops::Index<Slot> for Machines {
    type Output = Entry;

    fn index(&self, slot: Slot) -> &Entry {
        self.get(slot).expect("a slot in use")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn machines_are_found_and_ordered_as_in_a_map_through_inserts_and_removals() {
        let (mut machines, mut map) = (Machines::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for step in 0..2000 {
            let slot = Slot(random.u64(step / 10..step / 10 + 60));
            if map.remove(&slot).is_some() {
                machines.remove(slot);
            } else {
                let id = MachineId::from(format!("m{step}"));
                machines.insert(slot, Machine { id: id.clone(), ..Machine::default() }, Observed::default());
                map.insert(slot, id);
            }
            let (from, to) = (Slot(random.u64(..130)), Slot(random.u64(130..260)));
            assert!(
                machines
                    .range(from, to)
                    .map(|(slot, it)| (slot, &it.id))
                    .eq(map.range(from..to).map(|(slot, id)| (*slot, id)))
            );
            assert!(
                [from, to, slot].iter().all(|slot| machines.get(*slot).map(|it| &it.id) == map.get(slot))
            );
            assert!(map.iter().all(|(slot, id)| machines.slot_of(id.as_str()) == Some(*slot)));
            assert_eq!(machines.len(), map.len());
        }
    }
}
