//! Labels each machine with the reason for which it is leaving.

use reeve_sdk::{Disruption, Effect, EffectResult, Request, Step, Update};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    label: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { label: "leaving".into() }
    }
}

struct Policy;

reeve_sdk::export!(Policy: Update);

impl Update for Policy {
    type Settings = Settings;

    fn handle(disruption: &Disruption, settings: &Settings, results: &[EffectResult]) -> Step {
        match results {
            [] => {
                let set = [(settings.label.clone(), disruption.reason.to_string())].into();
                Step::run(Effect::from(Request::Label { set, remove: Vec::new() })).because("labelling")
            }
            [EffectResult::Error { message, .. }] => Step::failed(message),
            _ => Step::done(),
        }
    }
}
