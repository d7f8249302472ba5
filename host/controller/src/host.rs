//! One host: whether it leads, and the API's way in.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use reeve_model::control::{Accepted, Command, Control, ControlError, Route, StatusQuery};
use reeve_model::event::Event;
use reeve_model::ids::{GroupName, Location, NodeId};
use reeve_model::ports::Ports;
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::spec::GroupFile;
use reeve_model::status::{Explanation, Plan, RolloutEntry, Status};
use serde_json::Value;
use tokio::sync::watch;

use crate::tasks::{Bell, Task, Tasks};
use crate::term::Term;
use crate::{Settings, leadership, locations};

/// What a host's tasks share.
pub struct Host {
    pub ports: Ports,
    pub settings: Settings,
    pub tasks: Tasks,
    /// Rings when the route or the status has changed.
    pub changed: Bell,
    pub record_changed: Bell,
    record: Mutex<HostRecord>,
    route: Mutex<Route>,
    term: Mutex<Option<Arc<Term>>>,
    stop: watch::Sender<bool>,
}

impl Host {
    pub fn record(&self) -> HostRecord {
        let set = self.ports.policies.current();
        let digests =
            set.in_order().iter().map(|policy| (policy.info().name.clone(), policy.info().digest.clone()));
        HostRecord { policies: digests.collect(), ..self.identity() }
    }

    /// The record without the policies.
    pub fn identity(&self) -> HostRecord {
        self.record.lock().clone()
    }

    pub fn set_node(&self, node: Option<NodeId>) {
        if std::mem::replace(&mut self.record.lock().node, node.clone()) != node {
            self.record_changed.ring();
        }
    }

    pub fn set_location(&self, service: &str, location: Location) {
        if self.record.lock().locations.insert(service.to_owned(), location.clone()) != Some(location) {
            self.record_changed.ring();
        }
    }

    pub fn route(&self) -> Route {
        match self.term() {
            Ok(term) => Route::Here(term.leader.clone()),
            Err(_) => self.route.lock().clone(),
        }
    }

    pub fn set_route(&self, route: Route) {
        if std::mem::replace(&mut *self.route.lock(), route.clone()) == route {
            return;
        }
        match route {
            Route::There(leader) => {
                tracing::info!("following the leader at {}, in epoch {}", leader.url, leader.epoch)
            }
            Route::Nowhere(why) => tracing::warn!("no leader: {why}"),
            Route::Here(_) => {}
        }
        self.changed.ring();
    }

    /// Ends the present term, if there is one, and begins the next.
    pub fn set_term(&self, term: Option<Arc<Term>>) {
        *self.route.lock() = Route::Nowhere("a leader is being elected".into());
        let before = std::mem::replace(&mut *self.term.lock(), term);
        before.iter().for_each(|term| term.end());
        self.changed.ring();
    }

    /// A host that was frozen past its lease answers nothing, even before it has noticed.
    fn term(&self) -> Result<Arc<Term>, ControlError> {
        self.term.lock().clone().filter(|term| term.store.authority.holds()).ok_or(ControlError::NotLeader)
    }

    pub async fn stopping(&self) {
        let _ = self.stop.subscribe().wait_for(|stop| *stop).await;
    }
}

/// A running controller. Dropping it stops it as a crash would.
pub struct Controller {
    host: Arc<Host>,
    registration: Mutex<Option<Task>>,
    _leadership: Task,
    _locations: Task,
    /// Closed when the leadership task has ended.
    led: watch::Receiver<()>,
}

impl Controller {
    pub fn start(ports: Ports, settings: Settings) -> Arc<Self> {
        let tasks = Tasks(ports.runtime.clone());
        let host = Arc::new(Host {
            record: Mutex::new(settings.host.clone()),
            route: Mutex::new(Route::Nowhere("this host is starting".into())),
            term: Mutex::new(None),
            stop: watch::Sender::new(false),
            changed: Bell::default(),
            record_changed: Bell::default(),
            tasks: tasks.clone(),
            ports,
            settings,
        });
        let (leading, led) = watch::channel(());
        let run = leadership::run(host.clone());
        let leadership = tasks.spawn(async move {
            run.await;
            drop(leading);
        });
        let registration = Mutex::new(Some(tasks.spawn(leadership::register(host.clone()))));
        let locations = tasks.spawn(locations::follow(host.clone()));
        Arc::new(Self { host, registration, _leadership: leadership, _locations: locations, led })
    }

    /// Gives up the lease at once and leaves the cluster. No machine is disturbed.
    pub async fn shutdown(&self) {
        let host = &self.host;
        self.registration.lock().take();
        host.stop.send_replace(true);
        let _ = self.led.clone().changed().await;
        *host.route.lock() = Route::Nowhere("this host is stopping".into());
        host.changed.ring();
        let id = host.identity().id;
        host.tasks.within(host.settings.lease_ttl / 2, host.ports.coordinator.deregister(&id)).await;
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.host.set_term(None);
    }
}

#[async_trait]
impl Control for Controller {
    fn route(&self) -> Route {
        self.host.route()
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        self.host.changed.listen()
    }

    fn report_problem(&self, problem: Option<String>) {
        if std::mem::replace(&mut self.host.record.lock().problem, problem.clone()) != problem {
            self.host.record_changed.ring();
        }
    }

    async fn submit(&self, request: Option<String>, command: Command) -> Result<Accepted, ControlError> {
        self.host.term()?.submit(request, command).await
    }

    async fn status(&self, query: &StatusQuery) -> Result<Status, ControlError> {
        self.host.term()?.status(query).await
    }

    async fn plan(&self, file: GroupFile) -> Result<Plan, ControlError> {
        self.host.term()?.plan(file).await
    }

    async fn history(&self, group: &GroupName) -> Result<Vec<RolloutEntry>, ControlError> {
        Ok(self.host.term()?.published(group).await?.history.clone())
    }

    async fn explain(&self, subject: &str) -> Result<Explanation, ControlError> {
        self.host.term()?.explain(subject).await
    }

    async fn events(&self) -> Result<(Vec<Event>, BoxStream<'static, Event>), ControlError> {
        let term = self.host.term()?;
        term.loaded().await?;
        Ok(term.events.follow())
    }

    async fn backup(&self) -> Result<Value, ControlError> {
        self.host.term()?.backup().await
    }
}
