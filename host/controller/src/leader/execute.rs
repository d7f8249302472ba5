//! Doing what a committed plan says. The executor chooses nothing, and reports every result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use reeve_model::effect::{Outcome, Request};
use reeve_model::ids::{GroupName, Location, Revision};
use reeve_model::placeholders::{Values, names_in_json, secret_name};
use reeve_model::ports::backend::{Backend, BackendError, Handle, Instance, Launch};
use reeve_model::ports::local::{EffectContext, Probe, ProbeResult};
use reeve_model::ports::swarm::SwarmError;
use reeve_model::spec::{BackendKind, SignalSpec};
use reeve_model::stop::longest_grace_period;
use reeve_model::template::Template;
use reeve_model::time::format_duration;
use serde_json::json;

use super::context::LeaderContext;
use super::groups::{Input, Mailbox};
use super::notify;
use super::source::Source;
use super::term::Term;
use crate::guard::{Approved, GuardedCall};
use crate::plan::{Action, EffectCall, Lane, Observation, RetagCall, Work, WorkResult};
use crate::state::{GroupRecord, Slot, Templates};
use crate::tasks::Task;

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
    leader: LeaderContext,
    worker: Arc<Worker>,
    name: GroupName,
    /// Apart from the other lanes, which are few and soon end.
    probes: BTreeMap<Slot, Task>,
    lanes: BTreeMap<(Slot, Lane), Task>,
    others: BTreeMap<String, Task>,
    /// Each with the values of its placeholders.
    signals: BTreeMap<String, (SignalSpec, Values, Task)>,
}

struct Worker {
    term: Arc<Term>,
    source: Source,
    mailbox: Mailbox,
    /// The group's revisions, each with whether the host has learned the secrets that it names.
    templates: Mutex<BTreeMap<Revision, (Arc<Template>, bool)>>,
}

impl Executor {
    pub fn new(leader: LeaderContext, name: GroupName, source: Source, mailbox: Mailbox) -> Self {
        leader.listings.unsubscribe(&name);
        let worker =
            Arc::new(Worker { term: leader.term.clone(), source, mailbox, templates: Mutex::default() });
        Self {
            leader,
            worker,
            name,
            probes: BTreeMap::new(),
            lanes: BTreeMap::new(),
            others: BTreeMap::new(),
            signals: BTreeMap::new(),
        }
    }

    pub async fn set_templates(&self, templates: &Templates) {
        {
            let mut known = self.worker.templates.lock();
            known.retain(|revision, _| templates.contains_key(revision));
            for (revision, template) in templates {
                known.entry(revision.clone()).or_insert_with(|| (template.clone(), false));
            }
        }
        // A provider may quote a machine's settings in the error of any call.
        if self.worker.source.kind == BackendKind::Exec {
            let _ = self.worker.learn_secrets().await;
        }
    }

    pub fn start(&mut self, actions: Vec<Action>) {
        let term = self.worker.term.clone();
        for action in actions {
            let worker = self.worker.clone();
            match action {
                Action::Offer(key, machine) => drop(self.others.insert(
                    format!("offer {key:?}"),
                    term.tasks.spawn(async move {
                        let offer = worker
                            .call(CALL_TIMEOUT, |backend| async move { backend.offer(&machine).await })
                            .await;
                        worker.observe(Observation::Offer(key, offer));
                    }),
                )),
                Action::InspectUnrecorded(handle) => drop(self.others.insert(
                    format!("unrecorded {} {:?}", handle.machine, handle.backend_id),
                    term.tasks.spawn(async move {
                        let key = (handle.machine.clone(), handle.backend_id.clone());
                        let found = worker
                            .call(CALL_TIMEOUT, |backend| async move { backend.inspect(&handle).await })
                            .await;
                        worker.observe(Observation::Unrecorded(key, found.map(|found| found.map(Box::new))));
                    }),
                )),
                Action::Machine(slot, work) => {
                    drop(self.lanes.insert((slot, work.lane()), term.tasks.spawn(worker.work(slot, *work))))
                }
                Action::Probe(slot, ticket, probe) => {
                    drop(self.probes.insert(slot, term.tasks.spawn(worker.probe(slot, ticket, probe))))
                }
                Action::StopProbe(slot) => drop(self.probes.remove(&slot)),
                Action::Stop(slot, lane) => drop(self.lanes.remove(&(slot, lane))),
                Action::Notify(receiver, post) => drop(self.others.insert(
                    format!("notify {receiver}"),
                    term.tasks.spawn(async move {
                        let (to, notice) = *post;
                        let delivery = notify::deliver(&worker.term, &to, &notice).await;
                        worker.observe(Observation::Notified { receiver, notice: notice.id, delivery });
                    }),
                )),
                Action::HandOver(host) => term.store.authority.step_down(host),
            }
        }
        self.lanes.retain(|_, task| !task.has_ended());
        self.others.retain(|_, task| !task.has_ended());
    }

    /// Keeps the group's listings, readings of the Swarm and signals coming as the plan wants them.
    pub fn follow(
        &mut self,
        record: &GroupRecord,
        wants_listing: bool,
        wants_reading: bool,
        claimed: Option<BTreeSet<String>>,
    ) {
        let (Worker { term, source, mailbox, .. }, spec) = (&*self.worker, record.spec());
        self.leader.listings.subscribe(term, &self.name, source, mailbox, wants_listing);
        self.leader.swarm.subscribe(term, spec, mailbox, wants_reading, claimed);
        let mut values = Values::default();
        values.set("group", &self.name);
        values.set("revision", record.revision());
        self.signals
            .retain(|name, (signal, its, _)| spec.signals.get(name) == Some(signal) && *its == values);
        for (name, signal) in &spec.signals {
            let read = || self.worker.clone().read_signal(values.clone(), name.clone(), signal.clone());
            let start = || (signal.clone(), values.clone(), term.tasks.spawn(read()));
            self.signals.entry(name.clone()).or_insert_with(start);
        }
    }
}

impl Worker {
    fn observe(&self, observation: Observation) {
        let _ = self.mailbox.send(Input::Observation(observation));
    }

    async fn work(self: Arc<Self>, slot: Slot, work: Work) {
        let report = match work {
            Work::Create(launch) => self.launch(None, launch).await,
            Work::Start(handle, launch) => self.launch(Some(handle), launch).await,
            Work::Inspect(handle, home) => {
                let mut found = self.inspect(handle, home).await;
                if let Ok(Some(instance)) = &mut found {
                    self.term.host.secrets.hide(&mut instance.detail);
                    // The planner shows only `detail`, so output that has not been cleaned shows nowhere.
                    if let Some(check) = &mut instance.check {
                        self.clean_check_output(&mut check.output).await;
                        instance.detail = std::mem::take(&mut check.output);
                    }
                }
                WorkResult::Inspected(found)
            }
            Work::Mark(handle, marks) => WorkResult::Marked(
                self.call(CALL_TIMEOUT, |backend| async move { backend.mark(&handle, Some(&marks)).await })
                    .await,
            ),
            Work::Retag(call) => WorkResult::Retagged(call.revision.clone(), self.retag(call).await),
            Work::ReadLog(handle, machine) => {
                let log =
                    self.call(LOG_TIMEOUT, |backend| async move { backend.log_tail(&handle).await }).await;
                // The machine may have printed the secrets that it was given.
                let log = match (log, self.term.fill_in(Default::default(), &machine.into()).await) {
                    (Ok(mut log), Ok(_)) => {
                        self.term.host.secrets.hide(&mut log);
                        log
                    }
                    (Err(error), _) => format!("(its log cannot be read: {error})"),
                    (_, Err(error)) => {
                        format!("(its log is withheld, as its secrets cannot be hidden: {error})")
                    }
                };
                WorkResult::Log(log)
            }
            Work::Guarded(approved) => self.make_guarded_call(&approved).await,
            Work::Effect(call) => {
                let (mut result, secrets) = (self.run_effect(&call).await, &self.term.host.secrets);
                // A hook may quote what the machine has told it.
                let _ = self.learn_secrets().await;
                match &mut result {
                    Ok(output) => secrets.hide_in_output(output),
                    Err(error) => secrets.hide(error),
                }
                let outcome = result.map_or_else(Outcome::Error, Outcome::Output);
                WorkResult::Effect { policy: call.policy, key: call.key, outcome }
            }
        };
        self.observe(Observation::Machine(slot, report));
    }

    async fn make_guarded_call(&self, approved: &Approved) -> WorkResult {
        let swarm = &self.term.ports.swarm;
        match approved.call() {
            GuardedCall::Terminate(handle) => {
                let grace = self.templates.lock().values().filter_map(|it| longest_grace_period(&it.0)).max();
                let limit = CALL_TIMEOUT + grace.unwrap_or_default();
                WorkResult::Terminated(
                    self.call(limit, |backend| async move { backend.terminate(handle).await }).await,
                )
            }
            GuardedCall::WriteNode(node, version, spec) => {
                self.change_swarm(swarm.update_node(node, *version, spec)).await
            }
            GuardedCall::RemoveNode(node) => self.change_swarm(swarm.remove_node(node)).await,
        }
    }

    async fn retag(&self, RetagCall { handle, mut tags, values, .. }: RetagCall) -> Result<(), String> {
        let values = self.term.fill_in(values, &json!(tags)).await?;
        for value in tags.values_mut().flatten() {
            *value = values.render(value).map_err(|error| error.to_string())?;
        }
        let written =
            self.call(CALL_TIMEOUT, |backend| async move { backend.retag(&handle, &tags).await }).await;
        written.map_err(|error| values.redact(&error.to_string()))
    }

    /// The engine behind a socket can change between two listings.
    async fn inspect(
        &self,
        handle: Handle,
        home: Option<Location>,
    ) -> Result<Option<Box<Instance>>, BackendError> {
        let found = self.call(CALL_TIMEOUT, |backend| async move { backend.inspect(&handle).await }).await?;
        if let Some(home) = home.filter(|_| found.is_none()) {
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
        let backend =
            self.source.backend.clone().map_err(|error| BackendError::Unknown(error.to_string()))?;
        let mut result = self.term.act(limit, call(backend)).await.map_err(BackendError::Unknown)?;
        use BackendError::*;
        if let Err(Invalid { message: text, .. } | Refused(text) | NoCapacity(text) | Unknown(text)) =
            &mut result
        {
            self.term.host.secrets.hide(text);
        }
        result
    }

    async fn change_swarm(&self, change: impl Future<Output = Result<(), SwarmError>>) -> WorkResult {
        let result = self.term.act(CALL_TIMEOUT, change).await;
        WorkResult::Node(result.unwrap_or_else(|error| Err(SwarmError::Unavailable(error))))
    }

    /// Creates the machine, or starts the one that `created` names.
    async fn launch(&self, created: Option<Handle>, launch: Launch) -> WorkResult {
        let launch = match self.term.fill_in(launch.values.clone(), &launch.machine.clone().into()).await {
            Ok(values) => Launch { values, ..launch },
            Err(error) => return WorkResult::NotSent(error),
        };
        let mut result = match created {
            None => self.call(LAUNCH_TIMEOUT, |backend| async move { backend.create(&launch).await }).await,
            Some(handle) => {
                self.call(CALL_TIMEOUT, |backend| async move { backend.start(&handle, &launch).await }).await
            }
        };
        result.iter_mut().for_each(|instance| self.term.host.secrets.hide(&mut instance.detail));
        WorkResult::Launched(result.map(Box::new))
    }

    /// Reads the secrets that the group's machines were given, perhaps by another leader.
    async fn learn_secrets(&self) -> Result<(), String> {
        let unread = self.templates.lock().clone().into_iter().filter(|(_, (_, is_learned))| !is_learned);
        let mut result = Ok(());
        for (revision, (template, _)) in unread {
            let (text, mut values) = (json!(template), Values::default());
            let mut is_learned = true;
            for name in names_in_json(&text) {
                let Some(secret) = secret_name(name) else { continue };
                match self.term.ports.secrets.read(secret).await {
                    Ok(value) => values.set(name, value),
                    Err(error) => (result, is_learned) = (Err(error), false),
                }
            }
            self.term.host.secrets.remember(&values);
            self.templates.lock().entry(revision).and_modify(|known| known.1 = is_learned);
        }
        result
    }

    /// There is one of these for each machine, for all its life, so it holds as little as it can.
    #[expect(clippy::manual_async_fn, reason = "an async function holds its arguments twice")]
    fn probe(self: Arc<Self>, slot: Slot, ticket: u64, probe: Box<Probe>) -> impl Future<Output = ()> {
        async move {
            let mut results = Box::pin(self.watch(slot, ticket, probe)).await;
            while let Some(report) =
                results.next().await.map(|it| Box::pin(self.report_probe(slot, ticket, it)))
            {
                report.await;
            }
        }
    }

    async fn report_probe(&self, slot: Slot, ticket: u64, mut result: ProbeResult) {
        if let ProbeResult::Failed(text) | ProbeResult::Unknown(text) = &mut result {
            self.clean_check_output(text).await;
        }
        self.observe_probe(slot, ticket, result);
    }

    fn observe_probe(&self, slot: Slot, ticket: u64, result: ProbeResult) {
        self.observe(Observation::Machine(slot, WorkResult::Probe { ticket, result }));
    }

    /// Hides the secrets in what a check printed, and cuts it short.
    async fn clean_check_output(&self, text: &mut String) {
        if text.is_empty() {
            return;
        }
        match self.learn_secrets().await {
            Ok(()) => self.term.host.secrets.hide(text),
            Err(error) => {
                *text = format!(
                    "its check fails, and what it says is withheld, as its secrets cannot be hidden: {error}"
                )
            }
        }
        text.truncate(text.floor_char_boundary(MAX_PROBE_OUTPUT));
    }

    async fn watch(&self, slot: Slot, ticket: u64, mut probe: Box<Probe>) -> BoxStream<'static, ProbeResult> {
        probe.values = loop {
            match self.term.fill_in(probe.values.clone(), &json!([probe.check, probe.headers])).await {
                Ok(values) => break values,
                // That is this host's problem, and says nothing about the machine.
                Err(error) => self.observe_probe(slot, ticket, ProbeResult::Unknown(error)),
            }
            self.term.tasks.sleep(probe.interval.max(Duration::from_secs(1))).await;
        };
        self.term.ports.prober.watch(*probe)
    }

    async fn run_effect(&self, call: &EffectCall) -> Result<serde_json::Value, String> {
        let EffectCall { key, effect, values, grants, base_dir, .. } = call;
        let values = self.term.fill_in(values.clone(), &json!(effect.request)).await?;
        let (epoch, timeout) = (self.term.leader.epoch, effect.timeout());
        let (key, grants, base_dir) = (key.clone(), grants.clone(), base_dir.clone());
        let ends_with_host = call.ends_with_host;
        let context = EffectContext { key, epoch, timeout, values, grants, base_dir, ends_with_host };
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

    async fn read_signal(self: Arc<Self>, names: Values, name: String, signal: SignalSpec) {
        loop {
            let next = self.term.tasks.moment() + signal.interval;
            let read = async {
                let values = self.term.fill_in(names.clone(), &json!(signal)).await?;
                self.term.ports.signals.read(&signal, &values).await
            };
            let timed_out = || Err(format!("no answer within {}", format_duration(SIGNAL_TIMEOUT)));
            let value = self.term.tasks.within(SIGNAL_TIMEOUT, read).await.unwrap_or_else(timed_out);
            self.observe(Observation::Signal(name.clone(), value));
            self.term.ports.runtime.sleep_until(next).await;
        }
    }
}
