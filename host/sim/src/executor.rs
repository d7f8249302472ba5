//! Runs the hosts' tasks on one thread and on virtual time.

use std::collections::{BTreeMap, BinaryHeap};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use reeve_model::ports::runtime::Runtime;
use reeve_model::time::{Moment, Now, Timestamp};

/// The true time of day when a simulation begins: Monday 2030-01-07, at midnight UTC.
pub const BEGINNING: Timestamp = Timestamp(1_893_974_400_000);
/// Monotonic clocks start up to this far apart, so that comparing two hosts' goes wrong at once.
const MAX_UPTIME_SECONDS: u64 = 1_000_000;

/// One run of the daemon. A host that restarts is a new host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(pub(crate) usize);

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "host-{}", self.0)
    }
}

pub(crate) struct Executor(Mutex<State>);

#[derive(Default)]
struct State {
    seed: u64,
    now: Duration,
    last_id: u64,
    tasks: BTreeMap<u64, Task>,
    /// Rank and id. The rank is drawn from the seed, not from the order of wake-ups, which tokio's
    /// `watch` channel shuffles with a generator of its own.
    ready: BinaryHeap<(u64, u64)>,
    timers: BTreeMap<(Duration, u64), Waker>,
    processes: Vec<Process>,
}

struct Task {
    owner: Host,
    /// Taken out while it is polled.
    future: Option<BoxFuture<'static, ()>>,
    waker: Waker,
    queued: bool,
    wake_ups: u64,
}

struct Process {
    crashed: bool,
    /// Freezes can overlap.
    freezes: u32,
    /// The tasks that were woken while it was frozen.
    held: Vec<(u64, u64)>,
    uptime: Duration,
    wall_skew_millis: i64,
    random: fastrand::Rng,
}

impl State {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn wake(&mut self, id: u64) {
        if let Some(task) = self.tasks.get_mut(&id).filter(|task| !task.queued) {
            task.queued = true;
            task.wake_ups += 1;
            let rank = fastrand::Rng::with_seed(self.seed ^ id.rotate_left(32) ^ task.wake_ups).u64(..);
            self.ready.push((rank, id));
        }
    }

    fn take_ready(&mut self) -> Option<(u64, BoxFuture<'static, ()>, Waker)> {
        loop {
            let (rank, id) = self.ready.pop()?;
            let Some(task) = self.tasks.get_mut(&id) else { continue };
            let process = &mut self.processes[task.owner.0];
            if process.freezes > 0 {
                process.held.push((rank, id));
                continue;
            }
            task.queued = false;
            return Some((id, task.future.take()?, task.waker.clone()));
        }
    }
}

// Futures are polled and dropped with the lock released, because both can spawn and wake.
impl Executor {
    pub fn new(seed: u64) -> Arc<Self> {
        let seed = fastrand::Rng::with_seed(seed).u64(..);
        Arc::new(Self(Mutex::new(State { seed, ..State::default() })))
    }

    pub fn add_host(&self) -> Host {
        let mut state = self.0.lock();
        let host = Host(state.processes.len());
        let mut random = fastrand::Rng::with_seed(state.seed.wrapping_add(host.0 as u64)).fork();
        let uptime = Duration::from_secs(random.u64(..MAX_UPTIME_SECONDS));
        let process =
            Process { crashed: false, freezes: 0, held: Vec::new(), uptime, wall_skew_millis: 0, random };
        state.processes.push(process);
        host
    }

    pub fn runtime(self: &Arc<Self>, host: Host) -> Arc<dyn Runtime> {
        Arc::new(HostRuntime { executor: self.clone(), host })
    }

    pub fn spawn(self: &Arc<Self>, owner: Host, future: BoxFuture<'static, ()>) {
        let mut state = self.0.lock();
        if !state.processes[owner.0].crashed {
            let id = state.next_id();
            let waker = Arc::new(TaskWaker { executor: Arc::downgrade(self), id }).into();
            state.tasks.insert(id, Task { owner, future: Some(future), waker, queued: false, wake_ups: 0 });
            state.wake(id);
        }
    }

    /// Polls one task, and says whether any was ready.
    pub fn poll_one(&self) -> bool {
        let Some((id, mut future, waker)) = self.0.lock().take_ready() else { return false };
        let finished = future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready();
        let mut state = self.0.lock();
        if finished {
            state.tasks.remove(&id);
        } else if let Some(task) = state.tasks.get_mut(&id) {
            task.future = Some(future);
        }
        true
    }

    pub fn next_timer(&self) -> Option<Duration> {
        self.0.lock().timers.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn advance_to(&self, now: Duration) {
        let mut state = self.0.lock();
        state.now = now;
        let mut due = Vec::new();
        while let Some(timer) = state.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            due.push(timer.remove());
        }
        drop(state);
        due.into_iter().for_each(Waker::wake);
    }

    /// Drops the host's tasks wherever they are waiting.
    pub fn crash(&self, host: Host) {
        let mut state = self.0.lock();
        state.processes[host.0].crashed = true;
        let dropped: Vec<_> = state.tasks.extract_if(.., |_, task| task.owner == host).collect();
        drop(state);
        drop(dropped);
    }

    pub fn freeze(&self, host: Host) {
        self.0.lock().processes[host.0].freezes += 1;
    }

    pub fn thaw(&self, host: Host) {
        let mut state = self.0.lock();
        let process = &mut state.processes[host.0];
        process.freezes -= 1;
        let held = std::mem::take(&mut process.held);
        state.ready.extend(held);
    }

    pub fn jump_wall_clock(&self, host: Host, millis: i64) {
        self.0.lock().processes[host.0].wall_skew_millis += millis;
    }
}

struct TaskWaker {
    executor: Weak<Executor>,
    id: u64,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        if let Some(executor) = self.executor.upgrade() {
            executor.0.lock().wake(self.id);
        }
    }
}

struct HostRuntime {
    executor: Arc<Executor>,
    host: Host,
}

impl Runtime for HostRuntime {
    fn now(&self) -> Now {
        let state = self.executor.0.lock();
        let process = &state.processes[self.host.0];
        let wall = Timestamp((BEGINNING + state.now).0.saturating_add_signed(process.wall_skew_millis));
        Now { wall, moment: Moment::START + process.uptime + state.now }
    }

    fn sleep_until(&self, moment: Moment) -> BoxFuture<'static, ()> {
        let mut state = self.executor.0.lock();
        let due = moment.since(Moment::START + state.processes[self.host.0].uptime);
        Box::pin(Sleep { executor: self.executor.clone(), key: (due, state.next_id()) })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.executor.spawn(self.host, task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.spawn(Box::pin(async move { work() }));
    }

    fn random(&self) -> u64 {
        self.executor.0.lock().processes[self.host.0].random.u64(..)
    }
}

struct Sleep {
    executor: Arc<Executor>,
    key: (Duration, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut state = self.executor.0.lock();
        if state.now >= self.key.0 {
            return Poll::Ready(());
        }
        let replaced = state.timers.insert(self.key, context.waker().clone());
        drop(state);
        drop(replaced);
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        let _waker = self.executor.0.lock().timers.remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// A host that counts seconds, and a way to let time pass up to a given second.
    fn counter() -> (Arc<Executor>, Host, Arc<Mutex<u32>>, impl Fn(u32)) {
        let executor = Executor::new(1);
        let host = executor.add_host();
        let (runtime, count) = (executor.runtime(host), Arc::new(Mutex::new(0)));
        let counted = count.clone();
        let task = async move {
            loop {
                runtime.sleep_until(runtime.now().moment + SECOND).await;
                *counted.lock() += 1;
            }
        };
        executor.spawn(host, Box::pin(task));
        let driven = executor.clone();
        let pass = move |second| {
            driven.advance_to(SECOND * second);
            while driven.poll_one() {}
        };
        pass(0);
        (executor, host, count, pass)
    }

    #[test]
    fn a_frozen_host_runs_nothing_until_it_thaws() {
        let (executor, host, count, pass) = counter();
        executor.freeze(host);
        pass(5);
        assert_eq!(*count.lock(), 0);
        executor.thaw(host);
        pass(5);
        assert_eq!(*count.lock(), 1);
    }

    #[test]
    fn a_crash_drops_tasks_and_their_timers() {
        let (executor, host, count, _) = counter();
        assert_eq!(executor.next_timer(), Some(SECOND));
        executor.crash(host);
        assert_eq!((Arc::strong_count(&count), executor.next_timer()), (1, None));
    }

    #[test]
    fn a_jump_moves_the_wall_clock_alone() {
        let (executor, host, ..) = counter();
        let before = executor.runtime(host).now();
        executor.jump_wall_clock(host, -1000);
        assert_eq!(executor.runtime(host).now(), Now { wall: before.wall.minus(SECOND), ..before });
    }
}
