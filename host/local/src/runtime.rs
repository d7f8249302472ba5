//! Real time, tasks and randomness.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use reeve_model::ports::runtime::Runtime;
use reeve_model::time::{Moment, Now};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::os::{self, clock};

/// Tokio's timers stand still while the computer is suspended, so long sleeps look at the clock
/// this often. It bounds how late they end after a resume.
const LONGEST_NAP: Duration = Duration::from_secs(30);

/// Blocking work that takes longer goes on, but no longer keeps other work from starting.
const LONGEST_TURN: Duration = Duration::from_millis(5);

/// The runtime of a real host.
pub struct TokioRuntime {
    handle: Handle,
    /// One for each core. Without them, a listing would start a thread for every group at once.
    turns: Arc<Semaphore>,
}

impl TokioRuntime {
    /// Uses the tokio runtime that the caller is in, and panics outside one.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { handle: Handle::current(), turns: Arc::new(Semaphore::new(cores)) }
    }
}

impl Runtime for TokioRuntime {
    fn now(&self) -> Now {
        Now { wall: clock::wall(), moment: Moment::START + clock::since_boot() }
    }

    fn sleep_until(&self, moment: Moment) -> BoxFuture<'static, ()> {
        let handle = self.handle.clone();
        Box::pin(async move {
            while let Some(left) = moment.since(Moment::START).checked_sub(clock::since_boot()) {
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
        let turns = self.turns.clone();
        self.handle.spawn(async move {
            let _turn = turns.acquire().await;
            let _ = tokio::time::timeout(LONGEST_TURN, tokio::task::spawn_blocking(work)).await;
        });
    }

    fn random(&self) -> u64 {
        os::random()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[tokio::test]
    async fn blocking_work_that_is_stuck_lets_other_work_start() {
        let runtime = TokioRuntime::new();
        let count = 2 * runtime.turns.available_permits() + 1;
        let (all_started, (done, mut ended)) =
            (Arc::new(Barrier::new(count)), tokio::sync::mpsc::channel(count));
        for _ in 0..count {
            let (all_started, done) = (all_started.clone(), done.clone());
            runtime.spawn_blocking(Box::new(move || drop(done.blocking_send(all_started.wait()))));
        }
        assert!(tokio::time::timeout(Duration::from_secs(60), ended.recv()).await.is_ok());
    }
}
