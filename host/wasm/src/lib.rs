//! Loads and runs policies. This is the only crate that uses wasmtime, and none of its types leave.
//!
//! A [`Sandbox`] makes a policy out of a module and a sidecar; a [`PolicyDirectory`] does so for
//! a folder, as it changes. Every call gets a fresh instance that can reach nothing but its
//! arguments, so the same call always gives the same reply.

mod answer;
mod builtins;
mod cache;
mod copies;
mod diagnosis;
mod directory;
mod files;
mod limits;
mod manifest;
mod modules;
pub mod plain;
mod policy;
mod program;
mod runtime;
mod sandbox;
mod semaphore;
mod sidecar;
mod source;
mod text;
mod wit;

pub use builtins::builtin_module;
pub use copies::CopyFolder;
pub use directory::{PolicyDirectory, Safeguards};
pub use limits::MAX_MODULE_SIZE;
pub use manifest::Manifest;
pub use runtime::Compiler;
pub use sandbox::{Inspection, LoadError, Sandbox};
