//! What every call is told.

use serde::de::DeserializeOwned;

use crate::{Duration, Labels, Timestamp};

/// The time, the group, the signals and the stored state. A [`Fleet`](crate::Fleet) and a
/// [`Disruption`](crate::Disruption) both have its methods.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub(crate) now: Timestamp,
    pub(crate) state: Option<String>,
    pub(crate) group: Group,
    pub(crate) signals: Vec<Signal>,
    pub(crate) attributes: Labels,
}

impl Context {
    /// The time of the snapshot.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The group that the call is about.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The signal of this name, if the group file defines one.
    pub fn signal(&self, name: &str) -> Option<&Signal> {
        self.signals.iter().find(|signal| signal.name == name)
    }

    /// All the signals that the group file defines.
    pub fn signals(&self) -> &[Signal] {
        &self.signals
    }

    /// What the policy last passed to [`Reply::remember`](crate::Reply::remember).
    ///
    /// It is the default if there is none, or if it does not fit `T`, as when another version of
    /// the policy stored it. Failing instead would hold the decision for ever.
    pub fn state<T: DeserializeOwned + Default>(&self) -> T {
        let stored = self.state.as_deref().filter(|json| *json != "null");
        stored.map_or_else(T::default, |json| {
            crate::settings::parse(json).unwrap_or_else(|error| {
                eprintln!("the stored state is ignored: {error}");
                T::default()
            })
        })
    }

    /// Facts about the call that are newer than this SDK.
    pub fn context_attributes(&self) -> &Labels {
        &self.attributes
    }
}

/// A group, without its machines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// Its name.
    pub name: String,
    /// Where its machines come from, such as `process`, `docker` or `ec2`.
    pub backend: String,
    /// The revision that its machines should have.
    pub revision: String,
    /// How many machines it should have.
    pub target: u32,
    /// The lowest target allowed.
    pub min: u32,
    /// The highest target allowed, if it is autoscaled.
    pub max: Option<u32>,
    /// How many machines it has, starting and departing ones included.
    pub machines: u32,
    /// How many of them are ready or parked.
    pub ready: u32,
    /// Facts that are newer than this SDK.
    pub attributes: Labels,
}

/// A number that the host fetches for policies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signal {
    /// Its name in the group file.
    pub name: String,
    /// The last value read, if there has been one.
    pub value: Option<f64>,
    /// How long ago that value was read.
    pub age: Duration,
    /// Why the last attempt to read it failed, if it did.
    pub error: Option<String>,
}
