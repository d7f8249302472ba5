//! Calling policies: what they are shown, in which order they are asked, and what a failure means.

mod call;
mod merge;
mod priority;
mod proposal;
mod snapshot;

pub use call::{SHORTEST_WAIT, call, next_state, requested_wait};
pub use priority::{Turn, round};
pub use proposal::{Proposal, amend_verdict, decide};
pub use snapshot::{disruption_snapshot, host_snapshots, lifecycle_snapshot, machine_state, signals};
