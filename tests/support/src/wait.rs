//! Waiting on conditions.

use std::time::{Duration, Instant};

/// How long a test waits for what should happen soon. Generous, because test machines are busy.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// A poll that runs a program is followed by a longer pause, up to this, or waiting would keep a core busy.
const LONGEST_PAUSE: Duration = Duration::from_millis(120);

/// Polls until `find` gives a value, and fails the test if it does not in time.
#[track_caller]
pub fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let polled = Instant::now();
        if let Some(found) = find() {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "timed out waiting for {what}");
        std::thread::sleep((4 * polled.elapsed()).clamp(POLL_INTERVAL, LONGEST_PAUSE));
    }
}

/// As [`wait_for`], while the test's other tasks go on.
pub async fn eventually<T>(what: &str, mut find: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = find().await {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "timed out waiting for {what}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Polls until `holds`, and fails the test if it does not in time.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
