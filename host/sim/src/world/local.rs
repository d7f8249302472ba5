//! What a leader does from its own computer: probes, effects, secrets, signals and the journal.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use reeve_model::effect::{Exec, ExecOutput, Http, HttpOutput, Outcome};
use reeve_model::ids::{BackendId, GroupName, MachineId};
use reeve_model::placeholders::Values;
use reeve_model::policy::{Decision, LifecycleEvent};
use reeve_model::ports::local::{
    EffectContext, Effects, Journal, Probe, ProbeResult, Prober, Reading, Secrets, Signals,
};
use reeve_model::spec::{Check, SignalSource, SignalSpec};
use reeve_model::{Labels, Table};
use serde::de::DeserializeOwned;

use super::{Call, Fault, Link, Span, WRONG_PORT, World, millis};
use crate::referee::{Action, LEDGER};

/// The exit code with which a command says that it is not finished.
const EXIT_PENDING: i32 = 75;
/// How many decisions a host's journal keeps.
const JOURNAL_LENGTH: usize = 16;

#[derive(Default)]
pub struct LocalServices {
    /// By the first word of the command, or by the start of the URL. Any other behaves as the default does.
    /// With ` arrival` or ` departure` after it, a command stands only for that event.
    pub programs: BTreeMap<String, Program>,
    pub secrets: Labels,
    /// By URL. Any other fails.
    pub signals: BTreeMap<String, f64>,
    /// How often a load balancer polls the serving sets, if there is one.
    pub polls_every: Option<Duration>,
    /// Every effect that has arrived, oldest first.
    pub runs: Vec<EffectRun>,
    pub(crate) probes_fail_until: Duration,
}

/// A command, or an HTTP service.
#[derive(Clone, Debug)]
pub struct Program {
    pub takes: Span,
    /// How often it says "not finished" for each machine, by exit code 75 or status 202.
    pub pending: usize,
    /// The command restarts the machine's software with the `env.RELEASE` of `REEVE_CHANGES`.
    pub reloads: bool,
    /// What it gives for each machine, run by run. The last repeats. With none, its output is empty.
    pub outcomes: Vec<Outcome>,
}

impl Default for Program {
    fn default() -> Self {
        Self { takes: millis(10, 2000), pending: 0, reloads: false, outcomes: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EffectRun {
    pub at: Duration,
    pub program: String,
    pub machine: Option<BackendId>,
    pub key: String,
    pub exit_code: i32,
}

struct Exit {
    code: i32,
    scripted: Option<Outcome>,
}

impl Exit {
    /// The scripted output, or else what `plain` makes of the exit code.
    fn output<T: DeserializeOwned>(self, plain: impl FnOnce(i32) -> T) -> Result<T, String> {
        match self.scripted {
            Some(Outcome::Output(output)) => {
                serde_json::from_value(output).map_err(|error| error.to_string())
            }
            Some(Outcome::Error(error)) => Err(error),
            None => Ok(plain(self.code)),
        }
    }
}

pub(crate) fn has_wrong_port(check: &Check) -> bool {
    matches!(check, Check::Tcp(to) if to.ends_with(&format!(":{WRONG_PORT}")))
}

/// One held stream of probe results.
pub(super) struct Watcher {
    results: mpsc::UnboundedSender<ProbeResult>,
    interval: Duration,
    has_wrong_port: bool,
    last: Option<ProbeResult>,
}

impl Watcher {
    /// `passes` is `None` if the probe cannot be made.
    fn report(&mut self, passes: Option<bool>) {
        let result = match passes {
            Some(true) if !self.has_wrong_port => ProbeResult::Passed,
            Some(_) => ProbeResult::Failed("connection refused".into()),
            None => ProbeResult::Unknown("too many open files".into()),
        };
        if self.last.replace(result.clone()).as_ref() != Some(&result) {
            let _ = self.results.unbounded_send(result);
        }
    }

    pub fn fail(mut self) {
        self.report(Some(false));
    }
}

impl World {
    /// Has the machine's watchers see its health within one interval.
    pub(super) fn probe_again(&mut self, id: &BackendId) {
        self.run_healthcheck(id);
        let watchers = self.machine(id).into_iter().flat_map(|machine| &machine.watchers);
        if let Some(interval) = watchers.map(|watcher| watcher.interval).min() {
            self.probe_after(Duration::ZERO..=interval, id.clone());
        }
    }

    fn probe_after(&mut self, span: Span, id: BackendId) {
        self.sometime(span, move |world| {
            let passes =
                world.machine(&id).is_some_and(|it| it.healthy && it.is_running() && !world.is_in_outage(it));
            let passes = (world.now >= world.local.probes_fail_until).then_some(passes);
            if let Some(machine) = world.machine_mut(&id) {
                machine.watchers.retain(|watcher| !watcher.results.is_closed());
                machine.watchers.iter_mut().for_each(|watcher| watcher.report(passes));
            }
        });
    }

    fn subject(&self, values: &Values) -> Option<BackendId> {
        Some(self.cloud.marked(values.get("machine")?)?.id.clone())
    }

    /// Starts a program. The receiver tells when it has ended, and how.
    fn run(&mut self, run: EffectRun, release: Option<String>, fails: bool) -> oneshot::Receiver<Exit> {
        let matches = |key: &str| match run.program.strip_prefix(key) {
            Some("" | " arrival" | " departure") => true,
            rest => rest.is_some() && key.contains("://"),
        };
        let program = self.local.programs.iter().rfind(|(key, _)| matches(key));
        let program = program.map(|(_, program)| program.clone()).unwrap_or_default();
        let same = |other: &&EffectRun| other.program == run.program && other.machine == run.machine;
        let pending = self.local.runs.iter().filter(same).take(program.pending).count() < program.pending;
        let earlier =
            self.local.runs.iter().filter(same).take(program.outcomes.len().saturating_sub(1)).count();
        let scripted = program.outcomes.get(earlier).cloned();
        let exit_code = if fails { 1 } else { i32::from(pending) * EXIT_PENDING };
        self.note(format_args!("{} runs for {:?}, to exit with {exit_code}", run.program, run.machine));
        let mut takes = self.draw(program.takes);
        if let (true, 0, Some(id), Some(release)) = (program.reloads, exit_code, &run.machine, release) {
            takes = self.reload(id.clone(), release, takes);
        }
        self.local.runs.push(EffectRun { exit_code, ..run });
        let (exit, exited) = oneshot::channel();
        self.after(takes, move |_| _ = exit.send(Exit { code: exit_code, scripted }));
        exited
    }

    /// Returns how long the command takes. As a good script would, it restarts nothing that has
    /// the release already, and returns only when the restart is over.
    fn reload(&mut self, id: BackendId, release: String, takes: Duration) -> Duration {
        if self.machine(&id).is_some_and(|machine| machine.release() != Some(&release)) {
            self.judge_action(&id, Action::Reload);
            if let Some(machine) = self.machine_mut(&id) {
                std::sync::Arc::make_mut(&mut machine.table)["env"]["RELEASE"] = release.into();
            }
            self.set_health(&id, false);
            self.after(takes, move |world| {
                // Without a health check, it serves again whatever its release goes on to do.
                world.review(&id);
                world.run_release(id);
            });
        }
        takes + *self.latency.end()
    }
}

impl Link {
    async fn run(
        &self,
        call: Call,
        program: &str,
        release: Option<String>,
        context: &EffectContext,
    ) -> Result<Exit, String> {
        let (name, key) = (program.to_owned(), context.key.clone());
        let machine = self.world.lock().subject(&context.values);
        let subject = machine.clone();
        let exited = self.call(call, String::from, move |world, fault| {
            let run = EffectRun { at: world.now, program: name, machine, key, exit_code: 0 };
            Ok(world.run(run, release, fault == Some(Fault::Refusal)))
        });
        let exited = exited.await.inspect_err(|_| {
            subject.iter().for_each(|id| self.world.lock().note_unanswered_effect(id, program));
        });
        exited?.await.map_err(|_| "the simulation has ended".to_owned())
    }
}

impl Prober for Link {
    fn watch(&self, probe: Probe) -> BoxStream<'static, ProbeResult> {
        let (results, receiver) = mpsc::unbounded();
        let has_wrong_port = has_wrong_port(&probe.check);
        let watcher = Watcher { results, interval: probe.interval, has_wrong_port, last: None };
        let world = &mut *self.world.lock();
        match world.subject(&probe.values).and_then(|id| world.machine_mut(&id)) {
            Some(machine) => {
                machine.watchers.push(watcher);
                let id = machine.id.clone();
                world.probe_after(world.latency.clone(), id);
            }
            None => watcher.fail(),
        }
        receiver.chain(stream::pending()).boxed()
    }
}

#[async_trait]
impl Effects for Link {
    async fn exec(&self, exec: &Exec, context: &EffectContext) -> Result<ExecOutput, String> {
        let program = exec.command.first().ok_or("the command is empty")?;
        let changes = exec.env.get("REEVE_CHANGES").and_then(|text| serde_json::from_str::<Table>(text).ok());
        let release = changes.and_then(|changes| Some(changes.get("env.RELEASE")?.as_str()?.to_owned()));
        let event = exec.env.get("REEVE_EVENT").and_then(|word| word.parse::<LifecycleEvent>().ok());
        let machine = MachineId::from(context.values.get("machine").unwrap_or_default());
        let for_ledger = event.filter(|_| program == LEDGER);
        for_ledger.into_iter().for_each(|event| self.world.lock().record_hook(machine.clone(), event));
        let name = event.map_or(program.clone(), |event| format!("{program} {event}"));
        let exit = self.run(Call::Effect, &name, release, context).await?;
        let output = exit.output(|exit_code| ExecOutput { exit_code, ..ExecOutput::default() })?;
        if for_ledger == Some(LifecycleEvent::Arrival) && output.exit_code == 0 {
            self.world.lock().record_arrived(&machine);
        }
        Ok(output)
    }

    async fn http(&self, http: &Http, context: &EffectContext) -> Result<HttpOutput, String> {
        let status = |code| match code {
            0 => 200,
            EXIT_PENDING => 202,
            _ => 400,
        };
        let call = if http.headers.contains_key("webhook-id") { Call::Notify } else { Call::Effect };
        self.run(call, &http.url, None, context)
            .await?
            .output(|code| HttpOutput { status: status(code), ..HttpOutput::default() })
    }
}

#[async_trait]
impl Secrets for Link {
    async fn read(&self, name: &str) -> Result<String, String> {
        let secret = self.world.lock().local.secrets.get(name).cloned();
        secret.ok_or_else(|| format!("there is no secret named {name}"))
    }

    async fn all(&self) -> Result<Vec<String>, String> {
        Ok(self.world.lock().local.secrets.values().cloned().collect())
    }
}

#[async_trait]
impl Signals for Link {
    async fn read(&self, signal: &SignalSpec, _: &Values) -> Result<Reading, String> {
        let (SignalSource::Prometheus { url, .. } | SignalSource::Json { url, .. }) = signal.source.clone();
        self.call(Call::Signal, String::from, move |world, fault| {
            let value =
                *world.local.signals.get(&url).ok_or_else(|| format!("nothing gives a value for {url}"))?;
            Ok(match fault {
                Some(Fault::Partial) => {
                    Reading { value: value / 4.0, partial: Some("a store is down".into()) }
                }
                Some(Fault::Empty) => 0.0.into(),
                _ => value.into(),
            })
        })
        .await
    }
}

#[derive(Default)]
pub(crate) struct FakeJournal(Mutex<VecDeque<Decision>>);

#[async_trait]
impl Journal for FakeJournal {
    fn record(&self, decision: Decision) {
        let mut decisions = self.0.lock();
        if decisions.len() == JOURNAL_LENGTH {
            decisions.pop_front();
        }
        decisions.push_back(decision);
    }

    async fn read(&self, group: Option<&GroupName>, limit: usize) -> Result<Vec<Decision>, String> {
        let wanted = |decision: &&Decision| group.is_none_or(|name| decision.call.group.name == *name);
        let mut newest: Vec<_> = self.0.lock().iter().rev().filter(wanted).take(limit).cloned().collect();
        newest.reverse();
        Ok(newest)
    }
}
