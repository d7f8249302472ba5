//! Write Reeve policies in Rust.
//!
//! A policy is one trait ([`Update`], [`SelfUpdate`], [`Lifetime`], [`Autoscale`], [`Lifecycle`] or
//! [`Rollout`]), one [`export!`] and typed settings. It is a pure function, so [`testing`] can run it natively.
//!
//! ```
//! use reeve_sdk::{Answer, Autoscale, Fleet, Scaling};
//!
//! #[derive(serde::Deserialize)]
//! #[serde(deny_unknown_fields)]
//! struct Settings {
//!     floor: u32,
//! }
//!
//! struct Floor;
//!
//! impl Autoscale for Floor {
//!     type Settings = Settings;
//!
//!     fn decide(_: &Fleet, settings: &Settings, proposal: Scaling) -> Answer<Scaling> {
//!         if proposal.shrinks() && proposal.target < settings.floor {
//!             return Answer::amend(proposal.without_removals(), "at the floor");
//!         }
//!         Answer::keep()
//!     }
//! }
//!
//! reeve_sdk::export!(Floor: Autoscale);
//! ```
//!
//! This crate owns the generated bindings, and shows none of their types.

mod bindings;
mod context;
mod disruption;
mod duration_text;
mod effect;
mod export;
mod fleet;
#[cfg(feature = "hours")]
mod hours;
mod kinds;
mod lift;
mod lower;
mod plain;
mod proposal;
mod reply;
mod rows;
mod service;
mod settings;
mod swarm;
pub mod testing;
mod time;
mod words;

pub use context::{Context, Group, Signal};
pub use disruption::{Change, Disruption, Subject};
pub use effect::{Effect, EffectResult, Exec, ExecOutput, Http, HttpOutput, Request, literal_json};
pub use export::{Manifest, OnFailure, Scope};
pub use fleet::{Fleet, Host, Machine, MachineType, Position};
#[cfg(feature = "hours")]
pub use hours::{Hours, TimeZone, Weekly};
pub use kinds::{Autoscale, Lifecycle, Lifetime, Rollout, SelfUpdate, Update};
pub use proposal::{Expiry, Ordering, OwnMachine, Parking, Scaling, Unplaceable};
pub use reply::{Answer, Assessment, Progress, Reply, Stance, Step, Verdict};
pub use serde_json::{Value, json};
pub use service::{Canaries, Judgement, LifecycleEvent, Ruling, Sampling};
pub use settings::{Claims, Events, NoSettings, Reasons, Size};
pub use swarm::{Node, Platform, Resources, Swarm, Task};
pub use time::{Duration, Timestamp};
pub use words::{Availability, Checkpoint, Reason, Role, State};

/// Labels, attributes, headers or environment variables, by name.
pub type Labels = std::collections::BTreeMap<String, String>;

/// What [`export!`] expands to. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::bindings::*;
    pub use crate::export::{Described, Exported, check};
    pub use crate::plain::{lifecycle, rollout};
}
