//! A guest's standard output and error.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::failure::StopReason;
use crate::limits::{MAX_ANSWER, MAX_LOG};
use crate::text;

/// How much of the end of standard error explains a trap.
const STDERR_TAIL: usize = 1024;

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Buffers>>);

#[derive(Default)]
struct Buffers {
    both: Vec<u8>,
    errors: Vec<u8>,
    answer: Vec<u8>,
}

/// What a stream is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Channel {
    /// A component's standard output, which is part of its log.
    Output,
    Errors,
    /// A plain module's standard output.
    Answer,
}

impl Log {
    pub fn stream(&self, channel: Channel) -> Stream {
        Stream { log: self.clone(), channel }
    }

    pub fn take_answer(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock().answer)
    }

    pub fn text(&self) -> String {
        text::lines(&self.0.lock().both)
    }

    /// The end of standard error, less Rust's advice to set a variable that a guest cannot have.
    pub fn stderr_tail(&self) -> String {
        let buffers = self.0.lock();
        // Go says why first, and then prints a stack that can be longer than the tail.
        let all = text::lines(&buffers.errors);
        if let Some(start) = ["panic: ", "fatal error: "].iter().filter_map(|it| all.find(it)).min()
            && let Some((reason, _)) =
                all[start..].split_once("\n\n").filter(|_| all.contains("\ngoroutine "))
        {
            return text::one_line(reason);
        }
        let end = text::lines(&buffers.errors[buffers.errors.len().saturating_sub(STDERR_TAIL)..]);
        let lines: Vec<_> = end.lines().filter(|line| !line.contains("RUST_BACKTRACE")).collect();
        text::one_line(&lines.join(" "))
    }
}

#[derive(Clone)]
pub struct Stream {
    log: Log,
    channel: Channel,
}

impl IsTerminal for Stream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 uses this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(Vec::new())
    }
}

#[async_trait::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {}
}

impl OutputStream for Stream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut buffers = self.log.0.lock();
        if self.channel == Channel::Answer {
            if buffers.answer.len() + bytes.len() > MAX_ANSWER {
                return Err(StreamError::Trap(StopReason::Answer.into()));
            }
            buffers.answer.extend_from_slice(&bytes);
            return Ok(());
        }
        let kept = &bytes[..bytes.len().min(MAX_LOG - buffers.both.len())];
        buffers.both.extend(kept);
        if self.channel == Channel::Errors {
            buffers.errors.extend(kept);
        }
        if kept.len() < bytes.len() { Err(StreamError::Trap(StopReason::Log.into())) } else { Ok(()) }
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_LOG)
    }
}
