//! What is kept between calls. It changes only when the group or the wish does, so a steady load
//! writes nothing to the store.

use reeve_sdk::{Duration, Fleet, Timestamp};
use serde::{Deserialize, Serialize};

/// How many earlier wishes are kept. Beyond that, a larger one stands in for the next.
const MAX_EARLIER: usize = 64;

/// It records what happened and not what was proposed, because a later policy may refuse a proposal.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    target: Option<u32>,
    pub grew_at: Option<Timestamp>,
    /// For an average: how many machines are ready, and since when.
    ready: Option<u32>,
    pub ready_since: Option<Timestamp>,
    /// The size that the last reading called for.
    wish: Option<u32>,
    /// The larger wishes of the cooldown, oldest and largest first.
    earlier: Vec<EarlierWish>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct EarlierWish {
    pub size: u32,
    /// When a reading first called for less.
    pub until: Timestamp,
}

impl History {
    pub fn next(&self, fleet: &Fleet, counts_ready: bool) -> Self {
        let (now, group) = (fleet.now(), fleet.group());
        // `min`, so that a clock set back starts a cooldown afresh and does not add to it.
        let stamp = |happened: bool, before: Option<Timestamp>| {
            if happened { Some(now) } else { before.map(|at| at.min(now)) }
        };
        let ready = counts_ready.then_some(group.ready);
        Self {
            target: Some(group.target),
            grew_at: stamp(self.target.is_some_and(|before| group.target > before), self.grew_at),
            ready,
            ready_since: stamp(self.ready.is_some() && self.ready != ready, self.ready_since),
            wish: self.wish,
            earlier: self.earlier.iter().map(|it| EarlierWish { until: it.until.min(now), ..*it }).collect(),
        }
    }

    /// Before the first reading, the `present` size counts as wanted. A wish lapses by the time of a later
    /// reading and not by the clock, so that one low reading is never enough.
    pub fn record_wish(&mut self, size: u32, present: u32, read_at: Timestamp, cooldown: Duration) {
        let before = self.wish.replace(size).unwrap_or(present);
        let is_full = self.earlier.len() >= MAX_EARLIER;
        match self.earlier.last_mut() {
            _ if before <= size => {}
            Some(last) if is_full => last.until = read_at,
            _ => self.earlier.push(EarlierWish { size: before, until: read_at }),
        }
        self.earlier.retain(|it| it.size > size && read_at.since(it.until) < cooldown);
    }

    pub fn highest_earlier_wish(&self) -> Option<EarlierWish> {
        self.earlier.first().copied()
    }
}
