//! Real time, tasks and randomness.

use std::time::Duration;

use futures::future::BoxFuture;
use reeve_model::ports::runtime::Runtime;
use reeve_model::time::{Moment, Now};
use tokio::runtime::Handle;

use crate::os::{self, clock};

/// Tokio's timers stand still while the computer is suspended, so long sleeps look at the clock
/// this often. It bounds how late they end after a resume.
const LONGEST_NAP: Duration = Duration::from_secs(30);

/// The runtime of a real host.
pub struct TokioRuntime {
    handle: Handle,
}

impl TokioRuntime {
    /// Uses the tokio runtime that the caller is in, and panics outside one.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self { handle: Handle::current() }
    }
}

impl Runtime for TokioRuntime {
    fn now(&self) -> Now {
        Now { wall: clock::wall(), moment: Moment(clock::since_boot()) }
    }

    fn sleep_until(&self, moment: Moment) -> BoxFuture<'static, ()> {
        let handle = self.handle.clone();
        Box::pin(async move {
            while let Some(left) = moment.0.checked_sub(clock::since_boot()) {
                let nap = {
                    let _inside = handle.enter();
                    tokio::time::sleep(left.min(LONGEST_NAP))
                };
                nap.await;
            }
        })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.handle.spawn(task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.handle.spawn_blocking(work);
    }

    fn random(&self) -> u64 {
        os::random()
    }
}
