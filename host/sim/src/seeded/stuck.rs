//! Faults that stop the leader's work, and an operator who gives the group up.

use reeve_model::control::{Command, GroupCommand, MachineCommand};

use super::scenario::{GROUP, SECRET, Scenario, Shape, one_in};
use crate::referee::Violation;
use crate::simulation::Simulation;
use crate::world::{Span, World, millis};

/// From less than a commit's patience to more than a leader's.
const FAULT_LENGTH: Span = millis(1_000, 60_000);

pub(super) fn inject_stalling_fault(world: &mut World) {
    let (span, leader) = (world.draw(FAULT_LENGTH), world.leader());
    match world.random.u32(..5) {
        0 => world.fill_store(None, span),
        1 if leader.is_some() => world.fill_store(leader, span),
        2 => world.slow_store(span),
        3 => {
            // The cluster's record can be made anew only from a group's.
            let has_group = world.store.records.keys().any(|key| key.starts_with("groups/"));
            let keys = world
                .store
                .records
                .keys()
                .filter(|key| key.contains("/events-") || (has_group && *key == "cluster"));
            let keys: Vec<_> = keys.cloned().collect();
            world.random.choice(keys).into_iter().for_each(|key| world.damage_record(&key));
            leader.into_iter().for_each(|leader| world.crash(leader));
        }
        _ => {
            world.note(format_args!("fault: the secret is missing for {span:?}"));
            world.local.secrets.clear();
            world.after(span, provide_secret);
        }
    }
}

pub(super) fn provide_secret(world: &mut World) {
    world.local.secrets.insert(SECRET.into(), "a secret of the scenario".into());
}

impl Scenario {
    /// Sometimes destroys the group in whatever state it is, and says whether it did. A group that
    /// runs the hosts or the Swarm would take the simulation with it.
    pub(super) fn destroy_sometimes(&self, simulation: &mut Simulation) -> Result<bool, Violation> {
        if self.self_hosting || self.shape == Shape::Managers || !one_in(&mut simulation.world().random, 6) {
            return Ok(false);
        }
        let groups = simulation.status()?.groups.into_iter();
        for machine in groups.flat_map(|group| group.machines).filter(|machine| machine.protected) {
            let _answer = simulation.submit(Command::Machine(machine.id, MachineCommand::Unprotect))?;
        }
        let _answer = simulation.submit(Command::Group(GROUP.into(), GroupCommand::Destroy))?;
        Ok(simulation.world().referee.desired.get(GROUP).is_some_and(|desired| desired.destroying))
    }
}
