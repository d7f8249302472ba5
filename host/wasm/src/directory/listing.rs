//! What the policy directory holds, as far as can be told without reading a file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use reeve_model::ids::PolicyName;

use crate::source::Part;

/// How the names of hidden files, editors' locks and unfinished downloads start. Most other
/// leftovers are told by their extension.
const LEFTOVER_STARTS: [char; 3] = ['.', '#', '~'];

/// What browsers, copying programs and installers add to the name of a file that is not whole yet.
const PARTIAL_ENDINGS: [&str; 7] =
    ["part", "partial", "filepart", "crdownload", "download", "tmp", "dpkg-new"];
/// rsync writes `.FILE.XXXXXX`, with this many random characters.
const RSYNC_ENDING_LENGTH: usize = 6;
/// An unfinished file that has not changed for this long is no longer waited for.
const STALLED_AFTER: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Listing {
    pub policies: BTreeMap<PolicyName, PolicyFiles>,
    /// The policies whose sidecars are being written under a temporary name.
    pub partial: BTreeSet<PolicyName>,
    /// Those whose sidecars are being written in place.
    pub open: BTreeSet<PolicyName>,
}

/// The files of one policy. Two are equal unless something has changed.
#[derive(Clone, Default, PartialEq)]
pub struct PolicyFiles {
    pub module: Option<File>,
    pub sidecar: Option<File>,
}

#[derive(Clone, PartialEq)]
pub struct File {
    pub path: PathBuf,
    /// `None` for a link to nothing.
    stamp: Option<Stamp>,
}

#[derive(Clone, PartialEq)]
struct Stamp {
    identity: (u64, u64),
    size: u64,
    /// Unlike the time of modification, no tool can set this one back.
    changed: (i64, i64),
}

/// Tells a file or folder from another that took its name.
pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl PolicyFiles {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a file of `earlier` has gone or been emptied, as it has halfway through a save.
    pub fn lacks_part_of(&self, earlier: &Self) -> bool {
        let has_content = |file: &Option<File>| {
            file.as_ref().and_then(|it| it.stamp.as_ref()).is_some_and(|it| it.size > 0)
        };
        [(&earlier.module, &self.module), (&earlier.sidecar, &self.sidecar)]
            .into_iter()
            .any(|(before, now)| before.is_some() && before != now && !has_content(now))
    }
}

/// The time since a file, or the link to it, last changed or was put there.
pub fn age(path: &Path) -> Duration {
    let both = [path.symlink_metadata(), path.metadata()];
    let changed = both.into_iter().flatten().map(|it| it.ctime().unsigned_abs()).max().unwrap_or_default();
    // The fraction of its second is not counted, so that it never seems older than it is.
    UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(Duration::from_secs(changed + 1))
}

/// The policy whose sidecar this file will become, by its name.
fn partial_sidecar_of(path: &Path) -> Option<PolicyName> {
    let (stem, ending) = path.file_name()?.to_str()?.rsplit_once('.')?;
    let from_rsync = stem.starts_with('.') && ending.len() == RSYNC_ENDING_LENGTH;
    let (name, part) = Part::of(Path::new(stem.trim_start_matches('.')))?;
    (part == Part::Sidecar && (from_rsync || PARTIAL_ENDINGS.contains(&ending))).then_some(name)
}

/// A listing that cannot be completed is an error, so that no file seems to have been deleted.
/// `is_open` tells whether a program has written to a file and not closed it yet.
pub fn list(folder: &Path, is_open: impl Fn(&Path) -> bool) -> io::Result<Listing> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let mut listing = Listing::default();
    for path in paths {
        listing.partial.extend(partial_sidecar_of(&path).filter(|_| age(&path) < STALLED_AFTER));
        let Some((name, part)) = Part::of(&path) else { continue };
        if name.as_str().starts_with(LEFTOVER_STARTS) {
            continue;
        }
        let stamp = fs::metadata(&path).ok().map(|it| Stamp {
            identity: identity(&it),
            size: it.len(),
            changed: (it.ctime(), it.ctime_nsec()),
        });
        if part == Part::Sidecar && is_open(&path) && age(&path) < STALLED_AFTER {
            listing.open.insert(name.clone());
        }
        let listed = listing.policies.entry(name).or_default();
        let slot = if part == Part::Module { &mut listed.module } else { &mut listed.sidecar };
        *slot = Some(File { path, stamp });
    }
    Ok(listing)
}
