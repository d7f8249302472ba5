//! What a command answers.

use reeve_model::control::ControlError;

use crate::state::Group;

pub type Reply = Result<String, ControlError>;

pub fn refused(message: impl Into<String>) -> Reply {
    Err(ControlError::Refused(message.into()))
}

/// The end of a promise that a pause or a halt puts off.
pub fn once_free(group: &Group) -> &'static str {
    match (group.record.halt(), group.record.paused()) {
        (Some(_), _) => ", once the halted rollout is retried or undone",
        (None, true) => ", once the paused group is resumed",
        (None, false) => "",
    }
}
