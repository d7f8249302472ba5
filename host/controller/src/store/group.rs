//! A group in the store.
//!
//! A pass may change many machines, the store swaps only one record at a time, and the cost of a
//! change must not grow with the group. So a commit is one write of the group's own record, which
//! also holds the machines and events that changed lately. Now and then those are copied out to
//! pages, and dropped from it at the next commit. Readers lay the group's record over the pages, so
//! a page that is written late, twice or not at all does no harm, and one stamp fences the group.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::event::Event;
use reeve_model::ids::{Epoch, GroupName, StoreId};
use reeve_model::ports::coordinator::{StoreError, Version};
use reeve_model::template::Template;
use reeve_model::time::Moment;
use serde::{Deserialize, Serialize};

use super::client::Store;
use super::format::{decode_record, encode, encode_as, format_of, salvage};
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
/// The most bytes of them, as JSON.
const MAX_EVENT_BYTES: usize = 192 * 1024;

/// How often the record of a group that writes nothing is read, to see that it is whole.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const LOST_MACHINES: &str = "its machines are taken back by their marks, without any protection, and the group \
    is paused until `reeve rollout resume`";

#[derive(Serialize, Deserialize)]
struct Commit<R, M, E> {
    /// The last leader that wrote it.
    epoch: Epoch,
    /// A copy, in case the cluster's record is damaged.
    #[serde(default)]
    store: StoreId,
    /// Tells its pages from those of an earlier group of this name.
    incarnation: String,
    #[serde(rename = "head")]
    record: R,
    /// `None` for a machine that is gone.
    machines: Vec<(Slot, Option<M>)>,
    /// How many machines it has with those of its pages. It shows that a page is missing.
    #[serde(default)]
    machine_count: usize,
    events: E,
    event_pages: u64,
}

/// What has been written for one group.
pub struct GroupStore {
    store: Store,
    store_id: StoreId,
    name: GroupName,
    incarnation: String,
    version: Option<Version>,
    /// The record as last committed, unless the group has yet to be written by this leader.
    committed: Option<GroupRecord>,
    size: usize,
    /// Of the text that was last committed, which need not be parsed to know that it is whole.
    checksum: u64,
    /// When the record was last written or read.
    checked_at: Moment,
    recent: BTreeSet<Slot>,
    events: Vec<Event>,
    event_pages: u64,
    /// The pages and revisions that exist, by key.
    parts: BTreeMap<String, Version>,
    /// Records that an earlier group of this name left behind.
    leftovers: BTreeMap<String, Version>,
}

/// A group as it was read.
pub struct Loaded {
    pub store: GroupStore,
    pub group: Group,
    pub events: Vec<Event>,
    /// What was damaged, and what that costs.
    pub losses: Vec<String>,
}

fn checksum(text: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(text)
}

impl GroupStore {
    /// For a group that has no record, or whose record is to be replaced whole.
    pub async fn create(store: Store, store_id: StoreId, name: GroupName) -> Result<Self, StoreError> {
        let version = store.get(&group_key(&name)).await?.map(|record| record.version);
        let leftovers =
            store.list(&format!("parts/{name}/")).await?.into_iter().map(|it| (it.key, it.version)).collect();
        let incarnation = format!("{:08x}", store.tasks.0.random() as u32);
        Ok(Self { version, leftovers, ..Self::empty(store, store_id, name, incarnation) })
    }

    fn empty(store: Store, store_id: StoreId, name: GroupName, incarnation: String) -> Self {
        Self {
            checked_at: store.tasks.moment(),
            store,
            store_id,
            name,
            incarnation,
            version: None,
            committed: None,
            size: 0,
            checksum: 0,
            recent: BTreeSet::new(),
            events: Vec::new(),
            event_pages: 0,
            parts: BTreeMap::new(),
            leftovers: BTreeMap::new(),
        }
    }

    /// Reads a group and its events, without any page or revision that is damaged. Nothing is written.
    /// The first commit stamps the group, and fails if an earlier leader has written to it since.
    pub async fn load(
        store: Store,
        store_id: StoreId,
        name: GroupName,
    ) -> Result<Option<Loaded>, StoreError> {
        let Some(stored) = store.get(&group_key(&name)).await? else { return Ok(None) };
        let mut commit: Commit<GroupRecord, Machine, Vec<Event>> = decode_record(&stored)?;
        let parts = store.list(&format!("parts/{name}/")).await?;
        let mut this =
            Self { version: Some(stored.version), ..Self::empty(store, store_id, name, commit.incarnation) };
        let (mut templates, mut machines, mut events) = (Templates::new(), BTreeMap::new(), Vec::new());
        let (prefix, revisions) = (this.key("", ""), commit.record.revisions());
        let (mut losses, mut has_lost_machines) = (Vec::new(), false);
        for part in parts {
            let Some(kind) = part.key.strip_prefix(prefix.trim_end_matches('-')) else {
                this.leftovers.insert(part.key, part.version);
                continue;
            };
            let revision = revisions.iter().find(|(_, it)| this.key("revision", it.record()) == part.key);
            let cost = if kind.starts_with("machines-") {
                let page = salvage::<Vec<(Slot, Machine)>>(&part)?.map(|page| machines.extend(page));
                has_lost_machines |= page.is_none();
                page.ok_or(LOST_MACHINES)
            } else if kind.starts_with("events-") {
                salvage::<Vec<Event>>(&part)?
                    .map(|page| events.extend(page))
                    .ok_or("some old events are lost")
            } else if let Some((revision, _)) = revision {
                let template = salvage::<Template>(&part)?
                    .map(|it| drop(templates.insert(revision.clone(), Arc::new(it))));
                template.ok_or("its revision cannot be launched until its file is applied again")
            } else if kind.starts_with("revision-") {
                // From a commit that failed. Its number will be used again, for other content.
                continue;
            } else {
                Ok(())
            };
            match cost {
                Ok(()) => drop(this.parts.insert(part.key, part.version)),
                Err(cost) => {
                    // One that only cannot be read is not given up.
                    if this.store.get(&part.key).await?.is_some_and(|it| it.version != part.version) {
                        return Err(StoreError::Conflict(part.key));
                    }
                    losses.push(format!("the store's record {} is damaged: {cost}", part.key));
                    this.leftovers.insert(part.key, part.version);
                }
            }
        }
        for (slot, machine) in commit.machines {
            this.recent.insert(slot);
            machines.remove(&slot);
            machines.extend(machine.map(|machine| (slot, machine)));
        }
        if machines.len() < commit.machine_count && !has_lost_machines {
            losses.push(format!("a page of the group is missing from the store: {LOST_MACHINES}"));
            has_lost_machines = true;
        }
        if has_lost_machines {
            commit.record.distrust();
        }
        let mut group = Group::new(commit.record, templates, machines, this.store.tasks.moment());
        group.machines.take_changed();
        events.extend(commit.events.iter().cloned());
        (this.events, this.event_pages) = (commit.events, commit.event_pages);
        Ok(Some(Loaded { store: this, group, events, losses }))
    }

    /// Stores what has changed, if anything has, in one step.
    pub async fn commit(&mut self, group: &mut Group, events: &[Event]) -> Result<(), StoreError> {
        let changed = group.machines.take_changed();
        if changed.is_empty() && events.is_empty() && self.committed.as_ref() == Some(&group.record) {
            return Ok(());
        }
        self.recent.extend(changed);
        self.events.extend_from_slice(&events[events.len().saturating_sub(MAX_COMMIT_EVENTS)..]);
        let mut bytes = 0;
        let too_many = self.events.iter().rposition(|event| {
            bytes += serde_json::to_vec(event).map_or(0, |json| json.len());
            bytes > MAX_EVENT_BYTES
        });
        self.events.drain(..too_many.map_or(0, |last| last + 1));
        for (revision, known) in group.record.revisions() {
            let key = self.key("revision", known.record());
            let is_stored = self.parts.contains_key(&key);
            if let Some(template) = group.templates.get(revision).filter(|_| !is_stored) {
                self.write_part(key, encode(template)).await?;
            }
        }
        let machines =
            self.recent.iter().map(|&slot| (slot, group.machines.get(slot).map(|entry| &**entry))).collect();
        let value = encode_as(
            format_of(&group.record),
            &Commit::<_, &Machine, _> {
                epoch: self.store.authority.epoch,
                store: self.store_id.clone(),
                incarnation: self.incarnation.clone(),
                record: &group.record,
                machines,
                machine_count: group.machines.len(),
                events: &self.events,
                event_pages: self.event_pages,
            },
        );
        let key = group_key(&self.name);
        let mut written = self.store.put(&key, &value, self.version.as_ref()).await;
        if matches!(written, Err(StoreError::Conflict(_))) && self.take_over_damaged().await? {
            written = self.store.put(&key, &value, self.version.as_ref()).await;
        }
        (self.version, self.checked_at) = (Some(written?), self.store.tasks.moment());
        (self.committed, self.size) = (Some(group.record.clone()), value.len());
        self.checksum = checksum(&value);
        Ok(())
    }

    /// Now and then reads the group's record, and says whether the next commit has to mend it.
    pub async fn mend_if_damaged(&mut self) -> Result<bool, StoreError> {
        let now = self.store.tasks.moment();
        if self.committed.is_none() || now.since(self.checked_at) < CHECK_INTERVAL {
            return Ok(false);
        }
        self.checked_at = now;
        match self.take_over_damaged().await {
            Err(StoreError::Unavailable(_)) => Ok(false),
            result => result,
        }
    }

    /// This leader has all that its record held, so it may write over one that has been damaged since.
    /// Any other change is a conflict.
    async fn take_over_damaged(&mut self) -> Result<bool, StoreError> {
        let key = group_key(&self.name);
        match self.store.get(&key).await? {
            Some(stored)
                if self.committed.is_some()
                    && checksum(&stored.value) != self.checksum
                    && salvage::<Commit<GroupRecord, Machine, Vec<Event>>>(&stored)?.is_none() =>
            {
                (self.version, self.committed) = (Some(stored.version), None);
                Ok(true)
            }
            Some(stored) if Some(&stored.version) == self.version.as_ref() => Ok(false),
            _ => Err(StoreError::Conflict(key)),
        }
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
        self.leftovers.remove(&key);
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
