//! Hosts whose controller is a fake that the test steers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use reeve_api::{Client, Listener, RawFile, Server, ServerSettings, Sources, Transport, parse_url};
use reeve_model::Table;
use reeve_model::control::{Accepted, Command, Control, ControlError, Route, Sender, StatusQuery};
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::{Digest, Epoch, GroupName};
use reeve_model::log::MachineLog;
use reeve_model::policy::{
    Call, Called, Decision, Policy, PolicyFailure, PolicyInfo, PolicySet, PolicySource,
};
use reeve_model::ports::coordinator::{HostRecord, Leader};
use reeve_model::ports::local::Journal;
use reeve_model::serving::{Poller, ServingSet};
use reeve_model::spec::GroupFile;
use reeve_model::status::{Explanation, GroupStatus, Plan, PolicyStatus, RolloutEntry, Status};
use reeve_model::token::{Scope, Token, Tokens};
use reeve_support::TIMEOUT;
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};

pub const TOKEN: &str = "full-token";
pub const READ_TOKEN: &str = "read-token";
pub const MODULE: &[u8] = b"\0asm\xff";

pub struct Fake {
    pub state: Mutex<State>,
    ticks: watch::Sender<()>,
    /// While it is true, commands and readings of the status hang after they are counted.
    pub held: watch::Sender<bool>,
    live_events: broadcast::Sender<Event>,
}

#[derive(Default)]
pub struct State {
    pub route: Option<Route>,
    pub hosts: Vec<HostRecord>,
    pub groups: Vec<GroupStatus>,
    pub policies: Vec<PolicyStatus>,
    pub events: Vec<Event>,
    pub pollers: Vec<Poller>,
    pub submitted: Vec<(Option<String>, Command)>,
    /// Given once, in place of the next command's answer.
    pub refusal: Option<ControlError>,
    pub tokens: Tokens,
    pub problem: Option<String>,
    pub readings: usize,
}

impl Fake {
    pub fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.ticks.send_replace(());
    }

    pub fn emit(&self, event: Event) {
        let mut state = self.state.lock();
        state.events.push(event.clone());
        let _ = self.live_events.send(event);
    }

    fn leading(&self) -> Result<Leader, ControlError> {
        match self.route() {
            Route::Here(leader) => Ok(leader),
            _ => Err(ControlError::NotLeader),
        }
    }

    async fn released(&self) {
        self.held.subscribe().wait_for(|held| !held).await.unwrap();
    }
}

#[async_trait]
impl Control for Fake {
    fn route(&self) -> Route {
        self.state.lock().route.clone().unwrap_or(Route::Nowhere("an election is under way".into()))
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        stream::unfold(self.ticks.subscribe(), async |mut ticks| Some((ticks.changed().await.ok()?, ticks)))
            .boxed()
    }

    fn report_problem(&self, problem: Option<String>) {
        self.state.lock().problem = problem;
    }

    async fn token(&self, hash: &Digest) -> Result<Option<Token>, ControlError> {
        Ok(self.state.lock().tokens.get(hash).cloned())
    }

    async fn tokens(&self) -> Result<Vec<Token>, ControlError> {
        Ok(self.state.lock().tokens.values().cloned().collect())
    }

    async fn file(&self, _: &GroupName) -> Result<GroupFile, ControlError> {
        Ok(group_file("").parse().unwrap())
    }

    async fn log(&self, machine: &str, _: Option<&str>, _: &Scope) -> Result<MachineLog, ControlError> {
        let (text, cursor) = (format!("the log of {machine}"), String::new());
        Ok(MachineLog { group: "web".into(), machine: machine.into(), text, cursor, ended: true })
    }

    async fn submit(&self, sender: Sender, command: Command) -> Result<Accepted, ControlError> {
        let leader = self.leading()?;
        self.state.lock().submitted.push((sender.request, command));
        self.released().await;
        let accepted = Accepted { message: format!("done by {}", leader.host), ..Default::default() };
        self.state.lock().refusal.take().map_or(Ok(accepted), Err)
    }

    async fn status(&self, query: &StatusQuery) -> Result<Status, ControlError> {
        let leader = self.leading()?;
        let mut status = {
            let mut state = self.state.lock();
            state.readings += usize::from(!query.without_machines);
            let (hosts, groups, policies) =
                (state.hosts.clone(), state.groups.clone(), state.policies.clone());
            Status {
                unmanaged: Default::default(),
                cluster: "test".into(),
                leader,
                hosts,
                groups,
                policies,
                warnings: Vec::new(),
            }
        };
        if query.without_machines {
            status.groups.iter_mut().for_each(|group| group.machines.clear());
        } else {
            self.released().await;
        }
        match &query.group {
            Some(name) if status.groups.iter().all(|group| group.name != *name) => {
                Err(ControlError::NotFound(format!("no group {name}")))
            }
            _ => Ok(status),
        }
    }

    async fn serving(
        &self,
        _: &[GroupName],
        poller: Option<Poller>,
    ) -> Result<Vec<ServingSet>, ControlError> {
        self.leading()?;
        self.state.lock().pollers.extend(poller);
        Ok(vec![ServingSet { group: "web".into(), endpoints: Vec::new() }])
    }

    async fn plan(&self, file: GroupFile) -> Result<Plan, ControlError> {
        Ok(Plan { group: file.spec.name, target: file.spec.size, ..Default::default() })
    }

    async fn history(&self, _: &GroupName) -> Result<Vec<RolloutEntry>, ControlError> {
        Ok(Vec::new())
    }

    async fn explain(&self, subject: &str) -> Result<Explanation, ControlError> {
        Ok(Explanation {
            group: subject.into(),
            machine: None,
            summary: vec![],
            decisions: vec![],
            events: vec![],
        })
    }

    async fn events(&self) -> Result<(Vec<Event>, BoxStream<'static, Event>), ControlError> {
        self.leading()?;
        let state = self.state.lock();
        let later = stream::unfold(self.live_events.subscribe(), async |mut live| {
            Some((live.recv().await.ok()?, live))
        });
        Ok((state.events.clone(), later.boxed()))
    }

    async fn backup(&self) -> Result<Value, ControlError> {
        Ok(json!({"records": [1, 2]}))
    }
}

struct OnePolicy(PolicyInfo);

impl Policy for OnePolicy {
    fn info(&self) -> &PolicyInfo {
        &self.0
    }

    fn validate(&self, _: &Table) -> Result<(), PolicyFailure> {
        unreachable!("the API runs no policy")
    }

    fn call(&self, _: &Call) -> Called {
        unreachable!("the API runs no policy")
    }
}

impl PolicySource for Fake {
    fn current(&self) -> Arc<PolicySet> {
        let info = PolicyInfo { name: "backup".into(), digest: "abc".into(), ..Default::default() };
        Arc::new(PolicySet::new(vec![Arc::new(OnePolicy(info))]))
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        stream::pending().boxed()
    }

    fn module(&self, digest: &Digest) -> Option<Arc<[u8]>> {
        (digest.as_str() == "abc").then(|| MODULE.into())
    }
}

#[async_trait]
impl Journal for Fake {
    fn record(&self, _: Decision) {}

    async fn read(&self, group: Option<&GroupName>, limit: usize) -> Result<Vec<Decision>, String> {
        if group.is_some() { Err(format!("cannot read {limit} of {group:?}")) } else { Ok(Vec::new()) }
    }
}

pub struct TestHost {
    pub id: &'static str,
    pub url: String,
    pub fake: Arc<Fake>,
    pub server: Server,
}

impl TestHost {
    pub async fn start(id: &'static str) -> Self {
        Self::start_with(id, Listener::bind("127.0.0.1:0", None).await.unwrap(), |_| {})
    }

    pub async fn leading(id: &'static str) -> Self {
        let host = Self::start(id).await;
        elect(&host, 1, &[]);
        host
    }

    pub fn start_with(
        id: &'static str,
        listener: Listener,
        adjust: impl FnOnce(&mut ServerSettings),
    ) -> Self {
        let fake = Arc::new(Fake {
            state: Mutex::default(),
            ticks: watch::Sender::new(()),
            held: watch::Sender::new(false),
            live_events: broadcast::Sender::new(100),
        });
        let url = listener.url();
        let mut settings = ServerSettings {
            id: id.into(),
            url: url.clone(),
            token: TOKEN.into(),
            read_token: Some(READ_TOKEN.into()),
            lease_ttl: TIMEOUT,
            transport: Transport::new(None).unwrap(),
        };
        adjust(&mut settings);
        let sources = Sources { control: fake.clone(), policies: fake.clone(), journal: fake.clone() };
        Self { id, url, fake, server: Server::start(listener, sources, settings) }
    }

    /// A host that soon gives up on a leader.
    pub async fn with_short_lease(id: &'static str) -> Self {
        let listener = Listener::bind("127.0.0.1:0", None).await.unwrap();
        Self::start_with(id, listener, |settings| settings.lease_ttl = Duration::from_millis(100))
    }

    pub fn client(&self) -> Client {
        client(&[&self.url], TOKEN)
    }

    pub fn follow(&self, id: &str, url: &str) {
        let leader = Leader { host: id.into(), url: url.into(), machine: None, epoch: Epoch(1) };
        self.fake.change(|state| state.route = Some(Route::There(leader)));
    }

    pub fn record(&self) -> HostRecord {
        HostRecord {
            id: self.id.into(),
            url: self.url.clone(),
            policies: BTreeMap::new(),
            ..Default::default()
        }
    }

    pub fn submitted(&self) -> Vec<(Option<String>, Command)> {
        self.fake.state.lock().submitted.clone()
    }

    pub async fn problem(&self) -> String {
        until("a reported problem", || self.fake.state.lock().problem.is_some()).await;
        self.fake.state.lock().problem.clone().unwrap()
    }

    /// A request as `curl` would make it, such as `GET /v1/status`.
    pub fn raw(&self, request: &str) -> reqwest::RequestBuilder {
        let (method, path) = request.split_once(' ').unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build().unwrap();
        http.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }
}

pub fn client(urls: &[&str], token: &str) -> Client {
    let urls = urls.iter().map(|url| parse_url(url).unwrap()).collect();
    Client::new(urls, Some(token.into()), Transport::new(None).unwrap())
}

pub fn elect(host: &TestHost, epoch: u64, followers: &[&TestHost]) {
    let leader = Leader { host: host.id.into(), url: host.url.clone(), machine: None, epoch: Epoch(epoch) };
    host.fake.change(|state| state.route = Some(Route::Here(leader.clone())));
    for follower in followers {
        follower.fake.change(|state| state.route = Some(Route::There(leader.clone())));
    }
}

/// The status, code and message of a refusal.
pub async fn refusal(request: reqwest::RequestBuilder) -> (u16, String, String) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let body: Value = response.json().await.unwrap();
    let text = |field: &str| body["error"][field].as_str().unwrap_or_else(|| panic!("{body}")).to_owned();
    (status, text("code"), text("message"))
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let poll = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, poll).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"));
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, future).await.expect("timed out")
}

/// A port that takes connections and never answers, as that of a stopped process does.
pub fn frozen() -> (std::net::TcpListener, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// A port that refuses connections for as long as the socket is held.
pub fn dead() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

pub fn group_file(more: &str) -> RawFile {
    let text =
        format!("name = \"web\"\nbackend = \"process\"\nsize = 3\n[machine]\ncommand = [\"x\"]\n{more}");
    RawFile { name: "my web.toml".into(), bytes: text.into() }
}

pub fn group(machines: usize) -> GroupStatus {
    let machine = json!({
        "id": "web-1", "revision": "r", "state": "ready", "launched_at": "2030-01-01T00:00:00Z",
        "age_seconds": 1.0, "labels": {}, "protected": false, "dirty": false, "overdue": true,
    });
    let mut group: GroupStatus = serde_json::from_value(json!({
        "name": "web", "backend": "process", "mode": "manage", "generation": 1, "target": machines, "min": 0,
        "revision": "r", "phase": "steady", "destroying": false, "total": machines, "ready": machines,
        "updated": machines, "waiting_on": [], "warnings": [], "signals": [], "disruptions": [],
        "machines": [machine],
    }))
    .unwrap();
    group.machines = vec![group.machines[0].clone(); machines];
    group
}

pub fn event(epoch: u64, sequence: u64) -> Event {
    Event {
        epoch: Epoch(epoch),
        sequence,
        at: Default::default(),
        kind: EventKind::Launched,
        group: Some("web".into()),
        machine: None,
        message: "two\nlines".into(),
        reason: None,
        by: None,
        answers: Vec::new(),
    }
}
