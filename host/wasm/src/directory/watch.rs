//! Notices changes to the policy directory sooner than the next rescan would.

use std::path::Path;
use std::sync::mpsc::Sender;

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};

use super::Wake;
use super::listing::identity;

#[derive(Default)]
pub struct Watch {
    /// The folder that had the directory's name when it was last looked at.
    folder: Option<(u64, u64)>,
    watcher: Option<RecommendedWatcher>,
}

impl Watch {
    /// Watches the folder that is at `path` now, if it is another than before.
    pub fn follow(&mut self, path: &Path, wake: &Sender<Wake>) {
        let folder = path.metadata().ok().map(|metadata| identity(&metadata));
        if folder == self.folder {
            return;
        }
        self.folder = folder;
        self.watcher = folder.and_then(|_| {
            let warn =
                |error: &_| tracing::warn!("{} is only rescanned, not watched: {error}", path.display());
            start(path, wake.clone()).inspect_err(warn).ok()
        });
    }
}

fn start(path: &Path, wake: Sender<Wake>) -> notify::Result<RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        // Listing the directory is an access, and must not cause the next listing.
        if !event.is_ok_and(|event| event.kind.is_access()) {
            let _ = wake.send(Wake::Changed);
        }
    })?;
    watcher.watch(path, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}
