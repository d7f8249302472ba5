//! Typed names, so that one kind of id cannot be passed for another. All are cheap to clone.

use std::borrow::Borrow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use smol_str::SmolStr;

/// The longest name of a cluster, group or member. Swarm allows 64 characters in an object's name
/// and EC2 in a client token, and both are derived from these.
pub const MAX_NAME_LENGTH: usize = 32;

/// Most ids fit in the value itself, so a walk over a fleet follows no pointers to copy or compare them.
macro_rules! text_id {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        #[schemars(with = "String", inline, description = "")]
        pub struct $name(SmolStr);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }
    )*};
}

text_id! {
    /// Separates clusters that share a coordinator or a backend.
    ClusterName;
    /// Random, made with a store. It tells this cluster's machines from those of another with its name.
    StoreId;
    /// The name of a group.
    GroupName;
    /// One of a group's named members.
    MemberName;
    /// Reeve's id for a machine: its group, a dash and eight random characters. Each launch
    /// attempt has its own, and none is used twice.
    MachineId;
    /// A backend's id for a machine: a pid, container id or instance id.
    BackendId;
    /// A backend's id for the content of an image, which no later push can change.
    ImageId;
    /// A digest of a group's `[machine]` table and member overrides.
    Revision;
    /// One run of the daemon.
    HostId;
    /// Swarm's full id for a node.
    NodeId;
    /// The stem of a policy's file, or the name of a built-in.
    PolicyName;
    /// The SHA-256 of a policy's module, in hex.
    Digest;
    /// A machine's IP address.
    Address;
    /// A backend's name for a kind of machine.
    TypeName;
    /// Where machines or nodes are looked for: an engine, an account and region, a directory or a Swarm.
    Location;
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        hex::encode(Sha256::digest(bytes)).into()
    }
}

/// Counts leaders. Each lease has a higher epoch than all before it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Epoch(pub u64);

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Checks the name of a cluster, group or member. Such names end up in paths, URLs, container
/// names and EC2 filters, so they are limited to what is plain in all of those.
pub fn check_name(name: &str) -> Result<(), String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let fits = name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(plain);
    if fits {
        return Ok(());
    }
    Err(format!(
        "{name:?} is not a valid name: use 1 to {MAX_NAME_LENGTH} letters, digits, `-` and `_`, \
         starting with a letter or digit"
    ))
}

/// Defines an enum whose variants are words that users read and type.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, $crate::schemars::JsonSchema)]
        #[schemars(crate = "reeve_model::schemars", extend("type" = "string", "enum" = [$($word),*]))]
        $(#[$meta])*
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("{text:?} is not one of {}", [$($word),*].join(", "))),
                }
            }
        }
    };
}
