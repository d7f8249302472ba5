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
/// How the version of a file starts that does not match its checksum.
const DAMAGED: &str = "damaged-";

#[derive(Serialize, Deserialize)]
struct Header {
    version: String,
    sha256: String,
}

pub fn new_version(epoch: Epoch) -> Version {
    Version(format!("{epoch}-{:016x}", random()))
}

fn checksum(value: impl AsRef<[u8]>) -> String {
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
        let sound = std::str::from_utf8(&bytes).ok().and_then(|text| {
            let (line, value) = text.split_once('\n')?;
            let header: Header = serde_json::from_str(line).ok()?;
            (header.sha256 == checksum(value)).then(|| (value.to_owned(), header.version))
        });
        let (value, version) =
            sound.unwrap_or_else(|| (String::new(), format!("{DAMAGED}{}", checksum(&bytes))));
        Ok(Some(Record { key: key.to_owned(), value, version: Version(version) }))
    }

    pub fn list(&self, prefix: &str) -> io::Result<Vec<Record>> {
        let (names, start) = (files::names_in(&self.dir)?, prefix.replace('/', "."));
        // This only saves work: the file of the key `a/b` starts like those under `a/b/`.
        let names = names.iter().filter(|name| name.starts_with(&start));
        let keys = names.filter_map(|name| Some(name.strip_suffix(EXTENSION)?.replace('.', "/")));
        let mut keys: Vec<_> = keys.filter(|key| key.starts_with(prefix) && is_key(key)).collect();
        keys.sort();
        keys.dedup();
        // One file that cannot be read must not hide the others. Reading it alone gives the cause.
        let unreadable = |key| Some(Record { key, value: String::new(), version: Version(DAMAGED.into()) });
        Ok(keys.into_iter().filter_map(|key| self.get(&key).unwrap_or_else(|_| unreadable(key))).collect())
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
            if found.is_some_and(|version| version.0.starts_with(DAMAGED)) {
                // For whoever wants to know what happened to it. It must not be in the way of the repair.
                let _ = std::fs::hard_link(&path, path.with_extension("damaged"));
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
