//! The built-in `swarm-autoscale` policy: makes room for a Swarm's pending tasks, parks idle nodes,
//! and terminates those that stay parked.
//!
//! Each call plans afresh. It lists the machines with room ([`candidate`]), packs the pending tasks
//! onto them and adds machines for the rest ([`pack`]), keeps new work off the nodes that should
//! empty ([`close`]), and then deals with what is left idle ([`idle`]).

mod candidate;
mod catalog;
mod close;
mod constraint;
mod idle;
mod pack;
mod plan;
mod profile;
mod settings;
mod state;
#[cfg(test)]
mod tests;

use reeve_sdk::{Answer, Autoscale, Fleet, Scaling, Scope};

use crate::catalog::Catalog;
use crate::plan::Plan;
use crate::settings::Settings;
use crate::state::PolicyState;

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
            Some(swarm) if !swarm.fresh => {
                return Answer::amend(
                    proposal.with_floor(fleet.group().target),
                    "the Swarm could not be read",
                );
            }
            Some(swarm) => swarm,
        };
        let stored: PolicyState = fleet.state();
        let state = stored.clone().observe(fleet, swarm);
        let catalog = Catalog::new(fleet, swarm, settings, &state);
        let candidates = candidate::list(fleet, settings, &catalog, &proposal);

        let plan = Plan::new(fleet, settings, state, proposal);
        let (mut plan, candidates) = pack::pending_tasks(&plan, &catalog, &candidates, swarm);
        close::due_nodes(&mut plan, &catalog, &candidates);
        close::consolidate(&mut plan, &candidates);
        idle::park(&mut plan, &candidates);
        idle::keep_spares(&mut plan, &catalog, &candidates);
        idle::terminate(&mut plan, &candidates);
        idle::keep_busy(&mut plan);
        plan.answer(&stored)
    }
}
