//! Conveniences over the runtime port.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{AbortHandle, BoxFuture, abortable};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use reeve_model::ports::runtime::Runtime;
use reeve_model::time::{Moment, Now};
use tokio::sync::{oneshot, watch};

/// A running task. Dropping this ends it.
pub struct Task(AbortHandle);

impl Task {
    pub fn has_ended(&self) -> bool {
        self.0.is_aborted()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[derive(Clone)]
pub struct Tasks(pub Arc<dyn Runtime>);

impl Tasks {
    pub fn now(&self) -> Now {
        self.0.now()
    }

    pub fn moment(&self) -> Moment {
        self.0.now().moment
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Task {
        let (task, handle) = abortable(task);
        let ended = Task(handle.clone());
        // An async block would hold room for the task twice.
        self.0.spawn(Box::pin(task.map(|_| drop(ended))));
        Task(handle)
    }

    pub fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        self.0.sleep_until(self.moment() + span)
    }

    /// The future's result, unless `moment` comes first.
    pub async fn until<T>(&self, moment: Moment, future: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            result = future => Some(result),
            () = async { self.0.sleep_until(moment).await } => None,
        }
    }

    pub async fn within<T>(&self, span: Duration, future: impl Future<Output = T>) -> Option<T> {
        self.until(self.moment() + span, future).await
    }

    /// Runs work that may block. `None` means that it panicked.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (sender, receiver) = oneshot::channel();
        self.0.spawn_blocking(Box::new(move || drop(sender.send(work()))));
        receiver.await.ok()
    }
}

/// Tells any number of listeners that something has changed. Ticks that are not read merge.
#[derive(Clone, Default)]
pub struct Notifier(watch::Sender<()>);

impl Notifier {
    pub fn notify(&self) {
        self.0.send_replace(());
    }

    /// The changes from now on.
    pub fn listen(&self) -> BoxStream<'static, ()> {
        let next = |mut receiver: watch::Receiver<()>| async move {
            receiver.changed().await.ok().map(|()| ((), receiver))
        };
        futures::stream::unfold(self.0.subscribe(), next).boxed()
    }
}

/// The next tick. A stream that has ended just never ticks again.
pub async fn tick(stream: &mut BoxStream<'static, ()>) {
    if stream.next().await.is_none() {
        *stream = futures::stream::pending().boxed();
        std::future::pending().await
    }
}
