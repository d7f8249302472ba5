//! A group's machines, with a note of which records have changed since the last commit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Deref;

use reeve_model::ids::MachineId;
use serde::{Deserialize, Serialize};

use super::{Machine, Seen};

/// The most that one commit changes, so that it fits in a record. A plain machine weighs 1.
const COMMIT_WEIGHT: usize = 256;
/// A disrupted machine holds its handlers' state and effects.
const DISRUPTED_WEIGHT: usize = 10;

/// A machine's place in its group. Slots count up and are never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Slot(pub u64);

/// A machine's record, and what this leader has seen of it.
#[derive(Clone)]
pub struct Entry {
    record: Machine,
    pub seen: Seen,
}

impl Deref for Entry {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.record
    }
}

#[derive(Clone, Default)]
pub struct Machines {
    /// Boxed, because a tree that only grows at one end stays half empty.
    entries: BTreeMap<Slot, Box<Entry>>,
    /// Only looked up in, so its order cannot make a plan differ between runs.
    slots: HashMap<MachineId, Slot>,
    changed: BTreeSet<Slot>,
    weight: usize,
}

impl Machines {
    pub fn get(&self, slot: Slot) -> Option<&Entry> {
        self.entries.get(&slot).map(Box::as_ref)
    }

    pub fn slot_of(&self, id: &str) -> Option<Slot> {
        self.slots.get(id).copied()
    }

    pub fn find(&self, id: &MachineId) -> Option<&Entry> {
        self.get(self.slot_of(id.as_str())?)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        self.range(Slot(0), Slot(u64::MAX))
    }

    pub fn values(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(Box::as_ref)
    }

    pub fn range(&self, from: Slot, to: Slot) -> impl Iterator<Item = (Slot, &Entry)> {
        self.entries.range(from..to).map(|(slot, entry)| (*slot, entry.as_ref()))
    }

    /// The slots of the machines that `keep` picks.
    pub fn select(&self, keep: impl Fn(&Entry) -> bool) -> Vec<Slot> {
        self.iter().filter(|(_, entry)| keep(entry)).map(|(slot, _)| slot).collect()
    }

    /// Gives access to what was seen. Records can be changed only through [`Self::edit`].
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Slot, &mut Entry)> {
        self.entries.iter_mut().map(|(slot, entry)| (*slot, entry.as_mut()))
    }

    pub fn seen(&mut self, slot: Slot) -> &mut Seen {
        &mut self.entries.get_mut(&slot).expect("a slot in use").seen
    }

    pub fn insert(&mut self, slot: Slot, record: Machine, seen: Seen) {
        self.slots.insert(record.id.clone(), slot);
        self.entries.insert(slot, Box::new(Entry { record, seen }));
        self.note(slot, 1);
    }

    pub fn remove(&mut self, slot: Slot) {
        if let Some(entry) = self.entries.remove(&slot) {
            self.slots.remove(&entry.id);
            self.note(slot, 1);
        }
    }

    /// Changes a record. An edit that changes nothing costs no write.
    pub fn edit(&mut self, slot: Slot, change: impl FnOnce(&mut Machine)) {
        let record = &mut self.entries.get_mut(&slot).expect("a slot in use").record;
        let before = record.clone();
        change(record);
        if *record != before {
            let weight = if record.disruption.is_some() { DISRUPTED_WEIGHT } else { 1 };
            self.note(slot, weight);
        }
    }

    /// Whether this commit can take more changes. Loops over many machines stop when it cannot.
    pub fn has_room(&self) -> bool {
        self.weight < COMMIT_WEIGHT
    }

    /// The slots whose records were changed, added or removed since this was last called.
    pub fn take_changed(&mut self) -> BTreeSet<Slot> {
        self.weight = 0;
        std::mem::take(&mut self.changed)
    }

    fn note(&mut self, slot: Slot, weight: usize) {
        if self.changed.insert(slot) {
            self.weight += weight;
        }
    }
}

impl std::ops::Index<Slot> for Machines {
    type Output = Entry;

    fn index(&self, slot: Slot) -> &Entry {
        &self.entries[&slot]
    }
}
