//! A limit on how many heavy tests of one suite run at once.

use parking_lot::{Condvar, Mutex};

/// Leases and Raft run on real time, and engines start slowly when crowded, so more would starve
/// one another.
const AT_ONCE: usize = 3;

static RUNNING: Mutex<usize> = Mutex::new(0);
static ENDED: Condvar = Condvar::new();

/// Held for as long as a test runs a cluster or Docker engines.
pub struct Permit(());

impl Permit {
    pub fn acquire() -> Self {
        let mut running = RUNNING.lock();
        ENDED.wait_while(&mut running, |running| *running >= AT_ONCE);
        *running += 1;
        Self(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *RUNNING.lock() -= 1;
        ENDED.notify_one();
    }
}
