//! Policies as the host sees them: what they declare, what they are asked and what they answer.
//!
//! These types mirror the WIT, with names in place of its shared tables. They are what decisions
//! are recorded as, and what `reeve policy test` cases are written in.

mod call;
mod proposal;
mod set;
mod snapshot;
mod stored;

pub use call::*;
pub use proposal::*;
pub use set::*;
pub use snapshot::*;
pub use stored::*;
