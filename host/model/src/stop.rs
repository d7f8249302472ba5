//! How a process or container is stopped: `stop_signal` and `stop_grace_period` in `[machine]`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::template::Template;
use crate::time::{DurationText, format_duration};

/// The time between the stop signal and SIGKILL, unless the table gives another.
pub const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(10);
pub const MAX_GRACE_PERIOD: Duration = Duration::from_secs(12 * 3600);

/// Linux's signals, from number 1.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
    "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ",
    "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];
/// The number of `SIGRTMIN`, and how many after it Docker names by their distance from it.
const REAL_TIME: i32 = 34;
const REAL_TIME_COUNT: i32 = 15;

/// A signal, which a file gives as `"SIGQUIT"`, `"quit"` or `3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopSignal(i32);

impl StopSignal {
    pub fn number(self) -> i32 {
        self.0
    }
}

impl fmt::Display for StopSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 - REAL_TIME {
            0 => write!(f, "SIGRTMIN"),
            offset @ 1.. => write!(f, "SIGRTMIN+{offset}"),
            _ => write!(f, "SIG{}", NAMES[self.0 as usize - 1]),
        }
    }
}

impl FromStr for StopSignal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_uppercase();
        let name = format!("SIG{}", word.strip_prefix("SIG").unwrap_or(&word));
        let mut known = (1..=NAMES.len() as i32).chain(REAL_TIME..=REAL_TIME + REAL_TIME_COUNT).map(Self);
        (known.find(|signal| signal.to_string() == name || word.parse() == Ok(signal.0)))
            .ok_or_else(|| format!("{text:?} is not a signal such as \"SIGTERM\" or \"SIGQUIT\""))
    }
}

impl<'de> Deserialize<'de> for StopSignal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

impl JsonSchema for StopSignal {
    fn schema_name() -> Cow<'static, str> {
        "StopSignal".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "examples": ["SIGTERM", "SIGQUIT"]})
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "DurationText")]
pub struct GracePeriod(DurationText);

impl GracePeriod {
    pub fn get(self) -> Duration {
        self.0.0
    }
}

impl TryFrom<DurationText> for GracePeriod {
    type Error = String;

    fn try_from(given: DurationText) -> Result<Self, String> {
        let too_long = || format!("a grace period may be at most {}", format_duration(MAX_GRACE_PERIOD));
        (given.0 <= MAX_GRACE_PERIOD).then_some(Self(given)).ok_or_else(too_long)
    }
}

/// The longest that a table of this template gives, if any gives one.
pub fn longest_grace_period(template: &Template) -> Option<Duration> {
    let tables = template.overrides.values().chain([&template.machine]);
    let given = tables.filter_map(|table| GracePeriod::deserialize(table.get("stop_grace_period")?).ok());
    given.map(GracePeriod::get).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_read_by_its_name_or_number() {
        let read = |text: &str| text.parse::<StopSignal>().ok().map(|it| (it.number(), it.to_string()));
        for text in ["SIGQUIT", "QUIT", " sigquit ", "3"] {
            assert_eq!(read(text), Some((3, "SIGQUIT".into())), "{text}");
        }
        assert_eq!(read("SIGWINCH"), Some((28, "SIGWINCH".into())));
        assert_eq!(read("rtmin+3"), Some((37, "SIGRTMIN+3".into())));
        for text in ["", "0", "32", "-9", "SIG", "SIGQUITE", "SIG3", "RTMIN+99"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
