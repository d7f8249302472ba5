//! What holds up all of a group's voluntary disruptions, or a decision of its policies.

use std::fmt;

use reeve_model::ids::{GroupName, PolicyName};

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    MissingPolicy(MissingPolicy),
    /// With no rollout under way, `undo` would leave a revision that has done nothing wrong.
    Halted {
        can_undo: bool,
    },
    Paused,
    After(GroupName, Unsettled),
}

/// Why a group holds up those that come after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unsettled {
    Absent,
    /// What was last applied to it has been undone.
    Undone,
    Blocked,
    /// By the operator, or at a canary.
    Paused,
    Busy,
}

impl Hold {
    /// Whether something has gone wrong, which someone must put right.
    pub fn blocks(&self) -> bool {
        !matches!(self, Self::Paused | Self::After(_, Unsettled::Busy | Unsettled::Paused))
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MissingPolicy(missing) => return missing.fmt(f),
            Self::After(group, why) => {
                let why = match why {
                    Unsettled::Absent => "does not exist yet: apply it too, or take it out of `after`",
                    Unsettled::Undone => "has had its latest rollout undone: apply a corrected file to it",
                    Unsettled::Blocked => "is blocked",
                    Unsettled::Paused => "is not steady yet, and is paused or at its canary",
                    Unsettled::Busy => "is not steady yet",
                };
                return write!(f, "it comes after group {group}, which {why}");
            }
            Self::Halted { can_undo: false } => "disruptions are halted: `reeve rollout retry` ends that",
            Self::Halted { can_undo: true } => {
                "the rollout is halted: `reeve rollout retry` or `undo` ends that"
            }
            Self::Paused => "the group is paused: `reeve rollout resume` ends that",
        })
    }
}

/// A policy that may have a say in a disruption is not in force.
#[derive(Clone, Debug, PartialEq)]
pub enum MissingPolicy {
    /// The leader lacks some that the cluster has, for these reasons.
    OnLeader(Vec<String>),
    /// The group's file names it.
    Named(PolicyName),
}

impl fmt::Display for MissingPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OnLeader(reasons) => write!(f, "voluntary disruptions are held: {}", reasons.join("; ")),
            Self::Named(name) => write!(
                f,
                "disruptions are held: the group's file names policy {name}, which is not loaded: put it back, \
                 or apply the file without [policies.{name}]"
            ),
        }
    }
}

/// Why a policy has given no answer to act on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoAnswer {
    #[error("policy {0} failed: {1}")]
    Failed(PolicyName, String),
    #[error("policy {0} is pending: {1}")]
    Pending(PolicyName, String),
    #[error("policy {0} holds the rollout: {1}")]
    Holds(PolicyName, String),
}
