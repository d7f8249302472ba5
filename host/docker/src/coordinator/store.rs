//! The store: a config for each record.
//!
//! Removing a config has no version check. So a delete first swaps the record for a tombstone,
//! which is never written again, and which anyone may therefore remove.

use std::sync::Arc;

use reeve_model::ports::coordinator::{Record, StoreError, Version};

use super::configs::{Config, ConfigLabels, Configs, labels};

const KIND: &str = "key";

const KEY: &str = "reeve.key";
const VALUE: &str = "reeve.value";
const TOMBSTONE: &str = "reeve.deleted";

/// The index that the last write replaced. Only one write can replace an index, so with the
/// config's id this makes a version, and one that its writer knows without reading back.
const REPLACED: &str = "reeve.replaced";

pub struct Store {
    configs: Arc<Configs>,
}

impl Store {
    pub fn new(configs: Arc<Configs>) -> Self {
        Self { configs }
    }

    /// The key's config, unless that is a tombstone, which is removed to make room.
    async fn read_for_writing(&self, key: &str) -> Result<Option<(Config, Version)>, StoreError> {
        let Some(config) = self.configs.read(&self.configs.name_for(KIND, key)).await? else {
            return Ok(None);
        };
        match self.record(&config)? {
            Some(record) => Ok(Some((config, record.version))),
            None => Ok(self.configs.remove(&config).await.map(|()| None)?),
        }
    }

    fn record(&self, config: &Config) -> Result<Option<Record>, StoreError> {
        if config.label(TOMBSTONE).is_some() {
            return Ok(None);
        }
        let belongs_here = |key: &str| self.configs.name_for(KIND, key) == config.name;
        Ok(Some(Record {
            key: config.parse(KEY, |key| belongs_here(key).then(|| key.to_owned()))?,
            value: config.parse(VALUE, |value| Some(value.to_owned()))?,
            version: version(&config.id, config.parse(REPLACED, |index| index.parse().ok())?),
        }))
    }

    pub async fn get(&self, key: &str) -> Result<Option<Record>, StoreError> {
        let config = self.configs.read(&self.configs.name_for(KIND, key)).await?;
        config.map_or(Ok(None), |config| self.record(&config))
    }

    pub async fn list(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        let folder = folders(prefix).last().map(|(label, folder)| format!("{label}={folder}"));
        let mut records = Vec::new();
        for config in self.configs.list(KIND, folder.as_deref()).await? {
            records.extend(self.record(&config)?.filter(|record| record.key.starts_with(prefix)));
        }
        records.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(records)
    }

    pub async fn put(
        &self,
        key: &str,
        value: &str,
        expected: Option<&Version>,
    ) -> Result<Version, StoreError> {
        let written = match (self.read_for_writing(key).await?, expected) {
            (None, None) => {
                let name = self.configs.name_for(KIND, key);
                self.configs.create(&name, record_labels(key, value, 0)).await?.map(|id| version(&id, 0))
            }
            (Some((config, present)), Some(expected)) if present == *expected => {
                let is_swapped = self.configs.swap(&config, record_labels(key, value, config.index)).await?;
                is_swapped.then(|| version(&config.id, config.index))
            }
            _ => None,
        };
        written.ok_or_else(|| StoreError::Conflict(key.to_owned()))
    }

    pub async fn delete(&self, key: &str, expected: &Version) -> Result<(), StoreError> {
        let Some((config, present)) = self.read_for_writing(key).await? else { return Ok(()) };
        if present == *expected && self.configs.swap(&config, labels([(TOMBSTONE, key.to_owned())])).await? {
            return Ok(self.configs.remove(&config).await?);
        }
        // The writer that came between may have been another delete.
        self.get(key).await?.map_or(Ok(()), |_| Err(StoreError::Conflict(key.to_owned())))
    }
}

fn version(id: &str, replaced: u64) -> Version {
    Version(format!("{id}.{replaced}"))
}

fn record_labels(key: &str, value: &str, replaced: u64) -> ConfigLabels {
    let mut labels =
        labels([(KEY, key.to_owned()), (VALUE, value.to_owned()), (REPLACED, replaced.to_string())]);
    labels.extend(folders(key).map(|(label, folder)| (label, folder.to_owned())));
    labels
}

/// A label for each folder that a key is in, by which the manager sends one folder and no more.
fn folders(key: &str) -> impl Iterator<Item = (String, &str)> {
    key.match_indices('/')
        .enumerate()
        .map(|(depth, (end, _))| (format!("reeve.folder.{depth}"), &key[..=end]))
}
