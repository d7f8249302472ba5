//! Time, tasks and randomness. With these behind a port, a simulation owns all three.

use futures::future::BoxFuture;

use crate::time::{Moment, Now};

pub trait Runtime: Send + Sync {
    /// Both clocks. The monotonic one keeps running while the process is stopped.
    fn now(&self) -> Now;

    fn sleep_until(&self, moment: Moment) -> BoxFuture<'static, ()>;

    /// Runs a task to its end, alongside the caller.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Runs work that may block, where it delays no task.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);

    fn random(&self) -> u64;
}
