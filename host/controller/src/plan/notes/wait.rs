//! Every reason for which a group can be waiting.

use std::fmt;
use std::time::Duration;

use reeve_model::ids::{BackendId, GroupName, HostId, Location, MachineId, PolicyName};
use reeve_model::policy::Reason;
use reeve_model::status::ConditionKind;
use reeve_model::time::format_duration;

use super::hold::{Hold, NoAnswer};
use crate::guard::Refusal;
use crate::state::Deferral;

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Machine(MachineId, MachineWait),

    FirstListing,
    ListingFailed(String),
    /// With the error of the last look, if it failed.
    Unrecorded(MachineId, Option<String>),
    /// The leader looks `here`, and the group lives at `home`, if that is known.
    WrongLocation {
        group: GroupName,
        here: Location,
        home: Option<Location>,
    },

    Replacement,
    Launches(u32),
    Capacity(u32),
    Backoff {
        wait: Duration,
        cause: String,
    },
    LaunchesFail(String),
    /// A launch would double this machine of another store.
    Foreign(BackendId),
    RevisionLost,
    /// So many machines are too many, and none may go.
    Surplus(u32),

    Held(Hold),
    Halted(String),
    Canary,
    Policy(NoAnswer),
    /// A self-update policy has left so many machines out of the queue.
    HeldBack(u32),
    /// So many machines are in the queue, with what refuses the first.
    Queue(u32, Option<Refusal>),
    /// So many unhealthy machines are not repaired.
    Spared(u32),

    /// What a group that is only observed would do.
    DryRun(String),
    NotPreviewed(usize),
    Destroying(u32),
    /// The group is being destroyed, and its backend does not answer.
    BackendGone(GroupName),
    NextPass,
    /// So many notes did not fit.
    More(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub enum MachineWait {
    /// With its probe's output, or the like. `None` if it is ready, and not yet verified.
    NotInService(Option<String>),
    /// The last call to its backend or its node.
    CallFailed(String),

    /// The guard refuses its next step.
    Refused(Refusal),
    DueButRefused(Reason, Refusal),
    RepairRefused(Refusal),
    DisruptionRefused(Refusal),
    TakeOutRefused(Refusal),
    RetirementRefused(Refusal),
    RepairLacksConsent,
    Closing,

    Deferred(Deferral),
    HandlerPending(PolicyName, String),
    HandlerFailed(PolicyName, String),
    HandlerVanished(PolicyName, GroupName),
    Policy(NoAnswer),

    /// Other machines' handlers have used up this pass.
    Turn,
    LeaderGoesLast,
    HandingOver(HostId),
    NoNextLeader,

    SwarmUnreadable,
    LeavingRaft,
    Terminating,
}

impl Wait {
    /// Whether it bears on this machine. What holds up the group bears on each.
    pub fn concerns(&self, machine: &MachineId) -> bool {
        match self {
            Self::Machine(id, MachineWait::Refused(Refusal::Successor { successor, .. })) => {
                id == machine || successor == machine
            }
            Self::Machine(id, _) => id == machine,
            Self::More(_) => false,
            _ => true,
        }
    }

    /// What a program may tell it by.
    pub fn condition(&self) -> Option<ConditionKind> {
        Some(match self {
            Self::FirstListing => ConditionKind::BackendUnlisted,
            Self::ListingFailed(_) => ConditionKind::BackendFailing,
            Self::Halted(_) | Self::LaunchesFail(_) => ConditionKind::Halted,
            Self::Held(Hold::Paused) => ConditionKind::Paused,
            Self::Held(Hold::After(..)) => ConditionKind::AfterGroup,
            Self::Canary => ConditionKind::AtCanary,
            Self::WrongLocation { .. } => ConditionKind::WrongLocation,
            Self::RevisionLost => ConditionKind::RevisionLost,
            _ => return None,
        })
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(id, why) => write!(f, "{id}: {why}"),

            Self::FirstListing => write!(f, "the backend's first listing"),
            Self::ListingFailed(error) => write!(f, "the backend cannot be listed: {error}"),
            Self::Unrecorded(id, error) => {
                write!(f, "a closer look at {id}, which has no record{}", detail(error))
            }
            Self::WrongLocation { group, here, home } => {
                write!(f, "the leader looks in {here}, but ")?;
                match home {
                    Some(home) => write!(f, "the group lives in {home}")?,
                    None => {
                        write!(f, "none of the group's machines is here, and other hosts may look elsewhere")?
                    }
                }
                write!(
                    f,
                    ", so nothing is done to it: run a host that looks there, or if its machines are gone for \
                     good, run `reeve relocate {group} --yes`"
                )
            }

            Self::Replacement => write!(f, "a lost machine's replacement"),
            Self::Launches(count) => write!(f, "{} to launch", count_machines(*count)),
            Self::Capacity(count) => write!(f, "capacity for {}", count_machines(*count)),
            Self::Backoff { wait, cause } => {
                write!(f, "launches back off for {}: {cause}", format_duration(*wait))
            }
            Self::LaunchesFail(cause) => write!(f, "launches keep failing: {cause}"),
            Self::Foreign(id) => write!(
                f,
                "{id} of another store still runs, and a launch would double it: adopt it with \
                 `reeve machine adopt`, or end it"
            ),
            Self::RevisionLost => write!(
                f,
                "the store has lost the group's [machine] table, so nothing can be launched: apply its file again"
            ),
            Self::Surplus(count) => write!(
                f,
                "{} too many, but the rest are protected, have work or are succeeding others",
                count_machines(*count)
            ),

            Self::Held(hold) => hold.fmt(f),
            Self::Halted(cause) => write!(f, "halted: {cause}"),
            Self::Canary => write!(f, "the canary is out: `reeve rollout promote` or `undo` decides"),
            Self::Policy(no_answer) => no_answer.fmt(f),
            Self::HeldBack(count) => write!(f, "a self-update policy holds back {}", count_machines(*count)),
            Self::Queue(1, refusal) => write!(f, "1 machine waits its turn{}", detail(refusal)),
            Self::Queue(count, refusal) => write!(f, "{count} machines wait their turn{}", detail(refusal)),
            Self::Spared(count) => write!(
                f,
                "repair spares {}: {}; `reeve machine replace --force ID` overrides that",
                count_machines(*count),
                Refusal::Unearned
            ),

            Self::DryRun(intention) => write!(f, "mode is \"observe\": {intention}"),
            Self::NotPreviewed(count) => write!(f, "{count} more are due, and were not looked at"),
            Self::Destroying(left) => write!(f, "being destroyed: {} left", count_machines(*left)),
            Self::BackendGone(group) => write!(
                f,
                "its backend has to answer; if that is gone for good, run `reeve destroy {group} --yes --abandon`"
            ),
            Self::NextPass => write!(f, "the next pass"),
            Self::More(count) => write!(f, "and {count} more"),
        }
    }
}

impl fmt::Display for MachineWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInService(None) => write!(f, "it has to stay ready for a while"),
            Self::NotInService(Some(message)) | Self::CallFailed(message) => message.fmt(f),

            Self::Refused(refusal) => refusal.fmt(f),
            Self::DueButRefused(reason, refusal) => write!(f, "it is due ({reason}), but {refusal}"),
            Self::RepairRefused(refusal) => write!(f, "it is unhealthy, but {refusal}"),
            Self::DisruptionRefused(refusal) => write!(f, "its disruption cannot go on: {refusal}"),
            Self::TakeOutRefused(refusal) => write!(f, "it may be in service again, and {refusal}"),
            Self::RetirementRefused(refusal) => write!(f, "its handlers are done, but {refusal}"),
            Self::RepairLacksConsent => {
                write!(f, "it is unhealthy, and is kept until all policies can be asked")
            }
            Self::Closing => write!(f, "making sure that its node has no work"),

            Self::Deferred(deferral) => deferral.fmt(f),
            Self::HandlerPending(name, message) if message.is_empty() => write!(f, "{name} is pending"),
            Self::HandlerPending(name, message) => write!(f, "{name} is pending: {message}"),
            Self::HandlerFailed(name, message) => write!(f, "{name} failed: {message}"),
            Self::HandlerVanished(name, group) => {
                write!(
                    f,
                    "handler {name} has vanished: put it back, or run `reeve rollout skip {group} {name}`"
                )
            }
            Self::Policy(no_answer) => no_answer.fmt(f),

            Self::Turn => write!(f, "handlers are slow, and it waits its turn"),
            Self::LeaderGoesLast => write!(f, "the leader runs on it, so it goes last"),
            Self::HandingOver(host) => write!(f, "the leader runs on it, and hands over to {host}"),
            Self::NoNextLeader => {
                write!(f, "the leader runs on it, and no ready host on another machine can take over")
            }

            Self::SwarmUnreadable => write!(f, "it cannot leave a Swarm that cannot be read"),
            Self::LeavingRaft => write!(f, "its node has yet to leave Raft"),
            Self::Terminating => write!(f, "it is being terminated"),
        }
    }
}

fn detail(detail: &Option<impl fmt::Display>) -> String {
    detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default()
}

/// `1 machine`, `2 machines`.
pub fn count_machines(count: u32) -> String {
    format!("{count} machine{}", if count == 1 { "" } else { "s" })
}
