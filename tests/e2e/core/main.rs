//! Keeping, rolling and rotating groups of processes, with the built binary and real components.
//!
//! Tests judge by what the machines show: the process table, their replies, and the ledger in which
//! machines and handlers write what happens to them.

mod bad_days;
mod bad_input;
mod chain;
mod crashes;
mod daemon;
mod directory;
mod effects;
mod group_file;
mod groups;
mod harness;
mod in_place;
mod ledger;
mod lifecycle;
mod lifetime;
mod limits;
mod linux;
mod machines;
mod ownership;
mod paths;
mod previews;
mod rollouts;
mod sandbox;
mod saved_files;
mod service;
mod truth;
mod ways_out;
mod webhook;
