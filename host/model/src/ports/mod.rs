//! The traits through which the controller reaches the world. Adapters implement them, and the
//! simulation fakes them. The ports for policies are in [`crate::policy`].

pub mod backend;
pub mod coordinator;
pub mod local;
pub mod runtime;
pub mod swarm;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::policy::{Peers, PolicyCopies, PolicySource};
use crate::spec::BackendKind;

/// All that a controller needs from outside.
#[derive(Clone)]
pub struct Ports {
    pub runtime: Arc<dyn runtime::Runtime>,
    pub coordinator: Arc<dyn coordinator::Coordinator>,
    /// All but `exec`. A backend that this build lacks is left out.
    pub backends: BTreeMap<BackendKind, Arc<dyn backend::Backend>>,
    pub providers: Arc<dyn backend::Providers>,
    pub swarm: Arc<dyn swarm::Swarm>,
    /// The built-in policies, and those of this host's directory.
    pub policies: Arc<dyn PolicySource>,
    pub copies: Arc<dyn PolicyCopies>,
    pub peers: Arc<dyn Peers>,
    pub prober: Arc<dyn local::Prober>,
    pub effects: Arc<dyn local::Effects>,
    pub secrets: Arc<dyn local::Secrets>,
    pub signals: Arc<dyn local::Signals>,
    pub journal: Arc<dyn local::Journal>,
}
