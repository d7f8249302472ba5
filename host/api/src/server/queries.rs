//! The handlers that change nothing.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use futures::{StreamExt, stream};
use reeve_model::control::{ControlError, Route, StatusQuery};
use reeve_model::event::Event;
use reeve_model::ids::{Digest, GroupName, PolicyName};
use reeve_model::ports::coordinator::Leader;
use reeve_model::status::{Explanation, RolloutEntry};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::auth::Access;
use super::redact::Redact;
use super::{Host, streams};
use crate::wire::{
    DEFAULT_DECISIONS, DecisionParameters, EventParameters, HEARTBEAT, HostInfo, JSON, MAX_BACKUP_SIZE,
    StatusParameters,
};
use crate::{ApiError, ErrorCode};

/// The least time between two statuses of one stream.
const WATCH_PAUSE: Duration = Duration::from_millis(10);

type Shared = State<Arc<Host>>;

pub async fn host(State(host): Shared) -> Json<HostInfo> {
    let (leader, leaderless) = match host.control.route() {
        Route::Here(leader) | Route::There(leader) => (Some(leader), None),
        Route::Nowhere(reason) => (None, Some(reason)),
    };
    Json(HostInfo {
        id: host.settings.id.clone(),
        url: host.settings.url.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        leader,
        leaderless,
        problem: host.peers.problem(),
    })
}

pub async fn leader(State(host): Shared) -> Result<Json<Leader>, ApiError> {
    match host.control.route() {
        Route::Here(leader) => Ok(Json(leader)),
        _ => Err(ControlError::NotLeader.into()),
    }
}

pub async fn status(
    State(host): Shared,
    Extension(access): Extension<Access>,
    Query(asked): Query<StatusParameters>,
) -> Result<Response, ApiError> {
    let without_machines = asked.machines == Some(false);
    let query = StatusQuery { group: asked.group, without_machines, limit: asked.limit };
    if asked.watch != Some(true) {
        let line = host.status.line(&query, access).await?;
        return Ok(([(header::CONTENT_TYPE, JSON)], line).into_response());
    }
    // Subscribed before the first reading, so that no change falls between the two.
    let (route, changes) = (host.control.route(), host.control.changes());
    let first = host.status.line(&query, access).await?;
    let state = (host.status.clone(), query, changes, first.clone());
    let later = stream::unfold(state, move |(status, query, mut changes, last)| async move {
        loop {
            sleep(WATCH_PAUSE).await;
            // Ages and signals move without a tick.
            timeout(HEARTBEAT, changes.next()).await.unwrap_or(Some(()))?;
            // The stream just ends on an error: the reader asks again, and is told of it then.
            let line = status.line(&query, access).await.ok()?;
            if line != last {
                return Some((line.clone(), (status, query, changes, line)));
            }
        }
    });
    Ok(streams::with_heartbeats(host, route, stream::iter([first]).chain(later)))
}

pub async fn events(
    State(host): Shared,
    Extension(access): Extension<Access>,
    Query(asked): Query<EventParameters>,
) -> Result<Response, ApiError> {
    let route = host.control.route();
    let (mut recent, later) = host.control.events().await?;
    let group = asked.group;
    let wanted = move |event: &Event| group.is_none() || event.group == group;
    if asked.follow != Some(true) {
        recent.retain(wanted);
        return Ok(Json(recent.shown_to(access, &host.policies.current())).into_response());
    }
    let events = stream::iter(recent).chain(later).filter(move |event| ready(wanted(event)));
    let policies = host.policies.clone();
    let events = events.map(move |event| event.shown_to(access, &policies.current()));
    Ok(streams::with_heartbeats(host, route, events.filter_map(|event| ready(streams::line(&event).ok()))))
}

pub async fn explain(
    State(host): Shared,
    Extension(access): Extension<Access>,
    Path(subject): Path<String>,
) -> Result<Json<Explanation>, ApiError> {
    Ok(Json(host.control.explain(&subject).await?.shown_to(access, &host.policies.current())))
}

pub async fn history(
    State(host): Shared,
    Extension(access): Extension<Access>,
    Path(group): Path<GroupName>,
) -> Result<Json<Vec<RolloutEntry>>, ApiError> {
    Ok(Json(host.control.history(&group).await?.shown_to(access, &host.policies.current())))
}

pub async fn backup(State(host): Shared) -> Result<Response, ApiError> {
    let response = large_json(host.control.backup().await?).await?;
    if response.body().size_hint().lower() > MAX_BACKUP_SIZE as u64 {
        let message = format!(
            "the backup would be over the limit of {} MiB, and could not be restored",
            MAX_BACKUP_SIZE >> 20
        );
        return Err(ApiError::new(ErrorCode::TooLarge, message));
    }
    Ok(response)
}

pub async fn decisions(
    State(host): Shared,
    Query(asked): Query<DecisionParameters>,
) -> Result<Response, ApiError> {
    let decisions = host.journal.read(asked.group.as_ref(), asked.limit.unwrap_or(DEFAULT_DECISIONS)).await;
    large_json(decisions.map_err(ApiError::internal)?).await
}

/// Serialises where it cannot delay the renewal of the lease.
async fn large_json(value: impl Serialize + Send + 'static) -> Result<Response, ApiError> {
    tokio::task::spawn_blocking(move || Json(value).into_response()).await.map_err(ApiError::internal)
}

pub async fn module(State(host): Shared, Path(digest): Path<Digest>) -> Result<Response, ApiError> {
    let absent =
        ApiError::new(ErrorCode::NotFound, format!("the host has no module with the digest {digest}"));
    let read = tokio::task::spawn_blocking(move || host.policies.module(&digest));
    let bytes = read.await.map_err(ApiError::internal)?.ok_or(absent)?;
    Ok(([(header::CONTENT_TYPE, "application/wasm")], Bytes::from_owner(bytes)).into_response())
}

pub async fn policy_module(State(host): Shared, Path(name): Path<PolicyName>) -> Result<Response, ApiError> {
    let digest = host.policies.current().get(&name).map(|policy| policy.info().digest.clone());
    let digest = digest.ok_or_else(|| {
        let message = format!("the leader has loaded no policy named {name}: see `reeve policy list`");
        ApiError::new(ErrorCode::NotFound, message)
    })?;
    module(State(host), Path(digest)).await
}
