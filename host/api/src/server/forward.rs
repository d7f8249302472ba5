//! Getting a request to the leader, which may be this host, and may change meanwhile.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use reeve_model::control::{ControlError, Route};
use reeve_model::ports::coordinator::Leader;
use tokio::time::{Instant, sleep, timeout};

use super::auth::Caller;
use super::{Host, discovery, peers, streams};
use crate::transport::{Outgoing, Reply};
use crate::wire::{
    FORWARDED_BY, FORWARDED_FOR, MAX_REQUEST_ID_LENGTH, REFRESH_INTERVAL, REQUEST_ID, new_request_id,
};
use crate::{ApiError, ErrorCode};

/// A request waits for a dead leader's lease to run out, and this much more for the election.
const ELECTION_MARGIN: Duration = Duration::from_secs(2);
/// However long the lease, a request waits no longer than this for a leader.
const MAX_ELECTION_WAIT: Duration = Duration::from_secs(10);
/// How long an answer may still take after its leader has gone, as that to a step-down does.
const HAND_OVER_GRACE: Duration = Duration::from_secs(1);
/// The pause between attempts while the route stays the same.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Answers here or passes the request on, and does so again until a leader has answered.
pub async fn to_leader(
    State((host, limit)): State<(Arc<Host>, usize)>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();
    let body = read_body(body, limit).await?;
    ensure_request_id(&mut parts)?;
    let forwarded = parts.headers.contains_key(FORWARDED_BY);
    let mut first_failure = None;
    loop {
        let route = host.control.route();
        let attempt = match &route {
            Route::Here(_) => {
                let response =
                    next.clone().run(Request::from_parts(parts.clone(), body.clone().into())).await;
                response.extensions().get::<ApiError>().cloned().map_or(Ok(response), Err)
            }
            Route::There(_) if forwarded => Err(ControlError::NotLeader.into()),
            Route::There(leader) => tokio::select! {
                answer = pass_on(&host, leader, &parts, &body) => answer,
                () = leader_changed(&host, &route) => Err(no_leader("the leader changed before it answered")),
            },
            Route::Nowhere(reason) => Err(no_leader(reason)),
        };
        // The host that a forwarded request came from does the waiting.
        let error = match attempt {
            Err(error) if error.code == ErrorCode::NoLeader && !forwarded => error,
            settled => return settled,
        };
        if first_failure.get_or_insert_with(Instant::now).elapsed() >= election_wait(&host) {
            return Err(error);
        }
        let _ = timeout(RETRY_PAUSE, host.left(&route)).await;
    }
}

fn election_wait(host: &Host) -> Duration {
    if *host.stopping.borrow() {
        return HAND_OVER_GRACE;
    }
    (host.settings.lease_ttl + ELECTION_MARGIN).min(MAX_ELECTION_WAIT)
}

fn no_leader(reason: &str) -> ApiError {
    ApiError::new(ErrorCode::NoLeader, format!("the cluster has no leader just now: {reason}"))
}

/// Ends when an answer by `route` is no longer worth waiting for.
async fn leader_changed(host: &Host, route: &Route) {
    host.left(route).await;
    sleep(HAND_OVER_GRACE).await;
    if *host.stopping.borrow() {
        // It is this host that has left, and it could not try another leader.
        std::future::pending().await
    }
}

/// Reads the whole body, so that it can be sent more than once.
async fn read_body(body: Body, limit: usize) -> Result<Bytes, ApiError> {
    let mut chunks = body.into_data_stream();
    let mut whole = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| {
            ApiError::new(ErrorCode::BadRequest, format!("cannot read the request: {error}"))
        })?;
        if whole.len() + chunk.len() > limit {
            let message = format!("the request is over the limit of {} MiB", limit >> 20);
            return Err(ApiError::new(ErrorCode::TooLarge, message));
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// Gives a write an id before its first attempt, so that no later attempt applies it again.
fn ensure_request_id(parts: &mut Parts) -> Result<(), ApiError> {
    if parts.method.is_safe() {
        return Ok(());
    }
    let made = HeaderValue::try_from(new_request_id()).map_err(ApiError::internal)?;
    let id = parts.headers.entry(REQUEST_ID).or_insert(made);
    if id.to_str().is_ok_and(|id| (1..=MAX_REQUEST_ID_LENGTH).contains(&id.len())) {
        return Ok(());
    }
    let message = format!("Idempotency-Key must be 1 to {MAX_REQUEST_ID_LENGTH} ASCII characters");
    Err(ApiError::new(ErrorCode::BadRequest, message))
}

async fn pass_on(
    host: &Arc<Host>,
    leader: &Leader,
    parts: &Parts,
    body: &Bytes,
) -> Result<Response, ApiError> {
    // The caller's own token goes along, so that passing through a host never adds to its rights.
    let headers =
        pick(&parts.headers, &[header::AUTHORIZATION, header::CONTENT_TYPE, REQUEST_ID, REFRESH_INTERVAL]);
    let target = parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
    let outgoing = Outgoing { method: parts.method.clone(), target, headers, body: body.clone() }
        .with_header(FORWARDED_BY, host.settings.id.as_str())
        .with_header(FORWARDED_FOR, &discovery::caller(parts));
    let peer = peers::Peer { role: "the leader", id: &leader.host, url: &leader.url };
    let is_hosts_token = !parts.extensions.get().is_some_and(Caller::is_stored);
    match peer.send(host, outgoing, is_hosts_token).await.inspect_err(|_| host.peers.check_soon())? {
        Reply::Lines(response) => {
            let chunks = response.bytes_stream().take_while(|chunk| std::future::ready(chunk.is_ok()));
            let chunks = chunks.filter_map(|chunk| std::future::ready(chunk.ok()));
            Ok(streams::relay(host.clone(), Route::There(leader.clone()), chunks))
        }
        Reply::Whole { status, headers, body } => {
            if let Some(error) = (!status.is_success()).then(|| ApiError::from_body(&body)).flatten() {
                return Err(error);
            }
            Ok((status, pick(&headers, &[header::CONTENT_TYPE]), body).into_response())
        }
    }
}

fn pick(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    names.iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect()
}
