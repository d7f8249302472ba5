//! One attempt to load a policy from its files.

use std::sync::Arc;

use reeve_model::ids::PolicyName;
use reeve_model::policy::Policy;

use super::listing::{File, Listed};
use crate::modules::Module;
use crate::source::Part;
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
    pub fn read(sandbox: &Sandbox, listed: &Listed) -> Result<Self, LoadError> {
        let read =
            |part: Part, file: &Option<File>| file.as_ref().map(|file| part.read(&file.path)).transpose();
        Ok(Self {
            module: read(Part::Module, &listed.module)?.map(|bytes| sandbox.modules.of(bytes.into())),
            sidecar: read(Part::Sidecar, &listed.sidecar)?,
        })
    }

    /// Whether loading takes no more than the cache or a built-in.
    pub fn is_quick(&self) -> bool {
        self.module.as_ref().is_none_or(|module| module.examine_if_quick())
    }

    pub fn load(self, sandbox: &Sandbox, name: &PolicyName) -> Result<Version, LoadError> {
        let policy = sandbox.assemble(name, self.module.as_ref(), self.sidecar.as_deref())?;
        Ok(Version { contents: self, policy })
    }
}
