//! Secrets, one to a file. Each is read when it is needed, so a changed file counts at once.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use reeve_model::input::decode_secret;
use reeve_model::ports::local::Secrets;

use crate::os::files::{At, names_in, unblock};
use crate::ownership::check_ownership;

/// The largest secret. Redaction relies on this limit.
pub const MAX_SECRET_SIZE: usize = 64 * 1024;

/// The directory given by `--secret-dir`, if one was.
pub struct SecretDir {
    dir: Option<PathBuf>,
}

impl SecretDir {
    pub fn new(dir: Option<PathBuf>) -> Self {
        Self { dir }
    }
}

#[async_trait]
impl Secrets for SecretDir {
    async fn read(&self, name: &str) -> Result<String, String> {
        if name.is_empty() || name.starts_with('.') || name.contains('/') {
            return Err(format!("{name:?} cannot name a secret: use a plain file name"));
        }
        let Some(path) = self.dir.as_ref().map(|dir| dir.join(name)) else {
            return Err(format!("secret.{name} is needed, but this host was started without --secret-dir"));
        };
        let read = unblock(move || read_secret(&path).at(&path)).await;
        read.map_err(|error| format!("cannot read secret.{name} from {error}"))
    }

    async fn all(&self) -> Result<Vec<String>, String> {
        let Some(dir) = self.dir.clone() else { return Ok(Vec::new()) };
        let read = move || Ok(names_in(&dir)?.iter().flat_map(|name| read_secret(&dir.join(name))).collect());
        unblock(read).await.map_err(|error| format!("cannot list the secrets in {error}"))
    }
}

fn read_secret(path: &Path) -> io::Result<String> {
    check_ownership(path)?;
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SECRET_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_SECRET_SIZE {
        return Err(io::Error::other(format!("it is larger than {} KiB", MAX_SECRET_SIZE / 1024)));
    }
    decode_secret(&bytes).map_err(io::Error::other)
}
