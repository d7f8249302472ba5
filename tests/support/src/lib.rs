//! What tests share: starting hosts and real services on loopback, and waiting on conditions.

mod require;
mod wait;

pub use require::{require, tool, tools_dir, workspace_dir};
pub use wait::{PATIENCE, free_port, wait_for, wait_until};
