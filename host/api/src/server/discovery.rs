//! The serving sets: as they are, and in the shapes that Prometheus and Traefik poll for.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{ConnectInfo, Path, Query, Request, State};
use axum::http::request::Parts;
use reeve_model::Labels;
use reeve_model::ids::GroupName;
use reeve_model::serving::{Endpoint, Poller, ServingSet};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::Host;
use super::auth::Caller;
use crate::ApiError;
use crate::wire::{DiscoveryParameters, FORWARDED_BY, FORWARDED_FOR, REFRESH_INTERVAL};

type Shared = State<Arc<Host>>;

/// One machine, for Prometheus's `http_sd_configs`.
#[derive(Serialize, JsonSchema)]
pub struct TargetGroup {
    targets: [String; 1],
    /// `group`, `machine` and `revision`, and `member` if it is one.
    labels: Labels,
}

pub async fn endpoints(
    State(host): Shared,
    Path(group): Path<GroupName>,
) -> Result<Json<ServingSet>, ApiError> {
    let sets = host.control.serving(&[group], None).await?;
    sets.into_iter().next().map(Json).ok_or_else(|| ApiError::internal("the group has no serving set"))
}

pub async fn prometheus(
    State(host): Shared,
    Query(asked): Query<DiscoveryParameters>,
    request: Request,
) -> Result<Json<Vec<TargetGroup>>, ApiError> {
    let sets = poll(&host, "prometheus", &asked, &request.into_parts().0).await?;
    let target = |group: &GroupName, it: &Endpoint| {
        let labels =
            [("group", group.as_str()), ("machine", it.machine.as_str()), ("revision", it.revision.as_str())];
        let labels = labels.into_iter().chain(it.member.as_ref().map(|member| ("member", member.as_str())));
        let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
        Some(TargetGroup { targets: [it.address()?], labels })
    };
    Ok(Json(
        sets.iter().flat_map(|set| set.endpoints.iter().filter_map(|it| target(&set.group, it))).collect(),
    ))
}

pub async fn traefik(
    State(host): Shared,
    Query(asked): Query<DiscoveryParameters>,
    request: Request,
) -> Result<Json<Value>, ApiError> {
    let sets = poll(&host, "traefik", &asked, &request.into_parts().0).await?;
    let service = |set: &ServingSet| {
        let addresses = set.endpoints.iter().filter_map(Endpoint::address);
        let servers: Vec<_> = addresses.map(|address| json!({"url": format!("http://{address}")})).collect();
        (set.group.clone(), json!({"loadBalancer": {"servers": servers}}))
    };
    Ok(Json(json!({"http": {"services": BTreeMap::from_iter(sets.iter().map(service))}})))
}

async fn poll(
    host: &Host,
    route: &str,
    asked: &DiscoveryParameters,
    request: &Parts,
) -> Result<Vec<ServingSet>, ApiError> {
    let names = asked.group.iter().flat_map(|list| list.split(',')).map(str::trim);
    let mut groups: Vec<GroupName> = names.filter(|name| !name.is_empty()).map(Into::into).collect();
    let admitted: &Caller =
        request.extensions.get().ok_or_else(|| ApiError::internal("no caller is known"))?;
    groups.iter().try_for_each(|group| admitted.check_group(group))?;
    if groups.is_empty() {
        groups.extend(admitted.scope.0.iter().cloned());
    }
    let seconds = request.headers.get(REFRESH_INTERVAL).and_then(|value| value.to_str().ok()?.parse().ok());
    let poller = Poller {
        name: format!("{route} at {}", caller(request)),
        interval: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
    };
    Ok(host.control.serving(&groups, Some(poller)).await?)
}

/// The IP address that a request comes from, also if another host has passed it on.
pub fn caller(request: &Parts) -> String {
    let forwarded = request.headers.get(FORWARDED_FOR).filter(|_| request.headers.contains_key(FORWARDED_BY));
    let direct = || request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
    let ip = forwarded.and_then(|value| value.to_str().ok()?.parse().ok()).or_else(direct);
    ip.map(|ip| ip.to_canonical().to_string()).unwrap_or_default()
}
