//! A guest's standard output and error.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::failure::StopReason;
use crate::limits::MAX_LOG;
use crate::text;

/// How much of the end of standard error explains a trap.
const STDERR_TAIL: usize = 1024;

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Buffers>>);

#[derive(Default)]
struct Buffers {
    both: Vec<u8>,
    errors: Vec<u8>,
}

impl Log {
    pub fn stream(&self, is_error: bool) -> Stream {
        Stream { log: self.clone(), is_error }
    }

    pub fn text(&self) -> String {
        text::lines(&self.0.lock().both)
    }

    /// The end of standard error, less Rust's advice to set a variable that a guest cannot have.
    pub fn stderr_tail(&self) -> String {
        let buffers = self.0.lock();
        let end = text::lines(&buffers.errors[buffers.errors.len().saturating_sub(STDERR_TAIL)..]);
        let lines: Vec<_> = end.lines().filter(|line| !line.contains("RUST_BACKTRACE")).collect();
        text::one_line(&lines.join(" "))
    }
}

#[derive(Clone)]
pub struct Stream {
    log: Log,
    is_error: bool,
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
        let kept = &bytes[..bytes.len().min(MAX_LOG - buffers.both.len())];
        buffers.both.extend(kept);
        if self.is_error {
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
