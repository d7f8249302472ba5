//! The leader's log of recent events, and those who follow it.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::Epoch;
use reeve_model::policy::MAX_POLICY_MESSAGE;
use reeve_model::time::Timestamp;

/// How many events a leader keeps in memory, and how far a follower may fall behind.
const KEPT: usize = 4096;

/// An event that has no number yet.
pub fn draft(kind: EventKind, at: Timestamp, mut message: String) -> Event {
    message.truncate(message.floor_char_boundary(2 * MAX_POLICY_MESSAGE));
    Event { epoch: Epoch(0), sequence: 0, at, kind, group: None, machine: None, message, answers: Vec::new() }
}

pub struct EventLog {
    epoch: Epoch,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    numbered: u64,
    recent: VecDeque<Event>,
    followers: Vec<mpsc::Sender<Event>>,
}

impl EventLog {
    pub fn new(epoch: Epoch) -> Self {
        Self { epoch, inner: Mutex::default() }
    }

    pub fn number(&self, events: &mut [Event]) {
        let mut inner = self.inner.lock();
        for event in events {
            inner.numbered += 1;
            (event.epoch, event.sequence) = (self.epoch, inner.numbered);
        }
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
        recent.extend(all.drain(all.len().saturating_sub(KEPT)..));
    }

    /// Announces events that have been stored.
    pub fn publish(&self, events: Vec<Event>) {
        let mut inner = self.inner.lock();
        for event in events {
            log(&event);
            inner.followers.retain_mut(|follower| follower.try_send(event.clone()).is_ok());
            if inner.recent.len() == KEPT {
                inner.recent.pop_front();
            }
            inner.recent.push_back(event);
        }
    }

    pub fn select(&self, keep: impl Fn(&Event) -> bool) -> Vec<Event> {
        self.inner.lock().recent.iter().filter(|event| keep(event)).cloned().collect()
    }

    pub fn follow(&self) -> (Vec<Event>, BoxStream<'static, Event>) {
        let (sender, receiver) = mpsc::channel(KEPT);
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
    tracing::info!(target: "reeve", kind = event.kind.as_str(), group, machine, "{message}");
}
