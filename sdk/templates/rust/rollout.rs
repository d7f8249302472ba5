//! Promotes a canary whose signal `errors` is low, and undoes one whose signal is high.

use reeve_sdk::{Canaries, Rollout, Ruling, Scope};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    max: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max: 0.01 }
    }
}

struct Policy;

reeve_sdk::export!(Policy: Rollout, scope = Scope::Named, signals = &["errors"]);

impl Rollout for Policy {
    type Settings = Settings;

    fn judge(canaries: &Canaries, settings: &Settings) -> Ruling {
        let errors = canaries.signal("errors").filter(|signal| signal.error.is_none());
        match errors.and_then(|signal| signal.value) {
            None => Ruling::hold("the errors are not known"),
            Some(value) if value > settings.max => Ruling::abort("too many errors"),
            Some(_) => Ruling::promote("few errors"),
        }
    }
}
