//! The leader's part in policies: it stores those of its directory, takes `install` and `uninstall`,
//! and holds disruptions while it lacks one that the store names.

mod commands;
mod follow;
mod missing;
mod status;

pub use commands::{install, uninstall};
pub use follow::follow;
pub use status::{statuses, warnings};
