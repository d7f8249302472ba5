//! The handlers that change nothing.

use std::future::ready;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use futures::{StreamExt, stream};
use reeve_model::Table;
use reeve_model::control::{ControlError, Route, StatusQuery};
use reeve_model::event::Event;
use reeve_model::ids::{Digest, Epoch, GroupName, PolicyName};
use reeve_model::log::MachineLog;
use reeve_model::ports::coordinator::Leader;
use reeve_model::status::{Explanation, RolloutEntry};
use reeve_model::time::parse_duration;
use reeve_model::token::{Scope, Token};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::auth::Caller;
use super::redact::{Output, Redact};
use super::{Host, now, streams};
use crate::wire::{
    DEFAULT_DECISIONS, DecisionParameters, EventParameters, HEARTBEAT, HostInfo, JSON, LogParameters,
    MAX_BACKUP_SIZE, StatusParameters,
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
    Extension(caller): Extension<Caller>,
    Query(asked): Query<StatusParameters>,
) -> Result<Response, ApiError> {
    asked.group.iter().try_for_each(|group| caller.check_group(group))?;
    let (without_machines, view) = (asked.machines == Some(false), caller.view());
    let query = StatusQuery { group: asked.group, without_machines, limit: asked.limit };
    if asked.watch != Some(true) {
        let line = host.status.line(&query, &view).await?;
        return Ok(([(header::CONTENT_TYPE, JSON)], line).into_response());
    }
    // Subscribed before the first reading, so that no change falls between the two.
    let (route, changes) = (host.control.route(), host.control.changes());
    let first = host.status.line(&query, &view).await?;
    let state = (host.status.clone(), query, view, changes, checksum(&first));
    let later = stream::unfold(state, move |(status, query, view, mut changes, last)| async move {
        loop {
            sleep(WATCH_PAUSE).await;
            // Ages and signals move without a tick.
            timeout(HEARTBEAT, changes.next()).await.unwrap_or(Some(()))?;
            // The stream just ends on an error: the reader asks again, and is told of it then.
            let line = status.line(&query, &view).await.ok()?;
            let next = checksum(&line);
            if next != last {
                return Some((line, (status, query, view, changes, next)));
            }
        }
    });
    Ok(streams::with_heartbeats(host, route, stream::iter([first]).chain(later)))
}

/// A stream keeps this of its last line, which may have megabytes.
fn checksum(line: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(line)
}

pub async fn events(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(asked): Query<EventParameters>,
) -> Result<Response, ApiError> {
    let route = host.control.route();
    asked.group.iter().try_for_each(|group| caller.check_group(group))?;
    let since = asked.since.as_deref().map(parse_duration).transpose();
    let since = since.map_err(|error| ApiError::new(ErrorCode::BadRequest, format!("since: {error}")))?;
    let oldest = since.map(|span| now().minus(span)).unwrap_or_default();
    let read_id = |id: String| {
        let numbers =
            id.split_once('.').and_then(|(epoch, sequence)| epoch.parse().ok().zip(sequence.parse().ok()));
        let malformed = || ApiError::new(ErrorCode::BadRequest, "after: write EPOCH.SEQUENCE, such as 3.17");
        numbers.map(|(epoch, sequence)| (Epoch(epoch), sequence)).ok_or_else(malformed)
    };
    let seen = asked.after.map(read_id).transpose()?;
    let (mut recent, later) = host.control.events().await?;
    recent.retain(|event| event.at >= oldest && Some(event.id()) > seen);
    let scope = asked.group.map_or(caller.scope.clone(), |group| Scope([group].into()));
    let wanted = move |event: &Event| event.group.as_ref().map_or(!scope.is_limited(), |it| scope.covers(it));
    if asked.follow != Some(true) {
        recent.retain(wanted);
        return Ok(Json(recent.shown_to(&caller.view(), &host.policies.current())).into_response());
    }
    let events = stream::iter(recent).chain(later).filter(move |event| ready(wanted(event)));
    let policies = host.policies.clone();
    let events = events.map(move |event| event.shown_to(&caller.view(), &policies.current()));
    Ok(streams::with_heartbeats(
        host,
        route,
        events.filter_map(|event| ready(streams::line(&event, 256).ok())),
    ))
}

pub async fn explain(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Path(subject): Path<String>,
) -> Result<Json<Explanation>, ApiError> {
    let explanation = match host.control.explain(&subject).await {
        // It would list the groups that there are.
        Err(ControlError::NotFound(_)) if caller.scope.is_limited() => return Err(caller.out_of_scope()),
        explained => explained?,
    };
    caller.check_group(&explanation.group)?;
    Ok(Json(explanation.shown_to(&caller.view(), &host.policies.current())))
}

pub async fn file(State(host): Shared, Path(group): Path<GroupName>) -> Result<Json<Table>, ApiError> {
    Ok(Json(host.control.file(&group).await?.to_table()))
}

pub async fn log(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Path(machine): Path<String>,
    Query(asked): Query<LogParameters>,
) -> Result<Json<MachineLog>, ApiError> {
    let log = host.control.log(&machine, asked.after.as_deref(), &caller.scope).await?;
    let (view, policies) = (caller.view(), host.policies.current());
    let text = match caller.is_stored() {
        true => Output(log.text).shown_to(&view, &policies).0,
        false => log.text.shown_to(&view, &policies),
    };
    Ok(Json(MachineLog { text, ..log }))
}

pub async fn tokens(State(host): Shared) -> Result<Json<Vec<Token>>, ApiError> {
    Ok(Json(host.control.tokens().await?))
}

pub async fn history(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Path(group): Path<GroupName>,
) -> Result<Json<Vec<RolloutEntry>>, ApiError> {
    Ok(Json(host.control.history(&group).await?.shown_to(&caller.view(), &host.policies.current())))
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
