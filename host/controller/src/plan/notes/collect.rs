//! Gathering the notes of one pass, up to a limit.

use reeve_model::ids::MachineId;

use super::hold::Hold;
use super::wait::{MachineWait, Wait};
use super::warning::Warning;
use crate::state::Slot;

/// The most lines of `waiting_on` or `warnings` that a status holds.
pub const MAX_NOTES: usize = 20;

#[derive(Clone, Default)]
pub struct Notes {
    /// What explains all the other waits.
    pub headline: Option<Wait>,
    pub waits: Limited<Wait>,
    pub warnings: Limited<Warning>,
    /// The waits of single machines for which `waits` had no room.
    pub more_waits: Vec<Wait>,
    /// The group waits on something that will not come right by itself.
    pub blocked: bool,
    pub at_canary: bool,
    /// Rollout policies have yet to promote the canaries.
    pub is_gated: bool,
    /// The leader's machine is due, and exempt.
    pub exempt: Option<Slot>,
}

impl Notes {
    pub fn wait(&mut self, wait: Wait) {
        self.waits.push(|| wait);
    }

    pub fn wait_on(&mut self, machine: MachineId, why: MachineWait) {
        let mut wait = Some(Wait::Machine(machine, why));
        self.waits.push(|| wait.take().expect("it is called once"));
        self.more_waits.extend(wait);
    }

    pub fn warn(&mut self, warning: Warning) {
        self.warnings.push(|| warning);
    }

    pub fn hold(&mut self, hold: Hold) {
        self.blocked |= hold.blocks();
        self.waits.push_shared(Wait::Held(hold));
    }

    pub fn block_all(&mut self, wait: Wait) {
        (self.blocked, self.headline) = (true, Some(wait));
    }
}

/// The first few distinct notes, and how many more there were.
#[derive(Clone)]
pub struct Limited<T> {
    pub items: Vec<T>,
    left_out: usize,
}

impl<T> Default for Limited<T> {
    fn default() -> Self {
        Self { items: Vec::new(), left_out: 0 }
    }
}

impl<T: PartialEq + From<Wait>> Limited<T> {
    /// Takes a function, so that ten thousand starting machines do not cost as many notes.
    pub fn push(&mut self, item: impl FnOnce() -> T) {
        match self.items.len() < MAX_NOTES {
            true => self.push_shared(item()),
            false => self.left_out += 1,
        }
    }

    /// Adds a note that many machines may give, whether or not there is room for theirs.
    pub fn push_shared(&mut self, item: T) {
        if !self.items.contains(&item) {
            self.items.push(item);
        }
    }

    pub fn into_vec(mut self) -> Vec<T> {
        self.items.extend((self.left_out > 0).then(|| Wait::More(self.left_out).into()));
        self.items
    }
}
