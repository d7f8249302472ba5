//! Reading the Swarm for all groups, and sharing out its pending tasks among them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use reeve_model::ids::{GroupName, Location};
use reeve_model::ports::coordinator::StoreError;
use reeve_model::ports::swarm::{SwarmError, SwarmView};
use reeve_model::spec::{GroupSpec, Mode};
use reeve_model::time::Moment;

use super::groups::{Input, Mailbox};
use super::term::Term;
use crate::state::{NodeIndex, SWARM, SwarmReading};
use crate::tasks::{Notifier, tick};

/// While no group autoscales or waits on a node, the Swarm is read this many times less often.
const IDLE_SLOWDOWN: u32 = 4;
/// The least time for which a reading can be relied on.
const LIFETIME: Duration = Duration::from_secs(10);
/// A reading costs the Raft leader about as much processor time as it takes. So a Swarm in which
/// nothing happens is read for no more than one part in this many of the time.
const REST_FACTOR: u32 = 40;
const LONGEST_REST: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct SwarmFeed(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    groups: BTreeMap<GroupName, Subscriber>,
    latest: Option<Result<Arc<SwarmReading>, String>>,
    /// Notified when a group subscribes, or begins to wait on a node. It exists once the reader runs.
    notifier: Option<Notifier>,
}

struct Subscriber {
    mailbox: Mailbox,
    eager: bool,
    /// `None` unless the group autoscales.
    tasks: Option<Claims>,
}

/// A pending task is offered to one group at a time, in the order of their names. It moves on when
/// that group has passed over it, and stays with the group that claims it.
#[derive(Default)]
struct Claims {
    /// What the pass that is running was offered.
    offered: BTreeSet<String>,
    passed_over: BTreeSet<String>,
    claimed: BTreeSet<String>,
}

impl SwarmFeed {
    /// Takes the result of a group's pass. Docker is first contacted here.
    pub fn subscribe(
        self: &Arc<Self>,
        term: &Arc<Term>,
        spec: &GroupSpec,
        mailbox: &Mailbox,
        eager: bool,
        claimed: Option<BTreeSet<String>>,
    ) {
        let mut inner = self.0.lock();
        if spec.swarm.is_none() {
            inner.groups.remove(&spec.name);
            return;
        }
        let before = inner.groups.remove(&spec.name);
        let (is_new, was_eager) = (before.is_none(), before.as_ref().is_some_and(|group| group.eager));
        let mut handed_on = false;
        let tasks = (spec.max.is_some() && spec.mode == Mode::Manage).then(|| {
            let mut claims = before.and_then(|group| group.tasks).unwrap_or_default();
            claims.claimed =
                claimed.unwrap_or(claims.claimed).intersection(&claims.offered).cloned().collect();
            // A task that has gone to a later group is no longer offered here, and stays passed over.
            let elsewhere = inner.pending().filter(|task| claims.passed_over.contains(*task));
            let passed_over: BTreeSet<_> = claims
                .offered
                .iter()
                .chain(elsewhere)
                .filter(|task| !claims.claimed.contains(*task))
                .cloned()
                .collect();
            handed_on = !passed_over.is_subset(&claims.passed_over);
            Claims { passed_over, ..claims }
        });
        if handed_on {
            inner.wake(|group| group.tasks.is_some());
        }
        inner.groups.insert(spec.name.clone(), Subscriber { mailbox: mailbox.clone(), eager, tasks });
        let notifier = inner.notifier.get_or_insert_with(|| {
            let notifier = Notifier::default();
            term.spawn(read(term.clone(), self.clone(), notifier.clone()));
            notifier
        });
        if is_new || (eager && !was_eager) {
            notifier.notify();
        }
        if is_new {
            let _ = mailbox.send(Input::Wake);
        }
    }

    pub fn unsubscribe(&self, group: &GroupName) {
        let mut inner = self.0.lock();
        inner.groups.remove(group);
        inner.wake(|group| group.tasks.is_some());
    }

    /// The latest reading, and the pending tasks in it that a group may count.
    pub fn offer(&self, name: &GroupName) -> (Option<Result<Arc<SwarmReading>, String>>, BTreeSet<String>) {
        let mut inner = self.0.lock();
        let Some(group) = inner.groups.get(name) else { return (inner.latest.clone(), BTreeSet::new()) };
        let is_offered = |task: &String| {
            let mut others = inner
                .groups
                .iter()
                .filter_map(|(other, it)| Some((other, it.tasks.as_ref().filter(|_| other != name)?)));
            group.tasks.as_ref().is_none_or(|own| own.claimed.contains(task))
                || others.all(|(other, claims)| {
                    let undecided = claims.offered.contains(task) || other < name;
                    claims.passed_over.contains(task) || !undecided
                })
        };
        let offered: BTreeSet<_> = inner.pending().filter(|task| is_offered(task)).cloned().collect();
        if let Some(claims) = inner.groups.get_mut(name).and_then(|group| group.tasks.as_mut()) {
            claims.offered = offered.clone();
        }
        (inner.latest.clone(), offered)
    }
}

impl Inner {
    /// The ids of the pending tasks in the latest reading.
    fn pending(&self) -> impl Iterator<Item = &String> {
        self.latest.iter().flatten().flat_map(|reading| &reading.view.pending).map(|task| &task.id)
    }

    fn wake(&self, chosen: impl Fn(&Subscriber) -> bool) {
        self.groups
            .values()
            .filter(|group| chosen(group))
            .for_each(|group| drop(group.mailbox.send(Input::Wake)));
    }

    /// Says whether the Swarm is at rest: it reads as before, and no group waits on it.
    fn publish(
        &mut self,
        result: Result<(Location, SwarmView), String>,
        began: Moment,
        lifetime: Duration,
        old_at: Option<Moment>,
    ) -> bool {
        let before = self.latest.take();
        let previous = before.as_ref().and_then(|before| before.as_ref().ok());
        let same = previous.filter(|previous| result.as_ref().is_ok_and(|(_, view)| *view == *previous.view));
        let unchanged =
            same.is_some() || matches!((&before, &result), (Some(Err(old)), Err(new)) if old == new);
        self.latest = Some(result.map(|(location, view)| {
            let (index, view) = match same {
                Some(previous) => (previous.index.clone(), previous.view.clone()),
                None => (Arc::new(NodeIndex::new(&view)), Arc::new(view)),
            };
            Arc::new(SwarmReading { location, view, index, began, lifetime, old_at })
        }));
        self.wake(|group| !unchanged || group.eager);
        same.is_some() && !self.groups.values().any(|group| group.eager)
    }
}

/// A reading for the preview of a group that does not exist yet.
pub async fn read_once(term: &Term) -> Result<Arc<SwarmReading>, String> {
    let (swarm, began) = (&term.ports.swarm, term.tasks.moment());
    let both = term.act(READ_TIMEOUT, async { futures::try_join!(swarm.location(), swarm.view()) }).await?;
    let (location, view) = both.map_err(|error| error.to_string())?;
    let (index, view) = (Arc::new(NodeIndex::new(&view)), Arc::new(view));
    Ok(Arc::new(SwarmReading {
        location,
        view,
        index,
        began,
        lifetime: READ_TIMEOUT + LIFETIME,
        old_at: None,
    }))
}

async fn read(term: Arc<Term>, feed: Arc<SwarmFeed>, notifier: Notifier) {
    let poll = term.host.settings.swarm_poll;
    let (mut wake_ups, mut stirred_at) = (notifier.listen(), term.tasks.moment());
    let _events = term.tasks.spawn(term.ports.swarm.changes().for_each(move |()| {
        notifier.notify();
        std::future::ready(())
    }));
    while let Err(StoreError::Unavailable(_)) = term.edit_cluster(|cluster| cluster.uses_swarm = true).await {
    }
    loop {
        if feed.0.lock().groups.is_empty() {
            tick(&mut wake_ups).await;
            continue;
        }
        let began = term.tasks.moment();
        let view = async {
            // Without this, the leader might not know its own machine.
            if term.host.identity().node.is_none() {
                term.host.set_node(term.ports.swarm.own_node().await?);
            }
            let view = term.ports.swarm.view().await?;
            // No node is in two Swarms.
            let last = feed.0.lock().latest.clone().and_then(Result::ok);
            let location = match last.filter(|last| view.nodes.iter().any(|it| last.node(&it.id).is_some())) {
                Some(last) => last.location.clone(),
                None => term.ports.swarm.location().await?,
            };
            term.host.set_location(SWARM, location.clone());
            Ok::<_, SwarmError>((location, view))
        };
        let result =
            term.act(READ_TIMEOUT, view).await.and_then(|view| view.map_err(|error| error.to_string()));
        let now = term.tasks.moment();
        let longest_rest = LONGEST_REST.min(REST_FACTOR * now.since(began));
        let old_at = Some(now + IDLE_SLOWDOWN * poll).filter(|old_at| *old_at < began + longest_rest);
        let lifetime =
            LIFETIME.max(3 * IDLE_SLOWDOWN * poll) + old_at.map_or(Duration::ZERO, |_| longest_rest);
        if !feed.0.lock().publish(result, began, lifetime, old_at) {
            stirred_at = began;
        }
        // It doubles while the Swarm stays as it is, since tasks follow an event by a moment.
        let rest = longest_rest.min(began.since(stirred_at));
        for _ in 0..IDLE_SLOWDOWN {
            term.tasks.sleep(poll).await;
            if feed.0.lock().groups.values().any(|group| group.eager || group.tasks.is_some()) {
                break;
            }
        }
        if term.tasks.until(began + rest, tick(&mut wake_ups)).await.is_some() {
            stirred_at = term.tasks.moment();
        }
    }
}
