//! Reading the files that commands are given, and writing those that hold secrets.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reeve_api::RawFile;
use reeve_local::check_ownership;
use reeve_model::Labels;
use reeve_model::input::{MAX_FILE_SIZE, include_user_data, set_variables};
use tempfile::NamedTempFile;

/// The path that stands for standard input or output.
pub const STANDARD_STREAM: &str = "-";

/// Well above what a backend takes, so that it is the backend that names the limit.
const MAX_USER_DATA_FILE: usize = 1 << 20;

/// Reads a file, or standard input, of at most `limit` bytes.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let too_large = || format!("{} is larger than the limit of {} MiB", path.display(), limit >> 20);
    ensure!(path.metadata().map_or(0, |it| it.len()) <= limit as u64, too_large());
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(limit as u64 + 1).read_to_end(&mut bytes);
    let read = if path == STANDARD_STREAM {
        fill(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| fill(&mut file))
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= limit, too_large());
    Ok(bytes)
}

/// The `--var` of commands that read group files.
#[derive(clap::Args, Default)]
pub struct Variables {
    /// The value of {{reeve.var.NAME}} in group files
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_variable)]
    variables: Vec<(String, String)>,
}

fn parse_variable(text: &str) -> Result<(String, String), &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && name.chars().all(is_plain) => {
            Ok((name.into(), value.into()))
        }
        _ => Err("write NAME=VALUE, with only letters, digits, `-`, `_` and `.` in NAME"),
    }
}

/// Variables may be in the name of a `user_data_file`, and in its text.
pub fn read_group(path: &Path, given: &Variables) -> Result<RawFile> {
    let name = if path == STANDARD_STREAM { "standard input".into() } else { path.display().to_string() };
    let beside = |file: &str| {
        read(&folder_of(path).join(file), MAX_USER_DATA_FILE).map_err(|error| format!("{error:#}"))
    };
    let variables = Labels::from_iter(given.variables.iter().cloned());
    let bytes = set_variables(&name, read(path, MAX_FILE_SIZE)?, &variables)?;
    let bytes = set_variables(&name, include_user_data(&name, bytes, beside)?, &variables)?;
    Ok(RawFile { bytes: bytes.into(), name })
}

/// Refuses a path that another user could have written. `role` says what it is for. One that is
/// missing is left for its reader to report.
pub fn check_trusted(role: &str, path: &Path) -> Result<()> {
    match check_ownership(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        checked => checked.with_context(|| format!("cannot use the {role} {}", path.display())),
    }
}

/// Makes a directory for native code, and refuses it if another user could have put any there.
pub fn make_trusted_dir(role: &str, dir: &Path) -> Result<()> {
    let cannot = || format!("cannot use the {role} {}", dir.display());
    DirBuilder::new().recursive(true).mode(0o700).create(dir).with_context(cannot)?;
    check_trusted(role, dir)?;
    let mut entries = fs::read_dir(dir).with_context(cannot)?;
    entries.try_for_each(|entry| check_trusted("file", &entry.with_context(cannot)?.path()))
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
