//! All that a leader knows of one group: what is stored, and what it has observed for itself.
//!
//! The stored records have private fields, and change only by their named transitions. During a
//! pass, every change goes through the [`Editor`]. The transitions that can do harm take a [`Permit`].

/// Lets other modules read private fields.
macro_rules! getters {
    (copy { $($copied:ident: $copy:ty,)* } borrow { $($borrowed:ident: $borrow:ty,)* }) => {
        $(pub fn $copied(&self) -> $copy { self.$copied })*
        $(pub fn $borrowed(&self) -> &$borrow { &self.$borrowed })*
    };
}

mod chain;
mod counts;
mod disruption;
mod editor;
mod group;
mod health;
mod launches;
mod lifecycle;
mod locations;
mod machine;
mod machines;
mod memory;
mod node;
mod observed;
mod outbox;
mod permit;
mod record;
mod retry;
mod rollout;
mod serving;
mod status_pages;
mod swarm;
mod sweep;
mod vacancy;

pub use chain::*;
pub use counts::*;
pub use disruption::*;
pub use editor::*;
pub use group::*;
pub use health::*;
pub use launches::*;
pub use lifecycle::*;
pub use locations::*;
pub use machine::*;
pub use machines::*;
pub use memory::*;
pub use node::*;
pub use observed::*;
pub use permit::*;
pub use record::*;
pub use retry::*;
pub use serving::*;
pub use status_pages::*;
pub use swarm::*;
pub use sweep::*;
pub use vacancy::*;
