//! Times and durations, to the millisecond. Their arithmetic saturates, because clocks jump.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use crate::duration_text;
use crate::settings::parse_scalar;

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;

/// A wall-clock time, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The time since `earlier`, or zero if that is in fact later.
    pub fn since(self, earlier: Timestamp) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

/// A length of time. Settings write it as `"500ms"`, `"90s"`, `"1h30m"` or `"7d"`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(u64);

impl Duration {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// The longest duration that settings may hold: 100 years.
    pub const MAX: Self = Self(duration_text::MAX_MILLIS);

    /// So many milliseconds.
    pub const fn from_millis(count: u64) -> Self {
        Self(count)
    }

    /// So many seconds.
    pub const fn from_secs(count: u64) -> Self {
        Self(count.saturating_mul(SECOND))
    }

    /// So many minutes.
    pub const fn from_mins(count: u64) -> Self {
        Self(count.saturating_mul(MINUTE))
    }

    /// So many hours.
    pub const fn from_hours(count: u64) -> Self {
        Self(count.saturating_mul(HOUR))
    }

    /// In milliseconds.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// For validating settings: refuses the first of these keys that is set to zero.
    pub fn require_positive<const N: usize>(settings: [(&str, Option<Self>); N]) -> Result<(), String> {
        match settings.into_iter().find(|(_, value)| *value == Some(Self::ZERO)) {
            Some((key, _)) => Err(format!("{key}: it must be above zero")),
            None => Ok(()),
        }
    }
}

impl Add for Duration {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Duration {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        duration_text::parse(text).map(Self)
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&duration_text::format(self.0))
    }
}

impl fmt::Debug for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_scalar(deserializer)
    }
}
