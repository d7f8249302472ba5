//! Records, one to a file: a line of JSON with the version and a checksum, and then the value.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use reeve_model::ids::Epoch;
use reeve_model::ports::coordinator::{Record, StoreError, Version};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::os::files::{self, At, if_present};
use crate::os::random;

const EXTENSION: &str = ".json";

#[derive(Serialize, Deserialize)]
struct Header {
    version: String,
    sha256: String,
}

pub fn new_version(epoch: Epoch) -> Version {
    Version(format!("{epoch}-{:016x}", random()))
}

fn checksum(value: &str) -> String {
    hex::encode(Sha256::digest(value))
}

pub struct Store {
    dir: PathBuf,
}

impl Store {
    pub fn new(cluster_dir: &Path) -> Self {
        Self { dir: cluster_dir.join("store") }
    }

    /// Makes the directory, and gives the highest epoch that wrote to it. With that, epochs keep
    /// rising even if the lease has been removed by hand.
    pub fn prepare(&self) -> io::Result<Epoch> {
        files::make_dir(&self.dir)?;
        let epoch = |record: &Record| record.version.0.split('-').next()?.parse().ok();
        Ok(Epoch(self.list("")?.iter().filter_map(epoch).max().unwrap_or(0)))
    }

    pub fn get(&self, key: &str) -> io::Result<Option<Record>> {
        let path = self.path(key)?;
        let Some(bytes) = files::read(&path)? else { return Ok(None) };
        let damaged = |why: &str| {
            let remedy = "put back a copy, or stop the hosts, move its folder away and restore a backup";
            files::damaged(&path, format!("{why}. It is left as it is: {remedy}"))
        };
        let text = String::from_utf8(bytes).map_err(|_| damaged("it is not text"))?;
        let parts =
            text.split_once('\n').and_then(|(line, value)| Some((serde_json::from_str(line).ok()?, value)));
        let (header, value): (Header, _) = parts.ok_or_else(|| damaged("its first line is not a header"))?;
        if header.sha256 != checksum(value) {
            return Err(damaged("it does not match its checksum"));
        }
        Ok(Some(Record { key: key.to_owned(), value: value.to_owned(), version: Version(header.version) }))
    }

    pub fn list(&self, prefix: &str) -> io::Result<Vec<Record>> {
        let names = files::names_in(&self.dir)?;
        let keys = names.iter().filter_map(|name| Some(name.strip_suffix(EXTENSION)?.replace('.', "/")));
        let mut keys: Vec<_> = keys.filter(|key| key.starts_with(prefix) && is_key(key)).collect();
        keys.sort();
        keys.dedup();
        keys.iter().filter_map(|key| self.get(key).transpose()).collect()
    }

    /// Writes or deletes a record by a rename out of or into `term`, which fails once that is gone.
    pub fn change(
        &self,
        term: &Path,
        key: &str,
        new: Option<(Version, String)>,
        expected: Option<Version>,
    ) -> io::Result<Result<(), StoreError>> {
        let (path, staged) = (self.path(key)?, term.join(format!("{:016x}", random())));
        let attempt = || {
            if let Some((version, value)) = &new {
                let header =
                    serde_json::to_string(&Header { version: version.0.clone(), sha256: checksum(value) })?;
                files::write_new(&staged, format!("{header}\n{value}").as_bytes())?.sync_data().at(&path)?;
            }
            // Only this lease's own writers take this lock, so a successor never waits for it.
            let turn = File::open(term).and_then(|dir| dir.lock().map(|()| dir)).at(term)?;
            let found = self.get(key)?.map(|record| record.version);
            if found.is_none() && new.is_none() {
                return Ok(true);
            }
            if found != expected {
                return Ok(false);
            }
            let (from, to) = if new.is_some() { (&staged, &path) } else { (&path, &staged) };
            std::fs::rename(from, to).at(&path)?;
            turn.unlock().map(|()| true)
        };
        let outcome = if_present(attempt());
        files::remove(&staged)?;
        Ok(match outcome? {
            Some(true) => Ok(files::sync_dir(&self.dir)?),
            // A successor's write must not pass for a rival's.
            _ if !term.try_exists()? => Err(StoreError::Fenced),
            Some(false) => Err(StoreError::Conflict(key.to_owned())),
            None if self.dir.try_exists()? => Err(StoreError::Fenced),
            None => {
                files::make_dir(&self.dir)?;
                Err(StoreError::Unavailable(format!("{} was removed while in use", self.dir.display())))
            }
        })
    }

    fn path(&self, key: &str) -> io::Result<PathBuf> {
        match is_key(key) {
            true => Ok(self.dir.join(key.replace('/', ".") + EXTENSION)),
            false => Err(io::Error::new(ErrorKind::InvalidInput, format!("{key:?} is not a record's key"))),
        }
    }
}

fn is_key(key: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    key.split('/').all(|segment| !segment.is_empty() && segment.chars().all(plain))
}
