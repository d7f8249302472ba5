//! The `[health]` table of a group file, as it is written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::tables::{check_request, positive, with_sample_values};
use super::under;
use crate::Labels;
use crate::input::error::KeyError;
use crate::input::schema::{Arguments, Text, URL_PATTERN};
use crate::spec::{BackendKind, Check, ContainerCheck, Health};
use crate::time::DurationText;

/// When a machine is ready. Give at most one of http, tcp, exec and container. Without one, a container's
/// own HEALTHCHECK counts if it has one, and any other machine is ready when it runs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("not" = {
    "anyOf": [{"required": ["http", "tcp"]}, {"required": ["http", "exec"]}, {"required": ["tcp", "exec"]}],
}))]
pub(super) struct HealthTable {
    /// A URL to fetch.
    #[schemars(pattern(URL_PATTERN), example = &"http://{{reeve.ip}}:{{reeve.port}}/")]
    http: Option<String>,
    /// With `http`: sent with each request.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Text>")]
    headers: Labels,
    /// `true` requires the container's own HEALTHCHECK, and `false` ignores it.
    container: Option<bool>,
    /// HOST:PORT to connect to.
    #[schemars(example = &"{{reeve.ip}}:{{reeve.port}}")]
    tcp: Option<String>,
    /// A program and its arguments, which must exit with 0.
    #[schemars(with = "Option<Arguments>")]
    exec: Option<Vec<String>>,
    /// The time between probes.
    #[schemars(extend("default" = DurationText(Health::default().interval)))]
    interval: Option<DurationText>,
    /// How long one probe may take.
    #[schemars(extend("default" = DurationText(Health::default().timeout)))]
    timeout: Option<DurationText>,
    /// How long a new machine must stay ready before a rollout goes on.
    #[schemars(extend("default" = DurationText(Health::default().stable_for)))]
    stable_for: Option<DurationText>,
    /// A machine that is never ready within this time is unhealthy.
    #[schemars(extend("default" = DurationText(Health::default().start_timeout)))]
    start_timeout: Option<DurationText>,
    /// A machine that is unready for this long is unhealthy.
    #[schemars(extend("default" = DurationText(Health::default().unhealthy_after)))]
    unhealthy_after: Option<DurationText>,
}

impl HealthTable {
    pub fn check(self, backend: BackendKind) -> Result<Health, KeyError> {
        check_headers(&self.headers, self.http.is_some()).map_err(under("headers"))?;
        let checks = [
            ("http", self.http.map(Check::Http)),
            ("tcp", self.tcp.map(Check::Tcp)),
            ("exec", self.exec.map(Check::Exec)),
        ];
        let mut given = checks.into_iter().filter_map(|(key, check)| Some((key, check?)));
        let check = match (given.next(), given.next()) {
            (Some((first, _)), Some((second, _))) => {
                return Err(KeyError::at(
                    second,
                    format!("a group has one check: keep `{first}` or `{second}`"),
                ));
            }
            (Some((key, check)), None) => Some(usable(check, &self.headers).map_err(under(key))?),
            (None, _) => None,
        };
        let container = match (self.container, backend == BackendKind::Docker, &check) {
            (Some(true), true, None) => ContainerCheck::Required,
            (Some(true), false, _) => {
                return Err(KeyError::at("container", "this check is for the docker backend"));
            }
            (Some(true), _, Some(_)) => {
                return Err(KeyError::at("container", "a group has one check: keep this or the other"));
            }
            (None, true, None) => ContainerCheck::IfPresent,
            _ => ContainerCheck::Off,
        };
        let default = Health::default();
        Ok(Health {
            check,
            headers: self.headers,
            container,
            interval: positive("interval", self.interval, default.interval)?,
            timeout: positive("timeout", self.timeout, default.timeout)?,
            stable_for: self.stable_for.map_or(default.stable_for, |given| given.0),
            start_timeout: positive("start_timeout", self.start_timeout, default.start_timeout)?,
            unhealthy_after: self.unhealthy_after.map_or(default.unhealthy_after, |given| given.0),
            ..default
        })
    }
}

fn check_headers(headers: &Labels, has_http: bool) -> Result<(), KeyError> {
    if !headers.is_empty() && !has_http {
        return Err(KeyError::new("these go with an `http` check"));
    }
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    for (name, value) in headers {
        let frames = ["content-length", "transfer-encoding"].iter().any(|it| name.eq_ignore_ascii_case(it));
        if name.is_empty() || !name.chars().all(is_token) || frames {
            return Err(KeyError::at(name, format!("{name:?} is not a header that can be set")));
        }
        if value.contains(char::is_control) {
            return Err(KeyError::at(name, "a header's value is one line"));
        }
    }
    Ok(())
}

fn usable(check: Check, headers: &Labels) -> Result<Check, KeyError> {
    match &check {
        Check::Http(url) => check_request(url, headers, "")?,
        Check::Tcp(address) => {
            let sample = with_sample_values(address);
            let is_address = |(host, port): (&str, &str)| {
                !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
            };
            if !sample.rsplit_once(':').is_some_and(is_address) {
                let example = "{{reeve.ip}}:{{reeve.port}}";
                return Err(KeyError::new(format!("{address:?} is not an address such as {example:?}")));
            }
        }
        Check::Exec(command) if command.first().is_none_or(String::is_empty) => {
            return Err(KeyError::new("name a program, followed by its arguments"));
        }
        Check::Exec(_) => {}
    }
    Ok(check)
}
