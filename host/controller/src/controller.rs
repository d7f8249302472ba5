//! The API's way in.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use reeve_model::control::{Accepted, Command, Control, ControlError, Route, Sender, StatusQuery};
use reeve_model::event::Event;
use reeve_model::ids::{Digest, GroupName};
use reeve_model::log::MachineLog;
use reeve_model::policy::PolicySource;
use reeve_model::ports::Ports;
use reeve_model::serving::{Poller, ServingSet};
use reeve_model::spec::GroupFile;
use reeve_model::status::{Explanation, Plan, RolloutEntry, Status};
use reeve_model::token::{Scope, Token};
use serde_json::Value;
use tokio::sync::watch;

use crate::host::Host;
use crate::leader::{self, Election};
use crate::settings::Settings;
use crate::tasks::Task;
use crate::{copying, locations};

/// A running controller. Dropping it stops it as a crash would.
pub struct Controller {
    host: Arc<Host>,
    election: Arc<Election>,
    registration: Mutex<Option<Task>>,
    _leadership: Task,
    _background: [Task; 2],
    /// Closed when the leadership task has ended.
    led: watch::Receiver<()>,
}

impl Controller {
    pub fn start(ports: Ports, settings: Settings) -> Arc<Self> {
        let host = Arc::new(Host::new(ports, settings));
        let (election, (leading, led)) = (Arc::new(Election::new(host.clone())), watch::channel(()));
        let run = election.clone().run();
        let leadership = host.tasks.spawn(async move {
            run.await;
            drop(leading);
        });
        let registration = Mutex::new(Some(host.tasks.spawn(host.clone().register())));
        let background = [
            host.tasks.spawn(locations::follow(host.clone())),
            host.tasks.spawn(copying::follow(host.clone())),
        ];
        Arc::new(Self { host, election, registration, _leadership: leadership, _background: background, led })
    }

    /// All that this host runs: the policies of its directory, and its copies of the cluster's.
    pub fn policies(&self) -> Arc<dyn PolicySource> {
        self.host.policies.clone()
    }

    /// Gives up the lease at once and leaves the cluster. No machine is disturbed.
    pub async fn shutdown(&self) {
        let host = &self.host;
        self.registration.lock().take();
        host.stop();
        let _ = self.led.clone().changed().await;
        host.clear_route("this host is stopping");
        let id = host.identity().id;
        host.tasks.within(host.settings.lease_ttl / 2, host.ports.coordinator.deregister(&id)).await;
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.election.set_leader(None);
    }
}

#[async_trait]
impl Control for Controller {
    fn route(&self) -> Route {
        self.election.leader().map_or_else(|_| self.host.route(), |it| Route::Here(it.term.leader.clone()))
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        self.host.changed.listen()
    }

    fn report_problem(&self, problem: Option<String>) {
        self.host.set_problem(problem);
    }

    async fn token(&self, hash: &Digest) -> Result<Option<Token>, ControlError> {
        let token = match self.election.leader() {
            Ok(leader) => leader.term.tokens.lock().get(hash).cloned(),
            Err(_) => self.host.find_token(hash).await?,
        };
        Ok(token.filter(|it| it.expires_at.is_none_or(|end| self.host.tasks.now().wall < end)))
    }

    async fn tokens(&self) -> Result<Vec<Token>, ControlError> {
        let mut tokens: Vec<_> = self.election.leader()?.term.tokens.lock().values().cloned().collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tokens)
    }

    async fn submit(&self, sender: Sender, command: Command) -> Result<Accepted, ControlError> {
        leader::submit(&self.election.leader()?, sender, command).await
    }

    async fn status(&self, query: &StatusQuery) -> Result<Status, ControlError> {
        leader::status(&self.election.leader()?, query).await
    }

    async fn serving(
        &self,
        groups: &[GroupName],
        poller: Option<Poller>,
    ) -> Result<Vec<ServingSet>, ControlError> {
        leader::serving(&self.election.leader()?.term, groups, poller).await
    }

    async fn plan(&self, file: GroupFile) -> Result<Plan, ControlError> {
        leader::preview(&self.election.leader()?, file).await
    }

    async fn file(&self, group: &GroupName) -> Result<GroupFile, ControlError> {
        leader::file(&self.election.leader()?.term, group).await
    }

    async fn log(
        &self,
        machine: &str,
        after: Option<&str>,
        scope: &Scope,
    ) -> Result<MachineLog, ControlError> {
        leader::log(&self.election.leader()?.term, machine, after, scope).await
    }

    async fn history(&self, group: &GroupName) -> Result<Vec<RolloutEntry>, ControlError> {
        Ok(self.election.leader()?.term.groups.report(group).await?.history.clone())
    }

    async fn explain(&self, subject: &str) -> Result<Explanation, ControlError> {
        leader::explain(&self.election.leader()?.term, subject).await
    }

    async fn events(&self) -> Result<(Vec<Event>, BoxStream<'static, Event>), ControlError> {
        let term = self.election.leader()?.term;
        term.groups.await_reports().await?;
        Ok(term.events.follow())
    }

    async fn backup(&self) -> Result<Value, ControlError> {
        leader::backup(&self.election.leader()?.term).await
    }
}
