//! Replaces machines that are older than `max_age`, one at a time.

use reeve_sdk::{Answer, Duration, Expiry, Fleet, Lifetime};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    max_age: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_age: Duration::from_hours(30 * 24) }
    }
}

struct Policy;

reeve_sdk::export!(Policy: Lifetime);

impl Lifetime for Policy {
    type Settings = Settings;

    fn decide(fleet: &Fleet, settings: &Settings, mut proposal: Expiry) -> Answer<Expiry> {
        let (overdue, young): (Vec<_>, Vec<_>) =
            fleet.machines().partition(|machine| machine.age() >= settings.max_age);
        let next_expiry = young.iter().map(|machine| settings.max_age - machine.age()).min();
        if overdue.is_empty() {
            return Answer::keep().wake_after(next_expiry);
        }
        proposal.overdue.extend(overdue.iter().map(|machine| machine.position()));
        if fleet.machines().all(|machine| machine.is_ready() && !machine.is_disrupted()) {
            let free = overdue.iter().filter(|machine| !machine.is_protected());
            let oldest = free.min_by_key(|machine| machine.launched_at());
            proposal.rotate.extend(oldest.map(|machine| machine.id().to_owned()));
        }
        Answer::amend(proposal, format!("{} overdue", overdue.len())).wake_after(next_expiry)
    }
}
