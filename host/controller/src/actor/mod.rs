//! One task for each group. It alone changes the group: it gathers what has happened, has a pass
//! planned, commits the result, and only then starts the work. Groups never wait for one another.

mod execute;

use std::sync::Arc;
use std::time::Duration;

use execute::Executor;
use reeve_model::control::{Accepted, ControlError};
use reeve_model::event::EventKind;
use reeve_model::ids::GroupName;
use reeve_model::ports::coordinator::StoreError;
use reeve_model::ports::local::ProbeResult;
use reeve_model::spec::GroupSpec;
use reeve_model::time::Moment;
use tokio::sync::{mpsc, oneshot};

use crate::plan::{Observation, Order, Pass, Plan, Published, Report};
use crate::state::{Group, Head};
use crate::store::{GroupStore, Locations};
use crate::term::Term;

/// How long a group that cannot be read or planned is left before it is loaded again.
const RELOAD_AFTER: Duration = Duration::from_secs(2);

pub type Mailbox = mpsc::UnboundedSender<Input>;
type Reply = oneshot::Sender<Result<Accepted, ControlError>>;

pub enum Input {
    Observation(Observation),
    Order {
        request: Option<String>,
        order: Box<Order>,
        reply: Reply,
    },
    /// Asks for a copy of the group as it is stored.
    Copy(oneshot::Sender<Result<Group, ControlError>>),
    /// The policies, the hosts or the Swarm have changed.
    Wake,
}

pub struct Actor {
    pub term: Arc<Term>,
    pub name: GroupName,
    pub mailbox: Mailbox,
    pub inbox: mpsc::UnboundedReceiver<Input>,
    /// The spec that the group is being created with, if it is not in the store.
    pub founding: Option<GroupSpec>,
}

/// What has arrived since the last pass.
#[derive(Default)]
struct Arrivals {
    observations: Vec<Observation>,
    orders: Vec<(Option<String>, Box<Order>, Reply)>,
}

impl Arrivals {
    /// Whether a machine has turned ready beside the leader's own. The pass that follows may hand
    /// over, and the host on that machine is the best successor, or the only one.
    fn may_bring_a_host(&self, group: &Group) -> bool {
        let is_ready = |observation: &Observation| {
            matches!(observation, Observation::Machine(_, Report::Probe { result: ProbeResult::Passed, .. }))
        };
        self.observations.iter().any(is_ready) && group.machines.values().any(|machine| machine.seen.own)
    }
}

impl Actor {
    pub async fn run(mut self) {
        loop {
            let problem = match self.manage().await {
                Ok(()) => return self.term.forget_group(&self.name),
                Err(StoreError::Fenced) => return,
                // An earlier leader's last write landed after the group was read.
                Err(StoreError::Conflict(_)) => continue,
                Err(error) => {
                    format!("group {} is not managed, and its machines are left alone: {error}", self.name)
                }
            };
            self.term.report_group(&self.name, Err(problem.clone()));
            let until = self.term.tasks.moment() + RELOAD_AFTER;
            while let Some(Some(input)) = self.term.tasks.until(until, self.inbox.recv()).await {
                match input {
                    Input::Order { reply, .. } => {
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
        let term = self.term.clone();
        let mut arrivals = Arrivals::default();
        let (mut store, mut group) =
            match (GroupStore::load(term.store.clone(), self.name.clone()).await?, self.founding.clone()) {
                (Some((store, group, events)), _) => {
                    term.events.recall(events);
                    (store, group)
                }
                (None, Some(spec)) => (
                    GroupStore::create(term.store.clone(), self.name.clone()).await?,
                    Group::new(Head::new(spec)),
                ),
                (None, None) => return Ok(()),
            };
        self.founding = None;
        let mut executor = Executor::new(term.clone(), &group.head.spec, self.mailbox.clone());
        let (mut wake_at, mut recorded) = (Some(term.tasks.moment()), None);
        self.gather(&mut arrivals, &group, wake_at).await;
        // What was seen for an earlier load of the group is about calls that are over.
        arrivals.observations.clear();
        loop {
            if arrivals.may_bring_a_host(&group) {
                term.read_hosts().await;
            }
            let (replies, plan, published);
            (group, replies, plan, published) = self.pass(group, std::mem::take(&mut arrivals)).await?;
            let Plan { actions, events, decisions, finished, .. } = plan;
            let Some(mut published) = published else {
                answer(replies);
                return Ok(());
            };
            let batch = term.events.number(events);
            store.commit(&mut group, &batch.events).await?;

            executor.start(actions);
            executor.follow(&group.head.spec, plan.wants_listing, plan.wants_reading, plan.claimed_tasks);
            decisions.into_iter().for_each(|decision| term.ports.journal.record(decision));
            batch.publish();
            if !group.head.released.is_empty() {
                term.record_released(&group.head.released).await?;
                let _ = self.mailbox.send(Input::Wake);
            }
            if finished {
                published.locations = Locations::default();
            }
            let has_moved = recorded.as_ref() != Some(&published.locations);
            if has_moved {
                recorded = Some(published.locations.clone());
            }
            term.report_group(&self.name, Ok(published));
            if has_moved {
                term.record_locations().await?;
            }
            answer(replies);
            if finished {
                store.delete().await?;
                return term
                    .announce(EventKind::Destroyed, Some(self.name.clone()), "the group is gone".into())
                    .await;
            }
            store.tidy(&group).await?;
            wake_at = plan.wake_at;
            self.gather(&mut arrivals, &group, wake_at).await;
        }
    }

    /// Waits for a reason to pass, and takes all that has arrived, so that wake-ups merge.
    async fn gather(&mut self, arrivals: &mut Arrivals, group: &Group, wake_at: Option<Moment>) {
        let mut woken = false;
        loop {
            let input = match wake_at {
                _ if woken => self.inbox.try_recv().ok(),
                Some(moment) => self.term.tasks.until(moment, self.inbox.recv()).await.flatten(),
                None => self.inbox.recv().await,
            };
            match input {
                None => return,
                Some(Input::Copy(reply)) => {
                    let _ = reply.send(Ok(group.clone()));
                    continue;
                }
                Some(Input::Observation(observation)) => arrivals.observations.push(observation),
                Some(Input::Order { request, order, reply }) => arrivals.orders.push((request, order, reply)),
                Some(Input::Wake) => {}
            }
            woken = true;
        }
    }

    /// Plans away from the async tasks, as a policy may take its whole timeout. Nothing is
    /// published for a group that no command has brought into being.
    async fn pass(&self, mut group: Group, arrivals: Arrivals) -> Result<Passed, StoreError> {
        let world = self.term.surroundings(&self.name);
        let runtime = self.term.ports.runtime.clone();
        let planned = self.term.tasks.blocking(move || {
            let mut pass = Pass::new(&mut group, &world, runtime.now(), runtime.random());
            let carry_out =
                |(request, order, reply): (_, Box<Order>, _)| (reply, pass.carry_out(request, *order));
            let replies = arrivals.orders.into_iter().map(carry_out).collect();
            let (plan, published) = if pass.exists() {
                pass.run(arrivals.observations)
            } else {
                return (group, replies, Plan::default(), None);
            };
            (group, replies, plan, Some(published))
        });
        planned.await.ok_or_else(|| StoreError::Unavailable("a pass failed, which is a bug in Reeve".into()))
    }
}

type Replies = Vec<(Reply, Result<Accepted, ControlError>)>;
type Passed = (Group, Replies, Plan, Option<Published>);

fn answer(replies: Replies) {
    replies.into_iter().for_each(|(reply, result)| drop(reply.send(result)));
}
