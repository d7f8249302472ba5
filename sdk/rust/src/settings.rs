//! Reading settings, and types that many policies have in theirs.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{Change, Reason};

/// Reads a policy's settings. An error begins with the key that it is about.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    // By way of a value, or errors would cite lines and columns of a text that nobody wrote.
    let value: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("{}: {}", error.path(), error.inner()),
        None => error.inner().to_string(),
    })
}

/// Parses a string, or a number's digits, so that a missing unit gets the parser's advice.
pub(crate) fn parse_scalar<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map_err(de::Error::custom)
}

/// A decimal number, kept exact.
#[derive(Clone, Copy)]
struct Decimal {
    digits: u64,
    divisor: u64,
}

impl Decimal {
    /// So many units, rounded down, unless that overflows.
    fn times(self, unit: u64) -> Option<u64> {
        (u128::from(self.digits) * u128::from(unit) / u128::from(self.divisor)).try_into().ok()
    }
}

/// Splits `1.5 GiB` into its number and `GiB`.
fn leading_number(text: &str) -> Option<(Decimal, &str)> {
    let length = text.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
    let (number, rest) = text.split_at(length);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat().parse().ok()?;
    let divisor = 10u64.checked_pow(fraction.len().try_into().ok()?)?;
    Some((Decimal { digits, divisor }, rest.trim_start()))
}

/// The settings of a policy that has none. Any key is refused.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// A number of bytes. Settings write it as `"512MiB"`, `"4GiB"` or `"1.5GB"`.
///
/// `KiB` to `TiB` are powers of 1024, and so are `k` to `t`, as in Docker. `kB` to `TB` are powers
/// of 1000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

const SIZE_PREFIXES: [char; 4] = ['K', 'M', 'G', 'T'];

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("\"{text}\" is not a size such as \"512MiB\" or \"4GiB\"");
        let (number, unit) = leading_number(text.trim()).ok_or_else(invalid)?;
        let unit = unit.to_ascii_uppercase();
        let prefixed = SIZE_PREFIXES
            .into_iter()
            .zip(1..)
            .find_map(|(prefix, power)| unit.strip_prefix(prefix).map(|suffix| (suffix, power)));
        let bytes = match (unit.as_str(), prefixed) {
            ("", _) if number.digits > 0 => {
                return Err(format!("the size {text} has no unit: write \"{text}MiB\" or \"{text}GiB\""));
            }
            ("" | "B", _) => 1,
            (_, Some(("" | "I" | "IB", power))) => 1024u64.pow(power),
            (_, Some(("B", power))) => 1000u64.pow(power),
            _ => return Err(invalid()),
        };
        number.times(bytes).map(Self).ok_or_else(invalid)
    }
}

/// Rounds down to two decimal places.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = SIZE_PREFIXES.into_iter().zip([1u64 << 10, 1 << 20, 1 << 30, 1 << 40]);
        let Some((prefix, unit)) = units.rev().find(|(_, unit)| self.0 >= *unit) else {
            return write!(f, "{}B", self.0);
        };
        match (self.0 / unit, self.0 % unit * 100 / unit) {
            (whole, 0) => write!(f, "{whole}{prefix}iB"),
            (whole, hundredths) => write!(f, "{whole}.{hundredths:02}{prefix}iB"),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_scalar(deserializer)
    }
}

/// The reasons for which a handler acts. Settings write it as a list, such as `["update"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<Reason>")]
pub enum Reasons {
    /// Every reason, those of newer hosts included.
    #[default]
    All,
    /// Every reason but `unhealthy`.
    Voluntary,
    /// These alone.
    Only(Vec<Reason>),
}

impl Reasons {
    /// Whether `reason` is one of them.
    pub fn contains(&self, reason: &Reason) -> bool {
        match self {
            Self::All => true,
            Self::Voluntary => reason.is_voluntary(),
            Self::Only(reasons) => reasons.contains(reason),
        }
    }
}

impl TryFrom<Vec<Reason>> for Reasons {
    type Error = &'static str;

    fn try_from(reasons: Vec<Reason>) -> Result<Self, Self::Error> {
        match reasons.is_empty() {
            true => Err("name at least one reason, or turn the policy off with `enabled = false`"),
            false => Ok(Self::Only(reasons)),
        }
    }
}

/// What a policy that is both an update handler and a lifecycle policy acts on, from a list of these words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<Event>")]
pub struct Events {
    /// A machine is about to serve.
    pub arrival: bool,
    /// A machine is to be replaced, updated or removed. This alone is the default.
    pub disruption: bool,
    /// A machine has left.
    pub departure: bool,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Event {
    Arrival,
    Disruption,
    Departure,
}

impl Default for Events {
    fn default() -> Self {
        Self { arrival: false, disruption: true, departure: false }
    }
}

impl Events {
    /// Refuses `reasons` and `claims` that could never apply. The error names the key `on`.
    pub fn validate(&self, reasons: &Reasons, claims: &Claims) -> Result<(), String> {
        match self.disruption || (*reasons == Reasons::All && claims.0.is_empty()) {
            true => Ok(()),
            false => {
                Err("on: `reasons` and `claims` apply only to disruptions, so add \"disruption\"".into())
            }
        }
    }
}

impl TryFrom<Vec<Event>> for Events {
    type Error = &'static str;

    fn try_from(events: Vec<Event>) -> Result<Self, Self::Error> {
        let [arrival, disruption, departure] =
            [Event::Arrival, Event::Disruption, Event::Departure].map(|event| events.contains(&event));
        match events.is_empty() {
            true => Err("name at least one event, or turn the policy off with `enabled = false`"),
            false => Ok(Self { arrival, disruption, departure }),
        }
    }
}

/// The fields of `[machine]` that a handler can change in place. `env` covers `env.RELEASE`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Claims(pub Vec<String>);

impl Claims {
    /// Refuses claims that could never apply. The error names the key `claims`.
    pub fn validate(&self, reasons: &Reasons) -> Result<(), String> {
        if let Some(claim) = self.0.iter().find(|claim| claim.split('.').any(|part| matches!(part, "" | "*")))
        {
            return Err(format!("claims: \"{claim}\" is not a field such as \"env\" or \"env.RELEASE\""));
        }
        if !self.0.is_empty() && !reasons.contains(&Reason::Update) {
            return Err("claims: they apply only to updates, so add \"update\" to `reasons`".into());
        }
        Ok(())
    }

    /// The changed fields that are covered.
    pub fn among(&self, changes: &[Change]) -> Vec<String> {
        let covers = |claim: &String, field: &str| {
            field.strip_prefix(claim.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let fields = changes.iter().map(|change| &change.field);
        fields.filter(|field| self.0.iter().any(|claim| covers(claim, field))).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Duration;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Example {
        wait: Duration,
        #[serde(default)]
        reasons: Reasons,
    }

    #[test]
    fn settings_are_typed() {
        let example: Example = parse(r#"{"wait": 0, "reasons": ["scale-in"]}"#).unwrap();
        assert_eq!((example.wait, example.reasons), (Duration::ZERO, Reasons::Only(vec![Reason::ScaleIn])));
    }

    #[test]
    fn an_error_names_the_key_and_the_fix() {
        for (json, start) in [
            (r#"{"wait": 30}"#, "wait: the duration 30 has no unit: write \"30s\" or \"30m\""),
            (r#"{"wiat": "1s"}"#, "wiat: unknown field `wiat`, expected `wait` or `reasons`"),
            (r#"{"wait": "1s", "reasons": ["updte"]}"#, "reasons[0]: unknown variant `updte`, expected"),
            (r#"{"wait": "1s", "reasons": []}"#, "reasons: name at least one"),
            ("{}", "missing field `wait`"),
        ] {
            let error = parse::<Example>(json).unwrap_err();
            assert!(error.starts_with(start) && !error.contains("column"), "{error}");
        }
    }

    #[test]
    fn sizes_need_a_unit() {
        for (text, bytes) in [("4GiB", 4 << 30), ("512m", 512 << 20), ("1.5 GB", 1_500_000_000), ("0", 0)] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        assert!("4".parse::<Size>().unwrap_err().contains("\"4GiB\""));
        for text in ["", "GiB", "4GiBs", "-1GiB", "99999999999TiB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        assert_eq!([4 << 30, 1536 << 20, 9].map(|bytes| Size(bytes).to_string()), ["4GiB", "1.50GiB", "9B"]);
    }

    #[test]
    fn a_claim_covers_whole_segments_of_a_path() {
        let changes = ["env.A", "environment", "image"]
            .map(|field| Change { field: field.into(), ..Change::default() });
        assert_eq!(Claims(vec!["env".into(), "image".into()]).among(&changes), ["env.A", "image"]);
    }
}
