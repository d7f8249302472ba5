//! The traits through which the controller reaches the world. Adapters implement them, and the
//! simulation fakes them. Policies have their own port, [`crate::policy::PolicySource`].

pub mod backend;
pub mod coordinator;
pub mod local;
pub mod runtime;
pub mod swarm;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::policy::PolicySource;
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
    pub policies: Arc<dyn PolicySource>,
    pub prober: Arc<dyn local::Prober>,
    pub effects: Arc<dyn local::Effects>,
    pub secrets: Arc<dyn local::Secrets>,
    pub signals: Arc<dyn local::Signals>,
    pub journal: Arc<dyn local::Journal>,
}
