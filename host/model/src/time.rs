//! The two clocks, and durations as people write them.
//!
//! Wall-clock time can jump, so it is used only for what must be stored or shown. Leases and
//! health timers run on the monotonic clock.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The longest duration accepted anywhere. It keeps all arithmetic on times far from overflow.
pub const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Wall-clock time, in milliseconds since 1970. Written as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The time since `earlier`, or zero if the clock has been set back past it.
    pub fn since(self, earlier: Timestamp) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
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
    let text = text.trim();
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    if text.parse::<f64>().is_ok_and(f64::is_finite) {
        return Err(format!("the duration {text} has no unit: write \"{text}s\" or \"{text}m\""));
    }
    text.parse::<jiff::Span>()
        .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
        .ok()
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|span| *span <= MAX_DURATION)
        .ok_or_else(|| format!("{text:?} is not a duration such as \"500ms\", \"90s\", \"1h30m\" or \"7d\""))
}

/// Writes a duration to the millisecond, in the form that [`parse_duration`] reads.
pub fn format_duration(span: Duration) -> String {
    const UNITS: [(&str, u64); 5] =
        [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
    let mut rest = millis(span.min(MAX_DURATION));
    let mut text = String::new();
    for (unit, size) in UNITS {
        if rest >= size {
            text += &format!("{}{unit}", rest / size);
            rest %= size;
        }
    }
    if text.is_empty() { "0s".into() } else { text }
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
    fn durations_are_read_as_people_write_them() {
        for (text, ms) in
            [("90s", 90_000), ("1h30m", 5_400_000), ("7d", 604_800_000), ("0.5s", 500), ("0", 0)]
        {
            let span = parse_duration(text).unwrap();
            assert_eq!(span, Duration::from_millis(ms));
            assert_eq!(parse_duration(&format_duration(span)), Ok(span));
        }
    }

    #[test]
    fn unclear_durations_are_refused() {
        assert!(parse_duration("30").unwrap_err().contains("\"30s\""));
        for text in ["", "-5s", "1 month", "soon", "999999w"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_timer_does_not_outlast_a_clock_that_was_set_back() {
        let timer = Timer { set_at: Timestamp(1_000_000), wait: Duration::from_secs(5) };
        assert_eq!(timer.remaining(Timestamp(1_002_000)), Duration::from_secs(3));
        assert_eq!(timer.remaining(Timestamp(999_000)), Duration::from_secs(5));
        assert_eq!(timer.remaining(Timestamp(1_000)), Duration::ZERO);
    }
}
