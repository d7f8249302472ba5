//! One listing of each backend for all groups, and the backend's events and notices passed on to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use reeve_model::ids::GroupName;
use reeve_model::ports::backend::{Backend, BackendEvent, Instance, InstanceState, Marks, Provenance};
use reeve_model::spec::BackendKind;
use reeve_model::time::Moment;

use super::groups::{Input, Mailbox};
use super::source::Source;
use super::term::Term;
use crate::guard;
use crate::plan::{Listed, Observation};
use crate::tasks::{Notifier, tick};

const LIST_TIMEOUT: Duration = Duration::from_secs(300);
/// A Spot instance has two minutes.
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

/// Each group of a backend, with the places of its machines in a listing that is for it.
type Parts = BTreeMap<GroupName, Option<Vec<usize>>>;

#[derive(Default)]
pub struct Listings(Mutex<Inner>);

/// The last two are by the key of a [`Source`].
#[derive(Default)]
struct Inner {
    groups: BTreeMap<GroupName, Subscriber>,
    /// Notified when a backend's next listing may be due sooner than was thought.
    notifiers: BTreeMap<Arc<str>, Notifier>,
    /// Running machines with this cluster's name that no group was told of.
    orphans: BTreeMap<Arc<str>, Vec<Instance>>,
}

struct Subscriber {
    source: Arc<str>,
    mailbox: Mailbox,
    eager: bool,
    /// A listing has begun since it subscribed.
    served: bool,
}

impl Listings {
    /// Sends a group its part of each listing. A backend is first contacted here.
    pub fn subscribe(
        self: &Arc<Self>,
        term: &Arc<Term>,
        group: &GroupName,
        source: &Source,
        mailbox: &Mailbox,
        eager: bool,
    ) {
        let mut inner = self.0.lock();
        let subscriber =
            || Subscriber { source: source.key.clone(), mailbox: mailbox.clone(), eager, served: false };
        let subscriber = inner.groups.entry(group.clone()).or_insert_with(subscriber);
        let sooner = !subscriber.served || (eager && !subscriber.eager);
        subscriber.eager = eager;
        let notifier = inner.notifiers.entry(source.key.clone()).or_insert_with(|| {
            let notifier = Notifier::default();
            term.spawn(follow(term.clone(), self.clone(), source.clone(), notifier.clone()));
            notifier
        });
        if sooner {
            notifier.notify();
        }
    }

    pub fn unsubscribe(&self, group: &GroupName) {
        self.0.lock().groups.remove(group);
    }

    pub fn orphans(&self, keep: impl Fn(&Marks) -> bool) -> Vec<Instance> {
        let is_kept =
            |it: &&Instance| it.provenance != Provenance::Released && it.marks.as_ref().is_some_and(&keep);
        self.0.lock().orphans.values().flatten().filter(is_kept).cloned().collect()
    }

    /// The groups of a listing that begins now. Unless it is for all, those that do not wait for it
    /// are spared a pass. `None` for a provider that no group names any more, and that is therefore
    /// not run again.
    fn begin(&self, source: &Source, is_for_all: bool) -> Option<Parts> {
        let mut inner = self.0.lock();
        let part = |(name, group): (&GroupName, &mut Subscriber)| {
            let waits = !std::mem::replace(&mut group.served, true) || group.eager;
            (name.clone(), (is_for_all || waits).then(Vec::new))
        };
        let parts: Parts =
            inner.groups.iter_mut().filter(|(_, it)| it.source == source.key).map(part).collect();
        if parts.is_empty() && source.kind == BackendKind::Exec {
            inner.notifiers.remove(&source.key);
            inner.orphans.remove(&source.key);
            return None;
        }
        Some(parts)
    }

    /// When a group wants the next listing, after one that began at `last`, if any does.
    fn wanted(&self, source: &str, last: Moment, eager_interval: Duration) -> Option<Moment> {
        let inner = self.0.lock();
        let waiting = inner.groups.values().filter(|it| (!it.served || it.eager) && *it.source == *source);
        waiting.map(|group| if group.served { last + eager_interval } else { last }).min()
    }

    fn send(
        &self,
        source: &str,
        only: Option<&GroupName>,
        mut observation: impl FnMut(&GroupName) -> Option<Observation>,
    ) {
        let inner = self.0.lock();
        let named = only.and_then(|name| inner.groups.get_key_value(name));
        let all = inner.groups.iter().filter(|_| named.is_none());
        for (name, group) in named.into_iter().chain(all).filter(|(_, group)| *group.source == *source) {
            let _ = observation(name).map(|observation| group.mailbox.send(Input::Observation(observation)));
        }
    }
}

async fn follow(term: Arc<Term>, listings: Arc<Listings>, source: Source, notifier: Notifier) {
    let relist = Notifier::default();
    let (mut wake_ups, mut relists) = (notifier.listen(), relist.listen());
    let _tasks = source.backend.as_ref().map(|backend| {
        let events = backend.events(&term.host.settings.cluster);
        [
            term.tasks.spawn(pass_on_events(listings.clone(), source.key.clone(), events, relist.clone())),
            term.tasks.spawn(pass_on_notices(
                term.clone(),
                listings.clone(),
                source.key.clone(),
                backend.clone(),
            )),
        ]
    });
    // When the next listing for all groups is due.
    let (mut is_for_all, mut due) = (true, Moment::START);
    while let Some(parts) = listings.begin(&source, is_for_all) {
        let began = term.tasks.moment();
        let has_failed = !list(&term, &listings, &source, parts, began).await;
        let intervals = source.backend.as_ref().map(|it| (it.poll_interval(), it.eager_poll_interval()));
        let (interval, eager) = intervals.unwrap_or((LIST_TIMEOUT, LIST_TIMEOUT));
        if is_for_all || has_failed {
            due = began + if has_failed { eager } else { interval };
        }
        is_for_all = loop {
            let next = listings.wanted(&source.key, began, eager).map_or(due, |wanted| wanted.min(due));
            tokio::select! {
                biased;
                () = tick(&mut relists) => break true,
                () = tick(&mut wake_ups) => {}
                // Every group has heard of a failure, and so must hear that it is over.
                () = term.ports.runtime.sleep_until(next) => break has_failed || term.tasks.moment() >= due,
            }
        };
    }
}

/// Makes one listing, and says whether it succeeded.
async fn list(term: &Term, listings: &Listings, source: &Source, mut parts: Parts, began: Moment) -> bool {
    let listing = async {
        let backend = source.backend.clone().map_err(|error| (error.to_string(), None))?;
        let both = async { futures::join!(backend.location(), backend.list(&term.host.settings.cluster)) };
        match term.act(LIST_TIMEOUT, both).await.map_err(|error| (error, None))? {
            (Ok(location), Ok(instances)) => Ok((location, instances)),
            (location, Err(error)) => Err((error.to_string(), location.ok())),
            (Err(error), _) => Err((error.to_string(), None)),
        }
    };
    match listing.await {
        Ok((location, instances)) => {
            if source.kind != BackendKind::Exec {
                term.host.set_location(source.kind.as_str(), location.clone());
            }
            let orphans = share_out(term, &instances, &mut parts);
            let all = Arc::new(instances);
            listings.0.lock().orphans.insert(source.key.clone(), orphans);
            listings.send(&source.key, None, |name| {
                Some(Observation::Listing {
                    location: location.clone(),
                    instances: Listed { all: all.clone(), own: parts.get_mut(name)?.take()? },
                    began,
                })
            });
            true
        }
        Err((mut error, location)) => {
            term.host.secrets.hide(&mut error);
            listings.send(&source.key, None, |_| {
                Some(Observation::ListingFailed { error: error.clone(), location: location.clone(), began })
            });
            false
        }
    }
}

/// Gives each group the machines with its marks, and returns the running ones that are left.
fn share_out(term: &Term, instances: &[Instance], parts: &mut Parts) -> Vec<Instance> {
    let (store, guard) = (term.view.lock().store.clone(), term.host.settings.guard());
    let mut orphans = Vec::new();
    for (place, instance) in instances.iter().enumerate() {
        let marks = instance.marks.as_ref().filter(|marks| guard::has_marks_of(guard, &store, marks));
        match marks.and_then(|marks| parts.get_mut(&marks.group)) {
            Some(part) => part.iter_mut().for_each(|part| part.push(place)),
            None if matches!(instance.state, InstanceState::Stopping | InstanceState::Ended) => {}
            None => orphans.push(instance.clone()),
        }
    }
    orphans
}

async fn pass_on_events(
    listings: Arc<Listings>,
    source: Arc<str>,
    mut events: BoxStream<'static, BackendEvent>,
    relist: Notifier,
) {
    while let Some(event) = events.next().await {
        match event {
            BackendEvent::Relist => relist.notify(),
            BackendEvent::Changed { backend_id, group } => {
                listings.send(&source, group.as_ref(), |_| Some(Observation::Hint(backend_id.clone())));
            }
        }
    }
}

async fn pass_on_notices(
    term: Arc<Term>,
    listings: Arc<Listings>,
    source: Arc<str>,
    backend: Arc<dyn Backend>,
) {
    let mut had_news = false;
    while let Some(notices) = backend.notices().await {
        // Sent again while they stand, since a group forgets them when it is loaded afresh.
        let has_news = !notices.as_ref().is_ok_and(Vec::is_empty);
        if std::mem::replace(&mut had_news, has_news) || has_news {
            listings.send(&source, None, |_| Some(Observation::Notices(notices.clone())));
        }
        term.tasks.sleep(NOTICE_INTERVAL).await;
    }
}
