//! Swarm configs as cells with compare-and-swap. A config's data is fixed, but its labels can be
//! replaced under a version check, so everything is kept in those.

use std::collections::HashMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bollard::models::{self, ConfigSpec};
use bollard::query_parameters::{ListConfigsOptions, UpdateConfigOptions};
use reeve_model::ids::ClusterName;
use reeve_model::ports::coordinator::StoreError;
use reeve_model::time::Timestamp;
use sha2::{Digest, Sha256};

use crate::engine::{Engine, Failure, filters, found, timestamp};

/// A config must have data.
const DATA: &str = "Reeve keeps its state in the labels of this config. Do not remove it.\n";

/// What is left of a config's 64 characters after the longest cluster name and kind.
const DIGEST_LENGTH: usize = 20;

pub type ConfigLabels = HashMap<String, String>;

/// The configs of one cluster.
pub struct Configs {
    engine: Engine,
    prefix: String,
}

/// One reading of a config.
pub struct Config {
    pub id: String,
    pub name: String,
    /// Its version: the position in Raft's log of its last write.
    pub index: u64,
    /// When that was, by the clock of Raft's leader.
    pub written_at: Option<Timestamp>,
    pub labels: ConfigLabels,
    data: Option<String>,
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure.to_string())
    }
}

impl Configs {
    pub fn new(engine: Engine, cluster: &ClusterName) -> Self {
        // Swarm ignores case in names, and Reeve does not.
        let is_lower_case = !cluster.as_str().contains(char::is_uppercase);
        let stem = if is_lower_case { cluster.to_string() } else { digest(cluster.as_str()) };
        Self { engine, prefix: format!("reeve.{stem}.") }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The name of the only config of a kind.
    pub fn name(&self, kind: &str) -> String {
        format!("{}{kind}", self.prefix)
    }

    /// The name of one of many configs of a kind, for a key of any length and alphabet.
    pub fn name_for(&self, kind: &str, key: &str) -> String {
        format!("{}{kind}.{}", self.prefix, digest(key))
    }

    pub async fn read(&self, name: &str) -> Result<Option<Config>, Failure> {
        // A listing, because only a manager that has looked gives an empty one, while anything on
        // the way might answer 404. The filter matches by prefix.
        Ok(self.matching(&[("name", name)]).await?.into_iter().find(|config| config.name == name))
    }

    /// The configs of a kind, and of those only the ones with `label`, given as `KEY=VALUE`.
    pub async fn list(&self, kind: &str, label: Option<&str>) -> Result<Vec<Config>, Failure> {
        let prefix = format!("{}{kind}.", self.prefix);
        let mut wanted = vec![("name", prefix.as_str())];
        wanted.extend(label.map(|label| ("label", label)));
        self.matching(&wanted).await
    }

    async fn matching(&self, wanted: &[(&str, &str)]) -> Result<Vec<Config>, Failure> {
        let options = Some(ListConfigsOptions { filters: filters(wanted) });
        let listed =
            self.engine.call("read Swarm configs", async |docker| docker.list_configs(options).await);
        Ok(listed.await?.into_iter().map(Config::from).collect())
    }

    /// Gives the new config's id, or `None` if the name is taken.
    pub async fn create(&self, name: &str, labels: ConfigLabels) -> Result<Option<String>, Failure> {
        let spec = spec(name, labels, Some(BASE64_STANDARD.encode(DATA)));
        let attempt = format!("create the Swarm config {name}");
        match self.engine.call(&attempt, async |docker| docker.create_config(spec).await).await {
            Err(Failure { status: Some(409), .. }) => Ok(None),
            created => Ok(Some(created?.id)),
        }
    }

    /// Replaces the labels, and tells whether it did: not if the config has changed since `read`.
    pub async fn swap(&self, read: &Config, labels: ConfigLabels) -> Result<bool, Failure> {
        let spec = spec(&read.name, labels, read.data.clone());
        let options = UpdateConfigOptions { version: read.index.cast_signed() };
        let update = async |docker: bollard::Docker| docker.update_config(&read.id, spec, options).await;
        match self.engine.call(&format!("write the Swarm config {}", read.name), update).await {
            Err(failure) if failure.is_stale_version() || failure.is_not_found() => Ok(false),
            written => written.map(|()| true),
        }
    }

    /// Removes this config, and never a later one of the same name. There is no version check.
    pub async fn remove(&self, read: &Config) -> Result<(), Failure> {
        let attempt = format!("remove the Swarm config {}", read.name);
        found(self.engine.call(&attempt, async |docker| docker.delete_config(&read.id).await).await).map(drop)
    }
}

impl From<models::Config> for Config {
    fn from(config: models::Config) -> Self {
        let spec = config.spec.unwrap_or_default();
        Self {
            id: config.id.unwrap_or_default(),
            name: spec.name.unwrap_or_default(),
            index: config.version.and_then(|version| version.index).unwrap_or(0),
            written_at: timestamp(config.updated_at.as_deref()),
            labels: spec.labels.unwrap_or_default(),
            data: spec.data,
        }
    }
}

impl Config {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// Reads a label that must be there.
    pub fn parse<T>(&self, key: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, StoreError> {
        self.label(key).and_then(parse).ok_or_else(|| self.damaged(key))
    }

    pub fn damaged(&self, key: &str) -> StoreError {
        let name = &self.name;
        StoreError::Damaged(format!(
            "the Swarm config {name} has no valid label {key}: see `docker config inspect {name}`"
        ))
    }
}

pub fn labels<const N: usize>(pairs: [(&str, String); N]) -> ConfigLabels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn spec(name: &str, labels: ConfigLabels, data: Option<String>) -> ConfigSpec {
    ConfigSpec { name: Some(name.to_owned()), labels: Some(labels), data, templating: None }
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..DIGEST_LENGTH / 2])
}
