//! Which health check the machines of each revision are held to.
//!
//! A check that has never passed may be wrong, so it is on trial: it condemns no machine.

use std::collections::BTreeMap;

use reeve_model::Table;
use reeve_model::ids::{ImageId, MemberName};
use reeve_model::spec::Health;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownRevision {
    /// Names the record that holds its content. No number is used twice.
    pub(super) record: u64,
    pub(super) health: Health,
    /// Set until the check in `health` has passed for a machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) trial: Option<Trial>,
    /// The image that its machines get, by the member that has a table of its own, or else the empty name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) images: BTreeMap<MemberName, ImageId>,
    #[serde(flatten)]
    unknown: Table,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Trial {
    /// What the revision's machines were held to before, if that had passed.
    previous: Option<Health>,
    /// It has halted the group. The machines are held to `previous` again, if there is one.
    failed: bool,
}

impl KnownRevision {
    getters! { copy { record: u64, } borrow { health: Health, } }

    pub(super) fn new(record: u64, health: Health, is_proven: bool) -> Self {
        let trial = (!is_proven).then(Trial::default);
        Self { record, health, trial, images: BTreeMap::new(), unknown: Table::new() }
    }

    pub fn in_force(&self) -> &Health {
        self.previous().filter(|_| self.has_failed_trial()).unwrap_or(&self.health)
    }

    /// Whether the check in force has yet to pass.
    pub fn is_on_trial(&self) -> bool {
        self.trial.as_ref().is_some_and(|trial| !trial.failed || trial.previous.is_none())
    }

    pub fn has_failed_trial(&self) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.failed)
    }

    pub fn previous(&self) -> Option<&Health> {
        self.trial.as_ref()?.previous.as_ref()
    }

    fn proven(&self) -> Option<&Health> {
        if self.trial.is_none() { Some(&self.health) } else { self.previous() }
    }

    /// Whether a machine that passed this revision's check would have passed that of `health`.
    pub fn vouches_for(&self, health: &Health) -> bool {
        !health.has_check()
            || self
                .proven()
                .is_some_and(|proven| proven.has_same_check(health) && proven.timeout <= health.timeout)
    }

    pub fn set_health(&mut self, health: Health) {
        let trial = Trial { previous: self.proven().cloned(), failed: false };
        self.trial = (!self.vouches_for(&health)).then_some(trial);
        self.health = health;
    }

    pub fn fail_trial(&mut self) {
        self.trial.iter_mut().for_each(|trial| trial.failed = true);
    }

    pub fn retry_trial(&mut self) {
        self.trial.iter_mut().for_each(|trial| trial.failed = false);
    }

    /// Gives up the check on trial, if there is one to go back to.
    pub fn revert(&mut self) {
        if let Some(previous) = self.previous().cloned() {
            (self.health, self.trial) = (previous, None);
        }
    }
}
