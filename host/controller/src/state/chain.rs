//! The stored progress of the handlers that one machine goes through.

use std::ops::Deref;

use reeve_model::effect::Effect;
use reeve_model::ids::PolicyName;
use reeve_model::status::HandlerState;
use reeve_model::time::Timer;
use reeve_model::{Table, is_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Chain(Vec<Link>);

/// One handler's place in one machine's chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    policy: PolicyName,
    progress: HandlerState,
    #[serde(default, skip_serializing_if = "is_default")]
    serial: bool,
    /// It applies changed fields in place.
    #[serde(default, skip_serializing_if = "is_default")]
    claimant: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    state: Option<Value>,
    /// Asked for, and not yet answered. A new leader runs them again.
    #[serde(default, skip_serializing_if = "is_default")]
    effects: Vec<Effect>,
    /// Counts the answers that had effects, so that each effect has its own idempotency key.
    #[serde(default, skip_serializing_if = "is_default")]
    round: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    timer: Option<Timer>,
    #[serde(flatten)]
    unknown: Table,
}

impl Link {
    getters! {
        copy { progress: HandlerState, serial: bool, claimant: bool, round: u32, timer: Option<Timer>, }
        borrow { policy: PolicyName, message: String, state: Option<Value>, effects: Vec<Effect>, }
    }

    pub fn new(policy: PolicyName, serial: bool, claimant: bool) -> Self {
        Self { policy, serial, claimant, ..Self::default() }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.progress, HandlerState::Done | HandlerState::Skipped)
    }

    /// Ends the handler's turn, and drops what it needed only while that lasted.
    fn settle(&mut self, progress: HandlerState) {
        (self.progress, self.state, self.effects, self.timer) = (progress, None, Vec::new(), None);
    }
}

impl Chain {
    pub fn position(&self, policy: &PolicyName) -> Option<usize> {
        self.iter().position(|link| link.policy == *policy)
    }

    pub fn has_failed(&self) -> bool {
        self.iter().any(|link| link.progress == HandlerState::Failed)
    }

    pub fn record_pending(
        &mut self,
        index: usize,
        message: String,
        state: Option<Value>,
        effects: Vec<Effect>,
        timer: Option<Timer>,
    ) {
        let link = &mut self.0[index];
        link.round += u32::from(!effects.is_empty());
        (link.progress, link.message, link.state) = (HandlerState::Pending, message, state);
        (link.effects, link.timer) = (effects, timer);
    }

    pub fn settle(&mut self, index: usize, progress: HandlerState, message: &str) {
        self.0[index].settle(progress);
        self.0[index].message = message.to_owned();
    }

    pub fn retry_failed(&mut self) {
        let failed = self.0.iter_mut().filter(|link| link.progress == HandlerState::Failed);
        failed.for_each(|link| link.settle(HandlerState::Waiting));
    }

    /// Takes the order of `whole`, and keeps the progress of the handlers that it has.
    pub(super) fn merge_into(&mut self, whole: Self) {
        for link in std::mem::replace(self, whole).0 {
            match self.position(&link.policy) {
                Some(index) => self.0[index] = link,
                None => self.0.push(link),
            }
        }
    }
}

impl Deref for Chain {
    type Target = [Link];

    fn deref(&self) -> &[Link] {
        &self.0
    }
}

impl From<Vec<Link>> for Chain {
    fn from(links: Vec<Link>) -> Self {
        Self(links)
    }
}
