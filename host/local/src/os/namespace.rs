//! Learning whether processes run in a pid namespace that this one cannot see into.
//!
//! Each such process holds a lock on one byte of a shared file, at its namespace's number. The lock
//! belongs to the open file, so it passes to children, and ends with the last process that has it.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{io, mem};

use super::files::{self, At, if_present};

const OWN_NAMESPACE: &str = "/proc/self/ns/pid";

/// An empty file that marks this namespace as occupied for as long as it is open anywhere.
pub fn occupy(path: &Path) -> io::Result<File> {
    files::append_to(path)?;
    let file = File::open(path).at(path)?;
    lock(&file, libc::F_OFD_SETLK, libc::F_RDLCK, own()?, 1).at(path)?;
    Ok(file)
}

pub fn is_another_occupied(path: &Path) -> io::Result<bool> {
    let Some(file) = if_present(File::open(path).at(path))? else { return Ok(false) };
    let own = own()?;
    let is_held = |start, length| {
        lock(&file, libc::F_OFD_GETLK, libc::F_WRLCK, start, length)
            .at(path)
            .map(|kind| kind != libc::F_UNLCK)
    };
    // A length of 0 means all that follows.
    Ok(is_held(0, own)? || is_held(own + 1, 0)?)
}

fn own() -> io::Result<libc::off_t> {
    fs::metadata(OWN_NAMESPACE).at(OWN_NAMESPACE)?.ino().try_into().map_err(io::Error::other)
}

/// Gives the kind of lock that the kernel answers with.
#[allow(unsafe_code)]
fn lock(file: &File, command: i32, kind: i32, start: libc::off_t, length: libc::off_t) -> io::Result<i32> {
    // SAFETY: `flock` is all integers, so zeroes are valid, and both commands take a pointer to one.
    let (result, lock) = unsafe {
        let mut lock: libc::flock = mem::zeroed();
        (lock.l_type, lock.l_start, lock.l_len) = (kind as libc::c_short, start, length);
        (libc::fcntl(file.as_raw_fd(), command, &raw mut lock), lock)
    };
    if result == 0 { Ok(lock.l_type.into()) } else { Err(io::Error::last_os_error()) }
}
