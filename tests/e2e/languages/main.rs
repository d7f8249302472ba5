//! Policies in each language, from `reeve policy new` to a running host.
//!
//! Python and JavaScript take most of a minute for each component, so tests share what they build.

mod authoring;
mod compatibility;
mod folder;
mod hosting;
mod parity;
mod replay;
mod snapshots;
mod tutorial;
