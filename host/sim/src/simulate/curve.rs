//! A value that a scenario changes over time.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use reeve_model::time::{DurationText, parse_duration};
use serde::Deserialize;

/// A value that changes in steps, written as `{ "0s" = 10, "9h" = 40 }`.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, T>")]
pub(super) struct Curve<T>(pub BTreeMap<Duration, T>);

impl<T> TryFrom<BTreeMap<String, T>> for Curve<T> {
    type Error = String;

    fn try_from(steps: BTreeMap<String, T>) -> Result<Self, String> {
        steps
            .into_iter()
            .map(|(at, value)| Ok((parse_duration(&at)?, value)))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl<T: Copy + Default> Curve<T> {
    /// Its value at a time, and how long that lasts, unless it is for ever.
    pub fn at(&self, time: Duration, repeat: Option<DurationText>) -> (T, Option<Duration>) {
        let period = repeat.map(|period| period.0);
        let time =
            period.map_or(time, |it| Duration::from_millis((time.as_millis() % it.as_millis()) as u64));
        let wrapped = period.and(self.0.values().next_back());
        let value = self.0.range(..=time).next_back().map(|(_, value)| value).or(wrapped);
        let next =
            self.0.range((Bound::Excluded(time), Bound::Unbounded)).next().map(|(step, _)| *step).or(period);
        (value.copied().unwrap_or_default(), next.map(|next| next - time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeating_curve_carries_its_last_value_over_midnight() {
        let hours = |count: u64| Duration::from_secs(count * 3600);
        let curve = Curve([(hours(9), 40), (hours(17), 5)].into());
        let daily = Some(DurationText(hours(24)));
        assert_eq!(curve.at(hours(1), None), (0, Some(hours(8))));
        assert_eq!(curve.at(hours(30), None), (5, None));
        assert_eq!(curve.at(hours(25), daily), (5, Some(hours(8))));
        assert_eq!(curve.at(hours(33), daily), (40, Some(hours(8))));
        assert_eq!(curve.at(hours(41), daily), (5, Some(hours(7))));
    }
}
