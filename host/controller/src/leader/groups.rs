//! The groups of a term: how to reach each one's actor, and what each last reported. No reader makes
//! a group wait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reeve_model::control::{Accepted, ControlError};
use reeve_model::ids::GroupName;
use reeve_model::status::MachineStatus;
use tokio::sync::{mpsc, oneshot};

use crate::host::Host;
use crate::plan::{GroupReport, GroupRequest, Observation};
use crate::state::{Group, Locations};
use crate::tasks::{Task, tick};

/// How long a reader waits for a new leader's groups to have their first pass.
const LOAD_PATIENCE: Duration = Duration::from_secs(10);

pub type Mailbox = mpsc::UnboundedSender<Input>;
pub type Inbox = mpsc::UnboundedReceiver<Input>;
pub type Reply<T> = oneshot::Sender<Result<T, ControlError>>;

pub enum Input {
    Observation(Observation),
    /// With the id that makes it safe to repeat.
    Request(Option<String>, Box<GroupRequest>, Reply<Accepted>),
    /// Asks for a copy of the group as it is stored.
    Copy(Reply<Group>),
    /// The policies, the hosts or the Swarm have changed.
    Wake,
}

/// A group's report, or why it has none.
type Report = Result<Arc<GroupReport>, String>;

pub struct Groups {
    host: Arc<Host>,
    /// `None` once the term has ended.
    running: Mutex<Option<BTreeMap<GroupName, RunningGroup>>>,
}

struct RunningGroup {
    mailbox: Mailbox,
    /// `None` until its first pass.
    report: Option<Report>,
    _task: Task,
}

impl Groups {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, running: Mutex::new(Some(BTreeMap::new())) }
    }

    /// Gives a group an actor, unless it has one.
    pub fn start(&self, name: &GroupName, spawn: impl FnOnce(Mailbox, Inbox) -> Task) {
        if let Some(running) = self.running.lock().as_mut().filter(|running| !running.contains_key(name)) {
            let (mailbox, inbox) = mpsc::unbounded_channel();
            running.insert(
                name.clone(),
                RunningGroup { _task: spawn(mailbox.clone(), inbox), mailbox, report: None },
            );
        }
    }

    pub fn stop(&self, name: &GroupName) {
        let group = self.running.lock().as_mut().and_then(|running| running.remove(name));
        drop(group);
        self.host.changed.notify();
    }

    pub fn stop_all(&self) {
        let running = self.running.lock().take();
        drop(running);
    }

    pub fn contains(&self, name: &GroupName) -> bool {
        self.running.lock().iter().any(|running| running.contains_key(name))
    }

    /// Has every group pass again, because the cluster has changed.
    pub fn wake_all(&self) {
        for group in self.running.lock().iter().flat_map(BTreeMap::values) {
            let _ = group.mailbox.send(Input::Wake);
        }
        self.host.changed.notify();
    }

    /// Sends a group's actor something that it answers.
    pub async fn ask<T>(
        &self,
        name: &GroupName,
        input: impl FnOnce(Reply<T>) -> Input,
    ) -> Result<T, ControlError> {
        let (reply, answer) = oneshot::channel();
        let mailbox =
            self.running.lock().as_ref().and_then(|running| Some(running.get(name)?.mailbox.clone()));
        let _ = mailbox.ok_or_else(|| self.not_found(name))?.send(input(reply));
        answer.await.map_err(|_| match self.running.lock().is_some() {
            true => ControlError::Unavailable("the group was being reloaded or removed: try again".into()),
            false => ControlError::NotLeader,
        })?
    }

    pub async fn copy(&self, name: &GroupName) -> Result<Group, ControlError> {
        self.ask(name, Input::Copy).await
    }

    pub fn publish(&self, name: &GroupName, report: Result<GroupReport, String>) {
        if let Some(group) = self.running.lock().as_mut().and_then(|running| running.get_mut(name)) {
            if let Err(problem) = &report
                && !matches!(&group.report, Some(Err(before)) if before == problem)
            {
                tracing::error!("{problem}");
            }
            group.report = Some(report.map(Arc::new));
        }
        self.host.changed.notify();
    }

    /// Every group's report, once each has one. A status that left one out would be a lie.
    pub async fn reports(&self) -> Result<BTreeMap<GroupName, Report>, ControlError> {
        let (tasks, mut changes) = (&self.host.tasks, self.host.changed.listen());
        let deadline = tasks.moment() + LOAD_PATIENCE;
        loop {
            let report =
                |(name, group): (&GroupName, &RunningGroup)| Some((name.clone(), group.report.clone()?));
            let reports =
                self.running.lock().as_ref().ok_or(ControlError::NotLeader)?.iter().map(report).collect();
            if let Some(reports) = reports {
                return Ok(reports);
            }
            let unavailable = || ControlError::Unavailable("the leader is still reading its groups".into());
            tasks.until(deadline, tick(&mut changes)).await.ok_or_else(unavailable)?;
        }
    }

    pub async fn report(&self, name: &GroupName) -> Result<Arc<GroupReport>, ControlError> {
        self.reports().await?.remove(name).ok_or_else(|| self.not_found(name))?.map_err(ControlError::Refused)
    }

    /// A machine by Reeve's id for it or the backend's, in full.
    pub async fn find_machine(&self, id: &str) -> Result<(Arc<GroupReport>, MachineStatus), ControlError> {
        let is_named = |it: &&MachineStatus| {
            it.id.as_str() == id || it.backend_id.as_ref().is_some_and(|it| it.as_str() == id)
        };
        let find =
            |report: Arc<GroupReport>| Some((report.clone(), report.machines.iter().find(is_named)?.clone()));
        let found = self.reports().await?.into_values().flatten().find_map(find);
        found.ok_or_else(|| {
            ControlError::NotFound(format!("there is no machine {id}: `reeve status` lists the ids"))
        })
    }

    /// Where the groups live. While one has not said, what was known `before` stands too.
    pub fn locations(&self, before: &Locations) -> Locations {
        let (running, mut locations) = (self.running.lock(), Locations::default());
        let reports =
            running.iter().flat_map(BTreeMap::values).map(|group| group.report.as_ref()?.as_ref().ok());
        for report in reports.chain(running.is_none().then_some(None)) {
            locations.merge(report.map_or(before, |report| &report.locations));
        }
        locations
    }

    fn not_found(&self, name: &GroupName) -> ControlError {
        let running = self.running.lock();
        let Some(running) = running.as_ref() else { return ControlError::NotLeader };
        let names: Vec<_> = running.keys().map(GroupName::as_str).take(20).collect();
        let hint = if names.is_empty() {
            "none has been applied".to_owned()
        } else {
            format!("there are: {}", names.join(", "))
        };
        ControlError::NotFound(format!("there is no group {name}; {hint}"))
    }
}
