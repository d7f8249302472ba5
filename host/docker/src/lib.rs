//! The Docker backend, Swarm membership and the Swarm coordinator.
