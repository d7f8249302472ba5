//! The one or two files that make a policy.

use std::io;
use std::path::{Path, PathBuf};

use reeve_model::ids::PolicyName;
use reeve_model::input::MAX_FILE_SIZE;

use crate::limits::MAX_MODULE_SIZE;
use crate::text::one_line;
use crate::{LoadError, files};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Module,
    Sidecar,
}

impl Part {
    fn extension(self) -> &'static str {
        match self {
            Self::Module => "wasm",
            Self::Sidecar => "toml",
        }
    }

    pub fn file_name(self, policy: &PolicyName) -> String {
        format!("{policy}.{}", self.extension())
    }

    /// The policy that a file belongs to by its name, and as which part.
    pub fn of(path: &Path) -> Option<(PolicyName, Self)> {
        let extension = path.extension()?;
        let part = [Self::Module, Self::Sidecar]
            .into_iter()
            .find(|it| extension.eq_ignore_ascii_case(it.extension()));
        Some((one_line(&path.file_stem()?.to_string_lossy()).into(), part?))
    }

    pub fn read(self, path: &Path) -> Result<Vec<u8>, LoadError> {
        let limit = if self == Self::Module { MAX_MODULE_SIZE } else { MAX_FILE_SIZE };
        files::read_bounded(path, limit).map_err(|error| unreadable(path, &error))
    }

    /// The path of this part beside `other`, if anything is there.
    pub fn beside(self, other: &Path) -> Option<PathBuf> {
        Some(other.with_extension(self.extension())).filter(|path| path.symlink_metadata().is_ok())
    }
}

pub fn unreadable(path: &Path, error: &io::Error) -> LoadError {
    LoadError::Unreadable {
        file: one_line(&path.display().to_string()),
        cause: match path.is_symlink() && !path.exists() {
            true => "it is a link to nothing".into(),
            false => one_line(&error.to_string()),
        },
    }
}
