//! A guest's time. It stands still at the snapshot's, but for short sleeps, which move it at once.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use reeve_model::time::Timestamp;

use super::failure::StopReason;
use crate::limits::MAX_SLEEP;

/// Go's runtime does not start while the monotonic clock reads 0.
const EARLIEST_INSTANT: u64 = 1_000_000_000;

/// Its readings are in nanoseconds. Clones share their time.
#[derive(Clone)]
pub struct Clock {
    start: u64,
    slept: Arc<AtomicU64>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { start: now.0.saturating_mul(1_000_000), slept: Arc::default() }
    }

    pub fn wall(&self) -> u64 {
        self.start.saturating_add(self.slept.load(Relaxed))
    }

    pub fn monotonic(&self) -> u64 {
        self.start.max(EARLIEST_INSTANT).saturating_add(self.slept.load(Relaxed))
    }

    pub fn sleep(&self, nanoseconds: u64) -> Result<(), StopReason> {
        let slept = self.slept.load(Relaxed).saturating_add(nanoseconds);
        if Duration::from_nanos(slept) > MAX_SLEEP {
            return Err(StopReason::Sleep);
        }
        self.slept.store(slept, Relaxed);
        Ok(())
    }
}
