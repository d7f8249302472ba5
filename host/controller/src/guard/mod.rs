//! The guard: the rules that hold whatever the policies propose, and whatever the planner asks.
//!
//! Only this module can make a [`Permit`](crate::state::Permit), without which no record can be retired,
//! drained, parked or disrupted, and no target changed. Only it can make an [`Approved`] call, without
//! which no machine is terminated and no node written. Each function that does one of those checks
//! and acts in one call, so that no permission can go stale. The `check_` functions only ask.

mod answers;
mod approved;
mod audit;
mod bounds;
mod budget;
mod consent;
mod disruption;
mod health;
mod location;
mod node;
mod own_machine;
mod ownership;
mod permit;
mod protection;
mod reads;
mod refusal;
mod repair;
mod replicas;
mod retire;
mod rules;
mod serving;

pub use answers::*;
pub use approved::*;
pub use audit::*;
pub use bounds::*;
pub use budget::*;
pub use consent::*;
pub use disruption::*;
pub use health::*;
pub use location::*;
pub use node::*;
pub use own_machine::*;
pub use ownership::*;
pub use protection::*;
pub use reads::*;
pub use refusal::*;
pub use repair::*;
pub use retire::*;
pub use rules::*;
pub use serving::*;
