//! The notices that have yet to reach their receivers. They are stored with the change that they tell of.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use reeve_model::notify::{DEFAULT_KINDS, Notice, Receiver};
use serde::{Deserialize, Serialize};

/// Each commit of the group carries them all.
const MAX_NOTICES: usize = 100;

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outbox(VecDeque<Unsent>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Unsent {
    notice: Notice,
    to: BTreeSet<String>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says whether another had to go. Halts, undos and finished rollouts go last.
    pub fn add(&mut self, notice: Notice, to: BTreeSet<String>) -> bool {
        self.0.push_back(Unsent { notice, to });
        let is_full = self.0.len() > MAX_NOTICES;
        if is_full {
            let minor = self.0.iter().position(|it| !DEFAULT_KINDS.contains(&it.notice.kind));
            self.0.remove(minor.unwrap_or(0));
        }
        is_full
    }

    pub fn waiting_for<'a>(&'a self, receiver: &'a str) -> impl Iterator<Item = &'a Notice> {
        self.0.iter().filter(move |it| it.to.contains(receiver)).map(|it| &it.notice)
    }

    pub fn settle(&mut self, receiver: &str, id: &str) {
        self.keep(|notice, to| to != receiver || notice.id != id);
    }

    pub fn keep_only(&mut self, receivers: &BTreeMap<String, Receiver>) {
        self.keep(|_, to| receivers.contains_key(to));
    }

    fn keep(&mut self, is_owed: impl Fn(&Notice, &str) -> bool) {
        self.0.retain_mut(|Unsent { notice, to }| {
            to.retain(|receiver| is_owed(notice, receiver));
            !to.is_empty()
        });
    }
}
