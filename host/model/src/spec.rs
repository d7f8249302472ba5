//! A group as its file describes it, after checking. This is also the form that is stored.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::ids::{GroupName, MemberName, PolicyName};
use crate::notify::Receiver;
use crate::ports::backend::ContainerHealth;
use crate::template::Template;
use crate::time::{DurationText, duration, optional_duration, parse_duration};
use crate::{Labels, Table, words};

/// The most machines that a group may ask for.
pub const MAX_GROUP_SIZE: u32 = 200_000;

pub const DEFAULT_SIGNAL_INTERVAL: Duration = Duration::from_secs(15);

/// A checked group file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupFile {
    pub spec: GroupSpec,
    pub template: Template,
}

impl GroupFile {
    /// With the keys of a group file. Reading it back gives the same group.
    pub fn to_table(&self) -> Table {
        let mut table = Table::from_iter([("name".into(), json!(self.spec.name))]);
        table.extend(self.spec.to_table());
        let machine = Table::from_iter([("machine".into(), json!(self.template.machine))]);
        crate::template::overlay(&mut table, &machine);
        if !self.template.overrides.is_empty() {
            table.insert("member".into(), json!(self.template.overrides));
        }
        if !self.spec.members.is_empty() {
            table.remove("min");
        }
        table.retain(|key, value| key == "machine" || *value != json!({}));
        without_nulls(table)
    }
}

/// TOML has no null, and to a group file it is the same as no key.
fn without_nulls(table: Table) -> Table {
    let keep = |(key, value)| match value {
        Value::Null => None,
        Value::Object(inner) if key != "machine" && key != "member" && key != "policies" => {
            Some((key, without_nulls(inner).into()))
        }
        other => Some((key, other)),
    };
    table.into_iter().filter_map(keep).collect()
}

/// All of a group file but `[machine]` and `[member.*]`. Changing it rolls nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupSpec {
    pub name: GroupName,
    pub backend: BackendKind,
    /// The size asked for: the number of members, if there are any, and `min` if an autoscaled
    /// group gives none.
    pub size: u32,
    /// The file gives no size, so `size` is only where a new group starts.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub size_omitted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberName>,
    pub min: u32,
    /// Autoscale policies are asked only about groups that have this.
    pub max: Option<u32>,
    pub mode: Mode,
    /// Its voluntary disruptions wait for these groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<GroupName>,
    pub health: Health,
    pub disruption: DisruptionSpec,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub traffic: TrafficSpec,
    pub swarm: Option<SwarmSpec>,
    /// Set for the `exec` backend. A file has these keys in `[machine]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<Provider>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spot: Option<SpotSpec>,
    #[serde(default)]
    pub policies: BTreeMap<PolicyName, PolicyUse>,
    #[serde(default)]
    pub signals: BTreeMap<String, SignalSpec>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub notify: BTreeMap<String, Receiver>,
    /// Fields that a later version stored.
    #[serde(flatten)]
    pub unknown: Table,
}

impl GroupSpec {
    /// A group of `size` machines with every default.
    pub fn new(name: GroupName, backend: BackendKind, size: u32) -> Self {
        Self {
            name,
            backend,
            size,
            size_omitted: false,
            members: Vec::new(),
            min: 0,
            max: None,
            mode: Mode::Manage,
            health: Health::default(),
            disruption: DisruptionSpec::default(),
            traffic: TrafficSpec::default(),
            swarm: None,
            provider: None,
            spot: None,
            policies: BTreeMap::new(),
            signals: BTreeMap::new(),
            after: Vec::new(),
            notify: BTreeMap::new(),
            unknown: Table::new(),
        }
    }

    /// `target`, brought within `min` and `max`.
    pub fn clamp(&self, target: u32) -> u32 {
        target.min(self.max.unwrap_or(MAX_GROUP_SIZE)).max(self.min)
    }

    /// The spec with the keys of a group file, and with every default written out.
    pub fn to_table(&self) -> Table {
        let (health, disruption) = (&self.health, &self.disruption);
        let amount = |amount| match amount {
            Amount::Count(count) => json!(count),
            Amount::Percent(percent) => json!(format!("{percent}%")),
        };
        let with = |mut table: Value, more: &Value| {
            more.as_object().into_iter().flatten().for_each(|(key, value)| table[key] = value.clone());
            table
        };
        let policy = |it: &PolicyUse| with(json!({"enabled": it.enabled}), &json!(it.settings));
        let signal = |it: &SignalSpec| {
            let source = match &it.source {
                SignalSource::Prometheus { url, query } => json!({"prometheus": url, "query": query}),
                SignalSource::Json { url, pointer } => json!({"url": url, "pointer": pointer}),
            };
            with(source, &json!({"headers": it.headers, "interval": DurationText(it.interval)}))
        };
        let mut check = json!(health.check);
        if !health.headers.is_empty() {
            check["headers"] = json!(health.headers);
        }
        let is_default = health.container == ContainerCheck::IfPresent;
        if self.backend == BackendKind::Docker && health.check.is_none() && !is_default {
            check["container"] = health.has_check().into();
        }
        let table = json!({
            "backend": self.backend,
            "size": (!self.size_omitted && self.members.is_empty()).then_some(self.size),
            "members": (!self.members.is_empty()).then_some(&self.members),
            "min": self.min,
            "max": self.max,
            "mode": self.mode,
            "after": (!self.after.is_empty()).then_some(&self.after),
            "notify": self.notify,
            "health": with(check, &json!({
                "interval": DurationText(health.interval),
                "timeout": DurationText(health.timeout),
                "stable_for": DurationText(health.stable_for),
                "start_timeout": DurationText(health.start_timeout),
                "unhealthy_after": DurationText(health.unhealthy_after),
            })),
            "disruption": {
                "max_surge": amount(disruption.max_surge),
                "max_unavailable": amount(disruption.max_unavailable),
                "canary": amount(disruption.canary),
                "update_mode": disruption.update_mode,
                "on_failure": disruption.on_failure,
            },
            "traffic": (!crate::is_default(&self.traffic)).then_some(self.traffic),
            "swarm": self.swarm,
            "machine": self.provider,
            "spot": self.spot,
            "policies": BTreeMap::from_iter(self.policies.iter().map(|(name, it)| (name, policy(it)))),
            "signals": BTreeMap::from_iter(self.signals.iter().map(|(name, it)| (name, signal(it)))),
        });
        table
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (key.clone(), it.clone()))
            .collect()
    }

    pub fn is_managers(&self) -> bool {
        self.swarm.as_ref().is_some_and(|swarm| swarm.role == Role::Manager)
    }
}

words! {
    /// Where machines come from.
    BackendKind {
        Process = "process",
        Docker = "docker",
        Ec2 = "ec2",
        Exec = "exec",
    }
}

/// The program through which an `exec` group gets its machines, with its placeholders still in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provider {
    pub command: Vec<String>,
    pub connection: Table,
    /// How long one call may take.
    #[serde(with = "duration")]
    pub timeout: Duration,
}

/// The `[traffic]` table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrafficSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(with = "optional_duration", skip_serializing_if = "Option::is_none")]
    pub drain_for: Option<Duration>,
    #[serde(with = "optional_duration", skip_serializing_if = "Option::is_none")]
    pub departure_timeout: Option<Duration>,
}

impl TrafficSpec {
    pub fn departure_timeout(&self) -> Duration {
        self.departure_timeout.unwrap_or(Duration::from_secs(300))
    }
}

/// The `[spot]` table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpotSpec {
    pub fallback: bool,
    pub on_demand_base: u32,
}

words! {
    /// Whether Reeve acts on a group.
    Mode {
        Manage = "manage",
        /// Decide and record, but change nothing.
        Observe = "observe",
    }
}

/// The `[health]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// What the leader probes. Without this or `container`, running is ready.
    pub check: Option<Check>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub headers: Labels,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub container: ContainerCheck,
    #[serde(with = "duration")]
    pub interval: Duration,
    /// How long one probe may take.
    #[serde(with = "duration")]
    pub timeout: Duration,
    #[serde(with = "duration")]
    pub stable_for: Duration,
    #[serde(with = "duration")]
    pub start_timeout: Duration,
    #[serde(with = "duration")]
    pub unhealthy_after: Duration,
    #[serde(flatten)]
    pub unknown: Table,
}

/// Whether a container's own HEALTHCHECK says when it is ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContainerCheck {
    #[default]
    Off,
    IfPresent,
    /// A container without one is never ready.
    Required,
}

impl Health {
    /// Whether it may check any machine.
    pub fn has_check(&self) -> bool {
        self.check.is_some() || self.container != ContainerCheck::Off
    }

    /// Whether it checks a machine for which the backend shows this.
    pub fn checks(&self, shown: Option<ContainerHealth>) -> bool {
        self.has_check() && (self.container != ContainerCheck::IfPresent || shown.is_some())
    }

    pub fn has_same_check(&self, other: &Self) -> bool {
        (&self.check, &self.headers, self.container) == (&other.check, &other.headers, other.container)
    }

    /// The parts that may have placeholders.
    pub fn texts(&self) -> Value {
        json!([self.check, self.headers])
    }

    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(serde_json::to_vec(self).unwrap_or_default())[..6])
    }
}

impl Default for Health {
    fn default() -> Self {
        Self {
            check: None,
            headers: Labels::new(),
            container: ContainerCheck::Off,
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(5),
            stable_for: Duration::ZERO,
            start_timeout: Duration::from_secs(300),
            unhealthy_after: Duration::from_secs(60),
            unknown: Table::new(),
        }
    }
}

/// A health check, with its placeholders still in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Http(String),
    Tcp(String),
    Exec(Vec<String>),
}

/// The `[disruption]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DisruptionSpec {
    pub max_surge: Amount,
    pub max_unavailable: Amount,
    pub update_mode: UpdateMode,
    pub canary: Amount,
    pub on_failure: OnRolloutFailure,
    #[serde(flatten)]
    pub unknown: Table,
}

impl Default for DisruptionSpec {
    fn default() -> Self {
        Self {
            max_surge: Amount::Count(1),
            max_unavailable: Amount::Count(0),
            update_mode: UpdateMode::Auto,
            canary: Amount::Count(0),
            on_failure: OnRolloutFailure::Halt,
            unknown: Table::new(),
        }
    }
}

/// A number of machines, or a share of the group's target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Amount {
    Count(u32),
    /// From 0 to 100.
    Percent(u32),
}

impl Amount {
    pub fn rounded_up(self, target: u32) -> u32 {
        self.of(target, 99)
    }

    pub fn rounded_down(self, target: u32) -> u32 {
        self.of(target, 0)
    }

    fn of(self, target: u32, hundredths_up: u64) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => {
                let share = (u64::from(target) * u64::from(percent) + hundredths_up) / 100;
                share.try_into().unwrap_or(u32::MAX)
            }
        }
    }
}

words! {
    /// How machines get a new revision.
    UpdateMode {
        /// In place where handlers claim every changed field, else by replacement.
        Auto = "auto",
        Replace = "replace",
        /// Halt rather than replace.
        InPlace = "in-place",
        /// Only new launches get it.
        OnReplace = "on-replace",
    }
}

words! {
    /// What follows when a rollout fails.
    OnRolloutFailure {
        Halt = "halt",
        Undo = "undo",
    }
}

/// The `[swarm]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SwarmSpec {
    pub role: Role,
    pub labels: Labels,
    #[serde(flatten)]
    pub unknown: Table,
}

words! {
    /// A node's role in its Swarm.
    #[derive(Default)]
    Role {
        #[default]
        Worker = "worker",
        Manager = "manager",
    }
}

/// A `[policies.NAME]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyUse {
    pub enabled: bool,
    pub settings: Table,
}

/// A `[signals.NAME]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignalSpec {
    pub source: SignalSource,
    /// Sent with each request. Values may hold secrets as placeholders.
    pub headers: Labels,
    #[serde(with = "duration")]
    pub interval: Duration,
}

impl SignalSpec {
    /// How far back its query looks: the longest range in it, such as `[5m]` or `[1h:1m]`.
    pub fn window(&self) -> Duration {
        let SignalSource::Prometheus { query, .. } = &self.source else { return Duration::ZERO };
        let ranges = query.split('[').skip(1).filter_map(|rest| rest.split([']', ':']).next());
        let with_unit = ranges.map(str::trim).filter(|range| range.ends_with(char::is_alphabetic));
        with_unit.filter_map(|range| parse_duration(range).ok()).max().unwrap_or_default()
    }
}

/// Where a signal's value comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignalSource {
    /// An instant query that gives one number. `url` is the server's, without `/api/v1/query`.
    Prometheus { url: String, query: String },
    /// A number in a JSON reply. `pointer` is a JSON Pointer, empty for the whole reply.
    Json { url: String, pointer: String },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_of_a_query_is_its_longest_range() {
        for (query, seconds) in [
            ("up", 0),
            (r#"rate(a{code=~"5[0-9][5]"}[30s]) / rate(b[ 1m30s ])"#, 90),
            ("max_over_time(rate(a[1m])[1h:1m])", 3600),
        ] {
            let source = SignalSource::Prometheus { url: String::new(), query: query.into() };
            let signal = SignalSpec { source, headers: Labels::new(), interval: Duration::ZERO };
            assert_eq!(signal.window(), Duration::from_secs(seconds), "{query}");
        }
    }
}
