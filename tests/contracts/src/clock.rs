//! How the suites wait: on real time, or on a fixture's virtual time.

use std::pin::pin;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures::future::{Either, select};
use futures::{Stream, StreamExt};

/// How long a suite waits for what should happen soon.
const TIMEOUT: Duration = Duration::from_secs(90);

/// The pause between two looks at a condition.
pub(crate) const STEP: Duration = Duration::from_millis(50);

/// The time that an adapter lives in. A fixture for a real service keeps both defaults.
pub trait Clock {
    /// Monotonic time, from any start.
    fn now(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    async fn sleep(&self, span: Duration) {
        tokio::time::sleep(span).await;
    }
}

/// Runs one test on tokio.
pub fn block_on(test: impl Future<Output = ()>) {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().build().expect("a runtime").block_on(test);
}

/// Looks until `find` gives a value, and fails the test if it does not in time.
pub(crate) async fn eventually<T>(
    clock: &impl Clock,
    what: &str,
    mut find: impl AsyncFnMut() -> Option<T>,
) -> T {
    let start = clock.now();
    loop {
        if let Some(found) = find().await {
            return found;
        }
        assert!(clock.now() - start < TIMEOUT, "timed out waiting for {what}");
        clock.sleep(STEP).await;
    }
}

/// The next item of a stream that must never end, if one comes within a [`STEP`].
pub(crate) async fn next_soon<S: Stream + Unpin>(clock: &impl Clock, stream: &mut S) -> Option<S::Item> {
    match select(stream.next(), pin!(clock.sleep(STEP))).await {
        Either::Left((item, _)) => Some(item.expect("the stream never ends")),
        Either::Right(_) => None,
    }
}

/// Takes a stream's items until it has been quiet for a while, so that the next has a new cause.
pub(crate) async fn settle<S: Stream + Unpin>(clock: &impl Clock, stream: &mut S) {
    const QUIET_STEPS: u32 = 6;
    let mut quiet = 0;
    eventually(clock, "the stream to fall quiet", async || {
        quiet = if next_soon(clock, stream).await.is_some() { 0 } else { quiet + 1 };
        (quiet == QUIET_STEPS).then_some(())
    })
    .await;
}
