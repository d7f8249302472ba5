//! All that a host does while it leads: a term, one actor for each group, and the answers to the API.

mod actor;
mod backup;
mod check_file;
mod commands;
mod context;
mod election;
mod execute;
mod explain;
mod groups;
mod hosts;
mod listings;
mod logs;
mod notify;
mod policies;
mod serving;
mod source;
mod status;
mod swarm;
mod term;
mod tokens;

pub use backup::backup;
pub use commands::{file, preview, submit};
pub use election::Election;
pub use explain::explain;
pub use logs::log;
pub use serving::serving;
pub use status::status;
