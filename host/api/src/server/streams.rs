//! Responses that go on: one JSON value a line, until the leader changes or this host stops.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use reeve_model::control::Route;
use serde::Serialize;

use super::Host;
use crate::ApiError;
use crate::wire::{HEARTBEAT, JSON_LINES};

/// `room` is a guess at its length. A large line that has to grow leaves its earlier forms behind in the heap.
pub fn line(value: &impl Serialize, room: usize) -> Result<Bytes, ApiError> {
    let mut line = Vec::with_capacity(room);
    serde_json::to_writer(&mut line, value).map_err(ApiError::internal)?;
    line.push(b'\n');
    Ok(line.into_boxed_slice().into())
}

/// Sends this host's own lines, with empty ones between them so that silence means a failure.
pub fn with_heartbeats(
    host: Arc<Host>,
    route: Route,
    lines: impl Stream<Item = Bytes> + Send + 'static,
) -> Response {
    let chunks = stream::unfold(lines.boxed(), async |mut lines| {
        let next = tokio::time::timeout(HEARTBEAT, lines.next()).await;
        Some((next.unwrap_or(Some(Bytes::from_static(b"\n")))?, lines))
    });
    relay(host, route, chunks)
}

/// Sends `chunks` for as long as `route` holds.
pub fn relay(host: Arc<Host>, route: Route, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let over = async move {
        tokio::select! {
            () = host.left(&route) => {}
            () = host.stopped() => {}
        }
    };
    let body = Body::from_stream(chunks.take_until(over).map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, JSON_LINES)], body).into_response()
}
