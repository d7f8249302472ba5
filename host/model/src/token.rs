//! Named tokens. The cluster knows each by the hash of its secret, and never sees the secret stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{Digest, GroupName, check_name};
use crate::time::Timestamp;
use crate::words;

/// What the secret of every named token starts with. No other is looked for in the store.
pub const TOKEN_PREFIX: &str = "reeve_";
/// What events call the hosts' own token.
pub const ROOT: &str = "root";
/// What the hosts' read-only token is called.
pub const READ_ONLY: &str = "read-only";
const MAX_GROUPS: usize = 100;

/// By the hash of their secrets.
pub type Tokens = BTreeMap<Digest, Token>;

words! {
    /// What a token allows. Each role includes those before it.
    TokenRole {
        /// Sees and plans.
        Read = "read",
        /// Also scales, steers rollouts and acts on machines.
        Operate = "operate",
        Admin = "admin",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub name: String,
    pub role: TokenRole,
    /// The groups to which it is limited. If there are none, it is for all.
    pub groups: Scope,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// The groups that a caller may see and act on: these, or all if there are none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Scope(pub BTreeSet<GroupName>);

impl Scope {
    pub fn is_limited(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn covers(&self, group: &GroupName) -> bool {
        !self.is_limited() || self.0.contains(group)
    }

    /// Says no in words that name nothing outside the scope.
    pub fn refusal(&self) -> String {
        let names: Vec<_> = self.0.iter().map(GroupName::as_str).collect();
        format!("this token is only for {}", names.join(", "))
    }
}

/// A token that is asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct NewToken {
    pub name: String,
    pub role: TokenRole,
    pub groups: Scope,
    pub lifetime: Option<Duration>,
    pub hash: Digest,
}

impl NewToken {
    pub fn check(&self) -> Result<(), String> {
        check_name(&self.name)?;
        self.groups.0.iter().try_for_each(|group| check_name(group.as_str()))?;
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        Err(match self {
            _ if [ROOT, READ_ONLY].contains(&self.name.to_lowercase().as_str()) => {
                format!("{} is the name of a token that the hosts are given: choose another", self.name)
            }
            Self { role: TokenRole::Admin, groups, .. } if groups.is_limited() => {
                "an admin token cannot be limited to groups, since a group's file can run anything".into()
            }
            Self { groups, .. } if groups.0.len() > MAX_GROUPS => {
                format!("a token may name at most {MAX_GROUPS} groups")
            }
            Self { lifetime: Some(Duration::ZERO), .. } => "the token would expire at once".into(),
            Self { hash, .. } if hash.as_str().len() != 64 || !hash.as_str().bytes().all(is_digit) => {
                "the hash must be a SHA-256 in lower-case hex".into()
            }
            _ => return Ok(()),
        })
    }
}
