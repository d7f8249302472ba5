//! The built-in `window` policy: puts disruptions off until the hours that the operator allows.

use reeve_sdk::{
    Assessment, Checkpoint, Disruption, Duration, EffectResult, Hours, Reasons, Scope, Step, TimeZone,
    Update, Weekly,
};
use serde::Deserialize;

#[cfg(test)]
mod tests;

#[derive(Deserialize)]
#[serde(from = "Table")]
struct Settings {
    hours: Hours,
    reasons: Reasons,
}

/// The settings as the operator writes them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(default)]
    timezone: TimeZone,
    allow: Weekly,
    reasons: Option<Reasons>,
}

impl From<Table> for Settings {
    fn from(table: Table) -> Self {
        let hours = Hours { timezone: table.timezone, weekly: table.allow };
        Self { hours, reasons: table.reasons.unwrap_or(Reasons::Voluntary) }
    }
}

struct Window;

reeve_sdk::export!(Window: Update, priority = 100, scope = Scope::Named);

impl Update for Window {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        match &settings.reasons {
            Reasons::Only(reasons) if !reasons.iter().all(|reason| reason.is_voluntary()) => {
                Err("reasons: repair cannot be put off, so leave out \"unhealthy\"".into())
            }
            _ => Ok(()),
        }
    }

    fn assess(disruption: &Disruption, settings: &Settings, _: Checkpoint) -> Assessment {
        if !settings.reasons.contains(&disruption.reason) {
            return Assessment::abstain();
        }
        match settings.hours.opens_in(disruption.now()) {
            // Only a handler in the chain is asked again before the steps that cannot be undone.
            Duration::ZERO => Assessment::take_part(),
            wait => {
                let opening = settings.hours.describe(disruption.now() + wait);
                Assessment::defer(format!("the window is closed until {opening}")).wake_after(wait)
            }
        }
    }

    fn handle(_: &Disruption, _: &Settings, _: &[EffectResult]) -> Step {
        Step::done()
    }
}
