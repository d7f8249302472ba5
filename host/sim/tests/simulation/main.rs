//! The controller and the built-in components in the simulated world: seeded runs, and scripts.

mod autoscaling;
mod checks;
mod clouds;
mod consent;
mod consolidation;
mod containers;
mod fakes;
mod gates;
mod launches;
mod leadership;
mod lifecycle;
mod outages;
mod ownership;
mod policies;
mod repairs;
mod restores;
mod revisions;
mod rollouts;
mod seeds;
mod serving;
mod stage;
mod swarm;
mod timing;
mod tracking;
mod truth;
mod ways_out;
