//! The way out: a retired machine leaves its Swarm, is terminated, has its node removed, and is
//! forgotten. The guard decides each of those steps.

mod collect;
mod records;

pub use collect::{collect, destroy};
pub use records::{forget, give_up_on, release, retire};
