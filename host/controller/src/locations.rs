//! Finding out where this host looks for machines and nodes, and which secrets it has, so that the
//! lead goes only to a host that can use it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use reeve_model::ids::Location;
use reeve_model::policy::{PolicyMode, PolicySource};
use reeve_model::spec::BackendKind;

use crate::host::Host;
use crate::state::SWARM;

/// How often a service that has answered is asked again.
const REFRESH: Duration = Duration::from_secs(30);

/// Keeps the host's record of its locations and its node up to date. Docker and AWS are left alone
/// until a group uses them.
pub async fn follow(host: Arc<Host>) {
    let (tasks, ttl) = (&host.tasks, host.settings.lease_ttl);
    let (mut refreshed, mut logged) = (tasks.moment(), None);
    locate(&host, BackendKind::Process.as_str()).await;
    loop {
        if let Some(cluster) = host.read_cluster().await {
            if cluster.uses_swarm
                && host.identity().node.is_none()
                && let Some(Ok(node)) = tasks.within(ttl, host.ports.swarm.own_node()).await
            {
                host.set_node(node);
            }
            let is_stale = tasks.moment().since(refreshed) >= REFRESH;
            if is_stale {
                refreshed = tasks.moment();
            }
            for service in cluster.locations.keys() {
                if is_stale || !host.identity().locations.contains_key(service) {
                    locate(&host, service).await;
                }
            }
            check_secrets(&host, &cluster.secrets).await;
            let mismatch = cluster.locations.mismatch(&host.identity());
            if let Some(mismatch) = mismatch.as_ref().filter(|_| mismatch != logged) {
                tracing::error!("this host is not handed the lead: {mismatch}");
            }
            logged = mismatch;
        }
        tasks.sleep(Duration::max(ttl / 2, Duration::from_millis(100))).await;
    }
}

async fn check_secrets(host: &Host, of_groups: &BTreeSet<String>) {
    let (set, mut found, mut names) = (host.policies.current(), BTreeMap::new(), of_groups.clone());
    let active = set.in_order().iter().map(|policy| policy.info()).filter(|it| it.mode == PolicyMode::Active);
    names.extend(active.flat_map(|info| &info.allow.secrets).filter(|it| *it != "swarm_token").cloned());
    for name in &names {
        found.insert(name.clone(), host.ports.secrets.read(name).await.is_ok());
    }
    host.set_secrets(found);
}

async fn locate(host: &Host, service: &str) {
    let ask = async || -> Option<Location> {
        match service {
            SWARM => host.ports.swarm.location().await.ok(),
            backend => host.ports.backends.get(&backend.parse().ok()?)?.location().await.ok(),
        }
    };
    if let Some(Some(location)) = host.tasks.within(host.settings.lease_ttl, ask()).await {
        host.set_location(service, location);
    }
}
