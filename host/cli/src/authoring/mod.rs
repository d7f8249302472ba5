//! Writing policies: scaffolding, building and testing one, and replaying recorded decisions.

mod build;
mod cases;
mod outcome;
mod project;
mod quick;
mod replay;
mod scaffold;
mod test;

pub use build::BuildArgs;
pub use project::shared_tools;
pub use quick::sandbox;
pub use replay::ReplayArgs;
pub use scaffold::NewArgs;
pub use test::TestArgs;
