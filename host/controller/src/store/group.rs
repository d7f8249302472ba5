//! A group in the store.
//!
//! A pass may change many machines, the store swaps only one record at a time, and the cost of a
//! change must not grow with the group. So a commit is one write of the group's own record, which
//! also holds the machines and events that changed lately. Now and then those are copied out to
//! pages, and dropped from it at the next commit. Readers lay the group's record over the pages, so
//! a page that is written late, twice or not at all does no harm, and one stamp fences the group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reeve_model::event::Event;
use reeve_model::ids::{Epoch, GroupName};
use reeve_model::ports::coordinator::{StoreError, Version};
use reeve_model::template::Template;
use serde::{Deserialize, Serialize};

use super::client::Store;
use super::format::{decode_record, encode};
use crate::state::{Group, GroupRecord, Machine, Slot, Templates};

pub const GROUPS_PREFIX: &str = "groups/";

/// Machines in a page.
const PAGE_SLOTS: u64 = 32;
/// Machines and events are copied out once the group's record holds this many of either.
const RECENT: usize = 24;
/// They are also copied out once the record is this large.
const RECENT_BYTES: usize = 64 * 1024;
/// Pages of events are written in a ring of this many.
const EVENT_PAGES: u64 = 16;
/// The most events that one commit stores. The rest of a burst is announced, but not kept.
const MAX_COMMIT_EVENTS: usize = 128;

#[derive(Serialize, Deserialize)]
struct Commit<R, M, E> {
    /// The last leader that wrote it.
    epoch: Epoch,
    /// Tells its pages from those of an earlier group of this name.
    incarnation: String,
    #[serde(rename = "head")]
    record: R,
    /// `None` for a machine that is gone.
    machines: Vec<(Slot, Option<M>)>,
    events: E,
    event_pages: u64,
}

/// What has been written for one group.
pub struct GroupStore {
    store: Store,
    name: GroupName,
    incarnation: String,
    version: Option<Version>,
    /// The record as last committed, unless the group has yet to be written by this leader.
    committed: Option<GroupRecord>,
    size: usize,
    recent: BTreeSet<Slot>,
    events: Vec<Event>,
    event_pages: u64,
    /// The pages and revisions that exist, by key.
    parts: BTreeMap<String, Version>,
    /// Records that an earlier group of this name left behind.
    leftovers: BTreeMap<String, Version>,
}

impl GroupStore {
    /// For a group that has no record, or whose record is to be replaced whole.
    pub async fn create(store: Store, name: GroupName) -> Result<Self, StoreError> {
        let version = store.get(&group_key(&name)).await?.map(|record| record.version);
        let leftovers =
            store.list(&format!("parts/{name}/")).await?.into_iter().map(|it| (it.key, it.version)).collect();
        let incarnation = format!("{:08x}", store.tasks.0.random() as u32);
        Ok(Self { version, leftovers, ..Self::empty(store, name, incarnation) })
    }

    fn empty(store: Store, name: GroupName, incarnation: String) -> Self {
        Self {
            store,
            name,
            incarnation,
            version: None,
            committed: None,
            size: 0,
            recent: BTreeSet::new(),
            events: Vec::new(),
            event_pages: 0,
            parts: BTreeMap::new(),
            leftovers: BTreeMap::new(),
        }
    }

    /// Reads a group and its events. Nothing is written, so a damaged group stays as it is. The
    /// first commit stamps it, and fails if an earlier leader has written to it since.
    pub async fn load(
        store: Store,
        name: GroupName,
    ) -> Result<Option<(Self, Group, Vec<Event>)>, StoreError> {
        let Some(stored) = store.get(&group_key(&name)).await? else { return Ok(None) };
        let commit: Commit<GroupRecord, Machine, Vec<Event>> = decode_record(&stored)?;
        let parts = store.list(&format!("parts/{name}/")).await?;
        let mut this = Self { version: Some(stored.version), ..Self::empty(store, name, commit.incarnation) };
        let (mut templates, mut machines, mut events) = (Templates::new(), BTreeMap::new(), Vec::new());
        let revisions = commit.record.revisions();
        let prefix = this.key("", "");
        for part in parts {
            let Some(kind) = part.key.strip_prefix(prefix.trim_end_matches('-')) else {
                this.leftovers.insert(part.key, part.version);
                continue;
            };
            if kind.starts_with("machines-") {
                machines.extend(decode_record::<Vec<(Slot, Machine)>>(&part)?);
            } else if kind.starts_with("events-") {
                events.extend(decode_record::<Vec<Event>>(&part)?);
            } else if let Some((revision, _)) =
                revisions.iter().find(|(_, it)| this.key("revision", it.record()) == part.key)
            {
                templates.insert(revision.clone(), Arc::new(decode_record::<Template>(&part)?));
            } else if kind.starts_with("revision-") {
                // From a commit that failed. Its number will be used again, for other content.
                continue;
            }
            this.parts.insert(part.key, part.version);
        }
        if let Some(revision) = revisions.keys().find(|revision| !templates.contains_key(*revision)) {
            return Err(StoreError::Damaged(format!(
                "the store has lost revision {revision} of group {}",
                this.name
            )));
        }
        for (slot, machine) in commit.machines {
            this.recent.insert(slot);
            machines.remove(&slot);
            machines.extend(machine.map(|machine| (slot, machine)));
        }
        let mut group = Group::new(commit.record, templates, machines, this.store.tasks.moment());
        group.machines.take_changed();
        events.extend(commit.events.iter().cloned());
        (this.events, this.event_pages) = (commit.events, commit.event_pages);
        Ok(Some((this, group, events)))
    }

    /// Stores what has changed, if anything has, in one step.
    pub async fn commit(&mut self, group: &mut Group, events: &[Event]) -> Result<(), StoreError> {
        let changed = group.machines.take_changed();
        if changed.is_empty() && events.is_empty() && self.committed.as_ref() == Some(&group.record) {
            return Ok(());
        }
        self.recent.extend(changed);
        self.events.extend_from_slice(&events[events.len().saturating_sub(MAX_COMMIT_EVENTS)..]);
        for (revision, known) in group.record.revisions() {
            let key = self.key("revision", known.record());
            let is_stored = self.parts.contains_key(&key);
            if let Some(template) = group.templates.get(revision).filter(|_| !is_stored) {
                self.write_part(key, encode(template)).await?;
            }
        }
        let machines =
            self.recent.iter().map(|&slot| (slot, group.machines.get(slot).map(|entry| &**entry))).collect();
        let value = encode(&Commit::<_, &Machine, _> {
            epoch: self.store.authority.epoch,
            incarnation: self.incarnation.clone(),
            record: &group.record,
            machines,
            events: &self.events,
            event_pages: self.event_pages,
        });
        self.version = Some(self.store.put(&group_key(&self.name), &value, self.version.as_ref()).await?);
        (self.committed, self.size) = (Some(group.record.clone()), value.len());
        Ok(())
    }

    /// Stores a whole group, in place of any that has its name.
    pub async fn replace(mut self, mut group: Group) -> Result<(), StoreError> {
        self.recent = group.machines.take_changed();
        self.write_pages(&group).await?;
        self.commit(&mut group, &[]).await?;
        self.tidy(&group).await
    }

    /// Copies out to pages, and removes what is no longer needed. `group` must be as committed.
    pub async fn tidy(&mut self, group: &Group) -> Result<(), StoreError> {
        let large = std::mem::take(&mut self.size) > RECENT_BYTES;
        if self.recent.len() >= RECENT || large {
            self.write_pages(group).await?;
        }
        if self.events.len() >= RECENT || (large && !self.events.is_empty()) {
            let value = encode(&std::mem::take(&mut self.events));
            self.write_part(self.key("events", self.event_pages % EVENT_PAGES), value).await?;
            self.event_pages += 1;
        }
        let (prefix, known) = (self.key("revision", ""), group.record.revisions().values());
        let used: Vec<_> = known.map(|known| self.key("revision", known.record())).collect();
        let revisions =
            self.parts.range(prefix.clone()..).map(|(key, _)| key).take_while(|key| key.starts_with(&prefix));
        for key in revisions.filter(|key| !used.contains(key)).cloned().collect::<Vec<_>>() {
            self.store.remove(&key, self.parts.remove(&key)).await?;
        }
        while let Some((key, version)) = self.leftovers.pop_first() {
            self.store.remove(&key, Some(version)).await?;
        }
        Ok(())
    }

    /// The group's record goes first: without it, whatever else is left is left over.
    pub async fn delete(self) -> Result<(), StoreError> {
        self.store.remove(&group_key(&self.name), self.version).await?;
        for (key, version) in self.parts.into_iter().chain(self.leftovers) {
            self.store.remove(&key, Some(version)).await?;
        }
        Ok(())
    }

    async fn write_pages(&mut self, group: &Group) -> Result<(), StoreError> {
        let pages: BTreeSet<_> = self.recent.iter().map(|slot| slot.0 / PAGE_SLOTS).collect();
        for page in pages {
            let slots = group.machines.range(Slot(page * PAGE_SLOTS), Slot((page + 1) * PAGE_SLOTS));
            let machines: Vec<(Slot, &Machine)> = slots.map(|(slot, entry)| (slot, &**entry)).collect();
            let key = self.key("machines", page);
            match machines.is_empty() {
                true => self.store.remove(&key, self.parts.remove(&key)).await?,
                false => self.write_part(key, encode(&machines)).await?,
            }
        }
        self.recent.clear();
        Ok(())
    }

    async fn write_part(&mut self, key: String, value: String) -> Result<(), StoreError> {
        let version = self.store.overwrite(&key, &value, self.parts.get(&key)).await?;
        self.parts.insert(key, version);
        Ok(())
    }

    fn key(&self, kind: &str, number: impl std::fmt::Display) -> String {
        format!("parts/{}/{}/{kind}-{number}", self.name, self.incarnation)
    }
}

fn group_key(name: &GroupName) -> String {
    format!("{GROUPS_PREFIX}{name}")
}
