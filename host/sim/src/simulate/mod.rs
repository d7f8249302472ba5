//! A user's groups and policies against a described load: what `reeve simulate` runs.

mod curve;
mod demand;
mod load;
mod range;
mod reply;
mod report;
mod scenario;
mod workload;

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use reeve_model::control::{Command, Control, ControlError, GroupCommand, StatusQuery};
use reeve_model::event::Event;
use reeve_model::placeholders::{names_in_json, secret_name};
use reeve_model::policy::Policy;
use reeve_model::spec::{ContainerCheck, SignalSource};
use reeve_model::time::format_duration;
use report::Meter;
pub use report::{GroupReport, Report, Sample, TaskReport};
pub use scenario::Scenario;
use scenario::ScenarioEvent;
use serde_json::json;

use crate::world::Flaw;
use crate::{Options, Simulation, Violation};

/// How many intervals a timeline has.
const INTERVALS: u32 = 336;
/// The one host never fails, and renewing its lease and listing the hosts is most of what idle time costs.
const LEASE_TTL: Duration = Duration::from_secs(3600);
/// A real host reads more often, so task waits are longer here by up to this much.
const SWARM_POLL: Duration = Duration::from_secs(2);
/// How often a backend is listed while nothing starts or stops.
const LIST_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum SimulateError {
    #[error("{what} is refused at {}: {error}", format_duration(Duration::from_secs(at.as_secs())))]
    Refused { what: String, at: Duration, error: ControlError },
    #[error("the simulation cannot go on")]
    Stuck(#[from] Violation),
}

/// Runs a scenario. The same scenario, seed and policies give the same report.
pub fn run(scenario: &Scenario, policies: &[Arc<dyn Policy>]) -> Result<Report, SimulateError> {
    let mut runner = Runner::begin(scenario, policies)?;
    for group in &scenario.groups {
        runner.apply(&group.file, false)?;
    }
    let mut upcoming: Vec<_> = scenario.events.iter().collect();
    upcoming.sort_by_key(|event| event.at.0);
    let mut upcoming = upcoming.into_iter().peekable();
    for interval in 1..=INTERVALS {
        let end = scenario.duration() * interval / INTERVALS;
        while let Some(event) = upcoming.next_if(|event| event.at.0 < end) {
            runner.run_to(event.at.0)?;
            runner.apply_event(event)?;
        }
        runner.run_to(end)?;
        let query = StatusQuery::brief(None);
        let status = runner.simulation.ask(|controller| {
            let query = query.clone();
            async move { controller.status(&query).await }
        })?;
        let status = runner.accepted("reading the status", status)?;
        runner.meter.sample(&runner.simulation.world(), &status, end);
    }
    let world = runner.simulation.world();
    let has_tasks = !scenario.services.is_empty() || !scenario.jobs.is_empty();
    Ok(runner.meter.finish(&world, scenario.seed, scenario.duration(), has_tasks))
}

struct Runner<'a> {
    scenario: &'a Scenario,
    simulation: Simulation,
    meter: Meter,
    events: BoxStream<'static, Event>,
}

impl<'a> Runner<'a> {
    fn begin(scenario: &'a Scenario, policies: &[Arc<dyn Policy>]) -> Result<Self, SimulateError> {
        let mut simulation = Simulation::new(Options {
            seed: scenario.seed,
            policies: policies.to_vec(),
            lease_ttl: LEASE_TTL,
            swarm_poll: SWARM_POLL,
            hosts_poll: LEASE_TTL,
            referee: false,
            without: None,
            trace_status: false,
        });
        {
            let mut world = simulation.world();
            load::set_up(&mut world, scenario);
            (world.cloud.instance_poll_interval, world.cloud.container_poll_interval) =
                (LIST_INTERVAL, LIST_INTERVAL);
            let settings: Vec<_> = policies.iter().map(|policy| &policy.info().settings).collect();
            let texts = json!([scenario.files, settings]);
            let secrets = names_in_json(&texts).into_iter().filter_map(secret_name);
            world.local.secrets.extend(secrets.map(|name| (name.to_owned(), "simulated".to_owned())));
            world.start_host(None);
        }
        let events = simulation.ask(|controller| async move { controller.events().await })?;
        let specs = scenario.groups.iter().map(|group| &scenario.files[&group.file].spec);
        let demand = |name| demand::Demand::of(scenario, name, &simulation.world());
        let meter =
            Meter::new(specs.map(|spec| (spec.name.clone(), spec.clamp(spec.size), demand(&spec.name))));
        let mut runner = Self { scenario, simulation, meter, events: futures::stream::pending().boxed() };
        runner.events = runner.accepted("following events", events)?.1;
        Ok(runner)
    }

    fn run_to(&mut self, time: Duration) -> Result<(), Violation> {
        let Self { simulation, meter, events, .. } = self;
        let span = time.saturating_sub(simulation.world().now());
        let watched = simulation.run_until(span, |world| {
            meter.watch(world);
            while let Some(Some(event)) = events.next().now_or_never() {
                meter.record_event(&event);
            }
            false
        });
        watched.map(drop)
    }

    fn apply_event(&mut self, event: &ScenarioEvent) -> Result<(), SimulateError> {
        if let Some(path) = &event.apply {
            self.apply(path, event.broken)?;
        }
        let commands =
            [("undo", &event.undo, GroupCommand::Undo), ("promote", &event.promote, GroupCommand::Promote)];
        for (verb, group, command) in commands {
            if let Some(group) = group {
                let answer = self.simulation.submit(Command::Group(group.clone(), command))?;
                // Under other policies it may be accepted, so this is a result and no mistake.
                if let Err(refusal) = self.accepted(verb, answer) {
                    self.meter.note(group, refusal.to_string());
                }
            }
        }
        let mut world = self.simulation.world();
        for (group, count) in &event.kill {
            for _ in 0..world.machines_of(group.as_str()).count().min(*count as usize) {
                let pick = world.random.f64();
                load::kill_one(&mut world, group, pick);
            }
        }
        Ok(())
    }

    fn apply(&mut self, path: &str, broken: bool) -> Result<(), SimulateError> {
        let mut file = self.scenario.files[path].clone();
        for (name, signal) in &mut file.spec.signals {
            signal.source =
                SignalSource::Json { url: load::signal_url(&file.spec.name, name), pointer: String::new() };
        }
        if file.spec.health.container == ContainerCheck::Required {
            // The file says that the image has one.
            file.template.machine.entry("healthcheck").or_insert(json!({"test": "true"}));
        }
        if broken {
            // The world knows a flawed release by this variable.
            let env = json!({ "env": { "RELEASE": format!("broken by {path}") } });
            env.as_object()
                .iter()
                .for_each(|env| reeve_model::template::overlay(&mut file.template.machine, env));
            let is_checked =
                file.spec.health.check.is_some() || file.spec.health.container == ContainerCheck::Required;
            let flaw = if is_checked { Flaw::NeverHealthy } else { Flaw::Exits };
            self.simulation.world().cloud.flaws.insert(format!("broken by {path}"), flaw);
        }
        let answer = self.simulation.apply(&file)?;
        self.accepted(path, answer).map(drop)
    }

    fn accepted<T>(&self, what: &str, answer: Result<T, ControlError>) -> Result<T, SimulateError> {
        answer.map_err(|error| SimulateError::Refused {
            what: what.to_owned(),
            at: self.simulation.world().now(),
            error,
        })
    }
}
