//! Machines as Swarm nodes: finding each one's node, judging it, parking it, and writing to it.

mod follow;
mod parking;
mod spec;
mod write;

pub use follow::{follow, node_readiness, renew_old_reading};
pub use parking::{activate, cordon, poll_drained, poll_settled, set_parking};
pub use spec::{has_written_labels, wanted_spec};
pub use write::{poll_write, start_write, take_write_result, write_nodes};
