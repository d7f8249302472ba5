//! Every route, with the token that it needs and the host that answers it.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{Method, Uri, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use reeve_model::control::MachineCommand;
use reeve_model::token::TokenRole;

use super::auth::{Need, admit};
use super::forward::to_leader;
use super::{Host, auth, commands, dashboard, discovery, machines, metrics, peers, queries, sizes};
use crate::wire::{JSON, MAX_BACKUP_SIZE, MAX_INSTALL_SIZE, MAX_REQUEST_SIZE};
use crate::{ApiError, ErrorCode};

const DESCRIPTION: &str = include_str!("../../openapi.json");

pub fn router(host: &Arc<Host>) -> Router {
    let about_this_host = Router::new()
        .route("/metrics", get(metrics::scrape))
        .route("/v1/host", get(queries::host))
        .route("/v1/access", get(auth::access));
    let watching = Router::new()
        .route("/v1/status", get(queries::status))
        .route("/v1/events", get(queries::events))
        .route("/v1/leader", get(queries::leader))
        .route("/v1/hosts/silent", get(peers::silent))
        .route("/v1/explain/{subject}", get(queries::explain))
        .route("/v1/discovery/prometheus", get(discovery::prometheus))
        .route("/v1/discovery/traefik", get(discovery::traefik))
        .route("/v1/groups/{group}/endpoints", get(discovery::endpoints))
        .route("/v1/groups/{group}/history", get(queries::history))
        .route("/v1/groups/{group}/machines", get(machines::page))
        .route("/v1/groups/{group}/sizes", get(sizes::of_group))
        .route("/v1/machines/{machine}/log", get(queries::log));
    // These show what a group's file holds.
    let reading =
        Router::new().route("/v1/plan", post(commands::plan)).route("/v1/groups/{group}", get(queries::file));
    let operating = Router::new()
        .route("/v1/groups/{group}/scale", post(commands::scale))
        .route("/v1/groups/{group}/rollout/skip", post(commands::skip))
        .route("/v1/groups/{group}/rollout/{verb}", post(commands::rollout))
        .route("/v1/machines/{machine}/replace", post(commands::replace))
        .route("/v1/machines/{machine}/protect", commands::on_machine(MachineCommand::Protect))
        .route("/v1/machines/{machine}/unprotect", commands::on_machine(MachineCommand::Unprotect))
        .route("/v1/machines/{machine}/release", commands::on_machine(MachineCommand::Release));
    // Backups and decisions show policies' settings, and modules are the operator's code. Adopting
    // reaches machines outside the group.
    let administering = Router::new()
        .route("/v1/tokens", get(queries::tokens))
        .route("/v1/tokens", post(commands::create_token))
        .route("/v1/tokens/{token}", delete(commands::revoke_token))
        .route("/v1/backup", get(queries::backup))
        .route("/v1/decisions", get(queries::decisions))
        .route("/v1/modules/{digest}", get(queries::module))
        .route("/v1/policies/{policy}/module", get(queries::policy_module))
        .route("/v1/policies/{policy}/forget", post(commands::uninstall))
        .route("/v1/policies/{policy}", delete(commands::uninstall))
        .route("/v1/groups", post(commands::apply))
        .route("/v1/groups/{group}", delete(commands::destroy))
        .route("/v1/groups/{group}/abandon", post(commands::abandon))
        .route("/v1/groups/{group}/relocate", post(commands::relocate))
        .route("/v1/groups/{group}/adopt", post(commands::adopt))
        .route("/v1/leader/step-down", post(commands::step_down));
    let for_peers = Router::new().route("/v1/host/modules/{digest}", get(queries::module));
    let installing = Router::new().route("/v1/policies/{policy}", put(commands::install));
    let restoring = Router::new().route("/v1/restore", post(commands::restore));

    let led =
        |routes: Router<_>, limit| routes.route_layer(from_fn_with_state((host.clone(), limit), to_leader));
    let guarded =
        |routes: Router<_>, need| routes.route_layer(from_fn_with_state((host.clone(), need), admit));
    let [read, operate, admin] = [TokenRole::Read, TokenRole::Operate, TokenRole::Admin].map(Need::Role);
    Router::new()
        .route("/", get(dashboard::page))
        .route("/dashboard/{file}", get(dashboard::file))
        .route("/openapi.json", get(async || ([(header::CONTENT_TYPE, JSON)], DESCRIPTION)))
        .route("/healthz", get(async || "ok\n"))
        .merge(guarded(about_this_host, Need::AnyToken))
        .merge(guarded(led(watching, MAX_REQUEST_SIZE), Need::AnyToken))
        .merge(guarded(led(reading, MAX_REQUEST_SIZE), read))
        .merge(guarded(led(operating, MAX_REQUEST_SIZE), operate))
        .merge(guarded(led(administering, MAX_REQUEST_SIZE), admin))
        .merge(guarded(for_peers, admin))
        .merge(guarded(led(installing, MAX_INSTALL_SIZE), admin))
        .merge(guarded(led(restoring, MAX_BACKUP_SIZE), admin))
        .fallback(async |uri: Uri| {
            ApiError::new(ErrorCode::NotFound, format!("no route is at {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            ApiError::new(ErrorCode::MethodNotAllowed, format!("{} does not take {method}", uri.path()))
        })
        // `to_leader` has read each body, within its route's limit.
        .layer(DefaultBodyLimit::disable())
        .layer(map_response(reword_rejection))
        .with_state(host.clone())
}

/// Gives axum's own refusals of a path or a query, which are plain text, the shape of all others.
async fn reword_rejection(response: Response) -> Response {
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|media| media == JSON);
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), MAX_REQUEST_SIZE).await.unwrap_or_default();
    ApiError::new(ErrorCode::BadRequest, String::from_utf8_lossy(&text)).into_response()
}
