//! What an update handler is shown.

use std::ops::Deref;

use serde_json::Value;

use crate::{Context, Labels, Node, Reason, Timestamp};

/// One machine's passage through the handlers, with the [`Context`] of the call.
#[derive(Clone, Debug, Default)]
pub struct Disruption {
    pub(crate) context: Context,
    /// Unique, and the same in every call on every leader.
    pub id: String,
    /// Why the machine is disrupted.
    pub reason: Reason,
    /// When the disruption began.
    pub started_at: Timestamp,
    /// The machine.
    pub machine: Subject,
    /// The fields that differ from the group's revision.
    pub changes: Vec<Change>,
    /// Whether the machine is updated in place. False until the handlers have been assessed.
    pub in_place: bool,
    /// The id of the machine that was launched to take its place.
    pub successor: Option<String>,
    /// Facts that are newer than this SDK.
    pub attributes: Labels,
}

impl Deref for Disruption {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// The machine that is being disrupted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    /// Reeve's id for it.
    pub id: String,
    /// The backend's id for it: a pid, container id or instance id.
    pub backend_id: Option<String>,
    /// Its name, in a group of named members.
    pub member: Option<String>,
    /// The revision that it has now.
    pub revision: String,
    /// The name of its type.
    pub machine_type: Option<String>,
    /// Its private address.
    pub ip: Option<String>,
    /// The port that Reeve gave it, or that it publishes.
    pub port: Option<u16>,
    /// When it was first launched.
    pub launched_at: Timestamp,
    /// Whether it is ready now.
    pub ready: bool,
    /// Its labels.
    pub labels: Labels,
    /// Its Swarm node, if it has joined one.
    pub node: Option<Node>,
    /// Facts that are newer than this SDK.
    pub attributes: Labels,
}

/// A field of `[machine]` that differs between the machine and its group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// Its dotted path, such as `image` or `env.RELEASE`. An array is one field.
    pub field: String,
    /// The machine's value, unless the field is new.
    pub before: Option<Value>,
    /// The group's value, unless the field was removed.
    pub after: Option<Value>,
}
