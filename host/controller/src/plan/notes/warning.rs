//! Everything that a group's status can warn of. A warning holds nothing up.

use std::fmt;

use reeve_model::ids::{BackendId, MachineId, PolicyName};
use reeve_model::policy::Reason;
use reeve_model::ports::backend::Placement;
use reeve_model::status::ConditionKind;

use super::hold::NoAnswer;
use super::wait::{Wait, count_machines};
use crate::guard::AuditFailure;

#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    /// What would be waited on, if the group had anything to do.
    Wait(Wait),

    LookAlike(BackendId),
    CannotLaunch(String),
    /// So many launches in a row, with how the last ended.
    CrashLoop(u32, String),
    /// An update is under way, and fewer machines than these are ready.
    BelowBudget(u32),
    Shortage(Placement, String),
    /// Its backend is going to end the machine.
    Notice(MachineId, String),
    NoNotices(String),
    SwarmUnreadable(String),
    CannotProbe(u32, String),
    SignalFailed {
        name: String,
        error: String,
    },

    /// With the poller's name, and why.
    PollerRefused(String, String),
    NoticesWait {
        receiver: String,
        waiting: usize,
        dropped: u32,
        error: String,
    },
    NoticeUnwanted(String),
    /// So many serving machines have a late arrival that has failed, with the first one's policy and message.
    ArrivalFailed(u32, PolicyName, String),

    PolicyFailed(PolicyName, String),
    NotScaled(NoAnswer),
    NotRotated(NoAnswer),
    Overdue(u32),
    Exempt(MachineId, Reason),

    NoSwarmTable,
    Unplaceable {
        service: String,
        reason: String,
    },
    /// With the label of an open node.
    MayLandOnParked {
        service: String,
        key: String,
        active: String,
    },

    AuditFailed(AuditFailure),
}

impl From<Wait> for Warning {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

impl Warning {
    pub fn concerns(&self, machine: &MachineId) -> bool {
        match self {
            Self::Wait(wait) => wait.concerns(machine),
            Self::Exempt(id, _) | Self::Notice(id, _) => id == machine,
            _ => true,
        }
    }

    /// What a program may tell it by.
    pub fn condition(&self) -> Option<ConditionKind> {
        match self {
            Self::Wait(wait) => wait.condition(),
            Self::CannotLaunch(_) => Some(ConditionKind::BackendFailing),
            Self::CrashLoop(..) => Some(ConditionKind::CrashLoop),
            Self::BelowBudget(_) => Some(ConditionKind::BelowBudget),
            Self::SwarmUnreadable(_) => Some(ConditionKind::SwarmUnreadable),
            _ => None,
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wait(wait) => wait.fmt(f),

            Self::LookAlike(id) => {
                write!(f, "{id} has this group's marks, but Reeve did not launch it, so it is left alone")
            }
            Self::CannotLaunch(error) => write!(f, "nothing can be launched: {error}"),
            Self::Shortage(Placement { machine_type, subnet, on_demand }, cause) => {
                let place: Vec<_> =
                    machine_type.iter().map(|it| it.as_str()).chain(subnet.as_deref()).collect();
                let (of, market) =
                    (if place.is_empty() { "" } else { " of " }, if *on_demand { " on demand" } else { "" });
                write!(f, "launches{of}{}{market} back off: {cause}", place.join(" in "))
            }
            Self::BelowBudget(least) => {
                write!(f, "fewer machines are ready than the {least} that its budget keeps")
            }
            Self::Notice(id, detail) => write!(f, "{id} is due: {detail}"),
            Self::NoNotices(error) => write!(f, "a machine may be ended without notice: {error}"),
            Self::CrashLoop(count, cause) => {
                write!(f, "machines have ended soon after their start {count} times in a row: {cause}")
            }
            Self::SwarmUnreadable(error) => write!(f, "the Swarm cannot be read: {error}"),
            Self::CannotProbe(count, why) => {
                write!(
                    f,
                    "the health of {} is unknown, as the leader cannot probe: {why}",
                    count_machines(*count)
                )
            }
            Self::SignalFailed { name, error } => write!(f, "signal {name} cannot be read: {error}"),

            Self::PollerRefused(name, why) => {
                write!(f, "the poller {name} is refused, and keeps its last list: {why}")
            }
            Self::NoticesWait { receiver, waiting, dropped, error } => {
                let dropped =
                    if *dropped > 0 { format!(", and {dropped} had no room") } else { String::new() };
                write!(f, "notify.{receiver} takes no notice, so {waiting} wait{dropped}: {error}")
            }
            Self::NoticeUnwanted(receiver) => write!(
                f,
                "notify.{receiver} has answered 410 Gone, and gets no notices until the group's file is applied again"
            ),
            Self::ArrivalFailed(count, name, message) => write!(
                f,
                "the arrival of {} has failed, and `reeve rollout retry` runs it again: {name}: {message}",
                count_machines(*count)
            ),

            Self::PolicyFailed(name, error) => write!(f, "the last call of policy {name} failed: {error}"),
            Self::NotScaled(why) => write!(f, "the target stays as it is: {why}"),
            Self::NotRotated(why) => write!(f, "no machine is rotated: {why}"),
            Self::Overdue(count) => write!(f, "overdue: {}", count_machines(*count)),
            Self::Exempt(id, reason) => {
                write!(f, "{id} is exempt from {reason}: the leader runs on it, and self-update is never")
            }

            Self::NoSwarmTable => {
                write!(f, "a policy scales it for a Swarm, but its file has no [swarm] table")
            }
            Self::Unplaceable { service, reason } => {
                write!(f, "a task of service {service} is unplaceable: {reason}")
            }
            Self::MayLandOnParked { service, key, active } => write!(
                f,
                "service {service} could land on a parked node: add the constraint node.labels.{key}=={active}"
            ),

            Self::AuditFailed(failure) => {
                write!(f, "a harmful call was dropped, which is a bug in Reeve: {failure}")
            }
        }
    }
}
