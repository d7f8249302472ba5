//! Reading the files that commands are given, and writing those that hold secrets.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reeve_api::RawFile;
use reeve_model::input::MAX_FILE_SIZE;
use tempfile::NamedTempFile;

/// The path that stands for standard input or output.
pub const STANDARD_STREAM: &str = "-";

/// Reads a file, or standard input, of at most `limit` bytes.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(limit as u64 + 1).read_to_end(&mut bytes);
    let read = if path == STANDARD_STREAM {
        fill(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| fill(&mut file))
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= limit, "{} is larger than the limit of {} MiB", path.display(), limit >> 20);
    Ok(bytes)
}

pub fn read_group(path: &Path) -> Result<RawFile> {
    let name = if path == STANDARD_STREAM { "standard input".into() } else { path.display().to_string() };
    Ok(RawFile { name, bytes: read(path, MAX_FILE_SIZE)?.into() })
}

/// Writes a file that only this user can read, and that appears whole or not at all.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    staged(path, bytes)?.persist(path)?;
    File::open(folder_of(path))?.sync_all()
}

/// As [`replace_private`], but a file that exists stays. Of several writers, one wins.
pub fn create_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match staged(path, bytes)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => File::open(folder_of(path))?.sync_all(),
    }
}

/// A temporary file has mode 0600 from its start.
fn staged(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder_of(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
