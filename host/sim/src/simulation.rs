//! Runs controllers in the world, and makes time pass.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use reeve_controller::{Controller, Rule, Settings};
use reeve_model::control::{Control, StatusQuery};
use reeve_model::policy::Policy;
use reeve_model::ports::Ports;
use reeve_model::ports::backend::Backend;
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::serving::Poller;
use reeve_model::spec::BackendKind;
use reeve_model::status::GroupStatus;
use serde_json::json;

use crate::executor::{Executor, Host};
use crate::policies::{Policies, PolicyPorts};
use crate::referee::{Invariant, Referee, STATUS_INTERVAL, Violation};
use crate::world::{FakeBackend, FakeJournal, HostCommand, Link, Machine, World};

/// The name of the simulated cluster.
pub const CLUSTER: &str = "simulated";
/// How many steps may be taken within one second of virtual time before it counts as a livelock.
const STEPS_PER_SECOND: u64 = 200_000;
/// How many more for each machine that there has been.
const STEPS_PER_MACHINE: u64 = 1000;
/// How long hosts get to notice that their policies have changed.
const RELOAD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Options {
    pub seed: u64,
    pub policies: Vec<Arc<dyn Policy>>,
    pub lease_ttl: Duration,
    /// How often an autoscaled Swarm is read. Each reading is a pass, so this sets what idle time costs.
    pub swarm_poll: Duration,
    pub hosts_poll: Duration,
    /// A guard rule that the controllers go without.
    pub without: Option<Rule>,
    /// Whether to check the invariants. That takes time in the square of a group's size.
    pub referee: bool,
    /// Whether the trace's fingerprint covers each status that a leader publishes.
    pub trace_status: bool,
}

impl Default for Options {
    fn default() -> Self {
        let Settings { lease_ttl, swarm_poll, hosts_poll, .. } = Settings::default();
        Self {
            seed: 0,
            policies: Vec::new(),
            lease_ttl,
            swarm_poll,
            hosts_poll,
            without: None,
            referee: true,
            trace_status: false,
        }
    }
}

/// A world with no hosts and no groups yet.
///
/// Each method that lets time pass stops at the first [`Violation`], and returns it from then on.
pub struct Simulation {
    options: Options,
    executor: Arc<Executor>,
    world: Arc<Mutex<World>>,
    policies: Arc<Policies>,
    withheld: Option<String>,
    controllers: BTreeMap<Host, Arc<Controller>>,
    /// Each host's stream of status changes, if the trace covers those.
    status_changes: BTreeMap<Host, BoxStream<'static, ()>>,
    /// The present second, and the steps taken in it.
    pace: (u64, u64),
    /// When the referee next reads the status.
    status_due: Duration,
    /// When the load balancer next polls.
    poll_due: Duration,
    pub(crate) requests: u64,
}

impl Simulation {
    pub fn new(options: Options) -> Self {
        let executor = Executor::new(options.seed);
        let world =
            Arc::new(Mutex::new(World::new(options.seed, executor.clone(), Referee::new(options.referee))));
        let policies = Arc::new(Policies::default());
        policies.replace(&options.policies, &world);
        Self {
            options,
            executor,
            world,
            policies,
            withheld: None,
            status_changes: BTreeMap::new(),
            controllers: BTreeMap::new(),
            pace: (0, 0),
            status_due: Duration::ZERO,
            poll_due: Duration::ZERO,
            requests: 0,
        }
    }

    /// The world, to read or to change. Let go of it before time is to pass.
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    /// Changes every host's policies, as a change to a shared policy directory would.
    pub fn set_policies(&self, policies: &[Arc<dyn Policy>]) {
        self.policies.replace(policies, &self.world);
    }

    /// Deletes the files of one policy on every host, and puts those of any other back.
    pub fn withhold_policy(&mut self, name: Option<&str>) -> Result<(), Violation> {
        if self.withheld.as_deref() == name {
            return Ok(());
        }
        self.withheld = name.map(str::to_owned);
        self.world().note(format_args!("fault: the policy that is missing is {name:?}"));
        self.world().note_verified();
        let remaining =
            self.options.policies.iter().filter(|policy| Some(policy.info().name.as_str()) != name);
        self.set_policies(&remaining.cloned().collect::<Vec<_>>());
        self.run_for(RELOAD)
    }

    /// Gives every host the shared policy directory, those to come too.
    pub fn fill_directories(&self) {
        self.world().bare_hosts = 0.0;
        self.world().hosts.iter_mut().for_each(|host| host.is_bare = false);
        self.policies.fill_directories();
    }

    /// The ports of a new host that runs no controller.
    pub fn connect(&self) -> Ports {
        let host = self.world().add_computer(None);
        self.ports(host)
    }

    pub fn run_for(&mut self, span: Duration) -> Result<(), Violation> {
        self.run_until(span, |_| false).map(drop)
    }

    /// Lets time pass until `done`, for `timeout` at most, and says whether it came to that.
    pub fn run_until(
        &mut self,
        timeout: Duration,
        mut done: impl FnMut(&mut World) -> bool,
    ) -> Result<bool, Violation> {
        let limit = self.world().now() + timeout;
        loop {
            let host_commands = std::mem::take(&mut self.world().host_commands);
            host_commands.into_iter().for_each(|command| self.execute(command));
            self.count_step()?;
            if self.executor.poll_one() {
                continue;
            }
            self.trace_status();
            self.judge_status();
            if self.poll_discovery() {
                continue;
            }
            let mut world = self.world();
            if !world.host_commands.is_empty() {
                continue;
            }
            if done(&mut world) {
                return Ok(true);
            }
            if !world.advance(limit) {
                return Ok(false);
            }
        }
    }

    /// Runs a future on the leader, as its API does. It gives nothing if there is no leader, or if
    /// the leader crashes or outlasts `timeout`.
    pub fn on_leader<T, F>(
        &mut self,
        timeout: Duration,
        request: impl FnOnce(Arc<Controller>) -> F,
    ) -> Result<Option<T>, Violation>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let leader = self.world().leader();
        let Some((host, controller)) = leader.and_then(|host| self.controllers.get_key_value(&host)) else {
            return Ok(None);
        };
        let (reply, mut replied) = oneshot::channel();
        let request = request(controller.clone());
        self.executor.spawn(*host, Box::pin(async move { _ = reply.send(request.await) }));
        let mut answer = Ok(None);
        self.run_until(timeout, |_| {
            answer = replied.try_recv();
            !matches!(answer, Ok(None))
        })?;
        Ok(answer.ok().flatten())
    }

    fn trace_status(&mut self) {
        for (host, changes) in &mut self.status_changes {
            let Some(controller) = self.controllers.get(host) else { continue };
            if changes.next().now_or_never().is_some()
                && let Some(Ok(status)) = controller.status(&StatusQuery::default()).now_or_never()
            {
                let trace = &mut self.world.lock().trace;
                for group in status.groups {
                    let GroupStatus { phase, target, ready, updated, waiting_on, warnings, .. } = &group;
                    trace.absorb((phase, target, ready, updated, waiting_on, warnings));
                    trace.absorb(
                        json!([group.halted, group.undone, group.disruptions, group.machines]).to_string(),
                    );
                }
                trace.absorb(status.warnings);
            }
        }
    }

    fn judge_status(&mut self) {
        let (now, leader) = {
            let world = self.world();
            (world.now(), world.leader())
        };
        if self.options.referee && now >= self.status_due {
            self.status_due = now + STATUS_INTERVAL;
            let controller = leader.and_then(|host| self.controllers.get(&host));
            let status = controller.and_then(|it| it.status(&StatusQuery::default()).now_or_never()?.ok());
            self.world().judge_status(status.as_ref());
        }
    }

    /// Has the load balancer poll if it is time to, and says whether it did.
    fn poll_discovery(&mut self) -> bool {
        let (now, leader, interval) = {
            let world = self.world();
            (world.now(), world.leader(), world.local.polls_every)
        };
        let Some(interval) = interval.filter(|_| now >= self.poll_due) else { return false };
        self.poll_due = now + interval;
        let poller = Poller { name: "balancer".into(), interval: None };
        let controller = leader.and_then(|host| self.controllers.get(&host));
        let sets = controller.and_then(|it| it.serving(&[], Some(poller)).now_or_never()?.ok());
        sets.into_iter().for_each(|sets| self.world().record_poll(sets));
        true
    }

    fn count_step(&mut self) -> Result<(), Violation> {
        let mut world = self.world.lock();
        let second = world.now().as_secs();
        self.pace = (second, if self.pace.0 == second { self.pace.1 + 1 } else { 0 });
        if self.pace.1 > STEPS_PER_SECOND + STEPS_PER_MACHINE * u64::from(world.cloud.made) {
            world
                .violate(Invariant::Progress, format_args!("{} steps were taken in one second", self.pace.1));
        }
        world.referee.violation.clone().map_or(Ok(()), Err)
    }

    fn execute(&mut self, command: HostCommand) {
        match command {
            HostCommand::Start(host) => {
                if self.world().hosts[host.0].is_bare {
                    self.policies.empty_directory(host);
                }
                let controller = Controller::start(self.ports(host), self.settings(host));
                self.status_changes.extend(self.options.trace_status.then(|| (host, controller.changes())));
                self.controllers.insert(host, controller);
            }
            HostCommand::ShutDown(host) => {
                let Some(controller) = self.controllers.get(&host).cloned() else { return };
                let world = self.world.clone();
                let shutdown = async move {
                    controller.shutdown().await;
                    world.lock().end_host(host);
                };
                self.executor.spawn(host, Box::pin(shutdown));
            }
            HostCommand::Drop(host) => {
                self.controllers.remove(&host);
                self.executor.crash(host);
            }
        }
    }

    fn settings(&self, host: Host) -> Settings {
        let world = self.world();
        let machine = world.machine_of(host).and_then(|id| world.machine(id));
        let record = HostRecord {
            id: host.to_string().into(),
            url: format!("http://{host}.invalid:7370"),
            machine: machine.and_then(Machine::marks).map(|marks| marks.machine.to_string()),
            ..HostRecord::default()
        };
        Settings {
            cluster: CLUSTER.into(),
            host: record,
            lease_ttl: self.options.lease_ttl,
            swarm_poll: self.options.swarm_poll,
            hosts_poll: self.options.hosts_poll,
            without: self.options.without,
            panics_on_failed_audit: true,
            ..Settings::default()
        }
    }

    fn ports(&self, host: Host) -> Ports {
        let link = Link { world: self.world.clone(), host };
        let backend = |kind| -> Arc<dyn Backend> { Arc::new(FakeBackend { link: link.clone(), kind }) };
        let built_in = BackendKind::ALL.iter().filter(|kind| **kind != BackendKind::Exec);
        let backends = built_in.map(|kind| (*kind, backend(*kind))).collect();
        let policies = Arc::new(PolicyPorts { policies: self.policies.clone(), link: link.clone() });
        let link = Arc::new(link);
        Ports {
            runtime: self.executor.runtime(host),
            coordinator: link.clone(),
            backends,
            providers: link.clone(),
            swarm: link.clone(),
            policies: policies.clone(),
            copies: policies.clone(),
            peers: policies,
            prober: link.clone(),
            effects: link.clone(),
            secrets: link.clone(),
            signals: link,
            journal: Arc::new(FakeJournal::default()),
        }
    }
}

impl Drop for Simulation {
    /// Tasks hold the executor that holds them, so nothing is freed unless they are dropped.
    fn drop(&mut self) {
        let hosts = self.world().hosts.len();
        (0..hosts).for_each(|host| self.executor.crash(Host(host)));
    }
}
