//! The built-in `target-tracking` policy: sizes a group so that each machine gets a set share of a
//! signal.

use reeve_sdk::{Answer, Autoscale, Duration, Fleet, Scaling, Scope, Signal, Timestamp, Value};
use serde::{Deserialize, Deserializer, Serialize, de};

#[cfg(test)]
mod tests;

const DEFAULT_SCALE_OUT_COOLDOWN: Duration = Duration::from_secs(30);
const DEFAULT_SCALE_IN_COOLDOWN: Duration = Duration::from_mins(5);
const DEFAULT_MAX_SIGNAL_AGE: Duration = Duration::from_mins(2);
/// How often to look for a new reading. One that repeats the last value may wake nobody.
const POLL: Duration = Duration::from_secs(1);
/// Keeps a rounding error, as in 3 × 0.1 / 0.1, from costing a machine.
const ROUNDING: f64 = 1e-9;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    signal: String,
    target: f64,
    /// It has no default, because an average that is read as a total would empty the group.
    measure: Measure,
    #[serde(default = "default_tolerance", deserialize_with = "fraction")]
    tolerance: f64,
    scale_out_cooldown: Option<Duration>,
    scale_in_cooldown: Option<Duration>,
    max_signal_age: Option<Duration>,
}

fn default_tolerance() -> f64 {
    0.1
}

/// Reads `0.1` or `"10%"`, from zero to below one.
fn fraction<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let percent = || value.as_str()?.trim().strip_suffix('%')?.trim().parse::<f64>().ok();
    (value.as_f64().or_else(|| Some(percent()? / 100.0)))
        .filter(|fraction| (0.0..1.0).contains(fraction))
        .ok_or_else(|| de::Error::custom("it must be a fraction below 1, such as 0.1 or \"10%\""))
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Measure {
    Total,
    Average,
}

/// When the group last changed. It records what happened and not what was proposed, because a
/// later policy may refuse a proposal.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct History {
    target: Option<u32>,
    grew_at: Option<Timestamp>,
    resized_at: Option<Timestamp>,
    /// For an average: how many machines are ready, and since when.
    ready: Option<u32>,
    ready_since: Option<Timestamp>,
}

impl History {
    fn next(&self, fleet: &Fleet, measure: Measure) -> Self {
        let (now, group) = (fleet.now(), fleet.group());
        // `min`, so that a clock set back starts a cooldown afresh and does not add to it.
        let stamp = |happened: bool, before: Option<Timestamp>| {
            if happened { Some(now) } else { before.map(|at| at.min(now)) }
        };
        let ready = (measure == Measure::Average).then_some(group.ready);
        Self {
            target: Some(group.target),
            grew_at: stamp(self.target.is_some_and(|before| group.target > before), self.grew_at),
            resized_at: stamp(self.target.is_some_and(|before| group.target != before), self.resized_at),
            ready,
            ready_since: stamp(self.ready.is_some() && self.ready != ready, self.ready_since),
        }
    }
}

/// Why the size stays as it is, and for how long at least.
struct Hold(String, Option<Duration>);

struct TargetTracking;

reeve_sdk::export!(TargetTracking: Autoscale, priority = 100, scope = Scope::Named);

impl Autoscale for TargetTracking {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        if settings.signal.is_empty() {
            return Err("signal: name one of the group's signals".into());
        }
        if settings.target <= 0.0 {
            return Err("target: it must be above zero".into());
        }
        Duration::require_positive([("max_signal_age", settings.max_signal_age)])
    }

    fn decide(fleet: &Fleet, settings: &Settings, proposal: Scaling) -> Answer<Scaling> {
        // Unlike a signal without a value, this will not come right by itself, so status must show it.
        let Some(signal) = fleet.signal(&settings.signal) else {
            return Answer::pending(format!("the group file has no [signals.{}] table", settings.signal));
        };
        let stored: History = fleet.state();
        let history = stored.next(fleet, settings.measure);
        let (size, message, wait) = match resize(fleet, settings, signal, &history) {
            Ok((size, message)) => (size, message, None),
            Err(Hold(message, wait)) => (fleet.group().target, message, wait),
        };
        // Where an earlier policy has changed the size too, the larger wish wins.
        let earlier = proposal.grows() || proposal.shrinks();
        let answer = if size == proposal.target || (earlier && size < proposal.target) {
            Answer::keep().because(message)
        } else {
            Answer::amend(proposal.without_removals().with_target(size), message)
        };
        answer.wake_after(wait).remember_if_changed(&stored, &history)
    }
}

/// The group's new size, and the reason for it.
fn resize(
    fleet: &Fleet,
    settings: &Settings,
    signal: &Signal,
    history: &History,
) -> Result<(u32, String), Hold> {
    let (now, group) = (fleet.now(), fleet.group());
    let value = reading(signal, settings)?;
    let facts = format!("{} is {value}", signal.name);
    let hold = |why: &str, wait| Err(Hold(format!("{facts}; {why}"), wait));

    let load = match settings.measure {
        Measure::Total => value,
        Measure::Average if group.ready == 0 => return hold("an average needs a ready machine", None),
        Measure::Average if history.ready_since.is_some_and(|since| now - signal.age < since) => {
            return hold("it was read before the number of ready machines changed", Some(POLL));
        }
        Measure::Average => value * f64::from(group.ready),
    };
    let needed = load / settings.target;
    let size = ((needed * (1.0 - ROUNDING)).ceil() as u32).min(group.max.unwrap_or(u32::MAX)).max(group.min);
    let present = f64::from(group.target);
    if (needed - present).abs() <= present * settings.tolerance {
        return hold("that is within tolerance", None);
    }
    if size == group.target {
        return hold(&format!("the size stays at {size}"), None);
    }

    let (since, cooldown) = if size > group.target {
        (history.grew_at, settings.scale_out_cooldown.unwrap_or(DEFAULT_SCALE_OUT_COOLDOWN))
    } else if let Some(error) = &signal.error {
        return hold(&format!("scale-in waits, as its last reading failed: {error}"), None);
    } else if settings.measure == Measure::Average && group.ready < group.target {
        return hold("scale-in waits until all machines are ready", None);
    } else {
        (history.resized_at, settings.scale_in_cooldown.unwrap_or(DEFAULT_SCALE_IN_COOLDOWN))
    };
    match since.map(|since| cooldown - now.since(since)).filter(|left| *left > Duration::ZERO) {
        Some(left) => hold(&format!("a size of {size} waits for the cooldown of {cooldown}"), Some(left)),
        None => Ok((size, format!("{facts}, which calls for a size of {size}"))),
    }
}

/// The signal's value, if that can be trusted.
fn reading(signal: &Signal, settings: &Settings) -> Result<f64, Hold> {
    let name = &signal.name;
    let max_age = settings.max_signal_age.unwrap_or(DEFAULT_MAX_SIGNAL_AGE);
    let problem = match signal.value {
        None => "has no value".into(),
        Some(value) if !value.is_finite() || value < 0.0 => format!("is {value}, which is no load"),
        Some(_) if signal.age > max_age => format!("is older than {max_age}"),
        Some(value) => return Ok(value),
    };
    let cause = signal.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    Err(Hold(format!("the size is held, as {name} {problem}{cause}"), None))
}
