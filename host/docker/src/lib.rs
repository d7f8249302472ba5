//! All that talks to Docker: containers as machines, membership of a Swarm, and the coordinator
//! that lives in a Swarm's configs. This is the only crate that uses bollard.

mod backend;
mod coordinator;
mod engine;
mod events;
mod own_container;
mod swarm;

pub use backend::{DockerBackend, machine_schema};
pub use coordinator::SwarmCoordinator;
pub use engine::Engine;
pub use own_container::{own_container, own_swarm_address};
pub use swarm::DockerSwarm;
