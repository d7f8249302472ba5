//! Has the machines that are labelled as canaries go first.

use reeve_sdk::{Answer, Fleet, Ordering, Position, SelfUpdate};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    label: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { label: "canary".into() }
    }
}

struct Policy;

reeve_sdk::export!(Policy: SelfUpdate);

impl SelfUpdate for Policy {
    type Settings = Settings;

    fn decide(fleet: &Fleet, settings: &Settings, mut proposal: Ordering) -> Answer<Ordering> {
        let is_canary = |position: &Position| {
            let machine = fleet.machine(*position);
            machine.label(&settings.label) == Some("true") && !machine.is_leader()
        };
        if !proposal.queue.iter().any(is_canary) {
            return Answer::keep();
        }
        proposal.queue.sort_by_key(|position| !is_canary(position));
        Answer::amend(proposal, "canaries go first")
    }
}
