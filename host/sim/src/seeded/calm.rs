//! The end of a run: the faults stop, the operator clears up, and the cluster must converge.

use std::time::Duration;

use reeve_model::control::{Command, GroupCommand, MachineCommand};
use reeve_model::ids::MachineId;
use reeve_model::status::{ConditionKind, GroupStatus, Phase, Status};

use super::reckless::Reckless;
use super::scenario::{GROUP, SERVICE, SIGNAL_URL, Scenario};
use crate::world::Flaw;
use crate::{Simulation, Violation};

/// Long enough for the last freeze, late call and change of load to be over.
const COOLDOWN: Duration = Duration::from_secs(30);
/// How long convergence may take. Backoffs must run out in this time.
const CONVERGENCE_TIMEOUT: Duration = Duration::from_secs(1200);
/// How long an autoscaler may go on shrinking a group that looks steady.
const SHRINKING: Duration = Duration::from_secs(60);

const SHRINKING_STEPS: u32 = 3;
/// A group that has fallen back on demand is steady until it tries Spot again.
const LONGEST_SHORTAGE: Duration = Duration::from_secs(300);

impl Scenario {
    pub(super) fn converge(&mut self, simulation: &mut Simulation) -> Result<(), Violation> {
        let is_destroyed = self.destroy_sometimes(simulation)?;
        let mut world = simulation.world();
        world.note(format_args!("the faults stop"));
        world.end_store_faults();
        super::stuck::provide_secret(&mut world);
        world.faults.clear();
        let cloud = &mut world.cloud;
        (cloud.sold_out, cloud.refusing, cloud.overbooked, cloud.spot_sold_out, cloud.zone_down) =
            Default::default();
        drop(world);
        simulation.fill_directories();
        simulation.run_for(COOLDOWN)?;
        if is_destroyed {
            simulation.world().end_misleading_faults();
            simulation.withhold_policy(None)?;
            simulation.settle_with(CONVERGENCE_TIMEOUT, end_halts)?;
            return simulation.expect_quiet();
        }
        self.end_misleading_faults(simulation)?;

        // Scale-in waits for work to end, and these two policies never let a group rest.
        let mut world = simulation.world();
        world.scale_service(SERVICE, if self.file.spec.max.is_some() { 2 } else { 0 });
        world.local.signals.insert(SIGNAL_URL.into(), 3.0);
        drop(world);
        let policies = &mut self.file.spec.policies;
        if [policies.remove("max-lifetime"), policies.remove(Reckless::NAME)].iter().any(Option::is_some) {
            tell(simulation, GroupCommand::Apply(Box::new(self.file.clone())))?;
        }

        // A group can look steady just before a brief release fails, or its autoscaler shrinks it.
        self.settle(simulation)?;
        let on_demand =
            simulation.world().machines_of(GROUP).filter(|it| it.instance.placement.on_demand).count();
        if self.file.spec.spot.is_some_and(|spot| on_demand > spot.on_demand_base as usize) {
            simulation.run_for(LONGEST_SHORTAGE)?;
            self.settle(simulation)?;
        }
        for _ in 0..SHRINKING_STEPS {
            // Without a health check, a release that exits looks steady between any two exits.
            let world = simulation.world();
            let exits = world
                .machines_of(GROUP)
                .any(|machine| matches!(world.flaw(&machine.id), Some(Flaw::Exits | Flaw::ExitsAfter(_))));
            drop(world);
            if exits {
                tell(simulation, self.release("mended"))?;
            }
            let before = simulation.world().cloud.made;
            simulation.run_for(if self.file.spec.max.is_some() { SHRINKING } else { COOLDOWN })?;
            self.settle(simulation)?;
            // A new machine, as for the on-demand base, starts an autoscaler's wait afresh.
            if self.file.spec.max.is_none() || simulation.world().cloud.made == before {
                break;
            }
        }
        simulation.expect_quiet()
    }

    fn settle(&mut self, simulation: &mut Simulation) -> Result<(), Violation> {
        let settled = simulation.settle_with(CONVERGENCE_TIMEOUT, |simulation, status| {
            end_halts(simulation, status)?;
            let group = status.groups.iter().find(|group| group.name.as_str() == GROUP);
            group.map_or(Ok(()), |group| self.intervene(simulation, group))
        });
        settled.map(drop)
    }

    /// Does what an operator would do on reading this status.
    fn intervene(&mut self, simulation: &mut Simulation, group: &GroupStatus) -> Result<(), Violation> {
        let mut world = simulation.world();
        // Managers that died can have taken the quorum with them, and only a person can fix that.
        while !world.swarm.has_quorum() {
            world.add_foreign_manager();
        }
        let template = world.referee.desired.get(GROUP).and_then(|it| it.templates.get(&group.revision));
        let release = template.and_then(|template| template.machine["env"]["RELEASE"].as_str());
        let flawed = release.is_some_and(|release| world.cloud.flaws.contains_key(release));
        let undo = world.random.bool();
        drop(world);

        for machine in group.machines.iter().filter(|machine| machine.protected) {
            let _answer =
                simulation.submit(Command::Machine(machine.id.clone(), MachineCommand::Unprotect))?;
        }
        if flawed {
            tell(simulation, if undo { GroupCommand::Undo } else { self.release("mended") })
        } else if group.halted.is_some()
            || group.phase == Phase::Paused
            || group.condition(ConditionKind::AtCanary).is_some()
        {
            let command = if group.halted.is_some() { GroupCommand::Retry } else { GroupCommand::Resume };
            tell(simulation, command)?;
            tell(simulation, GroupCommand::Promote)
        } else {
            Ok(())
        }
    }
}

/// Ends the halts that no change of a file caused. A group that nobody changes can halt too, as when a
/// machine dies in a rotation.
fn end_halts(simulation: &mut Simulation, status: &Status) -> Result<(), Violation> {
    // Where all of a new group's machines are sick, nothing shows that its check is right.
    let halts = status.groups.iter().filter_map(|it| it.halted.as_ref());
    let unproven =
        halts.filter(|it| it.cause.contains("replace --force")).filter_map(|it| it.machine.clone());
    // Nor can repair try a new machine in the place that the leader runs on, if no other host is ready.
    let says = |group: &GroupStatus, words| group.waiting_on.iter().any(|it| it.contains(words));
    let stranded = status.groups.iter().filter(|it| says(it, "replace --force") && says(it, "no ready host"));
    let is_another = |id: &MachineId| status.leader.machine.as_deref() != Some(id.as_str());
    let spared = stranded.filter_map(|group| group.machines.iter().map(|it| it.id.clone()).find(is_another));
    for id in unproven.chain(spared) {
        if simulation.world().cloud.marked(id.as_str()).is_some_and(|it| !it.healthy) {
            let _answer = simulation.submit(Command::Machine(id, MachineCommand::Replace { force: true }))?;
        }
    }
    let mut halted = status.groups.iter().filter(|it| it.name.as_str() != GROUP && it.halted.is_some());
    halted
        .try_for_each(|it| simulation.submit(Command::Group(it.name.clone(), GroupCommand::Retry)).map(drop))
}

/// A refusal does no harm: the operator looks again.
fn tell(simulation: &mut Simulation, command: GroupCommand) -> Result<(), Violation> {
    simulation.submit(Command::Group(GROUP.into(), command)).map(drop)
}
