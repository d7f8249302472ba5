//! How long ago a config was written. Swarm has no leases, so each host times versions itself.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use reeve_model::time::{Timestamp, millis};

use super::configs::Config;

#[derive(Clone, Copy, Debug)]
pub struct Age {
    /// How long this host has seen the version unchanged, by its monotonic clock. It is never more
    /// than the true age, so it alone decides when a lease may be taken.
    pub at_least: Duration,
    /// With the time between the write and this host's first sight of it added. That part comes
    /// from wall clocks, but is kept within the time since this host saw the version before.
    pub likely: Duration,
}

/// What this host has seen of some configs, by id.
#[derive(Default)]
pub struct Ages(Mutex<HashMap<String, Observation>>);

struct Observation {
    index: u64,
    first_seen: Instant,
    age_at_first: Duration,
    /// When the last request that showed this version was sent. The next was written after that.
    last_asked: Instant,
}

impl Ages {
    /// Notes a reading that was asked for at `asked`, and has just arrived.
    pub fn observe(&self, config: &Config, asked: Instant) -> Age {
        let wall = Timestamp(SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis));
        let by_wall_clocks = config.written_at.map_or(Duration::ZERO, |written| wall.since(written));
        self.note(&config.id, config.index, by_wall_clocks, asked, Instant::now())
    }

    fn note(&self, id: &str, index: u64, by_wall_clocks: Duration, asked: Instant, now: Instant) -> Age {
        // Both times were cut to milliseconds, which must not end anything early.
        let age = by_wall_clocks.saturating_sub(Duration::from_millis(1));
        let new = |age_at_first| Observation { index, first_seen: now, age_at_first, last_asked: asked };
        let mut observations = self.0.lock();
        let known = observations.entry(id.to_owned()).or_insert_with(|| new(age));
        if index > known.index {
            *known = new(age.min(now - known.last_asked));
        } else if index == known.index {
            known.last_asked = known.last_asked.max(asked);
        }
        // A reading that was overtaken by a newer one gets that one's age, which is less.
        let at_least = now - known.first_seen;
        Age { at_least, likely: at_least + known.age_at_first }
    }

    /// Forgets all but these.
    pub fn keep(&self, configs: &[Config]) {
        self.0.lock().retain(|id, _| configs.iter().any(|config| config.id == *id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wall_clock_that_is_days_off_ends_no_lease() {
        let (ages, start, second) = (Ages::default(), Instant::now(), Duration::from_secs(1));
        let look = |index, seconds| {
            let now = start + second * seconds;
            let age = ages.note("id", index, second * 2 * 86_400, now, now);
            (age.at_least.as_secs(), age.likely.as_secs())
        };
        assert_eq!(look(1, 0).0, 0);
        assert_eq!(look(2, 1), (0, 1));
        assert_eq!(look(1, 2), (1, 2));
        assert_eq!(look(2, 6), (5, 6));
    }
}
