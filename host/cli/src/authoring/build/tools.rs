//! Running the programs that a build needs, and fetching those that come from a package registry.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::authoring::project::{Project, read, remove, write};

/// A program to run in the policy's folder. What it prints to standard error, the user sees.
pub fn command(project: &Project, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(&project.folder).stdin(Stdio::null()).stderr(Stdio::inherit());
    command
}

/// Gives what the program printed. `install` says how to get it, if it turns out to be missing.
pub fn run(command: &mut Command, install: &str) -> Result<String> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{program} is not installed: {install}"),
        output => output.with_context(|| format!("cannot run {program}"))?,
    };
    ensure!(output.status.success(), "{program} failed ({}); its own messages are above", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Waits until no other build holds `path`, and holds it until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    write(path, "")?;
    let file = File::open(path).and_then(|file| file.lock().map(|()| file));
    file.with_context(|| format!("cannot lock {}", path.display()))
}

/// Has `install` fill `folder`, unless it has already done so for a `pins` file that reads the same.
pub fn fetch(folder: PathBuf, pins: &Path, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _alone = lock(&folder.with_extension("lock"))?;
    // Written last, so that an interrupted download starts over. A venv does not survive a move.
    let stamp = folder.join(".fetched");
    let wanted = [folder.as_os_str().as_encoded_bytes(), b"\n", &read(pins)?].concat();
    if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
        eprintln!("Fetching into {}", folder.display());
        remove(&folder)?;
        install(&folder).with_context(|| format!("cannot fetch what {} lists", pins.display()))?;
        write(&stamp, wanted)?;
    }
    Ok(folder)
}
