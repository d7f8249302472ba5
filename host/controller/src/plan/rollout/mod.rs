//! The course of a rollout: a new revision, its health check, a halt, an undo, and its end.

mod checks;
mod completion;
mod failures;
mod gate;
mod halt;
mod revision;

pub use checks::{LONGEST_TRIAL, apply_check, fail_trial, pass_trial, undo_check};
pub use completion::{Progress, conclude};
pub use failures::{FailureKind, machine_failed};
pub use gate::{judge_canaries, restart_gates};
pub use halt::{clear_halt, earlier_group, failure, halt, hold};
pub use revision::{
    abandon_update, advance, carry_over, carry_over_machine, reconsider, roll_to, undo, undo_revision,
    undo_target, will_undo,
};
