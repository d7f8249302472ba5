//! Never shrinks a group in office hours. At the default priority it runs after the built-in
//! autoscalers, and amends what they propose.
//!
//! ```toml
//! [policies.office-hours]
//! hours = { timezone = "Europe/Zurich", weekly = ["Mon-Fri 08:00-18:00"] }
//! ```

use reeve_sdk::{Answer, Autoscale, Fleet, Hours, Scaling, Scope};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    hours: Hours,
}

struct OfficeHours;

impl Autoscale for OfficeHours {
    type Settings = Settings;

    fn decide(fleet: &Fleet, settings: &Settings, proposal: Scaling) -> Answer<Scaling> {
        if settings.hours.contains(fleet.now()) && proposal.shrinks() {
            let closing = settings.hours.closes_in(fleet.now());
            return Answer::amend(proposal.without_removals(), "office hours").wake_after(closing);
        }
        Answer::keep()
    }
}

reeve_sdk::export!(OfficeHours: Autoscale, scope = Scope::Named);

#[cfg(test)]
mod tests {
    use reeve_sdk::{json, testing};

    use super::*;

    fn decide(time: &str, target: u32) -> Answer<Scaling> {
        let hours = json!({"timezone": "Europe/Zurich", "weekly": ["Mon-Fri 08:00-18:00"]});
        let fleet = testing::fleet().target(5).at(time.parse().unwrap()).build();
        let proposal = testing::scaling(&fleet).with_target(target);
        OfficeHours::decide(&fleet, &testing::settings(json!({"hours": hours})), proposal)
    }

    #[test]
    fn shrinking_waits_for_the_evening() {
        let morning = decide("2030-01-07T09:00+01:00", 2);
        assert_eq!(morning.amended().unwrap().target, 5);
        assert_eq!(morning.wake_after, Some(testing::duration("9h")));
        assert_eq!(decide("2030-01-07T18:00+01:00", 2), Answer::keep());
    }

    #[test]
    fn growth_never_waits() {
        assert_eq!(decide("2030-01-07T09:00+01:00", 8), Answer::keep());
    }
}
