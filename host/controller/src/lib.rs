//! The controller: leadership, planning, the guard and execution. It reaches the world only
//! through the model's ports, time and tasks included, so the simulation runs this very code.
//!
//! ```text
//! host        answers the API, on any host
//! leadership  campaigns, renews the lease, hands over
//! term        all that a leader does for the whole cluster, until its lease ends
//! actor       one task for each group: observe, plan, commit, execute
//! plan        one pass, as a pure function; it asks the policies, then the guard
//! guard       the rules that no policy can get past
//! state       what is known of a group;  store: how that is kept
//! ```

mod actor;
mod events;
mod guard;
mod host;
mod leadership;
mod locations;
mod plan;
mod state;
mod store;
mod tasks;
mod term;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use guard::Rule;
pub use host::Controller;
use reeve_model::Table;
use reeve_model::ids::{ClusterName, PolicyName};
use reeve_model::ports::coordinator::HostRecord;

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: ClusterName,
    /// The controller fills in `policies`, `node`, `locations` and `problem`.
    pub host: HostRecord,
    pub lease_ttl: Duration,
    /// The value of `{{reeve.exe}}`.
    pub exe: String,
    /// The base directory of each group that this host is the first to lead. It must be UTF-8.
    pub working_dir: PathBuf,
    /// Written into a group's `[policies.NAME]` tables when it is applied, where it has no value.
    pub default_settings: BTreeMap<PolicyName, Table>,
    /// How often the Swarm is read while a group autoscales on it. It sends no task events.
    pub swarm_poll: Duration,
    /// Switches one rule of the guard off, to show that the simulation notices. The binary has no
    /// way to set it.
    pub without: Option<Rule>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cluster: "default".into(),
            host: HostRecord::default(),
            lease_ttl: Duration::from_secs(5),
            exe: String::new(),
            working_dir: "/".into(),
            default_settings: BTreeMap::new(),
            swarm_poll: Duration::from_millis(250),
            without: None,
        }
    }
}
