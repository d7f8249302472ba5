//! Noticing that the lease has changed hands.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Parts;
use crate::os::files::unblock;
use crate::os::{self};

/// How often to look for what renames nothing: a lease that runs out, or a holder that dies.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// How often to look when inotify cannot be had.
const BLIND_INTERVAL: Duration = Duration::from_millis(40);

/// Ticks once at first, since the lease may have changed before the first look, and then on each change.
pub fn watch(parts: Arc<Parts>) -> BoxStream<'static, ()> {
    let ticks = stream::unfold((parts, None, None), |(parts, mut renames, seen)| async move {
        loop {
            // Watching starts before looking, so that no rename falls between the two.
            renames = renames.or_else(|| Renames::new().ok());
            let watching = renames.as_ref().filter(|it| it.watch(&parts.leases.token_dir).is_ok());
            let reader = parts.clone();
            if let Ok(leader) = unblock(move || reader.leases.leader()).await
                && seen.as_ref() != Some(&leader)
            {
                return Some(((), (parts, renames, Some(leader))));
            }
            match watching {
                Some(renames) => drop(tokio::time::timeout(LOOK_INTERVAL, renames.next()).await),
                None => tokio::time::sleep(BLIND_INTERVAL).await,
            }
        }
    });
    ticks.boxed()
}

struct Renames(AsyncFd<OwnedFd>);

impl Renames {
    fn new() -> io::Result<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        os::readable(queue).map(Self)
    }

    /// Repeating this costs little, and picks up a directory that has been made anew.
    fn watch(&self, dir: &Path) -> io::Result<i32> {
        Ok(inotify::add_watch(&self.0, dir, WatchFlags::MOVED_TO)?)
    }

    async fn next(&self) -> io::Result<usize> {
        let mut events = [0; 4096];
        self.0.async_io(Interest::READABLE, |queue| Ok(rustix::io::read(queue, &mut events[..])?)).await
    }
}
