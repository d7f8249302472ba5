//! The stored record of a machine's arrival and departure.

use reeve_model::ids::{Address, PolicyName};
use reeve_model::policy::{DepartureReason, LifecycleEvent};
use reeve_model::time::Timestamp;
use reeve_model::{Table, is_default};
use serde::{Deserialize, Serialize};

use super::chain::Chain;

/// A machine has this from the start of its arrival. From then on it is owed a departure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lifecycle {
    /// As the arrival was told them. A machine that is lost no longer shows its own.
    ip: Option<Address>,
    port: Option<u16>,
    /// The policies that are in its arrival's chain, or have been.
    hooks: Vec<PolicyName>,
    /// Those that were only asked in shadow. They get a late arrival when they leave it.
    #[serde(skip_serializing_if = "is_default")]
    shadows: Vec<PolicyName>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) run: Option<HookRun>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) reason: Option<DepartureReason>,
    #[serde(skip_serializing_if = "is_default")]
    departed: bool,
    #[serde(flatten)]
    unknown: Table,
}

/// An arrival or a departure that is under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    /// The idempotency keys of its effects start with this.
    pub id: String,
    pub event: LifecycleEvent,
    pub started_at: Timestamp,
    pub chain: Chain,
}

impl Lifecycle {
    getters! {
        copy { port: Option<u16>, reason: Option<DepartureReason>, departed: bool, }
        borrow { ip: Option<Address>, hooks: Vec<PolicyName>, shadows: Vec<PolicyName>, }
    }

    pub(super) fn begin(&mut self, run: HookRun, ip: Option<Address>, port: Option<u16>) {
        if run.event == LifecycleEvent::Arrival {
            self.hooks.extend(run.chain.iter().map(|link| link.policy().clone()));
            (self.ip, self.port) = (ip, port);
        }
        self.run = Some(run);
    }

    pub(super) fn record_shadow(&mut self, policy: &PolicyName) {
        self.shadows.extend(self.hooks.extract_if(.., |it| it == policy));
    }

    pub(super) fn finish(&mut self) {
        self.departed |= self.run.take().is_some_and(|run| run.event == LifecycleEvent::Departure);
    }
}
