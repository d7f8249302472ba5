//! Keeping the API's connections from taking the descriptors that the controller needs.

use std::future::{Ready, ready};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use axum_server::accept::Accept;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

use crate::wire::HEARTBEAT;

const MAX_CONNECTIONS: u64 = 4096;
/// Connections get one in so many of the host's descriptors. One that is passed on takes a second.
const SHARE_OF_DESCRIPTORS: u64 = 4;
/// How long a connection is kept after its last answer, if no request follows.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a request may take to arrive and to be answered. A restore can be slow.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// The open connections. When they are too many, the idlest makes room for a new one.
#[derive(Clone)]
pub struct Connections {
    limit: usize,
    open: Arc<Mutex<Vec<Weak<Mutex<State>>>>>,
}

struct State {
    /// When it was accepted, or last written to. What a caller sends keeps nothing open.
    active_at: Instant,
    is_answered: bool,
    is_closed: bool,
    waker: Option<Waker>,
}

impl State {
    fn close(&mut self) {
        self.is_closed = true;
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Connections {
    pub fn new() -> Self {
        let share =
            getrlimit(Resource::Nofile).current.map_or(u64::MAX, |limit| limit / SHARE_OF_DESCRIPTORS);
        Self { limit: share.clamp(1, MAX_CONNECTIONS) as usize, open: Arc::default() }
    }

    pub async fn close_idle(self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            for state in self.open.lock().iter().filter_map(Weak::upgrade) {
                let mut state = state.lock();
                if state.active_at.elapsed() > if state.is_answered { IDLE_TIMEOUT } else { REQUEST_TIMEOUT }
                {
                    state.close();
                }
            }
        }
    }
}

impl<S> Accept<TcpStream, S> for Connections {
    type Stream = Connection;
    type Service = S;
    type Future = Ready<io::Result<(Connection, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let mut open = self.open.lock();
        open.retain(|state| state.upgrade().is_some_and(|state| !state.lock().is_closed));
        if open.len() >= self.limit {
            // A stream that is being read goes last.
            let rank = |state: &Arc<Mutex<State>>| {
                let state = state.lock();
                (state.is_answered && state.active_at.elapsed() < 2 * HEARTBEAT, state.active_at)
            };
            open.iter()
                .filter_map(Weak::upgrade)
                .min_by_key(rank)
                .into_iter()
                .for_each(|it| it.lock().close());
        }
        let state = State { active_at: Instant::now(), is_answered: false, is_closed: false, waker: None };
        let state = Arc::new(Mutex::new(state));
        open.push(Arc::downgrade(&state));
        ready(stream.set_nodelay(true).map(|()| (Connection { stream, state }, service)))
    }
}

pub struct Connection {
    stream: TcpStream,
    state: Arc<Mutex<State>>,
}

impl Connection {
    /// Fails once the connection is closed, and has its task woken when that happens.
    fn check(&self, context: &Context<'_>) -> io::Result<()> {
        let mut state = self.state.lock();
        state.waker = Some(context.waker().clone());
        if state.is_closed { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check(context)?;
        Pin::new(&mut self.stream)
            .poll_read(context, buffer)
            .map_ok(|()| self.state.lock().is_answered = false)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// Or the server would copy each answer into a buffer of its connection, and readers would not share it.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.check(context)?;
        Pin::new(&mut self.stream).poll_write_vectored(context, slices).map_ok(|written| {
            let mut state = self.state.lock();
            (state.active_at, state.is_answered) = (Instant::now(), true);
            written
        })
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
