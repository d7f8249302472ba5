//! An HTTP service on loopback that keeps the requests it gets, and answers as it is told.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse};
use reeve_support::wait_for;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

#[derive(Clone)]
pub struct Request {
    pub at: Instant,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Value,
}

struct Reply {
    status: u16,
    header: Option<(&'static str, String)>,
    body: String,
}

#[derive(Default)]
struct Script {
    requests: Vec<Request>,
    replies: VecDeque<Reply>,
}

pub struct Service {
    pub origin: String,
    script: Arc<Mutex<Script>>,
    _runtime: Runtime,
}

impl Service {
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (origin, script) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let router = axum::Router::new().fallback(answer).with_state(Arc::clone(&script));
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { origin, script, _runtime: runtime }
    }

    /// Queues a reply. Once the queue is empty, the service answers 200.
    pub fn reply(&self, status: u16, header: Option<(&'static str, &str)>, body: &str) {
        let header = header.map(|(name, value)| (name, value.to_owned()));
        self.script.lock().unwrap().replies.push_back(Reply { status, header, body: body.into() });
    }

    pub fn requests(&self) -> Vec<Request> {
        self.script.lock().unwrap().requests.clone()
    }

    pub fn first_request(&self) -> Request {
        wait_for("a request", || self.requests().into_iter().next())
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> impl IntoResponse {
    let mut script = script.lock().unwrap();
    let body = serde_json::from_str(&body).unwrap_or_default();
    script.requests.push(Request { at: Instant::now(), uri, headers, body });
    let reply =
        script.replies.pop_front().unwrap_or(Reply { status: 200, header: None, body: String::new() });
    (StatusCode::from_u16(reply.status).unwrap(), AppendHeaders(reply.header), reply.body)
}
