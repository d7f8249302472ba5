//! The built-in `target-tracking` policy: sizes a group so that each machine gets a set share of a
//! signal.

use reeve_sdk::{Answer, Autoscale, Duration, Fleet, Scaling, Scope, Signal, Value};
use serde::{Deserialize, Deserializer, de};

use crate::history::History;

mod history;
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
        let mut history = stored.next(fleet, settings.measure == Measure::Average);
        let Sizing { size, message, wait } = resize(fleet, settings, signal, &mut history);
        // Only where no earlier policy has had a wish does a smaller size count.
        let is_first = !proposal.grows() && !proposal.shrinks();
        let target = if is_first { size.max(proposal.at_least) } else { proposal.target };
        Answer::amend(proposal.with_target(target).with_floor(size), message)
            .wake_after(wait)
            .remember_if_changed(&stored, &history)
    }
}

/// The size that the group needs, why, and when that changes by itself.
struct Sizing {
    size: u32,
    message: String,
    wait: Option<Duration>,
}

fn resize(fleet: &Fleet, settings: &Settings, signal: &Signal, history: &mut History) -> Sizing {
    let (now, present) = (fleet.now(), fleet.group().target);
    let is_outdated = history.ready_since.is_some_and(|since| now - signal.age < since);
    if is_outdated && fleet.group().ready > 0 && reading(signal, settings).is_ok() {
        // This is no wish: each removal changes that number, and must not start the cooldown afresh.
        let message = format!("{}; it was read before the number of ready machines changed", facts(signal));
        return Sizing { size: present, message, wait: Some(POLL) };
    }
    if let (Some(_), None, Err(message)) = (signal.value, &signal.error, reading(signal, settings))
        && signal.age > settings.max_signal_age.unwrap_or(DEFAULT_MAX_SIGNAL_AGE)
    {
        // Nor is this, for a signal that is merely read seldom: the cooldown would never end.
        return Sizing { size: present, message, wait: None };
    }
    // An average over no machine could never call for one.
    let least = u32::from(settings.measure == Measure::Average);
    let mut wish = wish(fleet, settings, signal);
    wish.size = wish.size.max(least).min(fleet.group().max.unwrap_or(u32::MAX));

    let read_at = if wish.size < present { now - signal.age } else { now };
    let scale_in_cooldown = settings.scale_in_cooldown.unwrap_or(DEFAULT_SCALE_IN_COOLDOWN);
    history.record_wish(wish.size, present, read_at, scale_in_cooldown);
    let (size, cooldown, end) = match (history.grew_at, history.highest_earlier_wish()) {
        (Some(grew_at), _) if wish.size > present => {
            let cooldown = settings.scale_out_cooldown.unwrap_or(DEFAULT_SCALE_OUT_COOLDOWN);
            if now >= grew_at + cooldown {
                return wish;
            }
            (present, cooldown, grew_at + cooldown)
        }
        (_, Some(earlier)) if wish.size < present => {
            (earlier.size.min(present), scale_in_cooldown, earlier.until + scale_in_cooldown)
        }
        _ => return wish,
    };
    let message = format!("{}; a size of {} waits for the cooldown of {cooldown}", facts(signal), wish.size);
    Sizing { size, message, wait: Some(end.since(now).max(POLL)) }
}

fn facts(signal: &Signal) -> String {
    format!("{} is {}", signal.name, signal.value.unwrap_or_default())
}

/// The size that this reading calls for. One that cannot be trusted calls for the present size.
fn wish(fleet: &Fleet, settings: &Settings, signal: &Signal) -> Sizing {
    let group = fleet.group();
    let value = match reading(signal, settings) {
        Ok(value) => value,
        Err(message) => return Sizing { size: group.target, message, wait: None },
    };
    let facts = facts(signal);
    let hold = |why: &str| Sizing { size: group.target, message: format!("{facts}; {why}"), wait: None };

    let load = match settings.measure {
        Measure::Total => value,
        Measure::Average if group.ready == 0 => return hold("an average needs a ready machine"),
        Measure::Average => value * f64::from(group.ready),
    };
    let (needed, present) = (load / settings.target, f64::from(group.target));
    let size = ((needed * (1.0 - ROUNDING)).ceil() as u32).min(group.max.unwrap_or(u32::MAX)).max(group.min);
    let is_short = settings.measure == Measure::Average && group.ready < group.target;
    match &signal.error {
        _ if (needed - present).abs() <= present * settings.tolerance => hold("that is within tolerance"),
        _ if size == group.target => hold(&format!("the size stays at {size}")),
        Some(error) if size < group.target => {
            hold(&format!("scale-in waits, as its last reading failed: {error}"))
        }
        _ if size < group.target && is_short => hold("scale-in waits until all machines are ready"),
        _ => Sizing { size, message: format!("{facts}, which calls for a size of {size}"), wait: None },
    }
}

/// The signal's value, if that can be trusted.
fn reading(signal: &Signal, settings: &Settings) -> Result<f64, String> {
    let name = &signal.name;
    let max_age = settings.max_signal_age.unwrap_or(DEFAULT_MAX_SIGNAL_AGE);
    let problem = match signal.value {
        None => "has no value".into(),
        Some(value) if !value.is_finite() || value < 0.0 => format!("is {value}, which is no load"),
        Some(_) if signal.age > max_age => format!("is older than {max_age}"),
        Some(value) => return Ok(value),
    };
    let cause = signal.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    Err(format!("the size is held, as {name} {problem}{cause}"))
}
