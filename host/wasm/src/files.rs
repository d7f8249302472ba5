//! Reading files that may be anything, and keeping files that must be whole.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use reeve_model::ids::Digest;

use crate::limits::{MAX_MODULE_SIZE, MEBIBYTE};

/// A temporary file this old was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A folder with a file `DIGEST.wasm` for each module. One that is no longer in use stays for a
/// while, so that its decisions can be replayed.
pub struct ModuleFolder<'a>(pub &'a Path);

impl ModuleFolder<'_> {
    const EXTENSION: &'static str = ".wasm";
    pub const RETENTION: Retention = Retention { files: 16, bytes: 256 * MEBIBYTE as u64 };

    /// `None` if the file is missing or damaged.
    pub fn get(&self, digest: &Digest) -> Option<Vec<u8>> {
        // The digest may come from a request, and becomes part of a path.
        hex::decode(digest.as_str()).ok()?;
        let bytes = read_bounded(&self.0.join(Self::name(digest)), MAX_MODULE_SIZE).ok()?;
        (Digest::of(&bytes) == *digest).then_some(bytes)
    }

    pub fn put(&self, digest: &Digest, bytes: &[u8]) -> io::Result<()> {
        match self.get(digest) {
            Some(_) => self.touch(digest),
            None => replace(self.0, &Self::name(digest), &[bytes])?,
        }
        Ok(())
    }

    pub fn touch(&self, digest: &Digest) {
        touch(&self.0.join(Self::name(digest)));
    }

    pub fn prune(&self, in_use: &BTreeSet<Digest>) {
        prune(self.0, Self::EXTENSION, &Self::RETENTION, |digest| in_use.contains(digest));
    }

    fn name(digest: &Digest) -> String {
        format!("{digest}{}", Self::EXTENSION)
    }
}

/// Reads at most one byte more than `limit`, which is enough for the caller to refuse it.
pub fn read_bounded(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Replaces a file in one step, so that another host never reads half of it. Only this user can
/// read or write it.
pub fn replace(folder: &Path, name: &str, parts: &[&[u8]]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    file.as_file().sync_data()?;
    file.persist(folder.join(name))?;
    File::open(folder)?.sync_all()
}

/// Marks a file as lately used. If that fails, it is only pruned sooner.
pub fn touch(path: &Path) {
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

/// How much that is not in use a folder holds on to.
pub struct Retention {
    pub files: usize,
    pub bytes: u64,
}

/// Removes the files with this extension that are neither in use nor among the latest used.
/// `in_use` is asked about their stems. Whatever fails here is tried again by the next call.
pub fn prune(folder: &Path, extension: &str, retention: &Retention, in_use: impl Fn(&str) -> bool) {
    let mut unused = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok((used, size)) = entry.metadata().and_then(|it| Ok((it.modified()?, it.len()))) else {
            continue;
        };
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(".tmp") && used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
            let _ = fs::remove_file(entry.path());
        } else if name.strip_suffix(extension).is_some_and(|stem| !in_use(stem)) {
            unused.push((Reverse(used), size, entry.path()));
        }
    }
    unused.sort();
    let mut bytes = 0;
    for (count, (_, size, path)) in unused.into_iter().enumerate() {
        bytes += size;
        if count >= retention.files || bytes > retention.bytes {
            let _ = fs::remove_file(path);
        }
    }
}
