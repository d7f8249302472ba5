//! The URLs to which a state directory's generated token may be sent: those of its running hosts.
//!
//! Each such host lists its URLs in a file of `token-urls/`, and keeps that locked. The lock ends
//! with the process, so whatever takes the port of a dead host is not taken for it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use reeve_api::Url;
use tempfile::NamedTempFile;

const FOLDER: &str = "token-urls";
const EXTENSION: &str = "urls";

/// A running host's file. Dropping it takes the host off the list.
pub struct Listing {
    path: PathBuf,
    _lock: File,
}

impl Listing {
    pub fn create(state_dir: &Path, host: &str, urls: &[Url]) -> io::Result<Self> {
        let folder = state_dir.join(FOLDER);
        fs::create_dir_all(&folder)?;
        for (path, _) in listings(state_dir).filter(|(_, file)| !is_locked(file)) {
            // Another host that is starting may have been quicker.
            let _ = fs::remove_file(path);
        }
        // It is locked before it gets its name, so that no other host takes it for a dead one's.
        let mut staged = NamedTempFile::new_in(&folder)?;
        staged.as_file().lock()?;
        urls.iter().try_for_each(|url| writeln!(staged, "{url}"))?;
        let path = folder.join(host).with_extension(EXTENSION);
        Ok(Self { _lock: staged.persist(&path)?, path })
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn includes(state_dir: &Path, url: &Url) -> bool {
    let running = listings(state_dir).filter(|(_, file)| is_locked(file));
    running
        .flat_map(|(_, file)| io::read_to_string(file))
        .any(|urls| urls.lines().any(|it| it == url.as_str()))
}

fn listings(state_dir: &Path) -> impl Iterator<Item = (PathBuf, File)> {
    let paths =
        fs::read_dir(state_dir.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    let named = paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    named.filter_map(|path| File::open(&path).ok().map(|file| (path, file)))
}

/// Asks with a shared lock, so that those who ask do not look like a host to one another.
fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}
