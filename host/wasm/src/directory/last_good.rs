//! The last good version of each policy, in the state directory.
//!
//! `NAME.json` holds a sidecar and the digest of a module, and `DIGEST.wasm` the module. A module
//! is written before what names it.
//! Hosts with the same policy directory share these files, and write the same to them.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use reeve_model::ids::{Digest, PolicyName};
use reeve_model::policy::PolicyVersion;

use super::version::Contents;
use crate::files::{self, ModuleFolder};
use crate::modules::Modules;

const RECORD: &str = ".json";
/// Characters of the digest of a policy directory's path that name its folder.
const FOLDER_NAME_LENGTH: usize = 16;

#[derive(Clone)]
pub struct LastGood {
    folder: PathBuf,
}

impl LastGood {
    /// Links in `policy_dir` are not resolved: one that is pointed at a new release is still the
    /// same directory.
    pub fn new(state_dir: &Path, policy_dir: &Path) -> Self {
        let path: PathBuf = policy_dir.components().collect();
        let key = Digest::of(path.as_os_str().as_bytes());
        Self { folder: state_dir.join("policies").join(&key.as_str()[..FOLDER_NAME_LENGTH]) }
    }

    pub fn names(&self) -> Vec<PolicyName> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(RECORD)?.into())).collect()
    }

    pub fn get(&self, name: &PolicyName, modules: &Arc<Modules>) -> Option<Contents> {
        let record = self.record(name)?;
        let module = match record.module {
            Some(digest) => Some(modules.of(self.module(&digest)?.into())),
            None => None,
        };
        Some(Contents { module, sidecar: record.sidecar.map(String::into_bytes) })
    }

    /// Whether the last good version has a sidecar with anything in it, if there is such a version.
    pub fn has_sidecar(&self, name: &PolicyName) -> Option<bool> {
        Some(self.record(name)?.has_sidecar())
    }

    pub fn module(&self, digest: &Digest) -> Option<Vec<u8>> {
        ModuleFolder(&self.folder).get(digest)
    }

    pub fn put(&self, name: &PolicyName, contents: &Contents) -> io::Result<()> {
        if let Some(module) = &contents.module {
            ModuleFolder(&self.folder).put(&module.digest, &module.bytes)?;
        }
        let record = contents.version();
        if self.record(name).as_ref() == Some(&record) {
            return Ok(());
        }
        let text = serde_json::to_vec(&record)?;
        self.change_and_prune(name, || files::replace(&self.folder, &format!("{name}{RECORD}"), &[&text]))
    }

    pub fn remove(&self, name: &PolicyName) -> io::Result<()> {
        self.change_and_prune(name, || match fs::remove_file(self.folder.join(format!("{name}{RECORD}"))) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        })
    }

    /// Makes a change to a record, after which its module counts as the latest to have been used.
    fn change_and_prune(&self, name: &PolicyName, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if let Some(digest) = self.record(name).and_then(|record| record.module) {
            ModuleFolder(&self.folder).touch(&digest);
        }
        change()?;
        ModuleFolder(&self.folder)
            .prune(&self.names().iter().filter_map(|name| self.record(name)?.module).collect());
        Ok(())
    }

    fn record(&self, name: &PolicyName) -> Option<PolicyVersion> {
        serde_json::from_slice(&fs::read(self.folder.join(format!("{name}{RECORD}"))).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sandbox;

    #[test]
    fn a_thousand_versions_take_no_more_room_than_a_few() {
        let (state, modules) = (tempfile::tempdir().unwrap(), Sandbox::new(None).unwrap().modules);
        let last_good = LastGood::new(state.path(), Path::new("/policies"));
        let version = |number: u32| Contents {
            module: Some(modules.of(number.to_string().into_bytes().into())),
            sidecar: None,
        };
        last_good.put(&"steady".into(), &version(0)).unwrap();
        (1..=1000).for_each(|number| last_good.put(&"busy".into(), &version(number)).unwrap());

        assert_eq!(fs::read_dir(&last_good.folder).unwrap().count(), 2 * 2 + ModuleFolder::RETENTION.files);
        let has = |text: &str| last_good.module(&Digest::of(text.as_bytes())).is_some();
        assert_eq!(["0", "1", "999", "1000"].map(has), [true, false, true, true]);
    }
}
