//! Taking in what has been learned since the last pass, and judging each machine by it.

mod clock;
mod container_check;
mod health;
mod images;
mod listing;
mod location;
mod notices;
mod observations;
mod results;
mod unrecorded;

pub use health::{judge_health, note_quiet, retire_lost};
pub use location::{follow_nodes, relocate, wrong_location};
pub use notices::follow_notices;
pub use observations::take_in;
pub use results::take_instance;
