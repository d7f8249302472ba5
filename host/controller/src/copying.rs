//! Copying the cluster's policies to this host, ahead of the day when it leads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::ids::{Digest, PolicyName};
use reeve_model::policy::{Policy, PolicyCopies, PolicySource, StoredPolicy};
use reeve_model::ports::coordinator::HostRecord;

use crate::host::Host;
use crate::state::doubled;
use crate::tasks::{Task, tick};

/// How often a follower reads which policies the cluster has.
const READ_INTERVAL: Duration = Duration::from_secs(1);
/// How long one host gets to send a module.
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_FETCH_RETRY: Duration = Duration::from_secs(5);
/// Each try compiles the module again.
const LONGEST_LOAD_RETRY: Duration = Duration::from_secs(300);
/// How many fetches fail before that is reported. One may just have met a host that was stopping.
const QUIET_FAILURES: u32 = 2;

/// Runs for as long as the host follows. A leader knows the store's policies without reading them.
pub async fn read_store(host: &Host) -> std::convert::Infallible {
    loop {
        if let Some(cluster) = host.read_cluster().await {
            host.policies.set_stored(&cluster.stored_policies);
        }
        host.tasks.sleep(READ_INTERVAL).await;
    }
}

/// Keeps one task for each of the cluster's policies, so that a large one delays no other.
pub async fn follow(host: Arc<Host>) {
    let mut changes = host.policies.changes();
    let mut tasks: BTreeMap<PolicyName, (StoredPolicy, Task)> = BTreeMap::new();
    let mut remembered = host.policies.stored();
    loop {
        let stored = host.policies.stored();
        tasks.retain(|name, (version, _)| stored.get(name) == Some(version));
        for (name, version) in &stored {
            let start = || host.tasks.spawn(copy(host.clone(), name.clone(), version.clone()));
            tasks.entry(name.clone()).or_insert_with(|| (version.clone(), start()));
        }
        if std::mem::replace(&mut remembered, stored.clone()) != stored {
            let disk = host.ports.copies.clone();
            host.tasks.blocking(move || disk.remember(&stored)).await;
        }
        tick(&mut changes).await;
    }
}

async fn copy(host: Arc<Host>, name: PolicyName, stored: StoredPolicy) {
    let mut reported = None;
    for failures in 0.. {
        let (error, longest) = match fetch(&host, stored.version.module.as_ref()).await {
            Ok(module) => match load(&host, &name, module, stored.version.sidecar.clone()).await {
                Ok(policy) => return host.policies.set_copy(&name, &stored, Ok(policy)),
                Err(error) => (Some(error), LONGEST_LOAD_RETRY),
            },
            Err(cause) => {
                let error = format!("no host can supply the module of policy {name}{cause}");
                ((failures >= QUIET_FAILURES).then_some(error), LONGEST_FETCH_RETRY)
            }
        };
        if let Some(error) = error.filter(|error| reported.as_ref() != Some(error)) {
            tracing::warn!(policy = %name, "{error}");
            host.policies.set_copy(&name, &stored, Err(reported.insert(error).clone()));
        }
        host.tasks.sleep(doubled(FIRST_RETRY, failures, longest)).await;
    }
}

pub async fn load(
    host: &Host,
    name: &PolicyName,
    module: Option<Arc<[u8]>>,
    sidecar: Option<String>,
) -> Result<Arc<dyn Policy>, String> {
    let (disk, name) = (host.ports.copies.clone(), name.clone());
    let loaded = host.tasks.blocking(move || disk.load(&name, module.as_deref(), sidecar.as_deref())).await;
    loaded.unwrap_or_else(|| Err("loading it failed, which is a bug in Reeve".into()))
}

/// The module's bytes, from this host or from another. The error is the end of a sentence.
pub async fn fetch(host: &Host, digest: Option<&Digest>) -> Result<Option<Arc<[u8]>>, String> {
    let Some(digest) = digest else { return Ok(None) };
    let (ports, wanted) = (host.ports.clone(), digest.clone());
    let at_hand = move || {
        let from_directory = || ports.policies.module(&wanted).inspect(|module| keep(&*ports.copies, module));
        ports.copies.module(&wanted).map(Into::into).or_else(from_directory)
    };
    if let Some(module) = host.tasks.blocking(at_hand).await.flatten() {
        return Ok(Some(module));
    }
    let listed = host.tasks.within(host.settings.lease_ttl, host.ports.coordinator.hosts()).await;
    let mut peers = listed.and_then(Result::ok).ok_or(" (the hosts cannot be listed)")?;
    peers.retain(|peer| peer.id != host.settings.host.id);
    peers.sort_by_key(|peer| !peer.policies.values().any(|it| it == digest));
    let mut first_error = None;
    for peer in &peers {
        match fetch_from(host, peer, digest).await {
            Ok(module) => return Ok(Some(module)),
            Err(error) => drop(first_error.get_or_insert(format!(" ({}: {error})", peer.url))),
        }
    }
    Err(first_error.unwrap_or_default())
}

async fn fetch_from(host: &Host, peer: &HostRecord, digest: &Digest) -> Result<Arc<[u8]>, String> {
    let sent = host.tasks.within(FETCH_TIMEOUT, host.ports.peers.module(peer, digest)).await;
    let module = sent.ok_or("it took too long to send the module")??;
    let (disk, digest) = (host.ports.copies.clone(), digest.clone());
    let check = move || {
        (Digest::of(&module) == digest).then(|| {
            keep(&*disk, &module);
            Arc::from(module)
        })
    };
    host.tasks.blocking(check).await.flatten().ok_or_else(|| "what it sent has another digest".into())
}

/// A host whose disk is full can still run the policy and pass it on. It fetches it again after a restart.
fn keep(disk: &dyn PolicyCopies, module: &[u8]) {
    if let Err(error) = disk.keep(module) {
        tracing::warn!("{error}");
    }
}
