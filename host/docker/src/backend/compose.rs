//! The keys of `[machine]` that take the tables and lists of a Compose file.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use bollard::models::{DeviceRequest, EndpointSettings, HealthConfig, HostConfigLogConfig, ResourcesUlimits};
use reeve_model::Labels;
use reeve_model::input::schema::Text;
use reeve_model::time::DurationText;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The limits that a container's runtime knows.
const LIMITS: [&str; 15] = [
    "core",
    "cpu",
    "data",
    "fsize",
    "locks",
    "memlock",
    "msgqueue",
    "nice",
    "nofile",
    "nproc",
    "rss",
    "rtprio",
    "rttime",
    "sigpending",
    "stack",
];

// A value in one of its forms. Unlike an untagged enum, it keeps the error of the form that was given.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum ShortOr<T> {
    Short(#[schemars(with = "Text")] String),
    Long(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ShortOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Forms(PhantomData))
    }
}

struct Forms<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Forms<T> {
    type Value = ShortOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a whole number, a list or a table")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(ShortOr::Short(text.to_owned()))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(ShortOr::Short(number.to_string()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(ShortOr::Short(number.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(items)).map(ShortOr::Long)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(ShortOr::Long)
    }
}

/// Whether a value has `$$NAME` or `$${NAME}`. Compose reads that as one `$`, and a shell as its own id.
pub fn has_escaped_variable(value: &serde_json::Value) -> bool {
    let starts_name = |c: char| c.is_ascii_alphabetic() || "_{(".contains(c);
    value.to_string().split("$$").skip(1).any(|rest| rest.starts_with(starts_name))
}

/// A check that the engine runs in the container. What is left out is the image's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Healthcheck {
    /// A shell command, or a list that starts with CMD, CMD-SHELL or NONE.
    #[schemars(with = "Option<ShortOr<Vec<Text>>>")]
    test: Option<ShortOr<Vec<String>>>,
    interval: Option<DurationText>,
    timeout: Option<DurationText>,
    /// How many failures in a row make the container unhealthy.
    retries: Option<u32>,
    /// Failures in this first time do not count.
    start_period: Option<DurationText>,
    /// The interval during `start_period`. Docker 25 and later.
    start_interval: Option<DurationText>,
    /// Turns the image's check off.
    #[serde(default)]
    disable: bool,
}

impl Healthcheck {
    pub fn check(self) -> Result<HealthConfig, String> {
        let test = match self.test {
            _ if self.disable => Some(vec!["NONE".to_owned()]),
            Some(ShortOr::Short(script)) => Some(vec!["CMD-SHELL".to_owned(), script]),
            Some(ShortOr::Long(words)) => Some(words),
            None => None,
        };
        let words = test.as_ref().map(|words| words.iter().map(|word| word.trim()).collect::<Vec<_>>());
        match words.as_deref() {
            None | Some(["NONE"]) => {}
            Some(["CMD" | "CMD-SHELL", program, ..]) if !program.is_empty() => {}
            Some(_) => {
                let example = r#"["CMD", "curl", "-f", "http://localhost/"]"#;
                return Err(format!("give a shell command, or a list such as {example}"));
            }
        }
        let nanos = |given: Option<DurationText>| {
            given.map(|DurationText(span)| Duration::as_nanos(&span).try_into().unwrap_or(i64::MAX))
        };
        Ok(HealthConfig {
            test,
            interval: nanos(self.interval),
            timeout: nanos(self.timeout),
            retries: self.retries.map(i64::from),
            start_period: nanos(self.start_period),
            start_interval: nanos(self.start_interval),
        })
    }
}

/// The networks that a container joins, in the order given.
#[derive(JsonSchema)]
#[schemars(with = "NetworkForms")]
pub struct Networks(pub Vec<(String, Endpoint)>);

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes the schema")]
enum NetworkForms {
    Names(Vec<String>),
    Tables(BTreeMap<String, Endpoint>),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoint {
    /// Further names of the container on this network.
    aliases: Vec<String>,
}

impl Endpoint {
    pub fn settings(&self) -> EndpointSettings {
        let aliases = Some(self.aliases.clone()).filter(|aliases| !aliases.is_empty());
        EndpointSettings { aliases, ..EndpointSettings::default() }
    }
}

impl<'de> Deserialize<'de> for Networks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Networks {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of networks, or a table for each")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut names: A) -> Result<Self, A::Error> {
        while let Some(name) = names.next_element()? {
            self.0.push((name, Endpoint::default()));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut tables: A) -> Result<Self, A::Error> {
        while let Some(network) = tables.next_entry()? {
            self.0.push(network);
        }
        Ok(self)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gpus {
    driver: Option<String>,
    /// A number, or "all".
    #[schemars(with = "Option<Text>")]
    count: Option<String>,
    #[schemars(with = "Vec<Text>")]
    device_ids: Vec<String>,
    /// Beside `gpu`.
    capabilities: Vec<String>,
}

pub fn device_requests(gpus: ShortOr<Vec<Gpus>>) -> Result<Vec<DeviceRequest>, String> {
    const ALL: i64 = -1;
    let request = |Gpus { driver, count, device_ids, mut capabilities }| {
        let count = match count.as_deref().map(str::trim) {
            Some(_) if !device_ids.is_empty() => return Err("give `count` or `device_ids`, not both".into()),
            None if !device_ids.is_empty() => 0,
            None | Some("all" | "-1") => ALL,
            Some(count) => (count.parse::<u16>().ok().filter(|count| *count > 0))
                .ok_or_else(|| format!("{count:?} is not a number of GPUs, or \"all\""))?
                .into(),
        };
        capabilities.retain(|it| it != "gpu");
        capabilities.push("gpu".into());
        let (device_ids, capabilities) = (Some(device_ids), Some(vec![capabilities]));
        Ok(DeviceRequest { driver, count: Some(count), device_ids, capabilities, options: None })
    };
    match gpus {
        ShortOr::Short(count) => Ok(vec![request(Gpus { count: Some(count), ..Gpus::default() })?]),
        ShortOr::Long(requests) => requests.into_iter().map(request).collect(),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ulimit {
    soft: i64,
    hard: i64,
}

pub fn ulimit(name: &str, limit: ShortOr<Ulimit>) -> Result<ResourcesUlimits, String> {
    const UNLIMITED: i64 = -1;
    if !LIMITS.contains(&name) {
        return Err(format!("there is no limit {name:?}: use one of {}", LIMITS.join(", ")));
    }
    let Ulimit { soft, hard } = match limit {
        ShortOr::Short(text) => (text.trim().parse().map(|both| Ulimit { soft: both, hard: both }))
            .map_err(|_| format!("{text:?} is not a number, or a table of `soft` and `hard`"))?,
        ShortOr::Long(limit) => limit,
    };
    if soft.min(hard) < UNLIMITED {
        return Err("a limit is 0 or more, or -1 for none".into());
    }
    if hard != UNLIMITED && (soft > hard || soft == UNLIMITED) {
        return Err("the soft limit is above the hard one".into());
    }
    Ok(ResourcesUlimits { name: Some(name.to_owned()), soft: Some(soft), hard: Some(hard) })
}

/// Where the container's output goes. Without `driver`, it is the engine's default.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Logging {
    driver: Option<String>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Text>")]
    options: Labels,
}

impl From<Logging> for HostConfigLogConfig {
    fn from(Logging { driver, options }: Logging) -> Self {
        Self { typ: driver, config: Some(options.into_iter().collect()) }
    }
}
