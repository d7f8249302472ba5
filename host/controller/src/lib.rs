//! The controller: leadership, planning, the guard and execution. It reaches the world only
//! through the model's ports, time and tasks included, so the simulation runs this very code.
//!
//! Each module uses only those below it:
//!
//! ```text
//! controller  answers the API, on any host
//! leader      wins the lease, and runs one task for each group: observe, plan, commit, execute
//! copying     fetches the cluster's policies from other hosts
//! host        what one host knows of itself
//! store       how the records are kept
//! plan        one pass over one group; it asks the policies, then the guard
//! guard       the rules that nothing can get past
//! state       what is known of a group
//! ```

mod authority;
#[cfg(bypass_guard)]
#[path = "../tests/architecture/bypass.rs"]
mod bypass;
mod controller;
mod copying;
mod events;
mod guard;
mod host;
mod leader;
mod locations;
mod plan;
mod policies;
mod secrets;
mod settings;
mod state;
mod store;
mod tasks;

pub use controller::Controller;
pub use guard::Rule;
pub use settings::Settings;
