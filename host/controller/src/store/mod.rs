//! How state is kept in the coordinator's store. `docs/architecture.md` lists the records.

mod client;
mod cluster;
mod format;
mod group;
mod restore;

pub use client::*;
pub use cluster::*;
pub use format::*;
pub use group::*;
pub use restore::*;
