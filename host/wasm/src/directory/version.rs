//! One attempt to load a policy from its files.

use std::sync::Arc;

use reeve_model::ids::PolicyName;
use reeve_model::input;
use reeve_model::policy::{Policy, PolicyMode, PolicyVersion};
use serde::Deserialize;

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

/// Whether the sidecar puts its policy in shadow, whatever else is wrong with the files.
pub fn says_shadow(safeguards: Safeguards, listed: &PolicyFiles) -> bool {
    #[derive(Deserialize)]
    struct Mode {
        mode: PolicyMode,
    }
    let trusted = listed.sidecar.as_ref().filter(|file| (safeguards.check_ownership)(&file.path).is_ok());
    let bytes = trusted.and_then(|file| Part::Sidecar.read(&file.path).ok()).unwrap_or_default();
    input::parse("", &bytes).is_ok_and(|Mode { mode }| mode == PolicyMode::Shadow)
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

    pub fn version(&self) -> PolicyVersion {
        // A sidecar that is no text does not load, so it is never stored.
        let text =
            |bytes| input::decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes)).into_owned();
        PolicyVersion {
            module: self.module.as_ref().map(|it| it.digest.clone()),
            sidecar: self.sidecar.as_deref().map(text),
        }
    }

    pub fn has_sidecar(&self) -> bool {
        self.version().has_sidecar()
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
