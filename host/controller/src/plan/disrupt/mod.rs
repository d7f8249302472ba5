//! Disruptions: a machine becomes a candidate, is admitted, and is taken through its steps.
//!
//! ```text
//! candidates, scale_in -> admission, repair -> assess -> begin -> advance (handlers) -> finish
//! ```

mod admission;
mod advance;
mod assess;
mod begin;
mod call_off;
mod candidates;
mod due_nodes;
mod finish;
mod handlers;
mod repair;
mod retag;
mod scale_in;

pub use admission::{Obstacle, begin_voluntary, obstacle};
pub use advance::{advance_all, end_surges};
pub use assess::assess;
pub use call_off::call_off;
pub use candidates::{Candidate, Queue, queue, unhealthy};
pub use repair::begin_repairs;
