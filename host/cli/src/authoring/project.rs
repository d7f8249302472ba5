//! A policy's folder, as `reeve policy new` lays it out.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow};
use reeve_model::ids::check_name;
use reeve_model::{input, words};
use serde::{Deserialize, Serialize};

/// The file that marks a policy's folder.
pub const MARKER: &str = "reeve-policy.toml";
/// Lets several policies share one copy of the build tools.
const TOOLS_VARIABLE: &str = "REEVE_TOOLS_DIR";
const CASES_FOLDER: &str = "tests";

words! {
    /// A language with an SDK. Its word names its folders under `sdk/`.
    Language {
        Rust = "rust",
        Python = "python",
        Js = "js",
        C = "c",
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    #[serde(skip)]
    pub folder: PathBuf,
    pub name: String,
    pub language: Language,
}

impl Project {
    /// The policy in or above the current folder.
    pub fn find() -> Result<Self> {
        let here = env::current_dir().context("cannot find the current folder")?;
        let folder = here.ancestors().find(|folder| folder.join(MARKER).is_file()).ok_or_else(|| {
            anyhow!(
                "there is no {MARKER} in or above {}: go to a policy's folder, or make one with `reeve policy new`",
                here.display()
            )
        })?;
        let bytes = read(&folder.join(MARKER))?;
        let project = Self { folder: folder.to_owned(), ..input::parse(MARKER, &bytes)? };
        check_name(&project.name).map_err(|why| input::locate(MARKER, &bytes, "name", why))?;
        Ok(project)
    }

    pub fn component(&self) -> PathBuf {
        self.folder.join(format!("{}.wasm", self.name))
    }

    /// Everything that can be made again.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join(".reeve")
    }

    pub fn tools(&self) -> PathBuf {
        shared_tools().unwrap_or_else(|| self.scratch().join("tools"))
    }

    pub fn cases(&self) -> PathBuf {
        self.folder.join(CASES_FOLDER)
    }

    /// Whether the component is missing, or older than something that may have gone into it.
    pub fn is_stale(&self) -> bool {
        let sidecar = self.component().with_extension("toml");
        let skipped = [self.cases(), self.folder.join("target"), self.tools(), sidecar];
        let built = fs::metadata(self.component()).and_then(|file| file.modified());
        built.and_then(|built| has_newer(&self.folder, built, &skipped)).unwrap_or(true)
    }
}

pub fn shared_tools() -> Option<PathBuf> {
    env::var_os(TOOLS_VARIABLE).and_then(|folder| std::path::absolute(folder).ok())
}

fn has_newer(folder: &Path, than: SystemTime, skipped: &[PathBuf]) -> io::Result<bool> {
    for entry in fs::read_dir(folder)? {
        let (entry_path, is_folder) =
            entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir())))?;
        let name = entry_path.file_name().unwrap_or_default().to_string_lossy();
        let is_source = !name.starts_with('.') && name != "__pycache__" && !name.ends_with(".md");
        let newer = match is_folder {
            _ if !is_source || skipped.contains(&entry_path) => false,
            true => has_newer(&entry_path, than, skipped)?,
            false => fs::metadata(&entry_path)?.modified()? > than,
        };
        if newer {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file, and the folders above it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let folders = path.parent().map_or(Ok(()), fs::create_dir_all);
    folders
        .and_then(|()| fs::write(path, content))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a folder, if there is one.
pub fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", folder.display())),
    }
}

/// The files directly in `folder` that have this extension, by name.
pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let listed: io::Result<Vec<_>> =
        fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut files = listed.with_context(|| format!("cannot list {}", folder.display()))?;
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    Ok(files)
}
