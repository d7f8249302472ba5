//! Keeps the target at or above `floor`.

use reeve_sdk::{Answer, Autoscale, Fleet, Scaling};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    floor: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { floor: 2 }
    }
}

struct Policy;

reeve_sdk::export!(Policy: Autoscale);

impl Autoscale for Policy {
    type Settings = Settings;

    fn decide(_fleet: &Fleet, settings: &Settings, proposal: Scaling) -> Answer<Scaling> {
        if proposal.target >= settings.floor {
            return Answer::keep();
        }
        let raised = proposal.without_removals().with_target(settings.floor);
        Answer::amend(raised, format!("the floor is {}", settings.floor))
    }
}
