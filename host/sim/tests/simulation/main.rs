//! The controller and the built-in components in the simulated world: seeded runs, and scripts.

mod autoscaling;
mod fakes;
mod launches;
mod leadership;
mod repairs;
mod rollouts;
mod seeds;
mod stage;
mod swarm;
