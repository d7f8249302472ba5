//! The interface's open sets of words, typed again.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

macro_rules! open_set {
    ($(#[$doc:meta])* $name:ident { $($(#[$case_doc:meta])* $case:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub enum $name {
            $($(#[$case_doc])* $case,)+
            /// A word from a host that is newer than this SDK.
            Other(String),
        }

        impl $name {
            /// The word as the host spells it.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$case => $word,)+
                    Self::Other(word) => word,
                }
            }
        }

        impl From<&str> for $name {
            #[inline]
            fn from(word: &str) -> Self {
                match word {
                    $($word => Self::$case,)+
                    _ => Self::Other(word.to_owned()),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.as_str())
            }
        }

        /// In settings an unknown word is most likely a typing mistake, so it is refused.
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match Self::from(String::deserialize(deserializer)?.as_str()) {
                    Self::Other(word) => Err(de::Error::unknown_variant(&word, &[$($word),+])),
                    known => Ok(known),
                }
            }
        }
    };
}

open_set! {
    /// Why a machine is disrupted.
    Reason {
        /// Its spec differs from the group's.
        #[default]
        Update = "update",
        /// It has lived long enough.
        Expired = "expired",
        /// The group shrinks.
        ScaleIn = "scale-in",
        /// It has been unready for too long.
        Unhealthy = "unhealthy",
        /// The operator asked.
        Manual = "manual",
    }
}

impl Reason {
    /// Whether the machine could just as well be left running.
    pub fn is_voluntary(&self) -> bool {
        *self != Self::Unhealthy
    }
}

open_set! {
    /// Where a machine is in its life.
    State {
        /// Launched, and not yet ready.
        Starting = "starting",
        /// Passing its health check.
        #[default]
        Ready = "ready",
        /// Failing its health check.
        Unready = "unready",
        /// Ready, and closed to work.
        Parked = "parked",
        /// Going through the update handlers.
        Updating = "updating",
        /// On its way out.
        Terminating = "terminating",
    }
}

open_set! {
    /// When an update handler is assessed. After the start, only deferring matters.
    Checkpoint {
        /// Before anything is launched or touched.
        #[default]
        Start = "start",
        /// Before a drain effect.
        Drain = "drain",
        /// Before a claimant's first turn.
        InPlace = "in-place",
        /// Before the machine is terminated.
        Terminate = "terminate",
    }
}

open_set! {
    /// A node's role in its Swarm.
    Role {
        /// It only runs tasks.
        #[default]
        Worker = "worker",
        /// It also votes.
        Manager = "manager",
    }
}

open_set! {
    /// Whether a node takes tasks.
    Availability {
        /// It takes tasks.
        #[default]
        Active = "active",
        /// It keeps its tasks, and takes no new ones.
        Pause = "pause",
        /// It runs nothing.
        Drain = "drain",
    }
}
