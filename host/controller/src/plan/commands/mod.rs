//! What operators ask for. A command that is refused has changed nothing.

mod apply;
mod dispatch;
mod group;
mod machine;
mod reply;

pub use apply::apply;
pub use dispatch::{GroupRequest, run_command};
