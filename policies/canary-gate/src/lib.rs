//! The built-in `canary-gate` policy: promotes a canary whose signal stays within bounds, and undoes
//! one whose signal does not.

use reeve_sdk::{Canaries, Duration, Rollout, Ruling, Scope, Timestamp};
use serde::{Deserialize, Serialize};

#[cfg(test)]
mod tests;

const DEFAULT_BAKE: Duration = Duration::from_secs(600);
/// How long a reading may take, beyond two of the signal's intervals, before the last one is stale.
const READ_TIME: Duration = Duration::from_secs(10);
/// Two readings that are fewer milliseconds apart are one.
const SAME_READING: u64 = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    signal: String,
    max: Option<f64>,
    min: Option<f64>,
    bake: Option<Duration>,
    window: Option<Duration>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct State {
    /// When the canaries were first found verified.
    since: Option<Timestamp>,
    /// When the last good reading was taken, unless data has been missing since.
    last_good: Option<Timestamp>,
    /// The milliseconds between good readings that followed one another.
    baked: u64,
}

struct CanaryGate;

reeve_sdk::export!(CanaryGate: Rollout, priority = 100, scope = Scope::Named);

impl Rollout for CanaryGate {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        match (settings.min, settings.max) {
            _ if settings.signal.is_empty() => {
                Err("signal: name one of the group's [signals.NAME] tables".into())
            }
            (None, None) => Err("max: give the signal a `max`, a `min` or both".into()),
            (Some(min), Some(max)) if min > max => Err(format!("min: {min} is above `max`, which is {max}")),
            _ => Ok(()),
        }
    }

    fn judge(canaries: &Canaries, settings: &Settings) -> Ruling {
        let stored: State = canaries.state();
        let mut state = stored.clone();
        judge(canaries, settings, &mut state).remember_if_changed(&stored, &state)
    }
}

fn judge(canaries: &Canaries, settings: &Settings, state: &mut State) -> Ruling {
    let (now, name) = (canaries.now(), &settings.signal);
    // A time in the future means that the clock has been set back.
    let since = *state.since.insert(state.since.map_or(now, |since| since.min(now)));
    let last_good = state.last_good.take();
    let Some(signal) = canaries.signal(name) else {
        return Ruling::hold(format!("the group's file has no [signals.{name}] table"));
    };
    let sampling = canaries.sampling.get(name).copied().unwrap_or_default();
    let longest_gap = sampling.interval.as_millis().saturating_mul(2).saturating_add(READ_TIME.as_millis());
    let (read_at, counts_from) = (now - signal.age, since + settings.window.unwrap_or(sampling.window));
    let value = match (signal.value.filter(|value| value.is_finite()), &signal.error) {
        (_, Some(error)) => return Ruling::hold(format!("{name} cannot be read: {error}")),
        (None, None) => return Ruling::hold(format!("{name} has no value yet")),
        _ if signal.age.as_millis() > longest_gap => {
            return Ruling::hold(format!("the value of {name} is stale"));
        }
        _ if read_at < counts_from => {
            return Ruling::hold(format!(
                "it waits for a reading of {name} that covers only the canary's time"
            ));
        }
        (Some(value), None) => value,
    };
    if let Some(max) = settings.max.filter(|max| value > *max) {
        return Ruling::abort(format!("{name} is {value}, above the max of {max}"));
    }
    if let Some(min) = settings.min.filter(|min| value < *min) {
        return Ruling::abort(format!("{name} is {value}, below the min of {min}"));
    }

    // Ages are whole milliseconds, so one reading can seem to move by a few.
    let is_same = |last: &Timestamp| last.0.abs_diff(read_at.0) < SAME_READING;
    state.last_good = last_good.filter(is_same).or(Some(read_at));
    let gap = last_good.filter(|last| !is_same(last)).map_or(0, |last| read_at.since(last).as_millis());
    state.baked += if gap <= longest_gap { gap } else { 0 };
    let bake = settings.bake.unwrap_or(DEFAULT_BAKE);
    match state.baked >= bake.as_millis() {
        true => Ruling::promote(format!("{name} has stayed within its bounds for {bake}")),
        false => {
            let baked = Duration::from_secs(state.baked / 1000);
            Ruling::hold(format!("{name} is {value}, and has been within its bounds for {baked} of {bake}"))
        }
    }
}
