//! The groups of a term: how to reach each one's actor, and what each last reported. No reader makes
//! a group wait.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use reeve_model::control::{Accepted, ControlError, Sender};
use reeve_model::ids::{GroupName, PolicyName};
use reeve_model::status::{MachineStatus, Phase};
use reeve_model::time::{Moment, format_duration};
use tokio::sync::{mpsc, oneshot};

use crate::host::Host;
use crate::plan::{GroupReport, GroupRequest, Observation, Unsettled};
use crate::state::{Group, Locations};
use crate::store::ClusterRecord;
use crate::tasks::{Task, tick};

/// A group whose pass or commit takes longer than this is not being managed.
const STALL: Duration = Duration::from_secs(5);
/// A pass that takes this long has hung: no policy's timeout explains it.
const HUNG: Duration = Duration::from_secs(300);

pub type Mailbox = mpsc::UnboundedSender<Input>;
pub type Inbox = mpsc::UnboundedReceiver<Input>;
pub type Reply<T> = oneshot::Sender<Result<T, ControlError>>;
type Reader = Box<dyn FnOnce(Result<&Group, ControlError>) + Send>;

pub enum Input {
    Observation(Observation),
    Request(Sender, Box<GroupRequest>, Reply<Accepted>),
    /// Is shown the group as it is stored, or told why not.
    Look(Reader),
    /// The policies, the hosts or the Swarm have changed.
    Wake,
}

/// A group's report, or why it is not managed.
#[derive(Clone)]
pub struct Report {
    /// `None` if it has never had a pass.
    pub last: Option<Arc<GroupReport>>,
    pub problem: Option<ControlError>,
}

impl Report {
    fn unsettled(self) -> Option<Unsettled> {
        match (self.problem, self.last.map(|last| (last.status.phase, last.is_taken_back))) {
            (Some(_), _) | (_, Some((Phase::Blocked, _))) => Some(Unsettled::Blocked),
            (_, Some((Phase::Steady, is_taken_back))) => is_taken_back.then_some(Unsettled::Undone),
            (_, Some((Phase::Paused, _))) => Some(Unsettled::Paused),
            _ => Some(Unsettled::Busy),
        }
    }

    pub fn current(self) -> Result<Arc<GroupReport>, ControlError> {
        match self.problem {
            Some(problem) => Err(problem),
            None => self
                .last
                .ok_or_else(|| ControlError::Unavailable("the leader is still reading the group".into())),
        }
    }
}

/// What a group's actor is doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Waiting,
    Planning,
    Storing,
}

pub struct Groups {
    host: Arc<Host>,
    /// `None` once the term has ended.
    running: Mutex<Option<BTreeMap<GroupName, RunningGroup>>>,
    /// The cluster's record may name locations or secrets that no group needs.
    has_leftovers: AtomicBool,
}

struct RunningGroup {
    mailbox: Mailbox,
    report: Report,
    /// Repeats what its report says, so that a walk over many groups need not open each.
    has_policy_errors: bool,
    /// When its problem began.
    failing_since: Moment,
    activity: Activity,
    /// When it last stopped waiting, or published a report.
    busy_since: Moment,
    _task: Task,
}

impl RunningGroup {
    fn report(&self, now: Moment) -> Report {
        let busy = now.since(self.busy_since);
        let stall = |what| ControlError::Stalled(format!("{what} for over {}", format_duration(STALL)));
        let stall = match self.activity {
            Activity::Planning if busy >= STALL => Some(stall("a pass has been running")),
            Activity::Storing if busy >= STALL => Some(stall("the store has kept a pass waiting")),
            _ => None,
        };
        Report { last: self.report.last.clone(), problem: self.report.problem.clone().or(stall) }
    }
}

impl Groups {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, running: Mutex::new(Some(BTreeMap::new())), has_leftovers: true.into() }
    }

    /// Gives a group an actor, unless it has one.
    pub fn start(&self, name: &GroupName, spawn: impl FnOnce(Mailbox, Inbox) -> Task) {
        if let Some(running) = self.running.lock().as_mut().filter(|running| !running.contains_key(name)) {
            let (mailbox, inbox) = mpsc::unbounded_channel();
            let now = self.host.tasks.moment();
            let group = RunningGroup {
                _task: spawn(mailbox.clone(), inbox),
                mailbox,
                report: Report { last: None, problem: None },
                has_policy_errors: false,
                failing_since: now,
                activity: Activity::Storing,
                busy_since: now,
            };
            running.insert(name.clone(), group);
        }
    }

    pub fn stop(&self, name: &GroupName) {
        let group = self.running.lock().as_mut().and_then(|running| running.remove(name));
        drop(group);
        self.has_leftovers.store(true, Relaxed);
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

    pub fn tell(&self, name: &GroupName, input: Input) {
        if let Some(group) = self.running.lock().as_ref().and_then(|running| running.get(name)) {
            let _ = group.mailbox.send(input);
        }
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
        self.look(name, Group::clone).await
    }

    /// As [`Self::copy`], where a group that has gone, or is yet to come, is no error.
    pub async fn copy_if_any(&self, name: &GroupName) -> Result<Option<Group>, ControlError> {
        match self.copy(name).await {
            Err(ControlError::NotFound(_)) => Ok(None),
            copy => copy.map(Some),
        }
    }

    pub async fn look<T: Send + 'static>(
        &self,
        name: &GroupName,
        read: impl FnOnce(&Group) -> T + Send + 'static,
    ) -> Result<T, ControlError> {
        self.check_stores(name)?;
        match self.ask(name, |reply| Input::Look(Box::new(|group| drop(reply.send(group.map(read)))))).await {
            // The actor of a group that is gone ends without answering.
            Err(ControlError::Unavailable(_)) if !self.contains(name) => Err(self.not_found(name)),
            answer => answer,
        }
    }

    /// Which of this group and all that it comes after hold up later ones. A command's answer follows
    /// its report, so this reflects every command that has been answered.
    pub fn unsettled(&self, name: &GroupName) -> Vec<(GroupName, Unsettled)> {
        let (running, now) = (self.running.lock(), self.host.tasks.moment());
        let (mut found, mut seen, mut left) = (Vec::new(), BTreeSet::new(), vec![name.clone()]);
        while let Some(name) = left.pop() {
            let report = running.as_ref().and_then(|it| it.get(&name)).map(|group| group.report(now));
            let earlier = report.iter().flat_map(|it| &it.last).flat_map(|last| &last.status.after);
            left.extend(earlier.filter(|it| seen.insert((*it).clone())).cloned());
            found.extend(report.map_or(Some(Unsettled::Absent), Report::unsettled).map(|why| (name, why)));
        }
        found
    }

    fn edit(&self, name: &GroupName, change: impl FnOnce(&mut RunningGroup, Moment)) {
        if let Some(group) = self.running.lock().as_mut().and_then(|running| running.get_mut(name)) {
            change(group, self.host.tasks.moment());
        }
    }

    pub fn set_activity(&self, name: &GroupName, activity: Activity) {
        self.edit(name, |group, now| {
            if std::mem::replace(&mut group.activity, activity) == Activity::Waiting {
                group.busy_since = now;
            }
        });
    }

    pub fn publish(&self, name: &GroupName, report: GroupReport) {
        self.edit(name, |group, now| {
            group.has_policy_errors = !report.policy_errors.is_empty();
            (group.report, group.busy_since) = (Report { last: Some(Arc::new(report)), problem: None }, now);
        });
        self.host.changed.notify();
    }

    pub fn publish_problem(&self, name: &GroupName, problem: ControlError) {
        self.edit(name, |group, now| {
            match group.report.problem.replace(problem.clone()) {
                None => group.failing_since = now,
                Some(before) if before == problem => return,
                Some(_) => {}
            }
            tracing::error!("group {name} is not managed: {problem}");
        });
        self.host.changed.notify();
    }

    /// Refuses a command at once if the group's changes cannot be stored. One that only has to wait for
    /// a slow pass does, since it may be the way out of that.
    pub fn check_stores(&self, name: &GroupName) -> Result<(), ControlError> {
        let (running, now) = (self.running.lock(), self.host.tasks.moment());
        let Some(group) = running.as_ref().and_then(|running| running.get(name)) else { return Ok(()) };
        let is_planning = group.report.problem.is_none() && group.activity == Activity::Planning;
        match group.report(now).problem {
            Some(problem @ ControlError::Stalled(_)) if !is_planning => Err(refusal(name, problem)),
            _ => Ok(()),
        }
    }

    /// What has kept a group from being stored for longer than `span`, or has hung its pass.
    pub fn stalled_for(&self, span: Duration) -> Option<String> {
        let now = self.host.tasks.moment();
        self.running.lock().iter().flatten().find_map(|(_, group)| match &group.report.problem {
            Some(ControlError::Stalled(cause)) if now.since(group.failing_since) > span => {
                Some(cause.clone())
            }
            None if group.activity != Activity::Waiting && now.since(group.busy_since) > HUNG => {
                Some("a pass has hung".into())
            }
            _ => None,
        })
    }

    /// Every group's report, once each has one or has stalled. A status that left one out would be a lie.
    pub async fn reports(&self) -> Result<BTreeMap<GroupName, Report>, ControlError> {
        self.reports_of(None).await
    }

    /// As [`Self::reports`], for one group if it is named.
    pub async fn reports_of(
        &self,
        only: Option<&GroupName>,
    ) -> Result<BTreeMap<GroupName, Report>, ControlError> {
        let (tasks, mut changes) = (&self.host.tasks, self.host.changed.listen());
        let bound = only.map_or(Bound::Unbounded, Bound::Included);
        loop {
            let reports: BTreeMap<_, _> = {
                let (running, now) = (self.running.lock(), tasks.moment());
                let chosen =
                    running.as_ref().ok_or(ControlError::NotLeader)?.range::<GroupName, _>((bound, bound));
                chosen.map(|(name, group)| (name.clone(), group.report(now))).collect()
            };
            if reports.values().all(|report| report.last.is_some() || report.problem.is_some()) {
                return Ok(reports);
            }
            tasks.within(STALL / 5, tick(&mut changes)).await;
        }
    }

    /// Waits until [`Self::reports`] would not.
    pub async fn await_reports(&self) -> Result<(), ControlError> {
        let has_report = |group: &RunningGroup| group.report.last.is_some();
        let all_have = self.running.lock().as_ref().is_some_and(|running| running.values().all(has_report));
        if all_have { Ok(()) } else { self.reports().await.map(drop) }
    }

    /// Why each policy that is failing fails, in the first group in which it does.
    pub fn policy_failures(&self) -> BTreeMap<PolicyName, String> {
        let (running, mut failures) = (self.running.lock(), BTreeMap::new());
        for (name, group) in running.iter().flatten().filter(|(_, group)| group.has_policy_errors) {
            for (policy, error) in group.report.last.iter().flat_map(|last| &last.policy_errors) {
                failures.entry(policy.clone()).or_insert_with(|| format!("in group {name}: {error}"));
            }
        }
        failures
    }

    /// The report of a group that is managed.
    pub async fn report(&self, name: &GroupName) -> Result<Arc<GroupReport>, ControlError> {
        let report = self.reports_of(Some(name)).await?.remove(name).ok_or_else(|| self.not_found(name))?;
        report.current().map_err(|problem| refusal(name, problem))
    }

    /// A machine by Reeve's id for it or the backend's, in full.
    pub async fn find_machine(&self, id: &str) -> Result<(Arc<GroupReport>, MachineStatus), ControlError> {
        match &self.machines_named(id).await?[..] {
            [] => {
                Err(ControlError::NotFound(format!("there is no machine {id}: `reeve status` lists the ids")))
            }
            [only] => Ok(only.clone()),
            [(_, first), (_, second), ..] => Err(ControlError::Refused(format!(
                "{id} is the backend's id of both {} and {}: name one of those",
                first.id, second.id
            ))),
        }
    }

    /// Each group's machine that has this id, Reeve's or its backend's.
    pub async fn machines_named(
        &self,
        id: &str,
    ) -> Result<Vec<(Arc<GroupReport>, MachineStatus)>, ControlError> {
        let is_named = |it: &&MachineStatus| {
            it.id.as_str() == id || it.backend_id.as_ref().is_some_and(|it| it.as_str() == id)
        };
        let find =
            |report: Arc<GroupReport>| Some((report.clone(), report.machines.iter().find(is_named)?.clone()));
        Ok(self.reports().await?.into_values().filter_map(|report| report.last).filter_map(find).collect())
    }

    /// Writes into the cluster's record where the groups live, and which secrets they use. While one
    /// has not said, what the record has stands too.
    pub fn summarise(&self, cluster: &mut ClusterRecord) {
        let (running, mut locations, mut secrets) =
            (self.running.lock(), Locations::default(), BTreeSet::new());
        let reports = running.iter().flat_map(BTreeMap::values).map(|group| group.report.last.as_ref());
        self.has_leftovers.store(false, Relaxed);
        for report in reports.chain(running.is_none().then_some(None)) {
            self.has_leftovers.fetch_or(report.is_none(), Relaxed);
            locations.merge(report.map_or(&cluster.locations, |report| &report.locations));
            secrets.extend(report.map_or(&cluster.secrets, |report| &report.secrets).iter().cloned());
        }
        (cluster.locations, cluster.secrets) = (locations, secrets);
    }

    pub fn has_leftovers(&self) -> bool {
        self.has_leftovers.load(Relaxed)
    }

    pub fn not_found(&self, name: &GroupName) -> ControlError {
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

/// The answer to a request for a group that has this problem.
pub fn refusal(name: &GroupName, problem: ControlError) -> ControlError {
    match problem {
        ControlError::Stalled(cause) => {
            ControlError::Stalled(format!("group {name} is not managed, and takes no command: {cause}"))
        }
        other => ControlError::Refused(format!("group {name} is not managed: {other}")),
    }
}
