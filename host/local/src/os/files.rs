//! Private files in a directory that other hosts change at the same time.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

/// Adds the path to an error.
pub trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> io::Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> io::Result<T> {
        self.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.as_ref().display())))
    }
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// An error for a file whose content makes no sense.
pub fn damaged(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{} is damaged: {why}", path.display()))
}

/// Makes a directory and its parents, for this user alone.
pub fn make_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Refuses a file system that several computers can mount. Each counts time from its own boot, and
/// caches names, so each would take the lease for its own.
pub fn check_not_shared(path: &Path) -> io::Result<()> {
    check_file_system(path, rustix::fs::statfs(path).map_err(io::Error::from).at(path)?.f_type as u32)
}

fn check_file_system(path: &Path, magic: u32) -> io::Result<()> {
    let Some(name) = shared_file_system(magic) else { return Ok(()) };
    Err(io::Error::other(format!(
        "{} is on {name}, where two computers could both take the lease: use a local disk, \
         and etcd or Swarm as the coordinator of several computers",
        path.display()
    )))
}

/// By the numbers of statfs(2).
fn shared_file_system(magic: u32) -> Option<&'static str> {
    Some(match magic {
        0x6969 => "NFS",
        0x517B | 0xFF53_4D42 | 0xFE53_4D42 => "SMB",
        0x00C3_6400 => "CephFS",
        0x5346_414F | 0x6B41_4653 => "AFS",
        0x0BD0_0BD0 => "Lustre",
        0x0116_1970 => "GFS2",
        0x7461_636F => "OCFS2",
        _ => return None,
    })
}

/// Opens a file for appending, and makes it for this user alone if it is missing.
pub fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path).at(path)
}

/// Makes a file that must not exist yet, for this user alone.
pub fn write_new(path: &Path, content: &[u8]) -> io::Result<File> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).at(path)?;
    file.write_all(content).at(path)?;
    Ok(file)
}

pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if_present(fs::read(path).at(path))
}

pub fn remove(path: &Path) -> io::Result<()> {
    if_present(fs::remove_file(path).at(path)).map(drop)
}

/// Removes a directory, also while others add to it or remove it too.
pub fn remove_dir(path: &Path) -> io::Result<()> {
    loop {
        match if_present(fs::remove_dir_all(path).at(path)) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            other => return other.map(drop),
        }
    }
}

/// Renames, and says whether `from` was there. Of all who try this on one name, one succeeds.
pub fn rename(from: &Path, to: &Path) -> io::Result<bool> {
    Ok(if_present(fs::rename(from, to).at(to))?.is_some())
}

/// Moves a finished directory into place, or discards it and returns false if another is there.
pub fn publish_dir(draft: &Path, path: &Path) -> io::Result<bool> {
    let Err(error) = fs::rename(draft, path).at(path) else { return Ok(true) };
    remove_dir(draft)?;
    match error.kind() {
        ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => Ok(false),
        _ => Err(error),
    }
}

/// The names in a directory. One that is missing has none.
pub fn names_in(dir: &Path) -> io::Result<Vec<String>> {
    let entries = if_present(fs::read_dir(dir).at(dir))?.into_iter().flatten();
    entries.map(|entry| Ok(entry.at(dir)?.file_name().to_string_lossy().into_owned())).collect()
}

/// Whether a file or link was last written longer ago than `age`.
pub fn is_older(path: &Path, age: Duration) -> bool {
    let written = path.symlink_metadata().and_then(|metadata| metadata.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// Makes the names in a directory survive a loss of power.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir).and_then(|handle| handle.sync_all()).at(dir)
}

/// Does file work where it delays no task. It runs to its end even if the future is dropped.
pub async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_directory_on_nfs_is_refused_and_a_local_one_is_not() {
        let error = check_file_system(Path::new("/state"), rustix::fs::NFS_SUPER_MAGIC as u32).unwrap_err();
        assert!(error.to_string().starts_with("/state is on NFS"), "{error}");
        check_not_shared(Path::new("/proc")).unwrap();
    }
}
