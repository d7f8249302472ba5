//! Policies in each language, from `reeve policy new` to a running host.
//!
//! Python and JavaScript take long to build and to compile, so tests share what they build.

mod authoring;
mod compatibility;
mod dialects;
mod folder;
mod hosting;
mod parity;
mod plain;
mod replay;
mod snapshots;
mod tutorial;
