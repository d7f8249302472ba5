//! What a pass has to say in the group's status. Each note is a value, and its text is only its `Display`.

mod collect;
mod hold;
mod wait;
mod warning;

pub use collect::*;
pub use hold::*;
pub use wait::*;
pub use warning::*;
