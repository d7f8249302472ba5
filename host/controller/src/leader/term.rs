//! A term: one host's time as leader. It holds what the groups share, and everything in it stops
//! when the lease ends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reeve_model::control::{ControlError, Sender};
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::{GroupName, PolicyName};
use reeve_model::placeholders::{self, Values};
use reeve_model::ports::Ports;
use reeve_model::ports::backend::BackendError;
use reeve_model::ports::coordinator::{Leader, StoreError, Version};
use reeve_model::time::format_duration;
use reeve_model::token::Tokens;
use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, mpsc, oneshot};

use super::groups::Groups;
use crate::events::{EventLog, draft};
use crate::host::Host;
use crate::plan::ClusterView;
use crate::state::Locations;
use crate::store::{CLUSTER_KEY, ClusterRecord, Restore, Store, encode};
use crate::tasks::{Task, Tasks};

/// How many events that belong to no living group are stored.
const CLUSTER_EVENTS: usize = 64;
/// How long a backend gets to look something up for a command.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);

type RestoreRequest = (Restore, oneshot::Sender<Result<(), StoreError>>);

pub struct Term {
    pub host: Arc<Host>,
    pub ports: Ports,
    pub tasks: Tasks,
    pub store: Store,
    pub leader: Leader,
    pub events: EventLog,
    pub groups: Groups,
    /// All of the view but this host and the Swarm.
    pub view: Mutex<ClusterView>,
    /// A copy of the cluster record's `policies` and `pending_policies`, so that a status never waits for a write.
    pub named_policies: Mutex<BTreeSet<PolicyName>>,
    /// Likewise of its `locations`.
    pub locations: Mutex<Locations>,
    /// Likewise of its `secrets`.
    pub secrets: Mutex<BTreeSet<String>>,
    /// Likewise of its `tokens`.
    pub tokens: Mutex<Tokens>,
    cluster: AsyncMutex<(ClusterRecord, Option<Version>)>,
    /// `None` once the term has ended.
    background: Mutex<Option<Vec<Task>>>,
    restores: (mpsc::UnboundedSender<RestoreRequest>, AsyncMutex<mpsc::UnboundedReceiver<RestoreRequest>>),
}

impl Term {
    /// `stored` is the cluster's record, unless the store is empty.
    pub fn new(
        host: Arc<Host>,
        store: Store,
        leader: Leader,
        stored: Option<(ClusterRecord, Version)>,
    ) -> Self {
        let (cluster, version) = stored.unzip();
        let cluster = cluster.unwrap_or_else(|| ClusterRecord {
            store: format!("{:016x}", host.ports.runtime.random()).into(),
            ..Default::default()
        });
        let events = EventLog::new(leader.epoch);
        events.recall(cluster.events.iter().cloned().collect());
        let view = ClusterView {
            settings: host.settings.clone(),
            store: cluster.store.clone(),
            stopwatch: Some(host.tasks.clone()),
            ..Default::default()
        };
        let (restore, restores) = mpsc::unbounded_channel();
        Self {
            ports: host.ports.clone(),
            tasks: host.tasks.clone(),
            groups: Groups::new(host.clone()),
            view: Mutex::new(view),
            named_policies: Mutex::default(),
            locations: Mutex::default(),
            secrets: Mutex::default(),
            tokens: Mutex::default(),
            cluster: AsyncMutex::new((cluster, version)),
            background: Mutex::new(Some(Vec::new())),
            restores: (restore, AsyncMutex::new(restores)),
            host,
            store,
            leader,
            events,
        }
    }

    pub fn end(&self) {
        self.groups.stop_all();
        let tasks = self.background.lock().take();
        drop(tasks);
        self.events.close();
    }

    pub fn new_id(&self) -> String {
        format!("{:016x}", self.ports.runtime.random())
    }

    /// Runs a task until the term ends.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(task);
        if let Some(tasks) = self.background.lock().as_mut() {
            tasks.push(task);
        }
    }

    /// Makes a call to the world outside, if this host still leads by its own clock.
    pub async fn act<T>(&self, limit: Duration, call: impl Future<Output = T>) -> Result<T, String> {
        if !self.store.authority.holds() {
            return Err(StoreError::Fenced.to_string());
        }
        self.tasks
            .within(limit, call)
            .await
            .ok_or_else(|| format!("no answer within {}", format_duration(limit)))
    }

    /// Calls a backend for a command, whose sender is waiting.
    pub async fn look_up<T>(
        &self,
        call: impl Future<Output = Result<T, BackendError>>,
    ) -> Result<T, BackendError> {
        self.act(LOOKUP_TIMEOUT, call).await.map_err(BackendError::Unknown)?
    }

    /// Adds the secrets and the Swarm's invitation that `text` asks for, at the last moment.
    pub async fn fill_in(&self, mut values: Values, text: &Value) -> Result<Values, String> {
        let names: BTreeSet<&str> = placeholders::names_in_json(text).into_iter().collect();
        for name in &names {
            if let Some(secret) = placeholders::secret_name(name) {
                values.set(name, self.ports.secrets.read(secret).await?);
            }
        }
        if names.iter().any(|name| name.starts_with("swarm_")) {
            let invitation = self.ports.swarm.invitation().await;
            let invitation =
                invitation.map_err(|error| format!("cannot get the Swarm's join token: {error}"))?;
            values.set("swarm_token", invitation.token);
            values.set("swarm_manager", invitation.managers.first().map_or("", String::as_str));
            values.set("swarm_managers", invitation.managers.join(" "));
        }
        self.host.secrets.remember(&values);
        Ok(values)
    }

    pub async fn cluster(&self) -> ClusterRecord {
        self.cluster.lock().await.0.clone()
    }

    pub async fn edit_cluster(&self, change: impl FnOnce(&mut ClusterRecord)) -> Result<(), StoreError> {
        let edit = self.edit_cluster_with_events(|cluster| {
            change(cluster);
            Vec::new()
        });
        edit.await
    }

    /// The events that `change` returns are stored in the same write.
    pub async fn edit_cluster_with_events(
        &self,
        change: impl FnOnce(&mut ClusterRecord) -> Vec<Event>,
    ) -> Result<(), StoreError> {
        let mut stored = self.cluster.lock().await;
        let mut record = stored.0.clone();
        let batch = self.events.number(change(&mut record));
        record.events.extend(batch.events.iter().cloned());
        record.events.drain(..record.events.len().saturating_sub(CLUSTER_EVENTS));
        if record != stored.0 {
            // Overwritten, because a caller that gave up on an earlier edit may have left it
            // landing late. The lease keeps out all other writers.
            let version = self.store.overwrite(CLUSTER_KEY, &encode(&record), stored.1.as_ref()).await?;
            *stored = (record, Some(version));
        }
        self.view.lock().released = Arc::new(stored.0.released.clone());
        *self.named_policies.lock() = &stored.0.policies | &stored.0.pending_policies;
        self.host.policies.set_stored(&stored.0.stored_policies);
        self.locations.lock().clone_from(&stored.0.locations);
        self.secrets.lock().clone_from(&stored.0.secrets);
        self.tokens.lock().clone_from(&stored.0.tokens);
        batch.publish();
        Ok(())
    }

    /// Carries out a command on the cluster's record, with its event, unless it was carried out before.
    /// A `change` that refuses must leave the record as it was.
    pub async fn edit_cluster_once<Refusal>(
        &self,
        Sender { request, by, .. }: Sender,
        kind: EventKind,
        message: &str,
        change: impl FnOnce(&mut ClusterRecord) -> Result<(), Refusal>,
    ) -> Result<Result<(), Refusal>, ControlError> {
        let mut result = Ok(());
        let edit = self.edit_cluster_with_events(|cluster| {
            if cluster.requests.contains(request.as_ref()) {
                return Vec::new();
            }
            result = change(cluster);
            if result.is_err() {
                return Vec::new();
            }
            cluster.requests.remember(request);
            vec![Event { by, ..draft(kind, self.tasks.now().wall, message.into()) }]
        });
        edit.await.map_err(control_error)?;
        Ok(result)
    }

    pub async fn announce(
        &self,
        kind: EventKind,
        group: Option<GroupName>,
        message: String,
    ) -> Result<(), StoreError> {
        let event = Event { group, ..draft(kind, self.tasks.now().wall, message) };
        self.edit_cluster_with_events(|_| vec![event]).await
    }

    /// Has this term ended, the backup written, and another term begun.
    pub async fn request_restore(&self, restore: Restore) -> Result<(), ControlError> {
        let (reply, written) = oneshot::channel();
        let _ = self.restores.0.send((restore, reply));
        written.await.map_err(|_| ControlError::NotLeader)?.map_err(control_error)
    }

    pub async fn next_restore(&self) -> RestoreRequest {
        self.restores.1.lock().await.recv().await.expect("the term holds a sender")
    }
}

pub fn control_error(error: StoreError) -> ControlError {
    match error {
        StoreError::Fenced => ControlError::NotLeader,
        StoreError::Damaged(message) => ControlError::Refused(message),
        StoreError::Unavailable(cause) => ControlError::Stalled(cause),
        StoreError::Conflict(_) => ControlError::Unavailable(error.to_string()),
    }
}
