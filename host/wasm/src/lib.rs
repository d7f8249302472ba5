//! Loads and runs policies. This is the only crate that uses wasmtime, and none of its types leave.
//!
//! A [`Sandbox`] makes a policy out of a component and a sidecar; a [`PolicyDirectory`] does so for
//! a folder, as it changes. Every call gets a fresh instance that can reach nothing but its
//! arguments, so the same call always gives the same reply.

mod builtins;
mod cache;
mod diagnosis;
mod directory;
mod files;
mod limits;
mod modules;
mod policy;
mod runtime;
mod sandbox;
mod semaphore;
mod sidecar;
mod source;
mod text;
mod wit;

pub use builtins::builtin_module;
pub use directory::{PolicyDirectory, Safeguards};
pub use limits::MAX_MODULE_SIZE;
pub use sandbox::{Inspection, LoadError, Sandbox};
pub use wit::Manifest;
