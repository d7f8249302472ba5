//! Naming a state directory and its computer.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};

use crate::os::files::{self, At, if_present};

const MACHINE_ID: &str = "/etc/machine-id";

/// Writes nothing, since hosts that have no `process` group are asked too.
pub fn describe(state_dir: &Path) -> io::Result<String> {
    Ok(format!("the directory {} on the computer {}", canonical(state_dir)?.display(), computer()?))
}

/// A digest of the machine id, which is not for showing. Containers often have only a host name.
fn computer() -> io::Result<String> {
    let id = files::read(Path::new(MACHINE_ID))?.unwrap_or_default();
    Ok(match id.trim_ascii() {
        [] => rustix::system::uname().nodename().to_string_lossy().into_owned(),
        id => hex::encode(&Sha256::digest(id)[..6]),
    })
}

/// Also of a directory that is yet to be made.
fn canonical(path: &Path) -> io::Result<PathBuf> {
    match (if_present(path.symlink_metadata().at(path))?, path.parent().zip(path.file_name())) {
        (None, Some((parent, name))) => Ok(canonical(parent)?.join(name)),
        _ => fs::canonicalize(path).at(path),
    }
}
