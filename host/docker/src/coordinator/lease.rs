//! The lease: one config, which its holder rewrites to renew it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use reeve_model::ids::Epoch;
use reeve_model::ports::coordinator::{self, Campaign, HostRecord, Leader, StoreError};
use reeve_model::time::{format_duration, parse_duration};

use super::ages::{Age, Ages};
use super::configs::{Config, ConfigLabels, Configs, labels};
use super::{ATTEMPTS, TTL, contended};
use crate::engine::filters;
use crate::events::follow;

const KIND: &str = "lease";

const EPOCH: &str = "reeve.epoch";
const HOST: &str = "reeve.leader.host";
const URL: &str = "reeve.leader.url";
const MACHINE: &str = "reeve.leader.machine";

/// How often a follower reads the lease if no event prompts it to.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How long a campaign waits to be sure of a lease that seems to have run out.
const CAMPAIGN_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Lease {
    configs: Arc<Configs>,
    ages: Ages,
}

struct Reading {
    config: Config,
    /// The last epoch that was granted.
    epoch: Epoch,
    /// Who won it and for how long, unless it has resigned.
    holder: Option<(Leader, Duration)>,
    age: Age,
}

impl Reading {
    /// The holder, unless its lease has run out as far as this host can tell.
    fn leader(&self) -> Option<&Leader> {
        self.holder.as_ref().filter(|(_, ttl)| self.age.likely < *ttl).map(|(leader, _)| leader)
    }

    /// How long this version must stay unchanged before another host may take the lease.
    fn free_in(&self) -> Duration {
        self.holder.as_ref().map_or(Duration::ZERO, |(_, ttl)| ttl.saturating_sub(self.age.at_least))
    }

    /// How soon the passing of time alone changes either of the above.
    fn changes_in(&self) -> Option<Duration> {
        let (_, ttl) = self.holder.as_ref()?;
        [ttl.saturating_sub(self.age.likely), self.free_in()].into_iter().find(|wait| !wait.is_zero())
    }
}

impl Lease {
    pub fn new(configs: Arc<Configs>) -> Self {
        Self { configs, ages: Ages::default() }
    }

    async fn read(&self) -> Result<Option<Reading>, StoreError> {
        let asked = Instant::now();
        let Some(config) = self.configs.read(&self.configs.name(KIND)).await? else { return Ok(None) };
        let epoch = match config.label(EPOCH) {
            // Each epoch takes an entry in Raft's log, so counting on from here keeps them rising
            // even if someone has removed the config.
            None if config.labels.is_empty() => Epoch(config.index),
            _ => {
                config.parse(EPOCH, |text| text.parse().ok().filter(|epoch| *epoch < u64::MAX).map(Epoch))?
            }
        };
        let holder = config.label(HOST).map(|host| {
            let url = config.parse(URL, |url| Some(url.to_owned()))?;
            let leader =
                Leader { host: host.into(), url, machine: config.label(MACHINE).map(Into::into), epoch };
            Ok::<_, StoreError>((leader, config.parse(TTL, |text| parse_duration(text).ok())?))
        });
        let (holder, age) = (holder.transpose()?, self.ages.observe(&config, asked));
        Ok(Some(Reading { config, epoch, holder, age }))
    }

    async fn read_held(&self, epoch: Epoch) -> Result<Reading, StoreError> {
        let is_held = |reading: &Reading| reading.leader().is_some_and(|leader| leader.epoch == epoch);
        self.read().await?.filter(is_held).ok_or(StoreError::Fenced)
    }

    pub async fn check(&self, epoch: Epoch) -> Result<(), StoreError> {
        self.read_held(epoch).await.map(drop)
    }

    pub async fn leader(&self) -> Result<Option<Leader>, StoreError> {
        Ok(self.read().await?.and_then(|reading| reading.leader().cloned()))
    }

    pub async fn campaign(&self, host: &HostRecord, ttl: Duration) -> Result<Campaign, StoreError> {
        for _ in 0..ATTEMPTS {
            let Some(reading) = self.read().await? else {
                self.configs.create(&self.configs.name(KIND), ConfigLabels::new()).await?;
                continue;
            };
            if let Some((holder, _)) = reading.holder.as_ref().filter(|(holder, _)| holder.host != host.id) {
                if reading.leader().is_some() || reading.free_in() > CAMPAIGN_TIMEOUT {
                    return Ok(Campaign::Held(holder.clone()));
                }
                // A renewal meanwhile changes the version, and so fails the swap below.
                tokio::time::sleep(reading.free_in()).await;
            }
            let epoch = Epoch(reading.epoch.0 + 1);
            let written_ttl = format_duration(ttl);
            // Others wait for the TTL as it is written, in whole milliseconds.
            let ttl = parse_duration(&written_ttl).unwrap_or(ttl);
            let mut won = labels([
                (EPOCH, epoch.to_string()),
                (HOST, host.id.to_string()),
                (URL, host.url.clone()),
                (TTL, written_ttl),
            ]);
            won.extend(host.machine.clone().map(|machine| (MACHINE.to_owned(), machine)));
            if self.configs.swap(&reading.config, won).await? {
                return Ok(Campaign::Won(coordinator::Lease { epoch, ttl }));
            }
        }
        Err(contended("the lease"))
    }

    pub async fn renew(&self, epoch: Epoch) -> Result<(), StoreError> {
        for _ in 0..ATTEMPTS {
            let Reading { config, .. } = self.read_held(epoch).await?;
            if self.configs.swap(&config, config.labels.clone()).await? {
                return Ok(());
            }
        }
        Err(contended("the lease"))
    }

    pub async fn resign(&self, epoch: Epoch) -> Result<(), StoreError> {
        for _ in 0..ATTEMPTS {
            let held =
                self.read().await?.filter(|reading| reading.epoch == epoch && reading.holder.is_some());
            let Some(Reading { config, .. }) = held else { return Ok(()) };
            if self.configs.swap(&config, labels([(EPOCH, epoch.to_string())])).await? {
                return Ok(());
            }
        }
        Err(contended("the lease"))
    }

    /// Reading each renewal as it happens is also what lets this host take over after one TTL.
    pub fn changes(self: Arc<Self>) -> BoxStream<'static, ()> {
        let name = self.configs.name(KIND);
        let events = follow(self.configs.engine(), filters(&[("type", "config"), ("config", &name)]));
        let ticks = stream::unfold((self, events, None), |(lease, mut events, last)| async move {
            loop {
                // An error is for whoever campaigns to report.
                let answer = lease.read().await;
                let reading = answer.as_ref().ok().and_then(Option::as_ref);
                let standing = reading.map(|it| (it.epoch, it.leader().is_some(), it.free_in().is_zero()));
                if answer.is_ok() && last != Some(standing) {
                    return Some(((), (lease, events, Some(standing))));
                }
                let wait =
                    reading.and_then(Reading::changes_in).map_or(POLL_INTERVAL, |it| it.min(POLL_INTERVAL));
                let _ = tokio::time::timeout(wait, events.next()).await;
            }
        });
        ticks.boxed()
    }
}
