//! A policy's folder, as `reeve policy new` lays it out.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow};
use reeve_model::ids::check_name;
use reeve_model::{input, words};
use serde::{Deserialize, Serialize};

use crate::files;

/// The file that marks a policy's folder.
pub const MARKER: &str = "reeve-policy.toml";
/// Lets several policies share one copy of the build tools.
const TOOLS_VARIABLE: &str = "REEVE_TOOLS_DIR";
const CASES_FOLDER: &str = "tests";
/// In the scratch folder: the files as they were after the last build.
const BUILD_RECORD: &str = "built-from";

words! {
    /// A language with an SDK. Its word names its folders under `sdk/`.
    Language {
        Rust = "rust",
        Python = "python",
        Js = "js",
        C = "c",
        Go = "go",
    }
}

impl Language {
    /// Go makes a plain policy, which knows nothing of the WIT.
    pub fn uses_wit(self) -> bool {
        self != Self::Go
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

    pub fn module(&self) -> PathBuf {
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

    /// Whether the module, or anything that may have gone into it, has changed, come or gone
    /// since it was built.
    pub fn is_stale(&self) -> bool {
        let recorded = fs::read_to_string(self.scratch().join(BUILD_RECORD)).ok();
        recorded.is_none() || recorded != self.inventory().ok()
    }

    /// Call this after a build, which may itself write a lock file among the sources.
    pub fn record_build(&self) -> Result<()> {
        let inventory = self.inventory().with_context(|| format!("cannot list {}", self.folder.display()))?;
        write(&self.scratch().join(BUILD_RECORD), inventory)
    }

    fn inventory(&self) -> io::Result<String> {
        let sidecar = self.module().with_extension("toml");
        let mut lines = Vec::new();
        list_files(
            &self.folder,
            &[self.cases(), self.folder.join("target"), self.tools(), sidecar],
            &mut lines,
        )?;
        lines.sort();
        Ok(lines.join("\n"))
    }
}

pub fn shared_tools() -> Option<PathBuf> {
    env::var_os(TOOLS_VARIABLE).and_then(|folder| std::path::absolute(folder).ok())
}

/// Refuses shared tools that another user could have written, since they are run.
pub fn check_shared_tools() -> Result<()> {
    shared_tools().map_or(Ok(()), |folder| files::make_trusted_dir("tools directory", &folder))
}

/// Adds a line for each source below `folder`, with its size and time.
fn list_files(folder: &Path, skipped: &[PathBuf], lines: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if is_leftover(&name) || name == "__pycache__" || name.ends_with(".md") || skipped.contains(&path) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            list_files(&path, skipped, lines)?;
        } else {
            let file = fs::metadata(&path).or_else(|_| entry.metadata())?;
            lines.push(format!("{} {} {}.{}", path.display(), file.len(), file.mtime(), file.mtime_nsec()));
        }
    }
    Ok(())
}

/// Hidden files, and what editors leave beside the real ones.
fn is_leftover(name: &str) -> bool {
    name.starts_with(['.', '#', '~']) || name.ends_with('~')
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

/// The files directly in `folder` that have this extension and are no leftovers, by name.
pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let listed: io::Result<Vec<_>> =
        fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut files = listed.with_context(|| format!("cannot list {}", folder.display()))?;
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.retain(|file| !is_leftover(&file.file_name().unwrap_or_default().to_string_lossy()));
    files.sort();
    Ok(files)
}
