//! Arrivals and departures: the chains of lifecycle policies at the two ends of a machine's service.
//!
//! A new machine counts as unready until its arrival is done. So `start_timeout` bounds the arrival,
//! a failed one is a failed launch, and `stable_for` counts from the moment that it serves.

mod arrival;
mod departure;
mod run;

pub use arrival::{arrive, find_hooks};
pub use departure::depart;
