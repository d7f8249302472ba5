//! The built-in `schedule` policy: sets floors under a group's size by the clock.

use reeve_sdk::{Answer, Autoscale, Duration, Fleet, Hours, Scaling, Scope, TimeZone, Weekly};
use serde::{Deserialize, Deserializer, Serialize, de};

#[cfg(test)]
mod tests;

const MAX_FLOORS: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    timezone: TimeZone,
    at_least: Vec<Floor>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Floor {
    #[serde(deserialize_with = "one_or_more")]
    when: Weekly,
    size: u32,
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Weekly, D::Error> {
    let given = reeve_sdk::Value::deserialize(deserializer)?;
    let entries = if given.is_array() { given } else { vec![given].into() };
    Weekly::deserialize(entries).map_err(de::Error::custom)
}

/// What a schedule keeps that scales its group alone, and so has to take back what it has added.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Raise {
    /// The target before a floor raised it.
    from: Option<u32>,
}

struct Schedule;

reeve_sdk::export!(Schedule: Autoscale, priority = 100, scope = Scope::Named);

impl Autoscale for Schedule {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        match settings.at_least.len() {
            1..=MAX_FLOORS => Ok(()),
            _ => Err(format!(
                "at_least: give 1 to {MAX_FLOORS} floors, such as {{ when = \"Mon-Fri 08:00-18:00\", size = 6 }}"
            )),
        }
    }

    fn decide(fleet: &Fleet, settings: &Settings, proposal: Scaling) -> Answer<Scaling> {
        let (now, group) = (fleet.now(), fleet.group());
        let (mut floor, mut next_change) = (0, None::<Duration>);
        for Floor { when, size } in &settings.at_least {
            let hours = Hours { timezone: settings.timezone.clone(), weekly: when.clone() };
            let change = hours.opens_in(now).max(hours.closes_in(now));
            next_change = Some(next_change.map_or(change, |sooner| sooner.min(change)));
            floor = floor.max(if hours.contains(now) { *size } else { 0 });
        }
        let allowed = floor.min(group.max.unwrap_or(floor));

        let stored: Raise = fleet.state();
        let is_alone = group.attributes.get("autoscalers").is_some_and(|count| count == "1");
        let base = stored.from.unwrap_or(group.target).max(group.min).min(group.target);
        let raise = Raise { from: (is_alone && base < allowed.max(group.target)).then_some(base) };
        let proposal = if is_alone { proposal.with_target(base) } else { proposal };

        let answer = match floor {
            0 if proposal.target == group.target || !is_alone => {
                Answer::keep().because("no floor applies now")
            }
            0 => Answer::amend(proposal, "no floor applies now"),
            _ if allowed < floor => {
                Answer::amend(proposal.with_floor(allowed), format!("the floor of {floor} is above max"))
            }
            _ => Answer::amend(proposal.with_floor(floor), format!("the floor is {floor} now")),
        };
        answer.wake_after(next_change).remember_if_changed(&stored, &raise)
    }
}
