//! One listing of each backend for all groups, and the backend's events passed on to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use reeve_model::ids::GroupName;
use reeve_model::ports::backend::{BackendEvent, Instance, InstanceState, Marks, Provenance};
use reeve_model::spec::{BackendKind, GroupSpec};
use reeve_model::time::Moment;

use super::groups::{Input, Mailbox};
use super::term::Term;
use crate::guard;
use crate::plan::Observation;
use crate::tasks::{Notifier, tick};

/// How often to list while a machine starts or stops, or listing fails.
const EAGER_INTERVAL: Duration = Duration::from_secs(2);
const LIST_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Listings(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    groups: BTreeMap<GroupName, Subscriber>,
    /// Notified when a backend's next listing may be due sooner than was thought.
    notifiers: BTreeMap<BackendKind, Notifier>,
    /// Running machines with this cluster's name that no group was told of.
    orphans: BTreeMap<BackendKind, Vec<Instance>>,
}

struct Subscriber {
    backend: BackendKind,
    mailbox: Mailbox,
    eager: bool,
    /// A listing has begun since it subscribed.
    served: bool,
}

impl Listings {
    /// Sends a group its part of each listing. A backend is first contacted here.
    pub fn subscribe(self: &Arc<Self>, term: &Arc<Term>, spec: &GroupSpec, mailbox: &Mailbox, eager: bool) {
        let mut inner = self.0.lock();
        let subscriber =
            || Subscriber { backend: spec.backend, mailbox: mailbox.clone(), eager, served: false };
        let subscriber = inner.groups.entry(spec.name.clone()).or_insert_with(subscriber);
        let sooner = !subscriber.served || (eager && !subscriber.eager);
        subscriber.eager = eager;
        let notifier = inner.notifiers.entry(spec.backend).or_insert_with(|| {
            let notifier = Notifier::default();
            term.spawn(list(term.clone(), self.clone(), spec.backend, notifier.clone()));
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

    /// When to list next, after a listing that began at `last`.
    fn due(&self, kind: BackendKind, last: Moment, interval: Duration) -> Moment {
        let wait = |group: &Subscriber| match group {
            Subscriber { served: false, .. } => Duration::ZERO,
            Subscriber { eager: true, .. } => interval.min(EAGER_INTERVAL),
            _ => interval,
        };
        last + self
            .0
            .lock()
            .groups
            .values()
            .filter(|group| group.backend == kind)
            .map(wait)
            .min()
            .unwrap_or(interval)
    }

    fn send(
        &self,
        kind: BackendKind,
        only: Option<&GroupName>,
        mut observation: impl FnMut(&GroupName) -> Option<Observation>,
    ) {
        let inner = self.0.lock();
        let named = only.and_then(|name| inner.groups.get_key_value(name));
        let all = inner.groups.iter().filter(|_| named.is_none());
        for (name, group) in named.into_iter().chain(all).filter(|(_, group)| group.backend == kind) {
            let _ = observation(name).map(|observation| group.mailbox.send(Input::Observation(observation)));
        }
    }
}

async fn list(term: Arc<Term>, listings: Arc<Listings>, kind: BackendKind, notifier: Notifier) {
    let cluster = &term.host.settings.cluster;
    let backend = term.backend(kind);
    let relist = Notifier::default();
    let (mut wake_ups, mut relists) = (notifier.listen(), relist.listen());
    if let Ok(backend) = &backend {
        term.spawn(pass_on_events(listings.clone(), kind, backend.events(cluster), relist.clone()));
    }
    loop {
        let began = term.tasks.moment();
        let mut parts: BTreeMap<GroupName, Vec<Instance>> = BTreeMap::new();
        for (name, group) in listings.0.lock().groups.iter_mut().filter(|(_, group)| group.backend == kind) {
            group.served = true;
            parts.insert(name.clone(), Vec::new());
        }
        let listing = async {
            let backend = backend.clone().map_err(|error| error.to_string())?;
            let both = async { futures::try_join!(backend.location(), backend.list(cluster)) };
            term.act(LIST_TIMEOUT, both).await?.map_err(|error| error.to_string())
        };
        let mut interval = backend.as_ref().map_or(LIST_TIMEOUT, |backend| backend.poll_interval());
        match listing.await {
            Ok((location, instances)) => {
                term.host.set_location(kind.as_str(), location.clone());
                let orphans = share_out(&term, instances, &mut parts);
                listings.0.lock().orphans.insert(kind, orphans);
                listings.send(kind, None, |name| {
                    Some(Observation::Listing(Ok((location.clone(), parts.remove(name)?)), began))
                });
            }
            Err(error) => {
                interval = interval.min(EAGER_INTERVAL);
                listings.send(kind, None, |_| Some(Observation::Listing(Err(error.clone()), began)));
            }
        }
        loop {
            tokio::select! {
                biased;
                () = tick(&mut relists) => break,
                () = tick(&mut wake_ups) => {}
                () = term.ports.runtime.sleep_until(listings.due(kind, began, interval)) => break,
            }
        }
    }
}

/// Gives each group the machines with its marks, and returns the running ones that are left.
fn share_out(
    term: &Term,
    mut instances: Vec<Instance>,
    parts: &mut BTreeMap<GroupName, Vec<Instance>>,
) -> Vec<Instance> {
    let (store, guard) = (term.view.lock().store.clone(), term.host.settings.guard());
    let group_of = |instance: &Instance| {
        instance
            .marks
            .as_ref()
            .filter(|marks| guard::has_marks_of(guard, &store, marks))
            .map(|marks| marks.group.clone())
    };
    // One group's machines stay in the list, so that a large fleet is not held twice. That in the
    // middle is likely to be the largest.
    let staying = instances.get(instances.len() / 2).and_then(group_of).filter(|it| parts.contains_key(it));
    let mut orphans = Vec::new();
    for instance in instances.extract_if(.., |instance| staying.is_none() || group_of(instance) != staying) {
        match group_of(&instance).and_then(|group| parts.get_mut(&group)) {
            Some(part) => part.push(instance),
            None if !matches!(instance.state, InstanceState::Stopping | InstanceState::Ended) => {
                orphans.push(instance)
            }
            None => {}
        }
    }
    instances.shrink_to_fit();
    parts.extend(staying.map(|group| (group, instances)));
    orphans
}

async fn pass_on_events(
    listings: Arc<Listings>,
    kind: BackendKind,
    mut events: futures::stream::BoxStream<'static, BackendEvent>,
    relist: Notifier,
) {
    while let Some(event) = events.next().await {
        match event {
            BackendEvent::Relist => relist.notify(),
            BackendEvent::Changed { backend_id, group } => {
                listings.send(kind, group.as_ref(), |_| Some(Observation::Hint(backend_id.clone())));
            }
        }
    }
}
