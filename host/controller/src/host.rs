//! One host: what it tells the others of itself, and where it thinks that the leader is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use reeve_model::control::{ControlError, Route};
use reeve_model::ids::{Digest, Location, NodeId};
use reeve_model::policy::{PolicyMode, PolicySource};
use reeve_model::ports::Ports;
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::time::Moment;
use reeve_model::token::Token;
use tokio::sync::watch;

use crate::policies::HostPolicies;
use crate::secrets::KnownSecrets;
use crate::settings::Settings;
use crate::store::{CLUSTER_KEY, ClusterRecord, decode_record};
use crate::tasks::{Notifier, Tasks, tick};

/// How long a follower goes on accepting a token without reading the store again.
const TOKEN_TRUST: Duration = Duration::from_secs(1);

/// What a host's tasks share.
pub struct Host {
    pub ports: Ports,
    pub settings: Arc<Settings>,
    pub tasks: Tasks,
    pub secrets: KnownSecrets,
    pub policies: Arc<HostPolicies>,
    /// Notified when the route or the status has changed.
    pub changed: Notifier,
    record_changed: Notifier,
    record: Mutex<HostRecord>,
    /// It counts only while this host does not lead.
    route: Mutex<Route>,
    /// Why its last registrations failed.
    write_error: Mutex<Option<String>>,
    /// The cluster's record, which is read far more often than it changes, and its text.
    last_read: Mutex<Option<(String, Arc<ClusterRecord>)>>,
    /// The record as it was last read for a token, and when that reading began.
    tokens: tokio::sync::Mutex<Option<(Moment, Arc<ClusterRecord>)>>,
    stop: watch::Sender<bool>,
}

impl Host {
    pub fn new(ports: Ports, settings: Settings) -> Self {
        Self {
            record: Mutex::new(settings.host.clone()),
            route: Mutex::new(Route::Nowhere("this host is starting".into())),
            stop: watch::Sender::new(false),
            secrets: KnownSecrets::default(),
            policies: Arc::new(HostPolicies::new(ports.policies.clone(), ports.copies.clone())),
            write_error: Mutex::default(),
            last_read: Mutex::default(),
            tokens: Default::default(),
            changed: Notifier::default(),
            record_changed: Notifier::default(),
            tasks: Tasks(ports.runtime.clone()),
            settings: Arc::new(settings),
            ports,
        }
    }

    pub fn record(&self) -> HostRecord {
        let set = self.policies.current();
        let infos = || set.in_order().iter().map(|policy| policy.info());
        HostRecord {
            policies: infos().map(|it| (it.name.clone(), it.digest.clone())).collect(),
            sidecars: set.checksums().clone(),
            copies: set.copies.clone(),
            shadowed: infos().filter(|it| it.mode == PolicyMode::Shadow).map(|it| it.name.clone()).collect(),
            ..self.identity()
        }
    }

    /// The record without the policies.
    pub fn identity(&self) -> HostRecord {
        self.record.lock().clone()
    }

    pub fn set_node(&self, node: Option<NodeId>) {
        if std::mem::replace(&mut self.record.lock().node, node.clone()) != node {
            self.record_changed.notify();
        }
    }

    pub fn set_location(&self, service: &str, location: Location) {
        if self.record.lock().locations.insert(service.to_owned(), location.clone()) != Some(location) {
            self.record_changed.notify();
        }
    }

    pub fn set_secrets(&self, secrets: BTreeMap<String, bool>) {
        if std::mem::replace(&mut self.record.lock().secrets, secrets.clone()) != secrets {
            self.record_changed.notify();
        }
    }

    /// It shows a full disk before any group has something to store.
    pub fn write_error(&self) -> Option<String> {
        self.write_error.lock().clone()
    }

    pub fn set_problem(&self, problem: Option<String>) {
        if std::mem::replace(&mut self.record.lock().problem, problem.clone()) != problem {
            self.record_changed.notify();
        }
    }

    pub fn route(&self) -> Route {
        self.route.lock().clone()
    }

    pub fn set_route(&self, route: Route) {
        if std::mem::replace(&mut *self.route.lock(), route.clone()) == route {
            return;
        }
        match route {
            Route::There(leader) => {
                tracing::info!("following the leader at {}, in epoch {}", leader.url, leader.epoch)
            }
            Route::Nowhere(why) => tracing::warn!("no leader: {why}"),
            Route::Here(_) => {}
        }
        self.changed.notify();
    }

    /// Has no leader for a reason that is no cause for a warning.
    pub fn clear_route(&self, why: &str) {
        *self.route.lock() = Route::Nowhere(why.into());
        self.changed.notify();
    }

    /// The cluster's record, if it can be read in time.
    pub async fn read_cluster(&self) -> Option<Arc<ClusterRecord>> {
        let record =
            self.tasks.within(self.settings.lease_ttl, self.ports.coordinator.get(CLUSTER_KEY)).await;
        let (record, mut last) = (record?.ok()??, self.last_read.lock());
        if last.as_ref().is_none_or(|(text, _)| *text != record.value) {
            *last = Some((record.value.clone(), Arc::new(decode_record(&record).ok()?)));
        }
        last.as_ref().map(|(_, cluster)| cluster.clone())
    }

    /// For a host that does not lead. A token that it does not know may be new, so the store is read,
    /// once for all who ask at the same time.
    pub async fn find_token(&self, hash: &Digest) -> Result<Option<Token>, ControlError> {
        let asked = self.tasks.moment();
        let find = async {
            let mut known = self.tokens.lock().await;
            let is_fresh = |(at, cluster): &(Moment, Arc<ClusterRecord>)| {
                *at > asked || (asked.since(*at) < TOKEN_TRUST && cluster.tokens.contains_key(hash))
            };
            if !known.as_ref().is_some_and(is_fresh) {
                *known = Some((self.tasks.moment(), self.read_cluster().await?));
            }
            known.as_ref().map(|(_, cluster)| cluster.tokens.get(hash).cloned())
        };
        let unknown =
            || ControlError::Unavailable("this host cannot read the store to check the token".into());
        self.tasks.within(self.settings.lease_ttl, find).await.flatten().ok_or_else(unknown)
    }

    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    pub async fn stopping(&self) {
        let _ = self.stop.subscribe().wait_for(|stop| *stop).await;
    }

    /// Keeps this host listed, with its policies, its node, its locations and any problem that it has.
    pub async fn register(self: Arc<Self>) {
        let (coordinator, ttl) = (&self.ports.coordinator, self.settings.lease_ttl);
        let mut changes =
            futures::stream::select(self.policies.changes(), self.record_changed.listen()).boxed();
        let mut has_failed = false;
        loop {
            let error = self
                .tasks
                .within(ttl, coordinator.register(&self.record(), 2 * ttl))
                .await
                .and_then(Result::err);
            let had_failed = std::mem::replace(&mut has_failed, error.is_some());
            *self.write_error.lock() = error
                .filter(|_| had_failed)
                .map(|error| format!("it cannot write to its coordinator: {error}"));
            self.tasks.within(Duration::max(ttl / 2, Duration::from_millis(100)), tick(&mut changes)).await;
        }
    }
}
