//! Answering questions from what the groups last published. No reader makes a group wait.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use reeve_model::control::{ControlError, StatusQuery};
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::GroupName;
use reeve_model::status::{Explanation, GroupStatus, MachineState, MachineStatus, Status};
use reeve_model::time::format_duration;

use super::Term;
use crate::plan::Published;
use crate::tasks::tick;

/// How long a reader waits for a new leader's groups to have their first pass.
const LOAD_PATIENCE: Duration = Duration::from_secs(10);
/// How many events an explanation has.
const EXPLAINED_EVENTS: usize = 40;
/// How many of another store's machines a warning names.
const NAMED_STRANGERS: usize = 10;

type Reports = BTreeMap<GroupName, Result<Arc<Published>, String>>;

impl Term {
    /// Every group's report, once each has one. A status that left one out would be a lie.
    pub async fn loaded(&self) -> Result<Reports, ControlError> {
        let mut changes = self.host.changed.listen();
        let deadline = self.tasks.moment() + LOAD_PATIENCE;
        loop {
            let reports: Option<Reports> = {
                let running = self.running.lock();
                let groups = &running.as_ref().ok_or(ControlError::NotLeader)?.groups;
                groups.iter().map(|(name, group)| Some((name.clone(), group.report.clone()?))).collect()
            };
            if let Some(reports) = reports {
                return Ok(reports);
            }
            let unavailable = || ControlError::Unavailable("the leader is still reading its groups".into());
            self.tasks.until(deadline, tick(&mut changes)).await.ok_or_else(unavailable)?;
        }
    }

    pub async fn published(&self, name: &GroupName) -> Result<Arc<Published>, ControlError> {
        self.loaded().await?.remove(name).ok_or_else(|| self.no_group(name))?.map_err(ControlError::Refused)
    }

    pub(super) fn no_group(&self, name: &GroupName) -> ControlError {
        let running = self.running.lock();
        let Some(running) = running.as_ref() else { return ControlError::NotLeader };
        let names: Vec<_> = running.groups.keys().map(GroupName::as_str).take(20).collect();
        let hint = if names.is_empty() {
            "none has been applied".to_owned()
        } else {
            format!("there are: {}", names.join(", "))
        };
        ControlError::NotFound(format!("there is no group {name}; {hint}"))
    }

    /// A machine by Reeve's id for it or the backend's, in full.
    pub(super) async fn find_machine(
        &self,
        id: &str,
    ) -> Result<(Arc<Published>, MachineStatus), ControlError> {
        let named = |it: &&MachineStatus| {
            it.id.as_str() == id || it.backend_id.as_ref().is_some_and(|it| it.as_str() == id)
        };
        let find = |published: Arc<Published>| {
            Some((published.clone(), published.machines.iter().find(named)?.clone()))
        };
        let found = self.loaded().await?.into_values().flatten().find_map(find);
        found.ok_or_else(|| {
            ControlError::NotFound(format!("there is no machine {id}: `reeve status` lists the ids"))
        })
    }

    pub async fn status(&self, query: &StatusQuery) -> Result<Status, ControlError> {
        let reports = self.loaded().await?;
        let groups: Vec<&Published> = reports.values().flatten().map(Arc::as_ref).collect();
        let shown = match &query.group {
            Some(name) => vec![self.group_status(&*self.published(name).await?, query)],
            None => groups.iter().map(|published| self.group_status(published, query)).collect(),
        };
        let failure = |name: &_| {
            groups
                .iter()
                .find_map(|it| Some(format!("in group {}: {}", it.status.name, it.policy_errors.get(name)?)))
        };
        let policies = self.policy_statuses(failure);
        let mut warnings: Vec<_> =
            reports.values().filter_map(|report| report.as_ref().err().cloned()).collect();
        warnings.extend(self.describe_strangers(&groups));
        let world = self.world.lock();
        warnings.extend(world.hold.clone());
        warnings.extend(
            world
                .hosts
                .iter()
                .filter_map(|host| Some(format!("host {}: {}", host.url, host.problem.as_ref()?))),
        );
        let (cluster, hosts) = (world.cluster.clone(), Vec::clone(&world.hosts));
        Ok(Status { cluster, leader: self.leader.clone(), hosts, groups: shown, policies, warnings })
    }

    fn group_status(&self, published: &Published, query: &StatusQuery) -> GroupStatus {
        let now = self.tasks.now().wall;
        let with_age = |it: &MachineStatus| MachineStatus {
            age_seconds: now.since(it.launched_at).as_secs_f64(),
            ..it.clone()
        };
        let all = || published.machines.iter();
        let is_ready = |it: &&MachineStatus| matches!(it.state, MachineState::Ready | MachineState::Parked);
        let machines = match query.limit {
            _ if query.without_machines => Vec::new(),
            None => all().map(with_age).collect(),
            Some(limit) => all()
                .filter(|it| !is_ready(it))
                .chain(all().filter(is_ready))
                .take(limit)
                .map(with_age)
                .collect(),
        };
        let disruptions =
            published.disruptions.iter().take(query.limit.unwrap_or(usize::MAX)).cloned().collect();
        let mut status = GroupStatus { machines, disruptions, ..published.status.clone() };
        let read = status.signals.iter_mut().filter(|signal| signal.value.is_some());
        read.for_each(|signal| signal.age_seconds += self.tasks.moment().since(published.at).as_secs_f64());
        status
    }

    fn describe_strangers(&self, groups: &[&Published]) -> Vec<String> {
        let strangers = self.listings.strangers();
        if strangers.is_empty() {
            return Vec::new();
        }
        let adopted: BTreeSet<_> =
            groups.iter().flat_map(|it| it.machines.iter()).filter_map(|it| it.backend_id.as_ref()).collect();
        let world = self.world.lock();
        let mut by_origin: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for instance in &strangers {
            let (Some(marks), Some(id)) = (&instance.marks, &instance.backend_id) else { continue };
            if !adopted.contains(id) && !world.released.contains(&marks.machine) {
                by_origin.entry((&marks.group, marks.store == world.store)).or_default().push(id.as_str());
            }
        }
        let describe = |((group, ours), ids): ((&GroupName, bool), Vec<&str>)| {
            let more = if ids.len() > NAMED_STRANGERS {
                format!(" and {} more", ids.len() - NAMED_STRANGERS)
            } else {
                String::new()
            };
            let ids = ids[..ids.len().min(NAMED_STRANGERS)].join(", ");
            match ours {
                true => format!(
                    "machines of a group {group} that the store lacks are left alone until it is applied: {ids}{more}"
                ),
                false => format!(
                    "machines of another store's group {group} are left alone until they are adopted: {ids}{more}"
                ),
            }
        };
        by_origin.into_iter().map(describe).collect()
    }

    pub async fn explain(&self, subject: &str) -> Result<Explanation, ControlError> {
        if self.loaded().await?.contains_key(subject) {
            let published = self.published(&subject.into()).await?;
            let GroupStatus { name, phase, ready, target, revision, waiting_on, warnings, .. } =
                &published.status;
            let state = format!(
                "group {name} is {phase}: {ready} ready for a target of {target}, at revision {revision}"
            );
            let summary = [state]
                .into_iter()
                .chain(waiting_on.iter().map(|line| format!("it waits on: {line}")))
                .chain(warnings.clone());
            let events = self.explaining(|event| event.group.as_ref() == Some(name));
            return Ok(Explanation {
                group: name.clone(),
                machine: None,
                summary: summary.collect(),
                decisions: published.decisions.clone(),
                events,
            });
        }
        let found = self.find_machine(subject).await.ok();
        let id = found.as_ref().map_or(subject.into(), |(_, machine)| machine.id.clone());
        let events = self
            .explaining(|event| event.machine.as_ref() == Some(&id) || event.message.contains(id.as_str()));
        let Some((published, machine)) = found else {
            let group = events
                .iter()
                .find(|event| event.machine.as_ref() == Some(&id))
                .and_then(|event| event.group.clone());
            let group = group
                .ok_or_else(|| ControlError::NotFound(format!("no group or machine is called {subject}")))?;
            return Ok(Explanation {
                group,
                summary: vec![format!("{id} is gone")],
                machine: Some(id),
                decisions: Vec::new(),
                events,
            });
        };
        let events = [self.cause_of_launch(&published.status.name, &machine, &events), events].concat();
        let status = &published.status;
        let age =
            format_duration(Duration::from_secs(self.tasks.now().wall.since(machine.launched_at).as_secs()));
        let mut summary =
            vec![format!("{id} is {}, {age} old, at revision {}", machine.state, machine.revision)];
        summary.extend(
            (machine.revision != status.revision)
                .then(|| format!("its group is at revision {}", status.revision)),
        );
        let flags = [
            (machine.protected, "it is protected"),
            (machine.dirty, "it is dirty"),
            (machine.overdue, "it is overdue"),
        ];
        summary.extend(flags.into_iter().filter(|(set, _)| *set).map(|(_, line)| line.to_owned()));
        let about_others =
            |line: &str| line.starts_with(&format!("{}-", status.name)) && !line.contains(id.as_str());
        summary.extend(
            status.waiting_on.iter().chain(&status.warnings).filter(|line| !about_others(line)).cloned(),
        );
        let decisions = published
            .decisions
            .iter()
            .filter(|it| it.machine.as_ref().is_none_or(|about| *about == id))
            .cloned()
            .collect();
        Ok(Explanation { group: status.name.clone(), machine: Some(id), summary, decisions, events })
    }

    /// What left the group a machine short, with the policies' answers if they did. A successor's
    /// `own` events say why it was launched.
    fn cause_of_launch(&self, group: &GroupName, machine: &MachineStatus, own: &[Event]) -> Vec<Event> {
        if own.first().is_none_or(|first| first.kind != EventKind::Launched) {
            return Vec::new();
        }
        let mut before =
            self.events.select(|it| it.group.as_ref() == Some(group) && it.at <= machine.launched_at);
        let makes_room = |it: &&Event| {
            matches!(it.kind, EventKind::Applied | EventKind::Scaled | EventKind::Lost) || it.reason.is_some()
        };
        let Some(cause) = before.iter().rfind(makes_room).cloned() else { return Vec::new() };
        before.retain(|it| *it == cause || (it.kind == EventKind::Decision && it.at == cause.at));
        before
    }

    fn explaining(&self, keep: impl Fn(&Event) -> bool) -> Vec<Event> {
        let mut events = self.events.select(keep);
        events.split_off(events.len().saturating_sub(EXPLAINED_EVENTS))
    }
}
