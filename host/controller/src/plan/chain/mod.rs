//! A machine's chain of handlers, and their effects. What the chain is for is its [`Owner`]'s concern.

mod effects;
mod owner;
mod round;

pub use effects::take_effect_result;
pub use owner::Owner;
pub use round::{reconfigure, run, settle};
