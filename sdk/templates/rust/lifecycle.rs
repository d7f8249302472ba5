//! Labels each machine with its address before it serves, and says why it has left.

use reeve_sdk::{Effect, EffectResult, Lifecycle, LifecycleEvent, Request, Step};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    label: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { label: "address".into() }
    }
}

struct Policy;

reeve_sdk::export!(Policy: Lifecycle);

impl Lifecycle for Policy {
    type Settings = Settings;

    fn arrive(event: &LifecycleEvent, settings: &Settings, results: &[EffectResult]) -> Step {
        match results {
            [] => {
                let set = [(settings.label.clone(), event.machine.ip.clone().unwrap_or_default())].into();
                Step::run(Effect::from(Request::Label { set, remove: Vec::new() })).because("labelling")
            }
            [EffectResult::Error { message, .. }] => Step::failed(message),
            _ => Step::done(),
        }
    }

    fn depart(event: &LifecycleEvent, _: &Settings, _: &[EffectResult]) -> Step {
        let reason = event.reason.as_deref().unwrap_or_default();
        Step::done().because(format!("{} has left: {reason}", event.machine.id))
    }
}
