//! What happened in a simulation, in words and as a fingerprint.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

/// How many lines are kept.
const MAX_LINES: usize = 5000;

#[derive(Default)]
pub struct Trace {
    lines: VecDeque<(Duration, String)>,
    hasher: DefaultHasher,
}

impl Trace {
    pub(crate) fn note(&mut self, now: Duration, line: fmt::Arguments<'_>) {
        let line = line.to_string();
        self.absorb((now, &line));
        if self.lines.len() == MAX_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back((now, line));
    }

    /// Adds to the fingerprint what is too common or too long to be worth a line.
    pub(crate) fn absorb(&mut self, fact: impl Hash) {
        fact.hash(&mut self.hasher);
    }

    /// Covers every line, the time of every call and every byte written to the store.
    pub fn fingerprint(&self) -> u64 {
        self.hasher.finish()
    }

    /// The last `count` lines, each with its virtual time in seconds.
    pub fn tail(&self, count: usize) -> String {
        let lines = self.lines.iter().skip(self.lines.len().saturating_sub(count));
        lines.map(|(at, line)| format!("{:10.3}  {line}\n", at.as_secs_f64())).collect()
    }
}
