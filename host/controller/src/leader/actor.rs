//! One task for each group. It alone changes the group: it gathers what has happened, has a pass
//! planned, commits the result, and only then starts the work. Groups never wait for one another.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::control::{Accepted, ControlError, GroupCommand, Sender};
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::GroupName;
use reeve_model::ports::coordinator::StoreError;
use reeve_model::ports::local::ProbeResult;
use reeve_model::spec::GroupSpec;
use reeve_model::time::Moment;

use super::context::LeaderContext;
use super::execute::Executor;
use super::groups::{Activity, Inbox, Input, Mailbox, Reply, refusal};
use super::hosts;
use super::source::Source;
use super::term::control_error;
use crate::events::draft;
use crate::plan::{self, GroupReport, GroupRequest, Observation, Pass, PassOutput, WorkResult};
use crate::state::{Group, Locations};
use crate::store::{GroupStore, Loaded};

/// How long a group that cannot be read or planned is left before it is loaded again.
const RELOAD_AFTER: Duration = Duration::from_secs(2);

/// Gives a group an actor, unless it has one. If the store lacks the group, it is made from `spec`.
pub fn start(leader: &LeaderContext, name: &GroupName, spec: Option<GroupSpec>) {
    leader.term.groups.start(name, |mailbox, inbox| {
        leader
            .term
            .tasks
            .spawn(Actor { leader: leader.clone(), name: name.clone(), mailbox, inbox, spec }.run())
    });
}

struct Actor {
    leader: LeaderContext,
    name: GroupName,
    mailbox: Mailbox,
    inbox: Inbox,
    spec: Option<GroupSpec>,
}

/// What has arrived since the last pass.
#[derive(Default)]
struct Inputs {
    observations: Vec<Observation>,
    requests: Vec<(Sender, Box<GroupRequest>, Reply<Accepted>)>,
}

impl Inputs {
    /// Whether a machine has turned ready beside the leader's own. The pass that follows may hand
    /// over, and the host on that machine is the best one to lead next, or the only one.
    fn may_bring_a_host(&self, group: &Group) -> bool {
        let is_ready = |observation: &Observation| {
            matches!(
                observation,
                Observation::Machine(_, WorkResult::Probe { result: ProbeResult::Passed, .. })
            )
        };
        self.observations.iter().any(is_ready) && group.machines.values().any(|machine| machine.observed.own)
    }
}

/// What a host must have in order to lead a group.
#[derive(Default, PartialEq)]
struct Needs {
    locations: Locations,
    secrets: Arc<BTreeSet<String>>,
}

impl Needs {
    fn covers(&self, other: &Self) -> bool {
        self.locations.covers(&other.locations) && self.secrets.is_superset(&other.secrets)
    }
}

type Replies = Vec<(Reply<Accepted>, Result<Accepted, ControlError>)>;

impl Actor {
    async fn run(mut self) {
        let (term, name) = (self.leader.term.clone(), self.name.clone());
        loop {
            let problem = match self.manage().await {
                Ok(()) => break,
                Err(StoreError::Fenced) => return,
                // A write that was given up, or an earlier leader's, landed after the group was read.
                Err(StoreError::Conflict(_)) => continue,
                Err(StoreError::Unavailable(cause)) => ControlError::Stalled(cause),
                Err(StoreError::Damaged(cause)) => ControlError::Refused(format!(
                    "{cause}; its machines are left alone. Restore a backup, or run `reeve destroy {name} --yes --abandon` \
                 and apply its file, which takes them back"
                )),
            };
            term.groups.publish_problem(&name, problem.clone());
            if self.refuse_requests(&problem).await {
                break;
            }
        }
        self.leader.listings.unsubscribe(&name);
        self.leader.swarm.unsubscribe(&name);
        term.groups.stop(&name);
    }

    /// Answers for a group that is not managed, until it is time to load it again. Says whether it was abandoned.
    async fn refuse_requests(&mut self, problem: &ControlError) -> bool {
        let (term, refusal) = (self.leader.term.clone(), refusal(&self.name, problem.clone()));
        let until = term.tasks.moment() + RELOAD_AFTER;
        while let Some(Some(input)) = term.tasks.until(until, self.inbox.recv()).await {
            match input {
                Input::Request(sender, request, reply)
                    if matches!(*request, GroupRequest::Group(GroupCommand::Abandon, _)) =>
                {
                    let abandoned = self.abandon(sender.by).await;
                    let is_gone = abandoned.is_ok();
                    let _ = reply.send(abandoned.map_err(control_error));
                    if is_gone {
                        return true;
                    }
                }
                Input::Request(_, _, reply) => drop(reply.send(Err(refusal.clone()))),
                Input::Look(look) => look(Err(refusal.clone())),
                Input::Observation(_) | Input::Wake => {}
            }
        }
        false
    }

    async fn abandon(&self, by: Option<String>) -> Result<Accepted, StoreError> {
        let (term, name) = (&self.leader.term, self.name.clone());
        let store_id = term.view.lock().store.clone();
        GroupStore::create(term.store.clone(), store_id, name.clone()).await?.delete().await?;
        let message = format!(
            "group {name} is abandoned; its record could not be read, so `reeve status` lists what it leaves"
        );
        let event = Event { kind: EventKind::Destroyed, by, ..self.event(message.clone()) };
        term.edit_cluster_with_events(|_| vec![event]).await?;
        Ok(Accepted { message, group: Some(name), ..Accepted::default() })
    }

    fn event(&self, message: String) -> Event {
        let now = self.leader.term.tasks.now().wall;
        Event { group: Some(self.name.clone()), ..draft(EventKind::Leader, now, message) }
    }

    /// The group, with the events that tell of damage to it. `None` if it does not exist, and is not to.
    async fn load(&mut self) -> Result<Option<(GroupStore, Group, Vec<Event>)>, StoreError> {
        let (spec, term, name) = (self.spec.take(), &self.leader.term, &self.name);
        let store_id = term.view.lock().store.clone();
        let loaded = GroupStore::load(term.store.clone(), store_id.clone(), name.clone()).await?;
        if let Some(Loaded { store, group, events, losses }) = loaded {
            term.events.recall(events);
            losses.iter().for_each(|loss| tracing::error!("{loss}"));
            return Ok(Some((store, group, losses.into_iter().map(|loss| self.event(loss)).collect())));
        }
        let Some(spec) = spec else { return Ok(None) };
        Ok(Some((
            GroupStore::create(term.store.clone(), store_id, name.clone()).await?,
            Group::empty(spec),
            Vec::new(),
        )))
    }

    /// Loads the group and passes over it until it no longer exists.
    async fn manage(&mut self) -> Result<(), StoreError> {
        let (term, name) = (self.leader.term.clone(), self.name.clone());
        let Some((mut store, mut group, mut events)) = self.load().await? else { return Ok(()) };
        let source = Source::of(&term.host, &group.record);
        let mut executor =
            Executor::new(self.leader.clone(), name.clone(), source.clone(), self.mailbox.clone());
        let mut inputs = self.gather(&group, Some(term.tasks.moment())).await;
        // What the cluster's record was last told of the group. A new one has needed nothing so far.
        let mut told = (!group.record.exists()).then(Needs::default);
        // What was seen for an earlier load of the group is about calls that are over.
        inputs.observations.retain(|observation| matches!(observation, Observation::Polled(..)));
        loop {
            if inputs.may_bring_a_host(&group) {
                hosts::read(&term).await;
            }
            let has_commands = !inputs.requests.is_empty();
            let (replies, planned);
            term.groups.set_activity(&name, Activity::Planning);
            (group, replies, planned) = self.pass(group, inputs).await?;
            term.groups.set_activity(&name, Activity::Storing);
            let Some((output, mut report)) = planned else {
                answer(replies);
                return Ok(());
            };
            if output.actions.is_empty() && store.mend_if_damaged().await? {
                events.push(self.event("its record in the store was damaged, and is written again".into()));
            }
            let batch = term.events.number(events.drain(..).chain(output.events).collect());
            if let Err(error) = store.commit(&mut group, &batch.events).await {
                // The changes go with the group, so no command takes effect after its sender has been refused.
                if let StoreError::Unavailable(cause) | StoreError::Damaged(cause) = &error {
                    let message = format!(
                        "{cause}; the command is dropped, unless `reeve status` later shows that the store took it"
                    );
                    replies.into_iter().for_each(|(reply, result)| {
                        drop(reply.send(result.and(Err(ControlError::Stalled(message.clone())))))
                    });
                }
                return Err(error);
            }
            if has_commands && Source::of(&term.host, &group.record).key != source.key {
                batch.publish();
                answer(replies);
                // All that is under way is for the old backend, so the group is loaded afresh.
                return Err(StoreError::Conflict(name.to_string()));
            }
            executor.set_templates(&group.templates).await;
            executor.start(output.actions);
            executor.follow(&group.record, output.wants_listing, output.wants_reading, output.claimed_tasks);
            output.decisions.into_iter().for_each(|decision| term.ports.journal.record(decision));
            batch.publish();
            if output.finished {
                (report.locations, report.secrets) = Default::default();
            }
            let needs = Needs { locations: report.locations.clone(), secrets: report.secrets.clone() };
            term.groups.publish(&name, report);
            let shared = self.update_cluster(&group, &needs, told.as_ref()).await;
            told = Some(needs);
            answer(replies);
            shared?;
            if output.finished {
                store.delete().await?;
                return term.announce(EventKind::Destroyed, Some(name), "the group is gone".into()).await;
            }
            store.tidy(&group).await?;
            term.groups.set_activity(&name, Activity::Waiting);
            inputs = self.gather(&group, output.wake_at).await;
        }
    }

    /// Tells the other hosts where the group lives and which secrets it uses, and keeps the machines
    /// that it has released beyond its own end.
    async fn update_cluster(
        &self,
        group: &Group,
        needs: &Needs,
        told: Option<&Needs>,
    ) -> Result<(), StoreError> {
        let (term, released) = (&self.leader.term, group.record.released());
        if told != Some(needs) || !released.is_empty() {
            term.edit_cluster(|cluster| {
                // Only what may have to be taken out calls for a look at every group.
                if told.is_some_and(|told| needs.covers(told)) && !term.groups.has_leftovers() {
                    cluster.locations.merge(&needs.locations);
                    cluster.secrets.extend(needs.secrets.iter().cloned());
                } else {
                    term.groups.summarise(cluster);
                }
                cluster.released.extend(released.iter().cloned());
            })
            .await?;
        }
        if !released.is_empty() {
            let _ = self.mailbox.send(Input::Wake);
        }
        Ok(())
    }

    /// Waits for a reason to pass, and takes all that has arrived, so that wake-ups merge.
    async fn gather(&mut self, group: &Group, wake_at: Option<Moment>) -> Inputs {
        let (mut inputs, mut woken) = (Inputs::default(), false);
        loop {
            let input = match wake_at {
                _ if woken => self.inbox.try_recv().ok(),
                Some(moment) => self.leader.term.tasks.until(moment, self.inbox.recv()).await.flatten(),
                None => self.inbox.recv().await,
            };
            match input {
                None => return inputs,
                Some(Input::Look(look)) => {
                    let too_soon = || ControlError::NotFound(format!("there is no group {} yet", self.name));
                    look(group.record.exists().then_some(group).ok_or_else(too_soon));
                    continue;
                }
                Some(Input::Observation(observation)) => inputs.observations.push(observation),
                Some(Input::Request(id, request, reply)) => inputs.requests.push((id, request, reply)),
                Some(Input::Wake) => {}
            }
            woken = true;
        }
    }

    /// Plans away from the async tasks, as a policy may take its whole timeout. Nothing is
    /// planned for a group that no command has brought into being.
    async fn pass(
        &self,
        mut group: Group,
        inputs: Inputs,
    ) -> Result<(Group, Replies, Option<(PassOutput, GroupReport)>), StoreError> {
        let asked_after = inputs.requests.iter().flat_map(|(_, request, _)| request.after());
        let after = group.record.spec().after.iter().chain(asked_after);
        let (term, view) = (&self.leader.term, self.leader.view_for(&self.name, after));
        let runtime = term.ports.runtime.clone();
        let span = tracing::info_span!("pass", group = self.name.as_str(), epoch = term.leader.epoch.0);
        let planned = term.tasks.blocking(move || {
            let _span = span.entered();
            let mut pass = Pass::new(&mut group, &view, runtime.now(), runtime.random());
            let run = |(id, request, reply): (_, Box<GroupRequest>, _)| {
                (reply, plan::run_command(&mut pass, id, *request))
            };
            let replies = inputs.requests.into_iter().map(run).collect();
            let planned = pass.has_group().then(|| plan::run(pass, inputs.observations));
            (group, replies, planned)
        });
        planned.await.ok_or_else(|| StoreError::Damaged("a pass failed, which is a bug in Reeve".into()))
    }
}

fn answer(replies: Replies) {
    replies.into_iter().for_each(|(reply, result)| drop(reply.send(result)));
}
