//! The hosts' registrations: a config for each, which its host rewrites to stay listed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_model::ids::HostId;
use reeve_model::ports::coordinator::{HostRecord, StoreError};
use reeve_model::time::{format_duration, parse_duration};

use super::ages::Ages;
use super::configs::{Configs, labels};
use super::{ATTEMPTS, TTL, contended};

const KIND: &str = "host";
const RECORD: &str = "reeve.host";

/// A registration that has been seen unchanged for this many TTLs is removed. Each run of a host
/// has its own, so those of killed hosts would pile up.
const REMOVE_AFTER_TTLS: u32 = 3;

pub struct Hosts {
    configs: Arc<Configs>,
    ages: Ages,
}

impl Hosts {
    pub fn new(configs: Arc<Configs>) -> Self {
        Self { configs, ages: Ages::default() }
    }

    pub async fn register(&self, host: &HostRecord, ttl: Duration) -> Result<(), StoreError> {
        let name = self.configs.name_for(KIND, host.id.as_str());
        let labels = labels([(RECORD, serde_json::json!(host).to_string()), (TTL, format_duration(ttl))]);
        for _ in 0..ATTEMPTS {
            let is_written = match self.configs.read(&name).await? {
                Some(config) => self.configs.swap(&config, labels.clone()).await?,
                None => self.configs.create(&name, labels.clone()).await?.is_some(),
            };
            if is_written {
                return Ok(());
            }
        }
        Err(contended("this host's registration"))
    }

    pub async fn deregister(&self, host: &HostId) -> Result<(), StoreError> {
        match self.configs.read(&self.configs.name_for(KIND, host.as_str())).await? {
            Some(config) => Ok(self.configs.remove(&config).await?),
            None => Ok(()),
        }
    }

    pub async fn list(&self) -> Result<Vec<HostRecord>, StoreError> {
        let asked = Instant::now();
        let configs = self.configs.list(KIND, None).await?;
        self.ages.keep(&configs);
        let ages: Vec<_> = configs.iter().map(|config| self.ages.observe(config, asked)).collect();
        let mut hosts = Vec::<HostRecord>::new();
        for (config, age) in configs.iter().zip(ages) {
            let ttl = config.parse(TTL, |text| parse_duration(text).ok())?;
            if age.likely < ttl {
                hosts.push(config.parse(RECORD, |text| serde_json::from_str(text).ok())?);
            } else if age.at_least > ttl * REMOVE_AFTER_TTLS {
                // If its host comes back just now, its next registration makes a new one.
                self.configs.remove(config).await.unwrap_or_else(|failure| tracing::debug!("{failure}"));
            }
        }
        hosts.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(hosts)
    }
}
