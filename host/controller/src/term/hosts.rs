//! The hosts of the cluster, and which of them may be handed the lead.

use std::sync::Arc;
use std::time::Duration;

use reeve_model::control::ControlError;
use reeve_model::event::EventKind;
use reeve_model::ports::coordinator::{HostRecord, StoreError};

use super::{Term, control_error};
use crate::events::draft;
use crate::guard::Rule;
use crate::store::{HAND_OVER_KEY, Locations};

/// How often the list of hosts is read.
const HOSTS_INTERVAL: Duration = Duration::from_secs(1);
/// How often it is read while a step-down waits to hear where the hosts look.
const EAGER_INTERVAL: Duration = Duration::from_millis(100);

impl Term {
    pub(super) async fn follow_hosts(self: Arc<Self>) {
        // The wish of the leader before has been met, or has lapsed.
        let _ = self.store.remove(HAND_OVER_KEY, None).await;
        loop {
            self.tasks.sleep(HOSTS_INTERVAL).await;
            self.read_hosts().await;
            self.yield_if_misplaced().await;
        }
    }

    /// If the hosts cannot be read, the last list stands.
    pub async fn read_hosts(&self) {
        let listed =
            self.tasks.within(self.host.settings.lease_ttl / 2, self.ports.coordinator.hosts()).await;
        let mut hosts = listed.and_then(Result::ok).unwrap_or_else(|| Vec::clone(&self.world.lock().hosts));
        hosts.retain(|host| host.id != self.leader.host);
        hosts.push(self.host.record());
        hosts.sort_by(|a, b| a.id.cmp(&b.id));
        if self.host.settings.without != Some(Rule::Location) {
            let locations = self.locations.lock();
            hosts.iter_mut().for_each(|host| host.problem = host.problem.take().or(locations.mismatch(host)));
        }
        let hosts = Arc::new(hosts);
        if std::mem::replace(&mut self.world.lock().hosts, hosts.clone()) != hosts {
            self.wake_groups();
        }
    }

    /// Stores where the groups live, for the other hosts to compare with where they look.
    pub async fn record_locations(&self) -> Result<(), StoreError> {
        let record = self.edit_cluster(|cluster| {
            let (mut locations, mut complete) = (Locations::default(), true);
            for group in self.running.lock().iter().flat_map(|running| running.groups.values()) {
                match &group.report {
                    Some(Ok(published)) => locations.merge(&published.locations),
                    _ => complete = false,
                }
            }
            if !complete || self.running.lock().is_none() {
                locations.merge(&cluster.locations);
            }
            cluster.locations = locations;
            Vec::new()
        });
        record.await
    }

    /// The best host to lead next, and whether it is known to look where the groups live.
    fn next_leader(&self) -> Option<(HostRecord, bool)> {
        let hosts = self.world.lock().hosts.clone();
        let (named, locations) = (self.named_policies.lock().clone(), self.locations.lock().clone());
        let able = hosts.iter().filter(|host| host.id != self.leader.host && host.problem.is_none());
        // One that lacks a policy would hold all voluntary disruptions.
        let lacking =
            |host: &HostRecord| named.iter().filter(|name| !host.policies.contains_key(*name)).count();
        let best = able.min_by_key(|host| (!locations.are_seen_by(host), lacking(host)))?;
        Some((best.clone(), locations.are_seen_by(best)))
    }

    /// An election can be won by any host, also by one that cannot see the groups.
    async fn yield_if_misplaced(&self) {
        let mismatch = self.locations.lock().mismatch(&self.host.identity());
        let Some(mismatch) = mismatch.filter(|_| self.host.settings.without != Some(Rule::Location)) else {
            return;
        };
        if let Some((successor, true)) = self.next_leader() {
            let message = format!("the leader steps down in favour of {}, because {mismatch}", successor.url);
            let _ = self.announce(EventKind::Leader, None, message).await;
            self.store.authority.step_down(successor.id);
        }
    }

    pub(super) async fn step_down(&self, request: Option<String>) -> Result<String, ControlError> {
        if self.cluster.lock().await.0.requests.contains(request.as_ref()) {
            return Ok(format!("the lead has passed to {}", self.leader.url));
        }
        // A host hears within half a lease that a group has begun to use a backend.
        let deadline = self.tasks.moment() + self.host.settings.lease_ttl;
        let successor = loop {
            self.read_hosts().await;
            match self.next_leader() {
                Some((_, false)) if self.tasks.moment() < deadline => self.tasks.sleep(EAGER_INTERVAL).await,
                Some((successor, _)) => break successor,
                None => {
                    let none = "there is no other host that can take over: `reeve status` lists the hosts";
                    return Err(ControlError::Refused(none.into()));
                }
            }
        };
        let message = format!("the leader steps down in favour of {}", successor.url);
        let record = self.edit_cluster(|cluster| {
            cluster.requests.remember(request);
            vec![draft(EventKind::Leader, self.tasks.now().wall, message.clone())]
        });
        record.await.map_err(control_error)?;
        self.store.authority.step_down(successor.id);
        Ok(message)
    }
}
