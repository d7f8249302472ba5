//! The tables of a group file that Reeve reads itself, as they are written.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use url::Url;

use super::machine::check_labels;
use super::under;
use crate::input::deserializer;
use crate::input::error::KeyError;
use crate::input::schema::{Text, URL_PATTERN, UserLabels};
use crate::input::tree::Node;
use crate::placeholders::{self, Values};
use crate::spec::{
    Amount, DEFAULT_SIGNAL_INTERVAL, DisruptionSpec, OnRolloutFailure, PolicyUse, Role, SignalSource,
    SignalSpec, SpotSpec, SwarmSpec, TrafficSpec, UpdateMode,
};
use crate::template::{self, Template};
use crate::time::DurationText;
use crate::{Labels, Table, credential};

/// `text` with a likely value in each placeholder.
pub(super) fn with_sample_values(text: &str) -> String {
    let mut values = Values::default();
    for name in placeholders::names_in(text) {
        values.set(name, if name == "port" || name.starts_with("secret.") { "1" } else { "a" });
    }
    values.render(text).unwrap_or_default()
}

pub(super) fn check_request(url: &str, headers: &Labels, query: &str) -> Result<(), KeyError> {
    // A secret may stand for a host as well as for a port, so only its scheme is sure.
    let has_secret = placeholders::names_in(url).any(|name| placeholders::secret_name(name).is_some());
    let has_scheme = url.split_once("://").is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    });
    match has_scheme && (has_secret || Url::parse(&with_sample_values(url)).is_ok()) {
        true => credential::check(url, headers, &query.into(), &Values::default()).map_err(KeyError::new),
        false => Err(KeyError::new(format!("{url:?} is not a URL such as \"http://HOST:PORT/PATH\""))),
    }
}

pub(super) fn positive(
    key: &str,
    given: Option<DurationText>,
    default: Duration,
) -> Result<Duration, KeyError> {
    match given.map_or(default, |given| given.0) {
        span if span < Duration::from_millis(1) => Err(KeyError::at(key, "this must be at least \"1ms\"")),
        span => Ok(span),
    }
}

/// How machines are replaced and updated.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DisruptionTable {
    /// Machines above the target during a replacement: 1 by default, and always 0 for members.
    max_surge: Option<AmountText>,
    /// Machines that may be out at once: 0 by default, or 1 if there is no surge.
    max_unavailable: Option<AmountText>,
    #[schemars(extend("default" = DisruptionSpec::default().update_mode))]
    update_mode: Option<UpdateMode>,
    /// Hold a rollout after this many machines, until `reeve rollout promote`.
    #[schemars(extend("default" = 0))]
    canary: Option<AmountText>,
    #[schemars(extend("default" = DisruptionSpec::default().on_failure))]
    on_failure: Option<OnRolloutFailure>,
}

impl DisruptionTable {
    pub fn check(self, has_members: bool) -> Result<DisruptionSpec, KeyError> {
        let is_zero = |amount| matches!(amount, Amount::Count(0) | Amount::Percent(0));
        let max_surge = self.max_surge.map_or(Amount::Count(u32::from(!has_members)), |given| given.0);
        if has_members && !is_zero(max_surge) {
            return Err(KeyError::at(
                "max_surge",
                "a member never has two machines at once: remove `max_surge`",
            ));
        }
        let max_unavailable =
            self.max_unavailable.map_or(Amount::Count(is_zero(max_surge).into()), |it| it.0);
        if is_zero(max_surge) && is_zero(max_unavailable) {
            let message =
                "with no surge and none unavailable, no machine could ever be replaced: make this 1";
            return Err(KeyError::at("max_unavailable", message));
        }
        let default = DisruptionSpec::default();
        Ok(DisruptionSpec {
            max_surge,
            max_unavailable,
            update_mode: self.update_mode.unwrap_or(default.update_mode),
            canary: self.canary.map_or(default.canary, |given| given.0),
            on_failure: self.on_failure.unwrap_or(default.on_failure),
            ..default
        })
    }
}

/// How machines get traffic, and how they are taken out of it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TrafficTable {
    /// The port that discovery gives for each machine. By default, the machine's own.
    #[schemars(range(min = 1))]
    port: Option<u16>,
    /// The time for requests in flight, before a machine is stopped: 3 seconds by default if
    /// something polls the group's discovery, and otherwise none.
    drain_for: Option<DurationText>,
    /// The longest that a machine waits for pollers to see it leave, and then for its departure.
    #[schemars(extend("default" = DurationText(TrafficSpec::default().departure_timeout())))]
    departure_timeout: Option<DurationText>,
}

impl TrafficTable {
    pub fn check(self) -> Result<TrafficSpec, KeyError> {
        if self.port == Some(0) {
            return Err(KeyError::at("port", "a port is a number from 1 to 65535"));
        }
        let timeout =
            self.departure_timeout.map(|given| positive("departure_timeout", Some(given), Duration::ZERO));
        Ok(TrafficSpec {
            port: self.port,
            drain_for: self.drain_for.map(|given| given.0),
            departure_timeout: timeout.transpose()?,
        })
    }
}

/// `2` or `"25%"`.
#[derive(JsonSchema)]
#[schemars(with = "Value", extend(
    "anyOf" = [{"type": "integer", "minimum": 0}, {"type": "string", "pattern": "^ *([0-9]+|(100|[0-9]{1,2}) *%) *$"}],
    "examples" = [1, "25%"],
))]
struct AmountText(Amount);

impl<'de> Deserialize<'de> for AmountText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let amount = match text.strip_suffix('%') {
            Some(share) => share.trim_end().parse().ok().filter(|share| *share <= 100).map(Amount::Percent),
            None => text.parse().ok().map(Amount::Count),
        };
        amount.map(Self).ok_or_else(|| {
            D::Error::custom(format!(
                "{value} is not a count such as 2, or a whole percentage up to \"100%\""
            ))
        })
    }
}

/// With this table, machines are expected to join a Swarm, with {{reeve.machine}} as the engine label
/// reeve.machine.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SwarmTable {
    role: Role,
    /// Node labels. No key may start with `reeve.`.
    #[schemars(with = "UserLabels")]
    labels: Labels,
}

impl SwarmTable {
    pub fn check(self) -> Result<SwarmSpec, KeyError> {
        check_labels(self.labels.keys()).map_err(under("labels"))?;
        Ok(SwarmSpec { role: self.role, labels: self.labels, ..SwarmSpec::default() })
    }
}

/// For a group whose `[machine]` has `spot = true`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SpotTable {
    /// Whether to launch on demand when no Spot can be had, and to go back to Spot later.
    fallback: bool,
    /// How many of the machines are always on demand.
    on_demand_base: u32,
}

impl SpotTable {
    pub fn check(self, template: &Template) -> Result<SpotSpec, KeyError> {
        match template.overrides.values().chain([&template.machine]).any(template::is_spot) {
            true => Ok(SpotSpec { fallback: self.fallback, on_demand_base: self.on_demand_base }),
            false => Err(KeyError::new("this table is for an EC2 group with `spot = true` in [machine]")),
        }
    }
}

/// Every other key is a setting of the policy.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PolicyTable {
    /// `false` opts the group out of a policy that applies to all.
    #[schemars(extend("default" = true))]
    enabled: Option<bool>,
}

pub(super) fn policy_use(mut settings: Table) -> Result<PolicyUse, KeyError> {
    let PolicyTable { enabled } = deserializer::read(&Node::from_table(&settings))?;
    settings.remove("enabled");
    Ok(PolicyUse { enabled: enabled.unwrap_or(true), settings })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend(
    "oneOf" = [{"required": ["prometheus"]}, {"required": ["url"]}],
    "dependentRequired" = {"prometheus": ["query"], "query": ["prometheus"], "pointer": ["url"]},
))]
pub(super) struct SignalTable {
    /// A Prometheus server's URL.
    #[schemars(pattern(URL_PATTERN))]
    prometheus: Option<String>,
    /// With `prometheus`: an instant query that gives one number.
    #[schemars(with = "Option<Text>")]
    query: Option<String>,
    /// A URL that answers with JSON.
    #[schemars(pattern(URL_PATTERN))]
    url: Option<String>,
    /// With `url`: a JSON Pointer to the number. By default, the whole reply.
    #[schemars(pattern("^(/|$)"))]
    pointer: Option<String>,
    /// Sent with each request.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Text>")]
    headers: Labels,
    /// The time between readings.
    #[schemars(extend("default" = DurationText(DEFAULT_SIGNAL_INTERVAL)))]
    interval: Option<DurationText>,
}

impl SignalTable {
    pub fn check(self) -> Result<SignalSpec, KeyError> {
        let texts = [("prometheus", &self.prometheus), ("query", &self.query), ("url", &self.url)];
        let texts = texts.into_iter().filter_map(|(key, text)| Some((key, text.as_ref()?)));
        for (key, text) in texts.chain(self.headers.values().map(|value| ("headers", value))) {
            let is_known = |name: &&str| {
                matches!(*name, "group" | "revision")
                    || name.starts_with("swarm_")
                    || placeholders::is_secret(name)
            };
            if let Some(name) = placeholders::names_in(text).find(|name| !is_known(name)) {
                let message = format!(
                    "{{{{reeve.{name}}}}} has no value in a signal, which is read once for the whole group: \
             use {{{{reeve.group}}}}, {{{{reeve.revision}}}} or a secret"
                );
                return Err(KeyError::at(key, message));
            }
        }
        let source = match (self.prometheus, self.url) {
            (Some(_), None) if self.pointer.is_some() => {
                return Err(KeyError::at("pointer", "this goes with `url`; `prometheus` takes a `query`"));
            }
            (None, Some(_)) if self.query.is_some() => {
                return Err(KeyError::at("query", "this goes with `prometheus`; `url` takes a `pointer`"));
            }
            (Some(url), None) => {
                check_request(&url, &self.headers, self.query.as_deref().unwrap_or_default())
                    .map_err(under("prometheus"))?;
                let query = self.query.filter(|query| !query.trim().is_empty());
                let query =
                    query.ok_or_else(|| KeyError::at("query", "add a `query` that gives one number"))?;
                let server = url.trim_end_matches('/').trim_end_matches("/api/v1/query");
                SignalSource::Prometheus { url: server.to_owned(), query }
            }
            (None, Some(url)) => {
                check_request(&url, &self.headers, "").map_err(under("url"))?;
                let pointer = self.pointer.unwrap_or_default();
                if !pointer.is_empty() && !pointer.starts_with('/') {
                    let meant = format!("/{}", pointer.replace('.', "/"));
                    return Err(KeyError::at(
                        "pointer",
                        format!("a JSON Pointer starts with `/`: try {meant:?}"),
                    ));
                }
                SignalSource::Json { url, pointer }
            }
            _ => return Err(KeyError::new("a signal has one source: `prometheus` with a `query`, or `url`")),
        };
        let interval = positive("interval", self.interval, DEFAULT_SIGNAL_INTERVAL)?;
        Ok(SignalSpec { source, headers: self.headers, interval })
    }
}
