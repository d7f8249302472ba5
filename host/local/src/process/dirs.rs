//! Where a machine runs: `work/ID/`, unless its table names a directory.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reeve_model::ids::MachineId;

/// The directories that one launch depends on.
pub struct Dirs<'a> {
    /// It holds the token, so no machine is pointed at it.
    pub state: &'a Path,
    /// Relative paths start from it.
    pub base: &'a Path,
}

impl Dirs<'_> {
    /// By whatever path it is reached.
    pub fn is_state(&self, dir: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        identity(dir).is_some_and(|it| Some(it) == identity(self.state))
    }
}

pub fn own(state_dir: &Path, id: &MachineId) -> PathBuf {
    state_dir.join("work").join(id.as_str())
}

/// This fails, as it should, if the machine has left anything there.
pub fn remove_if_empty(state_dir: &Path, id: &MachineId) {
    let _ = fs::remove_dir(own(state_dir, id));
}
