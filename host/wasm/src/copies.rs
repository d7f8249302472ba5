//! A host's copies of the cluster's policies: `DIGEST.wasm` for each module, and a list of the policies.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use reeve_model::ids::{ClusterName, Digest, PolicyName};
use reeve_model::policy::{Policy, PolicyCopies, StoredPolicies};

use crate::Sandbox;
use crate::files::ModuleFolder;

const LIST: &str = "policies.json";

pub struct CopyFolder {
    sandbox: Sandbox,
    folder: PathBuf,
}

impl CopyFolder {
    /// Hosts of one cluster may share the folder.
    pub fn new(sandbox: Sandbox, state_dir: &Path, cluster: &ClusterName) -> Self {
        Self { sandbox, folder: state_dir.join("copies").join(cluster.as_str()) }
    }
}

impl PolicyCopies for CopyFolder {
    fn module(&self, digest: &Digest) -> Option<Vec<u8>> {
        ModuleFolder(&self.folder).get(digest)
    }

    fn keep(&self, module: &[u8]) -> Result<(), String> {
        let kept = ModuleFolder(&self.folder).put(&Digest::of(module), module);
        kept.map_err(|error| format!("cannot keep the module in {}: {error}", self.folder.display()))
    }

    fn load(
        &self,
        name: &PolicyName,
        module: Option<&[u8]>,
        sidecar: Option<&str>,
    ) -> Result<Arc<dyn Policy>, String> {
        let module = module.map(|bytes| self.sandbox.modules.of(bytes.to_vec().into()));
        self.sandbox
            .assemble(name, module.as_ref(), sidecar.map(str::as_bytes))
            .map_err(|error| error.to_string())
    }

    fn remember(&self, policies: &StoredPolicies) {
        let list = serde_json::json!(policies).to_string();
        if let Err(error) = crate::files::replace(&self.folder, LIST, &[list.as_bytes()]) {
            tracing::warn!("cannot write to {}: {error}", self.folder.display());
        }
        ModuleFolder(&self.folder)
            .prune(&policies.values().filter_map(|it| it.version.module.clone()).collect());
    }

    fn recall(&self) -> StoredPolicies {
        let list = std::fs::read(self.folder.join(LIST)).unwrap_or_default();
        serde_json::from_slice(&list).unwrap_or_default()
    }
}
