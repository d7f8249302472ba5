//! The leader's log of recent events, and those who follow it.

use std::collections::{BTreeMap, VecDeque};

use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::Epoch;
use reeve_model::policy::MAX_POLICY_MESSAGE;
use reeve_model::time::Timestamp;

/// How many events a leader keeps in memory, and how far a follower may fall behind.
const MAX_EVENTS: usize = 4096;

/// An event that has no number yet.
pub fn draft(kind: EventKind, at: Timestamp, mut message: String) -> Event {
    message.truncate(message.floor_char_boundary(2 * MAX_POLICY_MESSAGE));
    Event {
        epoch: Epoch(0),
        sequence: 0,
        at,
        kind,
        group: None,
        machine: None,
        reason: None,
        message,
        by: None,
        answers: Vec::new(),
    }
}

pub struct EventLog {
    epoch: Epoch,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    numbered: u64,
    /// The batches that have yet to be announced, by their first number. `None` until it is stored.
    waiting: BTreeMap<u64, Option<Vec<Event>>>,
    recent: VecDeque<Event>,
    followers: Vec<mpsc::Sender<Event>>,
}

/// Numbered events that are being stored. Groups commit side by side, and a client skips what is
/// older than the last event that it saw, so later batches wait until this is published or dropped.
pub struct Batch<'a> {
    pub events: Vec<Event>,
    log: &'a EventLog,
    is_stored: bool,
}

impl Batch<'_> {
    pub fn publish(mut self) {
        self.is_stored = true;
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        let Some(first) = self.events.first().map(|event| event.sequence) else { return };
        let stored = if self.is_stored { std::mem::take(&mut self.events) } else { Vec::new() };
        let mut inner = self.log.inner.lock();
        inner.waiting.insert(first, Some(stored));
        while let Some(next) = inner.waiting.first_entry().filter(|batch| batch.get().is_some()) {
            next.remove().into_iter().flatten().for_each(|event| inner.announce(event));
        }
    }
}

impl Inner {
    fn announce(&mut self, event: Event) {
        log(&event);
        self.followers.retain_mut(|follower| follower.try_send(event.clone()).is_ok());
        if self.recent.len() == MAX_EVENTS {
            self.recent.pop_front();
        }
        self.recent.push_back(event);
    }
}

impl EventLog {
    pub fn new(epoch: Epoch) -> Self {
        Self { epoch, inner: Mutex::default() }
    }

    pub fn number(&self, mut events: Vec<Event>) -> Batch<'_> {
        let mut inner = self.inner.lock();
        for event in &mut events {
            inner.numbered += 1;
            (event.epoch, event.sequence) = (self.epoch, inner.numbered);
        }
        inner.waiting.extend(events.first().map(|first| (first.sequence, None)));
        Batch { events, log: self, is_stored: false }
    }

    /// Takes in events that an earlier leader stored.
    pub fn recall(&self, events: Vec<Event>) {
        let mut inner = self.inner.lock();
        // After a restore, some are from this very epoch.
        let own = events.iter().filter(|event| event.epoch == self.epoch).map(|event| event.sequence);
        inner.numbered = own.fold(inner.numbered, u64::max);
        let recent = &mut inner.recent;
        let mut all: Vec<_> = recent.drain(..).chain(events).collect();
        all.sort_by_key(Event::id);
        all.dedup_by_key(|event| event.id());
        recent.extend(all.drain(all.len().saturating_sub(MAX_EVENTS)..));
    }

    pub fn select(&self, keep: impl Fn(&Event) -> bool) -> Vec<Event> {
        self.inner.lock().recent.iter().filter(|event| keep(event)).cloned().collect()
    }

    pub fn follow(&self) -> (Vec<Event>, BoxStream<'static, Event>) {
        let (sender, receiver) = mpsc::channel(MAX_EVENTS);
        let mut inner = self.inner.lock();
        inner.followers.retain(|follower| !follower.is_closed());
        inner.followers.push(sender);
        (inner.recent.iter().cloned().collect(), receiver.boxed())
    }

    /// Ends every follower's stream.
    pub fn close(&self) {
        self.inner.lock().followers.clear();
    }
}

fn log(event: &Event) {
    let group = event.group.as_ref().map(|name| name.as_str());
    let machine = event.machine.as_ref().map(|id| id.as_str());
    // A policy's or a probe's words must not be able to start a line of their own.
    let message = event.message.replace(char::is_control, " ");
    tracing::info!(target: "reeve", kind = event.kind.as_str(), group, machine, by = event.by, "{message}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_announced_in_order_and_a_failed_commit_holds_none_back() {
        let log = EventLog::new(Epoch(1));
        let batch = |()| log.number(vec![draft(EventKind::Operator, Timestamp::default(), String::new())]);
        let announced = || log.select(|_| true).iter().map(|event| event.sequence).collect::<Vec<_>>();
        let [first, failed, third] = [(); 3].map(batch);
        third.publish();
        assert!(announced().is_empty());
        first.publish();
        assert_eq!(announced(), [1]);
        drop(failed);
        assert_eq!(announced(), [1, 3]);
    }
}
