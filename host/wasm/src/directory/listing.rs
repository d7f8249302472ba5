//! What the policy directory holds, as far as can be told without reading a file.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reeve_model::ids::PolicyName;

use crate::source::Part;

/// How the names of hidden files, editors' locks and unfinished downloads start. Most other
/// leftovers are told by their extension.
const LEFTOVER_STARTS: [char; 3] = ['.', '#', '~'];

/// The files of one policy. Two are equal unless something has changed.
#[derive(Clone, Default, PartialEq)]
pub struct Listed {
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

impl Listed {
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

/// A listing that cannot be completed is an error, so that no file seems to have been deleted.
pub fn list(folder: &Path) -> io::Result<BTreeMap<PolicyName, Listed>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let mut listing = BTreeMap::<_, Listed>::new();
    for path in paths {
        let Some((name, part)) = Part::of(&path) else { continue };
        if name.as_str().starts_with(LEFTOVER_STARTS) {
            continue;
        }
        let stamp = fs::metadata(&path).ok().map(|it| Stamp {
            identity: identity(&it),
            size: it.len(),
            changed: (it.ctime(), it.ctime_nsec()),
        });
        let listed = listing.entry(name).or_default();
        let slot = if part == Part::Module { &mut listed.module } else { &mut listed.sidecar };
        *slot = Some(File { path, stamp });
    }
    Ok(listing)
}
