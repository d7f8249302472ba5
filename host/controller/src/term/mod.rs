//! A term: one host's time as leader. It holds the groups' tasks and all that they share, and
//! everything in it stops when the lease ends.

mod backup;
mod commands;
mod hosts;
mod listings;
mod policies;
mod reports;
mod swarm;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use backup::Restore;
use listings::Listings;
use parking_lot::Mutex;
use reeve_model::control::ControlError;
use reeve_model::event::EventKind;
use reeve_model::ids::{GroupName, MachineId, PolicyName};
use reeve_model::placeholders::{self, Values};
use reeve_model::ports::Ports;
use reeve_model::ports::backend::{Backend, BackendError};
use reeve_model::ports::coordinator::{Leader, StoreError, Version};
use reeve_model::spec::{BackendKind, GroupSpec};
use reeve_model::time::format_duration;
use serde_json::Value;
use swarm::SwarmFeed;
use tokio::sync::{mpsc, oneshot};

use crate::actor::{Actor, Input, Mailbox};
use crate::events::{EventLog, draft};
use crate::host::Host;
use crate::plan::{Published, Surroundings};
use crate::store::{CLUSTER_KEY, ClusterRecord, GROUPS_PREFIX, Locations, Store, decode_record, encode};
use crate::tasks::{Task, Tasks};

/// How many events that belong to no living group are stored.
const CLUSTER_EVENTS: usize = 64;

type Restoring = (Restore, oneshot::Sender<Result<(), StoreError>>);

pub struct Term {
    pub host: Arc<Host>,
    pub ports: Ports,
    pub tasks: Tasks,
    pub store: Store,
    pub leader: Leader,
    pub events: EventLog,
    pub listings: Listings,
    pub swarm: SwarmFeed,
    cluster: tokio::sync::Mutex<(ClusterRecord, Option<Version>)>,
    /// A copy of `cluster.policies`, so that a status never waits for a write.
    named_policies: Mutex<BTreeSet<PolicyName>>,
    /// Likewise of `cluster.locations`.
    locations: Mutex<Locations>,
    /// All of a group's surroundings but the Swarm.
    world: Mutex<Surroundings>,
    /// `None` once the term has ended.
    running: Mutex<Option<Running>>,
    restores: (mpsc::UnboundedSender<Restoring>, tokio::sync::Mutex<mpsc::UnboundedReceiver<Restoring>>),
}

#[derive(Default)]
struct Running {
    groups: BTreeMap<GroupName, RunningGroup>,
    tasks: Vec<Task>,
}

struct RunningGroup {
    mailbox: Mailbox,
    /// Its status, or why it has none. `None` until its first pass.
    report: Option<Result<Arc<Published>, String>>,
    _task: Task,
}

/// A placeholder's value could not be fetched.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfilled(pub String);

impl Term {
    pub async fn begin(host: Arc<Host>, store: Store, leader: Leader) -> Result<Arc<Self>, StoreError> {
        let (stored, groups) = futures::try_join!(store.get(CLUSTER_KEY), store.list(GROUPS_PREFIX))?;
        let fresh = || ClusterRecord {
            store: format!("{:016x}", host.ports.runtime.random()).into(),
            ..Default::default()
        };
        let cluster = stored.as_ref().map(decode_record).transpose()?.unwrap_or_else(fresh);
        let events = EventLog::new(leader.epoch);
        events.recall(cluster.events.iter().cloned().collect());
        let world = Surroundings {
            cluster: host.settings.cluster.clone(),
            store: cluster.store.clone(),
            exe: host.settings.exe.clone(),
            without: host.settings.without,
            working_dir: host.settings.working_dir.as_path().into(),
            host: host.identity(),
            policies: Arc::default(),
            hold: None,
            hosts: Arc::default(),
            released: Arc::default(),
            swarm: None,
            offered_tasks: BTreeSet::new(),
        };
        let (restore, restores) = mpsc::unbounded_channel();
        let term = Arc::new(Self {
            ports: host.ports.clone(),
            tasks: host.tasks.clone(),
            listings: Listings::default(),
            swarm: SwarmFeed::default(),
            cluster: tokio::sync::Mutex::new((cluster, stored.map(|record| record.version))),
            named_policies: Mutex::default(),
            locations: Mutex::default(),
            world: Mutex::new(world),
            running: Mutex::new(Some(Running::default())),
            restores: (restore, tokio::sync::Mutex::new(restores)),
            host,
            store,
            leader,
            events,
        });
        let message =
            format!("{} at {} leads, in epoch {}", term.leader.host, term.leader.url, term.leader.epoch);
        term.announce(EventKind::Leader, None, message).await?;
        // Listening first, so that no change of the policies falls in between.
        let changes = term.ports.policies.changes();
        term.take_policies().await?;
        term.read_hosts().await;

        // Nothing from here on waits, so a term either runs whole or has started nothing.
        for record in groups {
            term.mailbox(&record.key[GROUPS_PREFIX.len()..].into(), Some(None));
        }
        term.spawn(term.clone().follow_policies(changes));
        term.spawn(term.clone().follow_hosts());
        Ok(term)
    }

    pub fn end(&self) {
        let running = self.running.lock().take();
        drop(running);
        self.events.close();
    }

    /// Runs a task until the term ends.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(task);
        self.running.lock().iter_mut().zip([task]).for_each(|(running, task)| running.tasks.push(task));
    }

    /// A group's mailbox. If it has no task, `start` gives it one, with the spec to found it from.
    fn mailbox(self: &Arc<Self>, name: &GroupName, start: Option<Option<GroupSpec>>) -> Option<Mailbox> {
        let mut running = self.running.lock();
        let groups = &mut running.as_mut()?.groups;
        if let Some(founding) = start.filter(|_| !groups.contains_key(name)) {
            let (mailbox, inbox) = mpsc::unbounded_channel();
            let actor =
                Actor { term: self.clone(), name: name.clone(), mailbox: mailbox.clone(), inbox, founding };
            groups.insert(
                name.clone(),
                RunningGroup { mailbox, report: None, _task: self.tasks.spawn(actor.run()) },
            );
        }
        groups.get(name).map(|group| group.mailbox.clone())
    }

    pub fn report_group(&self, name: &GroupName, report: Result<Published, String>) {
        if let Some(group) = self.running.lock().as_mut().and_then(|running| running.groups.get_mut(name)) {
            if let Err(problem) = &report
                && !matches!(&group.report, Some(Err(before)) if before == problem)
            {
                tracing::error!("{problem}");
            }
            group.report = Some(report.map(Arc::new));
        }
        self.host.changed.ring();
    }

    pub fn forget_group(&self, name: &GroupName) {
        self.listings.unsubscribe(name);
        self.swarm.unsubscribe(name);
        let group = self.running.lock().as_mut().and_then(|running| running.groups.remove(name));
        drop(group);
        self.host.changed.ring();
    }

    pub fn surroundings(&self, group: &GroupName) -> Surroundings {
        let (swarm, offered_tasks) = self.swarm.offer(group);
        Surroundings { host: self.host.identity(), swarm, offered_tasks, ..self.world.lock().clone() }
    }

    /// Has every group pass again, because their surroundings have changed.
    fn wake_groups(&self) {
        for group in self.running.lock().iter().flat_map(|running| running.groups.values()) {
            let _ = group.mailbox.send(Input::Wake);
        }
        self.host.changed.ring();
    }

    pub fn backend(&self, kind: BackendKind) -> Result<Arc<dyn Backend>, BackendError> {
        let message = || {
            format!(
                "this build of Reeve has no {kind} backend: use a release package, or build with `--features {kind}`"
            )
        };
        self.ports.backends.get(&kind).cloned().ok_or_else(|| BackendError::Refused(message()))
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

    /// Adds the secrets and the Swarm's invitation that `text` asks for, at the last moment.
    pub async fn fill_in(&self, mut values: Values, text: &Value) -> Result<Values, Unfilled> {
        let names: BTreeSet<&str> = placeholders::names_in_json(text).into_iter().collect();
        for name in &names {
            if let Some(secret) = placeholders::secret_name(name) {
                values.set(name, self.ports.secrets.read(secret).await.map_err(Unfilled)?);
            }
        }
        if names.contains("swarm_token") || names.contains("swarm_manager") {
            let invitation = self.ports.swarm.invitation().await;
            let invitation = invitation
                .map_err(|error| Unfilled(format!("cannot get the Swarm's join token: {error}")))?;
            values.set("swarm_token", invitation.token);
            values.set("swarm_manager", invitation.manager);
        }
        Ok(values)
    }

    /// Changes the cluster's record. `change` may give an event to store with it.
    async fn edit_cluster(
        &self,
        change: impl FnOnce(&mut ClusterRecord) -> Vec<reeve_model::event::Event>,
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
        self.world.lock().released = Arc::new(stored.0.released.clone());
        self.named_policies.lock().clone_from(&stored.0.policies);
        self.locations.lock().clone_from(&stored.0.locations);
        batch.publish();
        Ok(())
    }

    /// Copies what a group has let go to the cluster's record, which outlasts the group.
    pub async fn record_released(&self, machines: &BTreeSet<MachineId>) -> Result<(), StoreError> {
        let record = self.edit_cluster(|cluster| {
            cluster.released.extend(machines.iter().cloned());
            Vec::new()
        });
        record.await
    }

    pub async fn announce(
        &self,
        kind: EventKind,
        group: Option<GroupName>,
        message: String,
    ) -> Result<(), StoreError> {
        let event = reeve_model::event::Event { group, ..draft(kind, self.tasks.now().wall, message) };
        self.edit_cluster(|_| vec![event]).await
    }

    /// Waits until a restore is asked for.
    pub async fn restoring(&self) -> Restoring {
        self.restores.1.lock().await.recv().await.expect("the term holds a sender")
    }
}

fn control_error(error: StoreError) -> ControlError {
    match error {
        StoreError::Fenced => ControlError::NotLeader,
        StoreError::Damaged(message) => ControlError::Refused(message),
        other => ControlError::Unavailable(other.to_string()),
    }
}
