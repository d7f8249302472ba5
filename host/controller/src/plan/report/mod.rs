//! What readers are told: a group's status, and previews. Nothing here changes a running group.

mod machines;
mod preview;
mod signals;
mod status;

pub use preview::preview;
pub use status::{GroupReport, status};
