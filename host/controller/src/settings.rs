//! How a controller is set up.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::Table;
use reeve_model::ids::{ClusterName, PolicyName};
use reeve_model::ports::coordinator::HostRecord;

use crate::guard::{Guard, Rule};

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: ClusterName,
    /// The controller fills in `policies`, `node`, `locations` and `problem`.
    pub host: HostRecord,
    pub lease_ttl: Duration,
    /// The value of `{{reeve.exe}}`.
    pub exe: String,
    /// The base directory of each group that this host is the first to lead. It must be UTF-8.
    pub working_dir: Arc<Path>,
    /// Written into a group's `[policies.NAME]` tables when it is applied, where it has no value.
    pub default_settings: BTreeMap<PolicyName, Table>,
    /// How often the Swarm is read while a group autoscales on it. It sends no task events.
    pub swarm_poll: Duration,
    /// How often the leader reads the list of hosts.
    pub hosts_poll: Duration,
    /// Switches one rule of the guard off, to show that the simulation notices. The binary has no
    /// way to set it.
    pub without: Option<Rule>,
    /// A plan that fails its audit stops the simulation. A live host only drops the harmful calls.
    pub panics_on_failed_audit: bool,
}

impl Settings {
    pub(crate) fn guard(&self) -> Guard {
        Guard::new(self.without)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cluster: "default".into(),
            host: HostRecord::default(),
            lease_ttl: Duration::from_secs(5),
            exe: String::new(),
            working_dir: Path::new("/").into(),
            default_settings: BTreeMap::new(),
            swarm_poll: Duration::from_millis(250),
            hosts_poll: Duration::from_secs(1),
            without: None,
            panics_on_failed_audit: false,
        }
    }
}
