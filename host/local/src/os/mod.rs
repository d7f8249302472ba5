//! The operating system, as the rest of this crate uses it. All unsafe code is in here.

pub mod child;
pub mod clock;
pub mod files;
pub mod heap;
pub mod identity;
pub mod init;
pub mod namespace;

use std::io;
use std::os::fd::OwnedFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Lets tasks wait until a descriptor can be read.
#[allow(unsafe_code)]
pub fn readable(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` owns it.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// A number that no other host will draw.
pub fn random() -> u64 {
    getrandom::u64().expect("Linux always has random numbers")
}
