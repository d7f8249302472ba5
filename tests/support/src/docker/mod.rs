//! Real Docker engines, each in namespaces of its own on a private [`Network`].
//!
//! Sockets can be reached from anywhere. Addresses can be reached only from inside: containers
//! from their engine's namespace, and engines from the hub. `enter` moves a test there, along with
//! every thread and process that it starts afterwards. Nothing in there has a route to the outside.

mod dockerd;
mod namespace;
mod network;
mod podman;
pub mod registry;

pub use dockerd::Dockerd;
pub use namespace::Entered;
pub use network::Network;
pub use podman::Podman;

/// The image that every engine has: busybox, with `ok` in `/www/index.html`.
pub const IMAGE: &str = "reeve-test:latest";

/// What to pass to [`crate::require`] before starting an engine.
pub const NEEDS: &[&str] = &["root", "dockerd", "docker", "busybox", "ip", "nsenter", "setpriv", "unshare"];

/// A command that serves `/www` on port 8080, prints `serving`, and ends promptly on SIGTERM.
pub const SERVER: [&str; 3] = ["sh", "-c", "trap exit TERM; httpd -f -p 8080 -h /www & echo serving; wait"];
