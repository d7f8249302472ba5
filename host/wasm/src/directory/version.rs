//! One attempt to load a policy from its files.

use std::sync::Arc;

use reeve_model::ids::PolicyName;
use reeve_model::input;
use reeve_model::policy::Policy;

use super::Safeguards;
use super::listing::{File, PolicyFiles};
use crate::modules::Module;
use crate::source::{Part, unreadable};
use crate::{LoadError, Sandbox};

/// What a policy's files held. They are read once, so what is hashed, compiled and kept is the same.
#[derive(Clone)]
pub struct Contents {
    pub module: Option<Arc<Module>>,
    pub sidecar: Option<Vec<u8>>,
}

/// Contents that have loaded.
pub struct Version {
    pub contents: Contents,
    pub policy: Arc<dyn Policy>,
}

impl Contents {
    /// `had_sidecar` is said of the last good version. To go on without that sidecar could make a
    /// policy act that was in shadow, or act on groups that never named it.
    pub fn read(
        sandbox: &Sandbox,
        safeguards: Safeguards,
        name: &PolicyName,
        listed: &PolicyFiles,
        had_sidecar: bool,
    ) -> Result<Self, LoadError> {
        let read = |part: Part, file: &Option<File>| -> Result<Option<Vec<u8>>, LoadError> {
            let Some(File { path, .. }) = file else { return Ok(None) };
            (safeguards.check_ownership)(path).map_err(|error| unreadable(path, &error))?;
            part.read(path).map(Some)
        };
        let contents = Self {
            module: read(Part::Module, &listed.module)?.map(|bytes| sandbox.modules.of(bytes.into())),
            sidecar: read(Part::Sidecar, &listed.sidecar)?,
        };
        if had_sidecar && !contents.has_sidecar() {
            let message = "this sidecar has gone or is empty, so the last good version stays: put it back, \
                delete all of the policy's files, or write `# defaults` into it to do without one";
            return Err(input::locate(&Part::Sidecar.file_name(name), b"", "", message).into());
        }
        Ok(contents)
    }

    /// An empty one does not count: it is what a copy leaves that has only begun, or has failed.
    pub fn has_sidecar(&self) -> bool {
        let is_blank = |bytes: &[u8]| input::decode(bytes).is_ok_and(|text| text.trim().is_empty());
        self.sidecar.as_deref().is_some_and(|bytes| !is_blank(bytes))
    }

    /// Whether loading takes no more than the cache or a built-in.
    pub fn loads_without_compiling(&self) -> bool {
        self.module.as_ref().is_none_or(|module| module.analyse_without_compiling())
    }

    pub fn load(self, sandbox: &Sandbox, name: &PolicyName) -> Result<Version, LoadError> {
        let policy = sandbox.assemble(name, self.module.as_ref(), self.sidecar.as_deref())?;
        Ok(Version { contents: self, policy })
    }
}
