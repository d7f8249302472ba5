//! The real controller on virtual time, over fake ports.
//!
//! This crate owns a deterministic executor, a [`world`] that stands in for every port, a referee
//! that checks the guard's rules against that world, and the [`seeded`] fault runs. The same seed
//! always gives the same run. Policies come from the caller, so nothing here links a sandbox.

mod executor;
mod operator;
mod policies;
mod referee;
pub mod seeded;
pub mod simulate;
mod simulation;
mod trace;
pub mod world;

pub use executor::{BEGINNING, Host};
pub use referee::{Invariant, Violation};
pub use simulation::{CLUSTER, Options, Simulation};
pub use trace::Trace;
