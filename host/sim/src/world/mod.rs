//! Everything outside the controller: the store, the machines, the Swarm and the hosts' computers.
//!
//! The world moves only by the entries in its queue, so time in which nothing happens costs
//! nothing. Each host reaches it through a [`Link`], which implements the ports.

mod backend;
mod faults;
mod hosts;
mod link;
mod local;
mod machines;
mod misleading;
mod scheduler;
mod spot;
mod store;
mod swarm;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

pub use backend::Cloud;
pub(crate) use backend::FakeBackend;
pub use faults::{Call, Fault, Faults};
use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::BoxStream;
pub(crate) use hosts::HostCommand;
pub(crate) use link::Link;
pub use local::{EffectRun, LocalServices, Program};
pub(crate) use local::{FakeJournal, has_wrong_port};
pub use machines::{Behaviour, Flaw, Join, Machine};
pub use misleading::WRONG_PORT;
pub use store::Store;
pub use swarm::FakeSwarm;

use crate::executor::Executor;
use crate::referee::Referee;
use crate::trace::Trace;

/// A length of time that is drawn anew for each use.
pub type Span = RangeInclusive<Duration>;

/// From `least` to `most` milliseconds.
pub const fn millis(least: u64, most: u64) -> Span {
    Duration::from_millis(least)..=Duration::from_millis(most)
}

type Entry = Box<dyn FnOnce(&mut World) + Send>;

pub struct World {
    now: Duration,
    queue: BTreeMap<(Duration, u64), Entry>,
    entries: u64,
    executor: Arc<Executor>,
    pub(crate) hosts: Vec<hosts::Computer>,
    pub(crate) host_commands: Vec<HostCommand>,
    pub(crate) referee: Referee,
    pub random: fastrand::Rng,
    /// How long a request or a reply travels.
    pub latency: Span,
    pub faults: Faults,
    /// The chance that a host which starts from now on has an empty policy directory.
    pub bare_hosts: f64,
    pub trace: Trace,
    pub store: Store,
    pub cloud: Cloud,
    pub swarm: FakeSwarm,
    pub local: LocalServices,
    /// How many calls of each kind the hosts have made.
    pub calls: BTreeMap<Call, u64>,
}

impl World {
    pub(crate) fn new(seed: u64, executor: Arc<Executor>, referee: Referee) -> Self {
        let mut world = Self {
            now: Duration::ZERO,
            queue: BTreeMap::new(),
            entries: 0,
            executor,
            hosts: Vec::new(),
            host_commands: Vec::new(),
            referee,
            random: fastrand::Rng::with_seed(seed).fork(),
            latency: millis(1, 20),
            faults: Faults::default(),
            bare_hosts: 0.0,
            trace: Trace::default(),
            store: Store::default(),
            cloud: Cloud::default(),
            swarm: FakeSwarm::default(),
            local: LocalServices::default(),
            calls: BTreeMap::new(),
        };
        world.add_foreign_manager();
        world
    }

    /// The virtual time since the simulation began.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Schedules a change to the world.
    pub fn after(&mut self, delay: Duration, entry: impl FnOnce(&mut World) + Send + 'static) {
        self.entries += 1;
        self.queue.insert((self.now + delay, self.entries), Box::new(entry));
    }

    pub fn sometime(&mut self, span: Span, entry: impl FnOnce(&mut World) + Send + 'static) {
        let delay = self.draw(span);
        self.after(delay, entry);
    }

    pub fn draw(&mut self, span: Span) -> Duration {
        let [least, most] = [*span.start(), *span.end()].map(reeve_model::time::millis);
        Duration::from_millis(self.random.u64(least..=most.max(least)))
    }

    /// Adds a line to the trace.
    pub fn note(&mut self, line: fmt::Arguments<'_>) {
        self.trace.note(self.now, line);
    }

    /// How many calls the hosts have made that can change the store, a machine or a node.
    pub fn changes(&self) -> u64 {
        self.calls.iter().filter(|(call, _)| call.changes_something()).map(|(_, count)| count).sum()
    }

    /// Moves to the next entry or timer, but not past `limit`, and says whether there was one.
    pub(crate) fn advance(&mut self, limit: Duration) -> bool {
        let entry = self.queue.first_key_value().map(|((due, _), _)| *due);
        let next = entry.into_iter().chain(self.executor.next_timer()).min().filter(|due| *due <= limit);
        self.now = next.unwrap_or(limit).max(self.now);
        self.executor.advance_to(self.now);
        if let Some(entry) = self.queue.first_entry().filter(|entry| entry.key().0 <= self.now) {
            entry.remove()(self);
        }
        next.is_some()
    }
}

/// The holders of one kind of stream.
pub(crate) struct Listeners<T>(Vec<mpsc::UnboundedSender<T>>);

impl<T> Default for Listeners<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone + Send + 'static> Listeners<T> {
    pub fn add(&mut self) -> BoxStream<'static, T> {
        let (sender, receiver) = mpsc::unbounded();
        self.0.push(sender);
        receiver.boxed()
    }

    pub fn tell(&mut self, item: &T) {
        self.0.retain(|listener| listener.unbounded_send(item.clone()).is_ok());
    }
}
