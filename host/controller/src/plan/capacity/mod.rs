//! Keeping the group at its size: launching, placement, backing off, and autoscaling.

mod autoscale;
mod backoff;
mod crash_loop;
mod launch;
mod offer;
mod placement;
mod services;
mod spot;

pub use autoscale::{autoscale, is_autoscaled, propose_scaling};
pub use backoff::wait_for_backoff;
pub use crash_loop::{count_crash, follow_crash_loops};
pub use launch::{fill_vacancies, has_launch_room, prepare_successor, vacancies, want_type_of};
pub use placement::avoid_placement;
pub use spot::due_for_market;
