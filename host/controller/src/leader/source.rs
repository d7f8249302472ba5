//! Where one group's machines come from: a backend, and for `exec` its provider.

use std::sync::Arc;

use reeve_model::ports::backend::{Backend, BackendError};
use reeve_model::spec::{BackendKind, GroupSpec};
use serde_json::json;

use crate::host::Host;
use crate::state::GroupRecord;

#[derive(Clone)]
pub struct Source {
    pub kind: BackendKind,
    /// The groups with one key share their listings.
    pub key: Arc<str>,
    pub backend: Result<Arc<dyn Backend>, BackendError>,
}

impl Source {
    /// `stored` is the group's record, if it has one.
    pub fn new(host: &Host, spec: &GroupSpec, stored: Option<&GroupRecord>) -> Self {
        let kind = spec.backend;
        if let Some(provider) = &spec.provider {
            let dir =
                stored.and_then(|record| record.base_dir().as_ref()).unwrap_or(&host.settings.working_dir);
            let key = json!([provider, dir.to_string_lossy()]).to_string().into();
            return Self { kind, key, backend: Ok(host.ports.providers.connect(provider, dir)) };
        }
        let missing = || {
            BackendError::Refused(format!(
                "this build of Reeve has no {kind} backend: use a release package, or build with `--features {kind}`"
            ))
        };
        Self {
            kind,
            key: kind.as_str().into(),
            backend: host.ports.backends.get(&kind).cloned().ok_or_else(missing),
        }
    }

    pub fn of(host: &Host, record: &GroupRecord) -> Self {
        Self::new(host, record.spec(), Some(record))
    }
}
