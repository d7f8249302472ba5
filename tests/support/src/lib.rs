//! What tests share: starting hosts and real services on loopback, and waiting on conditions.

mod disk;
pub mod docker;
pub mod etcd;
mod guests;
pub mod host;
mod host_client;
mod host_machines;
mod host_stage;
pub mod moto;
mod permit;
mod port;
mod recorder;
mod require;
pub mod swarm;
mod tls;
mod wait;

pub use disk::SmallDisk;
pub use guests::{guest, padded};
pub use permit::Permit;
pub use port::free_port;
pub use recorder::Recorder;
pub use require::{require, tool, tools_dir, with_go, workspace_dir};
pub use tls::certificates;
pub use wait::{TIMEOUT, eventually, wait_for, wait_until};

#[track_caller]
pub fn assert_says(said: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| said.contains(part)), "not all of {parts:?} are in:\n{said}");
}
