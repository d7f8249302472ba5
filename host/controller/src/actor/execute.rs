//! Doing what a committed plan says. The executor chooses nothing, and reports every result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use reeve_model::effect::{Outcome, Request};
use reeve_model::ids::{GroupName, Location};
use reeve_model::ports::backend::{Backend, BackendError, Handle, Instance, Launch};
use reeve_model::ports::local::{EffectContext, Probe, ProbeResult};
use reeve_model::ports::swarm::SwarmError;
use reeve_model::spec::{GroupSpec, SignalSpec};
use reeve_model::time::format_duration;
use serde_json::json;

use super::{Input, Mailbox};
use crate::guard::Rule;
use crate::plan::{Action, EffectOrder, Lane, Observation, Report, Work};
use crate::state::Slot;
use crate::tasks::Task;
use crate::term::{Term, Unfilled};

/// Adapters have timeouts of their own. These only keep a call that hangs from doing so for ever.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);
/// A launch may have to pull an image.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(1800);
const LOG_TIMEOUT: Duration = Duration::from_secs(10);
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(30);
/// How much of a probe's output is kept.
const MAX_PROBE_OUTPUT: usize = 1024;

/// Holds a group's running work. Dropping it abandons that work.
pub struct Executor {
    worker: Arc<Worker>,
    name: GroupName,
    /// Apart from the other lanes, which are few and soon end.
    probes: BTreeMap<Slot, Task>,
    lanes: BTreeMap<(Slot, Lane), Task>,
    others: BTreeMap<String, Task>,
    signals: BTreeMap<String, (SignalSpec, Task)>,
}

struct Worker {
    term: Arc<Term>,
    backend: Result<Arc<dyn Backend>, BackendError>,
    mailbox: Mailbox,
}

impl Executor {
    pub fn new(term: Arc<Term>, spec: &GroupSpec, mailbox: Mailbox) -> Self {
        let backend = term.backend(spec.backend);
        term.listings.unsubscribe(&spec.name);
        let worker = Arc::new(Worker { term, backend, mailbox });
        Self {
            worker,
            name: spec.name.clone(),
            probes: BTreeMap::new(),
            lanes: BTreeMap::new(),
            others: BTreeMap::new(),
            signals: BTreeMap::new(),
        }
    }

    pub fn start(&mut self, actions: Vec<Action>) {
        let term = self.worker.term.clone();
        for action in actions {
            let worker = self.worker.clone();
            match action {
                Action::Offer(variant, machine) => drop(self.others.insert(
                    format!("offer {variant:?}"),
                    term.tasks.spawn(async move {
                        let offer = worker
                            .call(CALL_TIMEOUT, |backend| async move { backend.offer(&machine).await })
                            .await;
                        worker.observe(Observation::Offer(variant, offer));
                    }),
                )),
                Action::InspectStray(handle) => drop(self.others.insert(
                    format!("stray {} {:?}", handle.machine, handle.backend_id),
                    term.tasks.spawn(async move {
                        let stray = (handle.machine.clone(), handle.backend_id.clone());
                        let found = worker
                            .call(CALL_TIMEOUT, |backend| async move { backend.inspect(&handle).await })
                            .await;
                        worker.observe(Observation::Stray(stray, found.map(|found| found.map(Box::new))));
                    }),
                )),
                Action::Machine(slot, work) => drop(
                    self.lanes.insert((slot, lane_of(&work)), term.tasks.spawn(worker.work(slot, *work))),
                ),
                Action::Probe(slot, ticket, probe) => {
                    drop(self.probes.insert(slot, term.tasks.spawn(worker.probe(slot, ticket, probe))))
                }
                Action::StopProbe(slot) => drop(self.probes.remove(&slot)),
                Action::Stop(slot, lane) => drop(self.lanes.remove(&(slot, lane))),
                Action::HandOver(successor) => term.store.authority.step_down(successor),
            }
        }
        self.lanes.retain(|_, task| !task.has_ended());
        self.others.retain(|_, task| !task.has_ended());
    }

    /// Keeps the group's listings, readings of the Swarm and signals coming as the plan wants them.
    pub fn follow(
        &mut self,
        spec: &GroupSpec,
        wants_listing: bool,
        wants_reading: bool,
        claimed: Option<BTreeSet<String>>,
    ) {
        let Worker { term, mailbox, .. } = &*self.worker;
        term.listings.subscribe(term, spec, mailbox, wants_listing);
        term.swarm.subscribe(term, spec, mailbox, wants_reading, claimed);
        self.signals.retain(|name, (signal, _)| spec.signals.get(name) == Some(signal));
        for (name, signal) in &spec.signals {
            let read = || self.worker.clone().read_signal(self.name.clone(), name.clone(), signal.clone());
            self.signals.entry(name.clone()).or_insert_with(|| (signal.clone(), term.tasks.spawn(read())));
        }
    }
}

fn lane_of(work: &Work) -> Lane {
    match work {
        Work::WriteNode(..) | Work::RemoveNode(_) => Lane::Node,
        Work::Effect(order) => Lane::Effect(order.policy.clone()),
        _ => Lane::Backend,
    }
}

impl Worker {
    fn observe(&self, observation: Observation) {
        let _ = self.mailbox.send(Input::Observation(observation));
    }

    async fn work(self: Arc<Self>, slot: Slot, work: Work) {
        let report = match work {
            Work::Create(launch) => {
                let create = async {
                    let launch = self.fill_in(launch).await?;
                    self.call(LAUNCH_TIMEOUT, |backend| async move { backend.create(&launch).await }).await
                };
                Report::Launched(create.await.map(Box::new))
            }
            Work::Start(handle, launch) => {
                let start = async {
                    let launch = self.fill_in(launch).await?;
                    self.call(CALL_TIMEOUT, |backend| async move { backend.start(&handle, &launch).await })
                        .await
                };
                Report::Launched(start.await.map(Box::new))
            }
            Work::Inspect(handle, home) => Report::Inspected(self.inspect(handle, home).await),
            Work::Terminate(handle) => Report::Terminated(
                self.call(CALL_TIMEOUT, |backend| async move { backend.terminate(&handle).await }).await,
            ),
            Work::Mark(handle, marks) => Report::Marked(
                self.call(CALL_TIMEOUT, |backend| async move { backend.mark(&handle, Some(&marks)).await })
                    .await,
            ),
            Work::ReadLog(handle, machine) => {
                let log =
                    self.call(LOG_TIMEOUT, |backend| async move { backend.log_tail(&handle).await }).await;
                // The machine may have printed the secrets that it was given.
                let log = match (log, self.term.fill_in(Default::default(), &machine.into()).await) {
                    (Ok(log), Ok(values)) => values.redact(&log),
                    (Err(error), _) => format!("(its log cannot be read: {error})"),
                    (_, Err(error)) => {
                        format!("(its log is withheld, as its secrets cannot be hidden: {error})")
                    }
                };
                Report::Log(log)
            }
            Work::WriteNode(node, version, spec) => {
                self.change_swarm(self.term.ports.swarm.update_node(&node, version, &spec)).await
            }
            Work::RemoveNode(node) => self.change_swarm(self.term.ports.swarm.remove_node(&node)).await,
            Work::Effect(order) => {
                let outcome = self.run_effect(&order).await.map_or_else(Outcome::Error, Outcome::Output);
                Report::Effect { policy: order.policy, key: order.key, outcome }
            }
        };
        self.observe(Observation::Machine(slot, report));
    }

    /// The engine behind a socket can change between two listings.
    async fn inspect(
        &self,
        handle: Handle,
        home: Option<Location>,
    ) -> Result<Option<Box<Instance>>, BackendError> {
        let found = self.call(CALL_TIMEOUT, |backend| async move { backend.inspect(&handle).await }).await?;
        if let Some(home) =
            home.filter(|_| found.is_none() && self.term.host.settings.without != Some(Rule::Location))
        {
            let here = self.call(CALL_TIMEOUT, |backend| async move { backend.location().await }).await?;
            if here != home {
                return Err(BackendError::Unknown(format!("the leader looks in {here}, and not in {home}")));
            }
        }
        Ok(found.map(Box::new))
    }

    /// Makes one call to the backend, if this host still leads.
    async fn call<T, F>(
        &self,
        limit: Duration,
        call: impl FnOnce(Arc<dyn Backend>) -> F,
    ) -> Result<T, BackendError>
    where
        F: Future<Output = Result<T, BackendError>>,
    {
        // On a build that lacks the backend, a launch must stay in doubt for a leader that has it.
        let backend = self.backend.clone().map_err(|error| BackendError::Unknown(error.to_string()))?;
        self.term.act(limit, call(backend)).await.map_err(BackendError::Unknown)?
    }

    async fn change_swarm(&self, change: impl Future<Output = Result<(), SwarmError>>) -> Report {
        let result = self.term.act(CALL_TIMEOUT, change).await;
        Report::Node(result.unwrap_or_else(|error| Err(SwarmError::Unavailable(error))))
    }

    async fn fill_in(&self, launch: Launch) -> Result<Launch, BackendError> {
        match self.term.fill_in(launch.values.clone(), &launch.machine.clone().into()).await {
            Ok(values) => Ok(Launch { values, ..launch }),
            // Neither says what came of an earlier attempt, so the launch stays in doubt.
            Err(Unfilled(error)) => Err(BackendError::Unknown(error)),
        }
    }

    /// There is one of these for each machine, for all its life, so it holds as little as it can.
    async fn probe(self: Arc<Self>, slot: Slot, ticket: u64, probe: Box<Probe>) {
        let report = |result| self.observe(Observation::Machine(slot, Report::Probe { ticket, result }));
        let mut results = Box::pin(self.watch(probe, report)).await;
        while let Some(mut result) = results.next().await {
            if let ProbeResult::Failed(text) | ProbeResult::Unknown(text) = &mut result {
                text.truncate(text.floor_char_boundary(MAX_PROBE_OUTPUT));
            }
            report(result);
        }
    }

    async fn watch(
        &self,
        mut probe: Box<Probe>,
        report: impl Fn(ProbeResult),
    ) -> BoxStream<'static, ProbeResult> {
        probe.values = loop {
            match self.term.fill_in(probe.values.clone(), &json!(probe.check)).await {
                Ok(values) => break values,
                // That is this host's trouble, and says nothing about the machine.
                Err(error) => report(ProbeResult::Unknown(error.0)),
            }
            self.term.tasks.sleep(probe.interval.max(Duration::from_secs(1))).await;
        };
        self.term.ports.prober.watch(*probe)
    }

    async fn run_effect(&self, order: &EffectOrder) -> Result<serde_json::Value, String> {
        let EffectOrder { key, effect, values, grants, base_dir, .. } = order;
        let values =
            self.term.fill_in(values.clone(), &json!(effect.request)).await.map_err(|error| error.0)?;
        let (epoch, timeout) = (self.term.leader.epoch, effect.timeout());
        let (key, grants, base_dir) = (key.clone(), grants.clone(), base_dir.clone());
        let context = EffectContext { key, epoch, timeout, values, grants, base_dir };
        let effects = &self.term.ports.effects;
        let run = async {
            match &effect.request {
                Request::Exec(exec) => effects.exec(exec, &context).await.map(|output| json!(output)),
                Request::Http(http) => effects.http(http, &context).await.map(|output| json!(output)),
                other => Err(format!("a {} effect is the planner's to carry out", other.kind())),
            }
        };
        self.term.act(timeout + CALL_TIMEOUT, run).await?
    }

    async fn read_signal(self: Arc<Self>, group: GroupName, name: String, signal: SignalSpec) {
        let mut names = reeve_model::placeholders::Values::default();
        names.set("group", group);
        loop {
            let next = self.term.tasks.moment() + signal.interval;
            let read = async {
                let values =
                    self.term.fill_in(names.clone(), &json!(signal)).await.map_err(|error| error.0)?;
                self.term.ports.signals.read(&signal, &values).await
            };
            let timed_out = || Err(format!("no answer within {}", format_duration(SIGNAL_TIMEOUT)));
            let value = self.term.tasks.within(SIGNAL_TIMEOUT, read).await.unwrap_or_else(timed_out);
            self.observe(Observation::Signal(name.clone(), value));
            self.term.ports.runtime.sleep_until(next).await;
        }
    }
}
