//! The seeded fault run: from one number, a scenario, a storm of faults, and then a calm in which
//! the cluster must converge.

mod calm;
mod misleading;
mod reckless;
mod scenario;
mod storm;
mod stuck;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use reckless::Reckless;
use reeve_model::ports::coordinator::Record;
pub use scenario::SIDECARS;
pub(crate) use scenario::WEBHOOK_URL;
use scenario::{Scenario, Shape, one_in};

use crate::world::{Span, millis};
use crate::{Invariant, Options, Simulation, Trace, Violation};

/// How long the groups may take to come up, with no faults.
const WARM_UP: Duration = Duration::from_secs(50);
/// The time from then until the faults begin. The controller may not yet know that they are up.
const SETTLING: Span = millis(0, 20_000);
/// Slower than a host's default, which makes a seed cheaper and the controller's view staler.
const SWARM_POLL: Duration = Duration::from_secs(2);

/// What came of one seed.
pub struct Run {
    pub seed: u64,
    /// The scenario, in a line.
    pub scenario: String,
    pub violation: Option<Violation>,
    pub trace: Trace,
    /// The store, as the run left it.
    pub records: Vec<Record>,
    /// The virtual time that it took.
    pub length: Duration,
}

/// Runs one seed. Its policies are the built-in ones and those that [`SIDECARS`] describes.
pub fn run(mut options: Options) -> Run {
    let seed = options.seed;
    options.policies.push(Arc::new(Reckless::new()));
    let mut simulation = Simulation::new(Options { swarm_poll: SWARM_POLL, ..options });
    simulation.world().swarm.is_silent = seed.is_multiple_of(2);
    let mut scenario = Scenario::draw(&mut simulation.world().random);
    let hosting = if scenario.self_hosting { "self-hosting " } else { "" };
    let summary = format!("{hosting}{:?} {}", scenario.shape, serde_json::json!(scenario.file.spec));
    let outcome = catch_unwind(AssertUnwindSafe(|| scenario.play(&mut simulation)));
    let mut world = simulation.world();
    let violation = match outcome {
        Ok(outcome) => outcome.err(),
        Err(_) => Some(world.violate(Invariant::NoPanic, format_args!("its message is printed above"))),
    };
    let records = std::mem::take(&mut world.store.records).into_values().collect();
    Run {
        seed,
        records,
        scenario: summary,
        violation,
        trace: std::mem::take(&mut world.trace),
        length: world.now(),
    }
}

impl Scenario {
    fn play(&mut self, simulation: &mut Simulation) -> Result<(), Violation> {
        let mut world = simulation.world();
        self.set_up(&mut world);
        let first_host = world.start_host(None);
        if !self.self_hosting && world.random.bool() {
            world.start_host(None);
        }
        let cold_start = one_in(&mut world.random, 5);
        if cold_start {
            storm::arm(&mut world);
        }
        drop(world);

        for file in [&self.file].into_iter().chain(&self.bystander) {
            if let Err(error) = simulation.apply(file)? {
                let evidence = format_args!("{} was refused: {error}", file.spec.name);
                return Err(simulation.world().violate(Invariant::Convergence, evidence));
            }
        }
        if one_in(&mut simulation.world().random, 3) {
            simulation.world().bare_hosts = 0.7;
        }
        if !cold_start {
            let size = self.file.spec.size as usize;
            let is_up = simulation.run_until(WARM_UP, |world| {
                world.machines_of(scenario::GROUP).filter(|it| world.is_serving(it)).count() >= size
            })?;
            let pause = simulation.world().draw(SETTLING);
            simulation.run_for(pause)?;
            let mut world = simulation.world();
            if is_up && self.shape == Shape::Managers {
                world.remove_foreign_managers();
            }
            storm::arm(&mut world);
        }
        if self.self_hosting {
            simulation.world().shut_down(first_host);
        }
        self.run_storm(simulation)?;
        self.converge(simulation)
    }
}
