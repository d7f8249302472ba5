//! Reading streams, and opening them again when a leader or a host goes.

use std::time::Duration;

use reeve_model::event::Event;
use reeve_model::ids::Epoch;
use reeve_model::status::Status;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::{Client, ClientError, decode};
use crate::transport::{Outgoing, Reply};
use crate::wire::HEARTBEAT;

/// A stream that has missed this many heartbeats has a frozen host behind it.
const MISSED_HEARTBEATS: u32 = 3;
/// How long a stream that has been open looks for a leader again. It outlasts a host's restart.
const REOPEN_TIMEOUT: Duration = Duration::from_secs(60);
const REOPEN_PAUSE: Duration = Duration::from_millis(10);

/// The lines of one route, from whichever host has them.
pub(super) struct Lines<'a> {
    client: &'a Client,
    outgoing: Outgoing,
    response: Option<reqwest::Response>,
    opened: bool,
    buffer: Vec<u8>,
    /// How much of the buffer is known to hold no end of a line.
    searched: usize,
}

impl<'a> Lines<'a> {
    pub fn new(client: &'a Client, outgoing: Outgoing) -> Self {
        Self { client, outgoing, response: None, opened: false, buffer: Vec::new(), searched: 0 }
    }

    async fn next<T: DeserializeOwned>(&mut self) -> Result<T, ClientError> {
        loop {
            if let Some(offset) = self.buffer[self.searched..].iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.buffer.drain(..=self.searched + offset).collect();
                self.searched = 0;
                if line.len() > 1 {
                    return decode(&line);
                }
                continue;
            }
            self.searched = self.buffer.len();
            let Some(response) = &mut self.response else {
                self.open().await?;
                continue;
            };
            match timeout(HEARTBEAT * MISSED_HEARTBEATS, response.chunk()).await {
                Ok(Ok(Some(chunk))) => self.buffer.extend_from_slice(&chunk),
                _ => self.response = None,
            }
        }
    }

    async fn open(&mut self) -> Result<(), ClientError> {
        // What is left is a line that was cut short.
        self.buffer.clear();
        self.searched = 0;
        let mut retry_for = super::RETRY_TIMEOUT;
        if self.opened {
            retry_for = REOPEN_TIMEOUT;
            sleep(REOPEN_PAUSE).await;
        }
        match self.client.hosts.send(&self.outgoing, retry_for).await? {
            Reply::Lines(response) => self.response = Some(response),
            Reply::Whole { .. } => return Err(ClientError::Garbled("it is not a stream".into())),
        }
        self.opened = true;
        Ok(())
    }
}

/// The status now, and again after each change.
pub struct StatusWatch<'a>(pub(super) Lines<'a>);

impl StatusWatch<'_> {
    /// Fails with `NotFound` once a watched group has gone. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Status, ClientError> {
        let status: Status = self.0.next().await?;
        self.0.client.hosts.learn(&status.hosts);
        Ok(status)
    }
}

/// The recent events and then all later ones, each once.
pub struct EventFollower<'a> {
    pub(super) lines: Lines<'a>,
    pub(super) last: Option<(Epoch, u64)>,
}

impl EventFollower<'_> {
    pub async fn next(&mut self) -> Result<Event, ClientError> {
        loop {
            // Each opening begins with the recent events again.
            let event: Event = self.lines.next().await?;
            if Some(event.id()) > self.last {
                self.last = Some(event.id());
                return Ok(event);
            }
        }
    }
}
