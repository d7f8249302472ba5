//! The two clocks, and durations as people write them.
//!
//! Wall-clock time can jump, so it is used only for what must be stored or shown. Leases and
//! health timers run on the monotonic clock.

use std::borrow::Cow;
use std::fmt;
use std::ops::Add;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

// Sharing the Rust SDK's source makes a duration mean the same to the host and to a policy.
#[path = "../../../sdk/rust/src/duration_text.rs"]
mod duration_text;

/// The longest duration accepted anywhere. It keeps all arithmetic on times far from overflow.
pub const MAX_DURATION: Duration = Duration::from_millis(duration_text::MAX_MILLIS);

/// Wall-clock time, in milliseconds since 1970. Written as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(with = "String", description = "")]
#[schemars(extend("format" = "date-time", "examples" = ["2030-01-31T09:00:00.000Z"]))]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The time since `earlier`, or zero if the clock has been set back past it.
    pub fn since(self, earlier: Timestamp) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// The same time on a clock that has been stepped by so many seconds.
    pub fn stepped(self, seconds: i32) -> Timestamp {
        Timestamp(self.0.saturating_add_signed(i64::from(seconds) * 1000))
    }

    /// The time that was `span` ago.
    pub fn minus(self, span: Duration) -> Timestamp {
        Timestamp(self.0.saturating_sub(millis(span)))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Timestamp;

    fn add(self, span: Duration) -> Timestamp {
        Timestamp(self.0.saturating_add(millis(span)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = i64::try_from(self.0).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
        write!(f, "{:.3}", time.unwrap_or(jiff::Timestamp::MAX))
    }
}

impl std::str::FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time: jiff::Timestamp =
            text.parse().map_err(|_| format!("{text:?} is not a time such as \"2030-01-31T09:00:00Z\""))?;
        Ok(Timestamp(time.as_millisecond().try_into().unwrap_or(0)))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Monotonic time, from an arbitrary start. It means nothing to another host. A leader holds several
/// for each machine, so it is kept in nanoseconds, which take half the room of a `Duration`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(u64);

impl Moment {
    pub const START: Moment = Moment(0);

    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    fn add(self, span: Duration) -> Moment {
        Moment(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub wall: Timestamp,
    pub moment: Moment,
}

impl Now {
    /// By how many whole seconds the wall clock has been stepped since an `earlier` reading.
    pub fn step_since(self, earlier: Now) -> i32 {
        let expected = earlier.wall + self.moment.since(earlier.moment);
        let seconds = |span: Duration| i32::try_from(span.as_secs()).unwrap_or(i32::MAX);
        seconds(self.wall.since(expected)) - seconds(expected.since(self.wall))
    }
}

/// A wait that can be stored, and finished by another leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timer {
    pub set_at: Timestamp,
    #[serde(with = "duration")]
    pub wait: Duration,
}

impl Timer {
    /// What is left of the wait. A clock that is set back by more than the wait ends it, so that
    /// a five-second retry never takes days.
    pub fn remaining(&self, now: Timestamp) -> Duration {
        if self.set_at.since(now) > self.wait {
            return Duration::ZERO;
        }
        self.wait.saturating_sub(now.since(self.set_at))
    }
}

/// Whole milliseconds.
pub fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Reads a duration such as `500ms`, `90s`, `1h30m` or `7d`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    duration_text::parse(text).map(Duration::from_millis)
}

/// Writes a duration to the millisecond, in the form that [`parse_duration`] reads.
pub fn format_duration(span: Duration) -> String {
    duration_text::format(millis(span.min(MAX_DURATION)))
}

/// A duration that serde reads and writes as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DurationText(pub Duration);

impl Serialize for DurationText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format_duration(self.0))
    }
}

impl<'de> Deserialize<'de> for DurationText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        parse_duration(&text).map(Self).map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for DurationText {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    /// It is written in one form, and read in many.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        const READ: &str =
            "^ *(0|[Pp][Tt0-9].*|([0-9]+([.,][0-9]+)? *[A-Za-zµ]+[, ]*)+|.*[0-9]:[0-9]{2}:[0-9.]+) *$";
        let examples = ["500ms", "1h30m", "7d"];
        if generator.contract().is_serialize() {
            return json_schema!({"type": "string", "pattern": "^([0-9]+(d|h|m|s|ms))+$", "examples": examples});
        }
        json_schema!({"anyOf": [{"type": "string", "pattern": READ}, {"const": 0}], "examples": examples})
    }
}

/// For `#[serde(with)]` on a `Duration`.
pub mod duration {
    use super::*;

    pub fn serialize<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        DurationText(*span).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        DurationText::deserialize(deserializer).map(|text| text.0)
    }
}

/// For `#[serde(with)]` on an `Option<Duration>`.
pub mod optional_duration {
    use super::*;

    pub fn serialize<S: Serializer>(span: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        span.map(DurationText).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<DurationText>::deserialize(deserializer)?.map(|text| text.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_the_shared_examples_say() {
        let examples: serde_json::Value =
            serde_json::from_str(include_str!("../../../sdk/durations.json")).unwrap();
        for (text, millis) in examples["accepted"].as_object().unwrap() {
            let span = Duration::from_millis(millis.as_u64().unwrap());
            assert_eq!(parse_duration(text), Ok(span), "{text}");
            assert_eq!(parse_duration(&format_duration(span)), Ok(span), "{text}");
        }
        for (message, texts) in examples["refused"].as_object().unwrap() {
            for text in texts.as_array().unwrap().iter().map(|text| text.as_str().unwrap()) {
                assert!(parse_duration(text).is_err_and(|error| error.contains(message)), "{text}");
            }
        }
    }

    #[test]
    fn a_bare_number_is_told_its_unit() {
        assert!(parse_duration("30").unwrap_err().contains("\"30s\""));
    }

    #[test]
    fn a_timer_does_not_outlast_a_clock_that_was_set_back() {
        let timer = Timer { set_at: Timestamp(1_000_000), wait: Duration::from_secs(5) };
        assert_eq!(timer.remaining(Timestamp(1_002_000)), Duration::from_secs(3));
        assert_eq!(timer.remaining(Timestamp(999_000)), Duration::from_secs(5));
        assert_eq!(timer.remaining(Timestamp(1_000)), Duration::ZERO);
    }
}
