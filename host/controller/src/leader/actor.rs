//! One task for each group. It alone changes the group: it gathers what has happened, has a pass
//! planned, commits the result, and only then starts the work. Groups never wait for one another.

use std::time::Duration;

use reeve_model::control::{Accepted, ControlError};
use reeve_model::event::EventKind;
use reeve_model::ids::GroupName;
use reeve_model::ports::coordinator::StoreError;
use reeve_model::ports::local::ProbeResult;
use reeve_model::spec::GroupSpec;
use reeve_model::time::Moment;

use super::context::LeaderContext;
use super::execute::Executor;
use super::groups::{Inbox, Input, Mailbox, Reply};
use super::hosts;
use crate::plan::{self, GroupReport, GroupRequest, Observation, Pass, PassOutput, WorkResult};
use crate::state::{Group, Locations};
use crate::store::GroupStore;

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
    requests: Vec<(Option<String>, Box<GroupRequest>, Reply<Accepted>)>,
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

type Replies = Vec<(Reply<Accepted>, Result<Accepted, ControlError>)>;

impl Actor {
    async fn run(mut self) {
        let term = self.leader.term.clone();
        loop {
            let problem = match self.manage().await {
                Ok(()) => {
                    self.leader.listings.unsubscribe(&self.name);
                    self.leader.swarm.unsubscribe(&self.name);
                    return term.groups.stop(&self.name);
                }
                Err(StoreError::Fenced) => return,
                // An earlier leader's last write landed after the group was read.
                Err(StoreError::Conflict(_)) => continue,
                Err(error) => {
                    format!("group {} is not managed, and its machines are left alone: {error}", self.name)
                }
            };
            term.groups.publish(&self.name, Err(problem.clone()));
            let until = term.tasks.moment() + RELOAD_AFTER;
            while let Some(Some(input)) = term.tasks.until(until, self.inbox.recv()).await {
                match input {
                    Input::Request(_, _, reply) => {
                        drop(reply.send(Err(ControlError::Refused(problem.clone()))))
                    }
                    Input::Copy(reply) => drop(reply.send(Err(ControlError::Refused(problem.clone())))),
                    Input::Observation(_) | Input::Wake => {}
                }
            }
        }
    }

    /// Loads the group and passes over it until it no longer exists.
    async fn manage(&mut self) -> Result<(), StoreError> {
        let (term, name) = (self.leader.term.clone(), self.name.clone());
        let (mut store, mut group) =
            match (GroupStore::load(term.store.clone(), name.clone()).await?, self.spec.clone()) {
                (Some((store, group, events)), _) => {
                    term.events.recall(events);
                    (store, group)
                }
                (None, Some(spec)) => {
                    (GroupStore::create(term.store.clone(), name.clone()).await?, Group::empty(spec))
                }
                (None, None) => return Ok(()),
            };
        self.spec = None;
        let mut executor = Executor::new(self.leader.clone(), group.record.spec(), self.mailbox.clone());
        let (mut inputs, mut locations) = (self.gather(&group, Some(term.tasks.moment())).await, None);
        // What was seen for an earlier load of the group is about calls that are over.
        inputs.observations.clear();
        loop {
            if inputs.may_bring_a_host(&group) {
                hosts::read(&term).await;
            }
            let (replies, planned);
            (group, replies, planned) = self.pass(group, inputs).await?;
            let Some((output, mut report)) = planned else {
                answer(replies);
                return Ok(());
            };
            let batch = term.events.number(output.events);
            store.commit(&mut group, &batch.events).await?;

            executor.start(output.actions);
            executor.follow(
                group.record.spec(),
                output.wants_listing,
                output.wants_reading,
                output.claimed_tasks,
            );
            output.decisions.into_iter().for_each(|decision| term.ports.journal.record(decision));
            batch.publish();
            if !group.record.released().is_empty() {
                // The cluster's record outlasts the group.
                term.edit_cluster(|cluster| cluster.released.extend(group.record.released().iter().cloned()))
                    .await?;
                let _ = self.mailbox.send(Input::Wake);
            }
            if output.finished {
                report.locations = Locations::default();
            }
            let has_moved = locations.replace(report.locations.clone()).as_ref() != Some(&report.locations);
            term.groups.publish(&name, Ok(report));
            if has_moved {
                // The other hosts compare it with where they look.
                term.edit_cluster(|cluster| cluster.locations = term.groups.locations(&cluster.locations))
                    .await?;
            }
            answer(replies);
            if output.finished {
                store.delete().await?;
                return term.announce(EventKind::Destroyed, Some(name), "the group is gone".into()).await;
            }
            store.tidy(&group).await?;
            inputs = self.gather(&group, output.wake_at).await;
        }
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
                Some(Input::Copy(reply)) => {
                    let _ = reply.send(Ok(group.clone()));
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
        let (term, view) = (&self.leader.term, self.leader.view_for(&self.name));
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
        planned.await.ok_or_else(|| StoreError::Unavailable("a pass failed, which is a bug in Reeve".into()))
    }
}

fn answer(replies: Replies) {
    replies.into_iter().for_each(|(reply, result)| drop(reply.send(result)));
}
