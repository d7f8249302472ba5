//! The built-in `swarm-autoscale` policy: makes room for a Swarm's pending tasks, parks idle nodes,
//! and terminates those that stay parked.
//!
//! Each call plans afresh. It surveys the room that there is ([`room`]), packs the pending tasks
//! into it and adds machines for the rest ([`pack`]), and then deals with what is left idle
//! ([`idle`]).

mod catalog;
mod constraint;
mod idle;
mod memory;
mod pack;
mod plan;
mod profile;
mod room;
mod settings;
#[cfg(test)]
mod tests;

use reeve_sdk::{Answer, Autoscale, Fleet, Scaling, Scope};

use crate::catalog::Catalog;
use crate::memory::Memory;
use crate::plan::Plan;
use crate::settings::Settings;

struct SwarmAutoscale;

reeve_sdk::export!(SwarmAutoscale: Autoscale, priority = 100, scope = Scope::Named);

impl Autoscale for SwarmAutoscale {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        settings.validate()
    }

    fn decide(fleet: &Fleet, settings: &Settings, mut proposal: Scaling) -> Answer<Scaling> {
        proposal.parking = Some(settings.parking());
        let swarm = match fleet.swarm() {
            None => return Answer::amend(proposal, "the group file has no [swarm] table"),
            Some(swarm) if !swarm.fresh => return Answer::amend(proposal, "the Swarm could not be read"),
            Some(swarm) => swarm,
        };
        let stored: Memory = fleet.state();
        let memory = stored.clone().observe(fleet, swarm);
        let catalog = Catalog::new(fleet, swarm, settings, &memory);
        let mut rooms = room::survey(fleet, settings, &catalog, &proposal);

        let mut plan = Plan::new(fleet, settings, memory, proposal);
        pack::pending_tasks(&mut plan, &catalog, &mut rooms, swarm);
        idle::park(&mut plan, &rooms);
        idle::keep_spares(&mut plan, &catalog, &rooms);
        idle::terminate(&mut plan, &rooms);
        idle::keep_busy(&mut plan);
        plan.answer(&stored)
    }
}
