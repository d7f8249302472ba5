//! Notices changes to the policy directory sooner than the next rescan would.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::Wake;
use super::listing::identity;

/// The names of the files that have been written to and not closed yet.
type OpenFiles = Arc<Mutex<BTreeSet<OsString>>>;

#[derive(Default)]
pub struct Watch {
    /// The folder that had the directory's name when it was last looked at.
    folder: Option<(u64, u64)>,
    watcher: Option<RecommendedWatcher>,
    open: OpenFiles,
}

impl Watch {
    /// Watches the folder that is at `path` now, if it is another than before.
    pub fn follow(&mut self, path: &Path, wake: &Sender<Wake>) {
        let folder = path.metadata().ok().map(|metadata| identity(&metadata));
        if folder == self.folder {
            return;
        }
        (self.folder, self.open) = (folder, OpenFiles::default());
        self.watcher = folder.and_then(|_| {
            let warn =
                |error: &_| tracing::warn!("{} is only rescanned, not watched: {error}", path.display());
            start(path, wake.clone(), self.open.clone()).inspect_err(warn).ok()
        });
    }

    pub fn is_open(&self, file: &Path) -> bool {
        file.file_name().is_some_and(|name| self.open.lock().contains(name))
    }
}

fn start(path: &Path, wake: Sender<Wake>, open: OpenFiles) -> notify::Result<RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let Event { kind, paths, .. } = event.unwrap_or_default();
        let names = paths.iter().filter_map(|path| path.file_name());
        match kind {
            EventKind::Modify(ModifyKind::Data(_)) => open.lock().extend(names.map(Into::into)),
            EventKind::Access(AccessKind::Close(AccessMode::Write))
            | EventKind::Modify(ModifyKind::Name(_))
            | EventKind::Remove(_) => {
                for name in names {
                    open.lock().remove(name);
                }
            }
            // Listing the directory is an access, and must not cause the next listing.
            EventKind::Access(_) => return,
            _ => {}
        }
        let _ = wake.send(Wake::Changed);
    })?;
    watcher.watch(path, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}
