//! The backends that this build has.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use reeve_docker::{DockerBackend, Engine};
use reeve_local::ProcessBackend;
use reeve_model::ports::backend::Backend;
use reeve_model::spec::BackendKind;

/// All but `exec`. None is contacted until something is asked of it.
pub fn built_in(state_dir: &Path, engine: &Engine) -> BTreeMap<BackendKind, Arc<dyn Backend>> {
    let backends: [(_, Arc<dyn Backend>); _] = [
        (BackendKind::Process, Arc::new(ProcessBackend::new(state_dir))),
        (BackendKind::Docker, Arc::new(DockerBackend::new(engine.clone()))),
        #[cfg(feature = "ec2")]
        (BackendKind::Ec2, Arc::new(reeve_ec2::Ec2Backend::new())),
    ];
    backends.into()
}
