//! Faults that mislead the controller: outages, wrong checks, look-alikes and missing handlers.

use reeve_model::control::{Command, GroupCommand};
use reeve_model::ports::backend::Provenance;
use reeve_model::spec::Check;

use super::scenario::{CHECK, GROUP, Scenario, pick};
use crate::world::{Span, WRONG_PORT, millis};
use crate::{Simulation, Violation};

/// From less than `unhealthy_after` to more than two `start_timeout`s.
const FAULT_LENGTH: Span = millis(5_000, 150_000);

impl Scenario {
    /// Begins one such fault, and lets some of it pass.
    pub(super) fn inject_misleading_fault(&mut self, simulation: &mut Simulation) -> Result<(), Violation> {
        let mut world = simulation.world();
        world.note_verified();
        let span = world.draw(FAULT_LENGTH);
        let running = world.machines_of(GROUP).filter(|it| it.is_running()).map(|it| it.id.clone());
        let running: Vec<_> = running.collect();
        let has_check = self.file.spec.health.check.is_some();
        let has_own_check = self.file.template.machine.contains_key("healthcheck");
        let (machine, kind) = (world.random.choice(running), world.random.u32(..7));
        match (kind, machine) {
            (0 | 1, _) if has_check || has_own_check => world.begin_outage(GROUP, span),
            (2, _) => world.break_probes(span),
            (3, Some(machine)) => {
                let names = [None, Some(format!("{GROUP}-c{:07}", world.cloud.made))];
                let name = pick(&mut world.random, &names);
                world.add_look_alike(&machine, name, Provenance::Unproven);
            }
            // A group that has yet to launch anything lives wherever its first leader looks.
            (4, Some(_))
                if world.referee.desired.keys().all(|it| world.machines_of(it.as_str()).next().is_some()) =>
            {
                world.start_host_elsewhere();
                world.sometime(millis(0, 10_000), |world| {
                    world.leader().into_iter().for_each(|it| world.crash(it))
                });
            }
            (5, _) => {
                let handler = pick(&mut world.random, &["backup", "cmdb"]);
                drop(world);
                return simulation.withhold_policy(Some(handler));
            }
            (6, _) if has_check => {
                drop(world);
                self.file.spec.health.check = Some(Check::Tcp(format!("{{{{reeve.ip}}}}:{WRONG_PORT}")));
                self.apply_file(simulation)?;
                return simulation.run_for(span / 4);
            }
            _ => return Ok(()),
        }
        drop(world);
        simulation.run_for(span / 4)
    }

    /// Ends them all.
    pub(super) fn end_misleading_faults(&mut self, simulation: &mut Simulation) -> Result<(), Violation> {
        simulation.world().end_misleading_faults();
        simulation.withhold_policy(None)?;
        let right = Check::Tcp(CHECK.into());
        match self.file.spec.health.check.as_mut().filter(|check| **check != right) {
            Some(check) => *check = right,
            None => return Ok(()),
        }
        self.apply_file(simulation)
    }

    fn apply_file(&self, simulation: &mut Simulation) -> Result<(), Violation> {
        simulation
            .submit(Command::Group(GROUP.into(), GroupCommand::Apply(Box::new(self.file.clone()))))
            .map(drop)
    }
}
