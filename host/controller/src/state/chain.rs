//! The stored progress of the handlers that one machine goes through.

use std::ops::Deref;
use std::sync::Arc;

use reeve_model::effect::Effect;
use reeve_model::ids::PolicyName;
use reeve_model::status::HandlerState;
use reeve_model::time::Timer;
use reeve_model::{Table, is_default};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The largest effects that are stored with their answer, as JSON.
pub const MAX_STORED_EFFECTS: usize = 16 * 1024;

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
    /// While its effects run: why it last had the machine wait.
    #[serde(default, skip_serializing_if = "is_default")]
    last_reason: String,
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
    #[serde(skip)]
    unstored: Option<Arc<UnstoredAnswer>>,
    #[serde(flatten)]
    unknown: Table,
}

/// An answer whose effects are too large to store. The record stays as it was before it, so a new
/// leader asks the handler again, and runs its effects under the same keys.
#[derive(Debug, PartialEq)]
struct UnstoredAnswer {
    state: Option<Value>,
    effects: Vec<Effect>,
}

impl Link {
    getters! {
        copy { progress: HandlerState, serial: bool, claimant: bool, timer: Option<Timer>, }
        borrow { policy: PolicyName, message: String, }
    }

    /// A slow command that keeps answering "not yet" is mostly running, which says less than its answer.
    pub fn full_message(&self) -> String {
        match self.last_reason.as_str() {
            "" => self.message.clone(),
            reason => format!("{}; before that: {reason}", self.message),
        }
    }

    pub fn round(&self) -> u32 {
        self.round + u32::from(self.unstored.is_some())
    }

    pub fn state(&self) -> &Option<Value> {
        self.unstored.as_ref().map_or(&self.state, |answer| &answer.state)
    }

    pub fn effects(&self) -> &[Effect] {
        self.unstored.as_ref().map_or(&self.effects, |answer| &answer.effects)
    }

    /// Moves past the last answer's effects, and keeps its state.
    fn drop_effects(&mut self) {
        (self.round, self.state) = (self.round(), self.state().clone());
        (self.effects, self.timer, self.unstored) = (Vec::new(), None, None);
    }

    pub fn new(policy: PolicyName, serial: bool, claimant: bool) -> Self {
        Self { policy, serial, claimant, ..Self::default() }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.progress, HandlerState::Done | HandlerState::Skipped)
    }

    /// Ends the handler's turn, and drops what it needed only while that lasted.
    fn settle(&mut self, progress: HandlerState) {
        self.drop_effects();
        (self.progress, self.state, self.last_reason) = (progress, None, String::new());
    }
}

impl Chain {
    pub fn position(&self, policy: &PolicyName) -> Option<usize> {
        self.iter().position(|link| link.policy == *policy)
    }

    /// Whether a handler has acted and is done. It may have readied the machine for its end.
    pub fn has_finished_work(&self) -> bool {
        self.iter().any(|link| link.progress == HandlerState::Done && link.round > 0)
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
        if effects.is_empty() || message == link.message {
            link.last_reason.clear();
        } else if link.effects().is_empty() && link.progress == HandlerState::Pending {
            link.last_reason = std::mem::take(&mut link.message);
        }
        link.drop_effects();
        (link.progress, link.message) = (HandlerState::Pending, message);
        if json!(effects).to_string().len() > MAX_STORED_EFFECTS {
            link.unstored = Some(Arc::new(UnstoredAnswer { state, effects }));
        } else {
            link.round += u32::from(!effects.is_empty());
            (link.state, link.effects, link.timer) = (state, effects, timer);
        }
    }

    /// Has a pending handler called again at once, with no results.
    pub fn restart(&mut self, index: usize) {
        self.0[index].drop_effects();
    }

    pub fn settle(&mut self, index: usize, progress: HandlerState, message: &str) {
        self.0[index].settle(progress);
        self.0[index].message = message.to_owned();
    }

    pub fn retry_failed(&mut self) {
        let failed = self.0.iter_mut().filter(|link| link.progress == HandlerState::Failed);
        failed.for_each(|link| link.settle(HandlerState::Waiting));
    }

    /// Has the pending handlers begin again, the next time that the chain runs.
    pub(super) fn rewind(&mut self) {
        let pending = self.0.iter_mut().filter(|link| link.progress == HandlerState::Pending);
        pending.for_each(|link| link.settle(HandlerState::Waiting));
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
