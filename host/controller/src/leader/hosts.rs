//! The hosts of the cluster, and which of them may be handed the lead.

use std::sync::Arc;
use std::time::Duration;

use reeve_model::control::{ControlError, Sender};
use reeve_model::event::EventKind;
use reeve_model::policy::CopyState;
use reeve_model::policy::PolicySource;
use reeve_model::ports::coordinator::HostRecord;

use super::term::Term;
use crate::guard;
use crate::store::HAND_OVER_KEY;

/// How often the list of hosts is read while a step-down waits to hear where the hosts look.
const EAGER_INTERVAL: Duration = Duration::from_millis(100);

pub async fn follow(term: Arc<Term>) {
    // The hand-over of the leader before has happened, or has lapsed.
    let _ = term.store.remove(HAND_OVER_KEY, None).await;
    loop {
        term.tasks.sleep(term.host.settings.hosts_poll).await;
        read(&term).await;
        yield_if_unfit(&term).await;
    }
}

/// If the hosts cannot be read, the last list stands.
pub async fn read(term: &Term) {
    let listed = term.tasks.within(term.host.settings.lease_ttl / 2, term.ports.coordinator.hosts()).await;
    let mut hosts = listed.and_then(Result::ok).unwrap_or_else(|| Vec::clone(&term.view.lock().hosts));
    hosts.iter_mut().for_each(|host| host.awaiting.clear());
    hosts.retain(|host| host.id != term.leader.host);
    let own = term.host.record();
    hosts.push(HostRecord { problem: own.problem.clone().or(term.host.write_error()), ..own });
    hosts.sort_by(|a, b| a.id.cmp(&b.id));
    mark_awaited(term, &mut hosts);
    hosts.iter_mut().for_each(|host| host.problem = host.problem.take().or_else(|| unfitness(term, host)));
    let hosts = Arc::new(hosts);
    if std::mem::replace(&mut term.view.lock().hosts, hosts.clone()) != hosts {
        term.groups.wake_all();
    }
}

/// A policy that no host has ready does not count, since it holds disruptions whoever leads. One that
/// this leader is loading from its directory does, since only a leader stores its files.
fn mark_awaited(term: &Term, hosts: &mut [HostRecord]) {
    let (named, stored) = (term.named_policies.lock().clone(), term.host.policies.stored());
    let set = term.host.policies.current();
    for name in named {
        let is_coming =
            set.own.contains_key(&name) && set.loading.contains(&name) && !stored.contains_key(&name);
        let has = |host: &HostRecord| {
            matches!(host.copy_state(&name, stored.get(&name)), CopyState::Ready | CopyState::Differs)
        };
        if is_coming || hosts.iter().any(has) {
            hosts
                .iter_mut()
                .filter(|host| !has(host))
                .for_each(|host| _ = host.awaiting.insert(name.clone()));
        }
    }
}

/// Why a host could not do this leader's work, if that is known.
fn unfitness(term: &Term, host: &HostRecord) -> Option<String> {
    let heeds_locations = guard::heeds_locations(term.host.settings.guard());
    let mismatch = term.locations.lock().mismatch(host).filter(|_| heeds_locations);
    let lacks = |name: &&String| host.secrets.get(*name) == Some(&false);
    let secret = term.secrets.lock().iter().find(lacks).cloned();
    // A sidecar may grant a secret that nothing uses, and that no host has.
    let readable = term.host.identity().secrets;
    let granted = readable.iter().filter(|(_, is_read)| **is_read).map(|(name, _)| name).find(lacks);
    let failed = host.awaiting.iter().find_map(|name| Some((name, host.copies.get(name)?.error.as_ref()?)));
    let policy = host.shadowed.intersection(&term.named_policies.lock()).next().cloned();
    mismatch
        .or(secret.map(|name| format!("it cannot read the secret {name}, which a group uses")))
        .or(granted.map(|name| format!("it cannot read the secret {name}, which a policy uses")))
        .or(failed.map(|(name, error)| format!("it has no copy of policy {name}: {error}")))
        .or(policy.map(|name| format!("it runs policy {name} in shadow, which is in force for the cluster")))
}

/// The best host to lead next, and whether it is known to look where the groups live and to have their secrets.
fn next_leader(term: &Term) -> Option<(HostRecord, bool)> {
    let hosts = term.view.lock().hosts.clone();
    let able = hosts.iter().filter(|host| host.id != term.leader.host && host.can_lead());
    let (locations, secrets) = (term.locations.lock().clone(), term.secrets.lock().clone());
    let is_checked = |host: &HostRecord| {
        locations.are_seen_by(host) && secrets.iter().all(|it| host.secrets.contains_key(it))
    };
    let differing =
        |host: &HostRecord| host.copies.values().filter(|it| it.state == CopyState::Differs).count();
    let best = able.min_by_key(|host| (!is_checked(host), differing(host)))?;
    Some((best.clone(), is_checked(best)))
}

/// An election can be won by any host, also by one that cannot see the groups or store their changes.
async fn yield_if_unfit(term: &Term) {
    // By then, the hosts that cannot write either are no longer listed.
    let patience = 2 * term.host.settings.lease_ttl + term.host.settings.hosts_poll;
    let awaiting =
        term.view.lock().hosts.iter().find(|it| it.id == term.leader.host).map(|it| it.awaiting.clone());
    let own = HostRecord { awaiting: awaiting.unwrap_or_default(), ..term.host.record() };
    let Some(why) = unfitness(term, &own).or_else(|| term.groups.stalled_for(patience)) else {
        return;
    };
    if let Some((next, true)) = next_leader(term) {
        let message = format!("the leader steps down in favour of {}, because {why}", next.url);
        let _ = term.announce(EventKind::Leader, None, message).await;
        term.store.authority.step_down(next.id);
    }
}

/// Names a host that could take over but for a policy that it is still copying.
fn not_ready(term: &Term) -> Option<String> {
    let hosts = term.view.lock().hosts.clone();
    let mut others = hosts.iter().filter(|host| host.id != term.leader.host && host.problem.is_none());
    others.find_map(|host| {
        Some(format!("{} does not have policy {} ready yet", host.url, host.awaiting.first()?))
    })
}

pub async fn step_down(term: &Term, sender: Sender) -> Result<String, ControlError> {
    if term.cluster().await.requests.contains(sender.request.as_ref()) {
        return Ok(format!("the lead has passed to {}", term.leader.url));
    }
    // A host hears within half a lease that a group has begun to use a backend.
    let deadline = term.tasks.moment() + term.host.settings.lease_ttl;
    let next = loop {
        read(term).await;
        match next_leader(term) {
            Some((_, false)) if term.tasks.moment() < deadline => term.tasks.sleep(EAGER_INTERVAL).await,
            Some((next, _)) => break next,
            None => match not_ready(term) {
                Some(_) if term.tasks.moment() < deadline => term.tasks.sleep(EAGER_INTERVAL).await,
                why => {
                    let why = why.unwrap_or_else(|| "`reeve status` lists the hosts".into());
                    return Err(ControlError::Refused(format!(
                        "there is no other host that can take over: {why}"
                    )));
                }
            },
        }
    };
    let message = format!("the leader steps down in favour of {}", next.url);
    term.edit_cluster_once(sender, EventKind::Leader, &message, |_| Ok::<_, ControlError>(())).await??;
    term.store.authority.step_down(next.id);
    Ok(message)
}
