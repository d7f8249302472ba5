//! The stored record of a machine's disruption.

use reeve_model::ids::{MachineId, Revision};
use reeve_model::policy::Reason;
use reeve_model::time::Timestamp;
use reeve_model::{Table, is_default};
use serde::{Deserialize, Serialize};

use super::chain::Chain;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disruption {
    pub(super) id: String,
    pub(super) reason: Reason,
    pub(super) method: Method,
    started_at: Timestamp,
    /// The revision that the machine or its successor gets.
    to: Revision,
    pub(super) step: Step,
    #[serde(default, skip_serializing_if = "is_default")]
    successor: Option<MachineId>,
    /// The `max_unavailable` under which it began. Lowering that later must not strand it.
    allowance: u32,
    /// The machine was out of service when this began, and has not been drained or changed in place
    /// since. So it has cost no budget.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) free: bool,
    /// A handler has asked for an effect, so this can no longer be cancelled.
    #[serde(default, skip_serializing_if = "is_default")]
    touched: bool,
    /// A handler is to drain the machine or change it in place, so it has left the serving set.
    #[serde(default, skip_serializing_if = "is_default")]
    withdrawn: bool,
    /// It began while a policy was missing, so its chain is yet to be drawn up for good.
    #[serde(default, skip_serializing_if = "is_default")]
    provisional: bool,
    pub(super) chain: Chain,
    #[serde(flatten)]
    unknown: Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Replace,
    InPlace,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// The machine serves on, while its successor proves itself.
    Surge,
    /// Its node is closed, to make sure that no work arrives as it is removed.
    Closing,
    Chain,
}

impl Disruption {
    getters! {
        copy {
            reason: Reason, method: Method, started_at: Timestamp, step: Step, allowance: u32, free: bool,
            touched: bool, withdrawn: bool, provisional: bool,
        }
        borrow { id: String, to: Revision, chain: Chain, }
    }

    pub fn successor(&self) -> Option<&MachineId> {
        self.successor.as_ref()
    }

    /// A disruption as it is before the handlers have had their say.
    pub fn draft(id: String, reason: Reason, started_at: Timestamp, to: Revision, allowance: u32) -> Self {
        Self {
            id,
            reason,
            method: if reason == Reason::ScaleIn { Method::Remove } else { Method::Replace },
            started_at,
            to,
            step: Step::Chain,
            successor: None,
            allowance,
            free: false,
            touched: false,
            withdrawn: false,
            provisional: false,
            chain: Chain::default(),
            unknown: Table::new(),
        }
    }

    pub fn with_method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    pub fn with_chain(self, chain: Chain) -> Self {
        Self { chain, ..self }
    }

    /// The draft as it is recorded.
    pub fn starting(self, step: Step, successor: Option<MachineId>, free: bool, provisional: bool) -> Self {
        Self { step, successor, free, provisional, ..self }
    }

    pub fn drop_successor(&mut self) {
        self.successor = None;
    }

    pub fn record_effects(&mut self) {
        self.touched = true;
    }

    pub fn withdraw(&mut self) {
        self.withdrawn = true;
    }

    /// The machine is being drained or changed in place, so it counts against the budget.
    pub fn charge(&mut self) {
        self.free = false;
    }

    /// Gives the handlers that were missing at the start their places.
    pub fn complete_chain(&mut self, whole: Chain) {
        self.chain.merge_into(whole);
        self.provisional = false;
    }
}
