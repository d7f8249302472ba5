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

/// What a floor has added, which the schedule takes back unless another policy needs it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Raise {
    from: u32,
    to: u32,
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

        let stored: Option<Raise> = fleet.state();
        let standing = stored.filter(|raise| raise.from.max(group.min) < group.target);
        let raise = match standing {
            Some(raise) => Some(Raise { to: raise.to.max(allowed), ..raise }),
            None => (allowed > group.target).then_some(Raise { from: group.target, to: allowed }),
        };
        // A size above its own floor, or a proposal that differs, is another policy's wish.
        let is_its_own = |raise: &Raise| group.target <= raise.to && proposal.target == group.target;
        let base = standing.filter(is_its_own).map(|raise| raise.from.max(group.min).max(proposal.at_least));
        let takes_back = base.is_some_and(|base| base < proposal.target);
        let proposal = match base {
            Some(base) if takes_back => proposal.with_target(base),
            _ => proposal,
        };

        let answer = match floor {
            0 if !takes_back => Answer::keep().because("no floor applies now"),
            0 => Answer::amend(proposal, "no floor applies now"),
            _ if allowed < floor => {
                Answer::amend(proposal.with_floor(allowed), format!("the floor of {floor} is above max"))
            }
            _ => Answer::amend(proposal.with_floor(floor), format!("the floor is {floor} now")),
        };
        answer.wake_after(next_change).remember_if_changed(&stored, &raise)
    }
}
