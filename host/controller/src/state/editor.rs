//! The one way in which a pass changes a group. It keeps the counts true, and the commit small.

use std::collections::BTreeMap;
use std::ops::{Deref, Index};
use std::sync::Arc;

use reeve_model::ids::Revision;
use reeve_model::ports::backend::Handle;
use reeve_model::template::Template;
use reeve_model::time::Now;

use super::counts::Counts;
use super::disruption::Disruption;
use super::group::Group;
use super::machine::{Machine, Stage};
use super::machines::{Entry, Slot};
use super::memory::Memory;
use super::node::NodeRecord;
use super::observed::Observed;
use super::record::GroupRecord;
use super::swarm::{Nodes, SwarmReading};

/// How many bytes of changed machines fill a commit. The store takes a record of 900 KiB, which
/// leaves room for the rest of the group, its events, and what the last change adds.
const COMMIT_BYTES: usize = 64 * 1024;
/// What a changed machine counts as at least.
const LEAST_BYTES: usize = 256;
/// What is set aside for the events of a machine that is in a chain.
const EVENT_BYTES: usize = 2 * 1024;

pub struct Editor<'a> {
    group: &'a mut Group,
    swarm: Option<&'a SwarmReading>,
    now: Now,
    counts: Counts,
    /// What each changed machine adds to the commit, and the sum of that.
    sizes: BTreeMap<Slot, usize>,
    commit_bytes: usize,
}

impl<'a> Editor<'a> {
    pub fn new(group: &'a mut Group, swarm: Option<&'a SwarmReading>, now: Now) -> Self {
        let swarm = swarm.filter(|reading| now.moment.since(reading.began) <= reading.lifetime);
        let counts = Counts::take(group);
        Self { group, swarm, now, counts, sizes: BTreeMap::new(), commit_bytes: 0 }
    }

    pub fn now(&self) -> Now {
        self.now
    }

    /// They follow each change of a record at once, and what is observed at [`Self::recount`].
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    pub fn recount(&mut self) {
        self.counts = Counts::take(self.group);
    }

    /// Has the rest of this pass skip no machine.
    pub fn stir_all(&mut self) {
        self.group.machines.stir_all();
    }

    /// Has the rest of this pass not skip this one.
    pub fn stir(&mut self, slot: Slot) {
        self.observed_mut(slot);
    }

    /// `except` is in the order of slots.
    pub fn note_quiet(&mut self, except: &[Slot]) {
        self.group.machines.note_quiet(&self.group.record.revision, except);
    }

    /// Whether this commit can take more changes. Loops over many machines stop when it cannot.
    pub fn has_room(&self) -> bool {
        self.commit_bytes < COMMIT_BYTES
    }

    /// For a copy of the group, which is never committed.
    pub fn clear_commit(&mut self) {
        (self.sizes, self.commit_bytes) = (BTreeMap::new(), 0);
    }

    pub fn nodes(&self) -> Nodes<'a> {
        let has_swarm = self.record.spec.swarm.is_some();
        Nodes { reading: self.swarm.filter(|_| has_swarm), has_swarm }
    }

    pub fn has_old_reading(&self) -> bool {
        self.nodes().reading.and_then(|it| it.old_at).is_some_and(|old_at| old_at <= self.now.moment)
    }

    pub fn disrupted(&self) -> Vec<Slot> {
        match self.counts.disrupted {
            0 => Vec::new(),
            _ => self.select_eventful(|machine| machine.disruption.is_some()),
        }
    }

    /// The disruption of a machine that is known to have one.
    pub fn disruption(&self, slot: Slot) -> &Disruption {
        self[slot].disruption().expect("a disrupted machine")
    }

    /// The machine whose successor this one is.
    pub fn predecessor(&self, slot: Slot) -> Option<Slot> {
        let is_its_successor =
            |it: &Entry| it.disruption().and_then(Disruption::successor) == Some(&self[slot].id);
        match self[slot].replaces() {
            Some(vacancy) => {
                self.machines.slot_of(vacancy.machine.as_str()).filter(|&it| is_its_successor(&self[it]))
            }
            None if self[slot].added || self.counts.disrupted == 0 => None,
            None => self.machines.iter().find(|(_, it)| is_its_successor(it)).map(|(other, _)| other),
        }
    }

    pub fn handle(&self, slot: Slot) -> Handle {
        let machine = &self[slot];
        let known_for = self.now.moment.since(machine.observed.known_since);
        Handle {
            machine: machine.id.clone(),
            backend_id: machine.backend_id.clone(),
            known_for,
            adopted: machine.adopted.then_some(machine.fingerprint),
        }
    }

    pub fn add(&mut self, machine: Machine) -> Slot {
        let slot = self.record.next_slot;
        self.group.record.next_slot.0 += 1;
        let observed =
            Observed { unsent: machine.stage == Stage::Launching, ..Observed::new(self.now.moment) };
        self.group.machines.insert(slot, machine, observed);
        self.counts += Counts::of(&self.group.machines[slot]);
        self.measure(slot);
        slot
    }

    pub fn edit(&mut self, slot: Slot, change: impl FnOnce(&mut Machine)) {
        self.counts -= Counts::of(&self.group.machines[slot]);
        if self.group.machines.edit(slot, change) {
            self.measure(slot);
        }
        self.counts += Counts::of(&self.group.machines[slot]);
    }

    pub fn edit_disruption(&mut self, slot: Slot, change: impl FnOnce(&mut Disruption)) {
        self.edit(slot, |machine| machine.disruption.as_deref_mut().map_or((), change));
    }

    pub fn edit_node(&mut self, slot: Slot, change: impl FnOnce(&mut NodeRecord)) {
        self.edit(slot, |machine| machine.node.as_deref_mut().map_or((), |node| node.edit(change)));
    }

    pub fn remove(&mut self, slot: Slot) {
        self.counts -= Counts::of(&self.group.machines[slot]);
        self.group.machines.remove(slot);
        self.measure(slot);
    }

    fn measure(&mut self, slot: Slot) {
        let size = self.machines.get(slot).map_or(0, |machine| {
            let record = serde_json::to_vec::<Machine>(machine).map_or(0, |bytes| bytes.len());
            record + if machine.chain().is_some() { EVENT_BYTES } else { 0 }
        });
        // What a machine's events take stays in the commit when its record shrinks.
        let counted = self.sizes.entry(slot).or_default();
        let growth = size.max(LEAST_BYTES).saturating_sub(*counted);
        *counted += growth;
        self.commit_bytes += growth;
    }

    /// Counts an event that is about no change of a record.
    pub fn take_room(&mut self, bytes: usize) {
        self.commit_bytes += bytes;
    }

    pub fn record_mut(&mut self) -> &mut GroupRecord {
        &mut self.group.record
    }

    pub fn memory_mut(&mut self) -> &mut Memory {
        &mut self.group.memory
    }

    pub fn observed_mut(&mut self, slot: Slot) -> &mut Observed {
        self.group.machines.observed(slot)
    }

    /// Gives access to what was observed of each machine, but not to its record.
    pub fn entries_mut(&mut self) -> impl Iterator<Item = (Slot, &mut Entry)> {
        self.group.machines.iter_mut()
    }

    pub fn add_template(&mut self, revision: Revision, template: Template) {
        self.group.templates.entry(revision).or_insert_with(|| Arc::new(template));
    }

    /// Drops the revisions that nothing refers to any more.
    pub fn prune_revisions(&mut self) {
        let Group { record, templates, machines, memory } = &mut *self.group;
        let named = |revision: &Revision| {
            record.stable.as_ref() == Some(revision)
                || record.history.iter().any(|it| it.revision == *revision)
        };
        let used = |revision: &Revision| {
            machines
                .values()
                .any(|it| it.revision == *revision || it.disruption().is_some_and(|it| it.to() == revision))
        };
        let unused: Vec<_> = record.revisions.keys().filter(|it| !named(it) && !used(it)).cloned().collect();
        for revision in unused {
            record.revisions.remove(&revision);
            templates.remove(&revision);
            memory.labels.retain(|(of, _)| *of != revision);
        }
    }

    /// Works out each revision's labels once, for all its machines to share.
    pub fn share_labels(&mut self) {
        for revision in self.group.templates.keys() {
            if !self.group.memory.labels.iter().any(|(of, _)| of == revision) {
                let labels = Arc::new(self.group.template_labels(&(revision.clone(), None)));
                self.group.memory.labels.insert(0, (revision.clone(), labels));
            }
        }
    }
}

impl Deref for Editor<'_> {
    type Target = Group;

    fn deref(&self) -> &Group {
        self.group
    }
}

impl Index<Slot> for Editor<'_> {
    type Output = Entry;

    fn index(&self, slot: Slot) -> &Entry {
        &self.group.machines[slot]
    }
}

#[cfg(test)]
mod tests {
    use reeve_model::spec::{BackendKind, GroupSpec};

    use super::*;

    #[test]
    fn a_commit_is_full_by_its_bytes_and_not_by_its_number_of_machines() {
        let fitting = |label_bytes: usize| {
            let spec = GroupSpec::new("web".into(), BackendKind::Process, 0);
            let now = Now { wall: Default::default(), moment: Default::default() };
            let mut group = Group::empty(spec);
            let mut editor = Editor::new(&mut group, None, now);
            while editor.has_room() {
                let slot = editor.add(Machine::default());
                editor.edit(slot, |it| it.relabel(&[("note".into(), "x".repeat(label_bytes))].into(), &[]));
            }
            editor.counts().live
        };
        assert_eq!([fitting(1), fitting(20_000)], [256, 4]);
    }
}
