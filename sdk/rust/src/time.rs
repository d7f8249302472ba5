//! Times and durations, to the millisecond. Their arithmetic saturates, because clocks jump.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use crate::settings::{leading_number, parse_scalar};

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const UNITS: [(&str, u64); 5] = [("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", 1)];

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
    pub const MAX: Self = Self(100 * 365 * DAY);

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
        let invalid =
            || format!("\"{text}\" is not a duration such as \"500ms\", \"90s\", \"1h30m\" or \"7d\"");
        let mut rest = text.trim();
        match leading_number(rest) {
            Some((number, "")) if number.times(1_000) == Some(0) => return Ok(Self::ZERO),
            Some((_, "")) => {
                return Err(format!("the duration {rest} has no unit: write \"{rest}s\" or \"{rest}m\""));
            }
            Some(_) => {}
            None => return Err(invalid()),
        }
        let mut total = Self::ZERO;
        while !rest.is_empty() {
            let (number, after) = leading_number(rest).ok_or_else(invalid)?;
            let (unit, after) = after.split_at(after.bytes().take_while(u8::is_ascii_alphabetic).count());
            let mut units = UNITS.into_iter().chain([("w", 7 * DAY)]);
            let (_, size) = units.find(|(name, _)| *name == unit).ok_or_else(invalid)?;
            total = total + Self(number.times(size).ok_or_else(invalid)?);
            rest = after.trim_start();
        }
        if total > Self::MAX { Err(invalid()) } else { Ok(total) }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (unit, size) in UNITS {
            if rest >= size {
                write!(f, "{}{unit}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1h 30m", 5_400_000),
            ("7d", 604_800_000),
            ("1w", 604_800_000),
            ("0.5s", 500),
            ("250ms", 250),
            ("0", 0),
        ] {
            assert_eq!(text.parse(), Ok(Duration(millis)), "{text}");
            assert_eq!(Duration(millis).to_string().parse(), Ok(Duration(millis)));
        }
    }

    #[test]
    fn unclear_durations_are_refused() {
        assert!("30".parse::<Duration>().unwrap_err().contains("write \"30s\""));
        for text in ["", "-5s", "1 month", "soon", "1h30", "999999w", "1..5s", "5é", "99999999999999999999s"]
        {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }
}
