//! Registrations, one file for each host. None is synced: none outlasts a boot.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reeve_model::ids::HostId;
use reeve_model::ports::coordinator::HostRecord;
use serde::{Deserialize, Serialize};

use crate::os::{self, clock, files};

const EXTENSION: &str = ".json";
/// How long a file is kept after it was last written. Removing it as soon as it ran out could
/// catch the new one of a host that is merely late.
const KEPT_FOR: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
struct Registration {
    host: HostRecord,
    boot: String,
    /// When it runs out, as a time since boot.
    until: Duration,
}

pub struct Hosts {
    dir: PathBuf,
}

impl Hosts {
    pub fn new(cluster_dir: &Path) -> Self {
        Self { dir: cluster_dir.join("hosts") }
    }

    pub fn register(&self, host: HostRecord, ttl: Duration) -> io::Result<()> {
        let (path, draft) = (self.path(&host.id), self.dir.join(format!("{:016x}", os::random())));
        let until = clock::since_boot().saturating_add(ttl);
        let json = serde_json::to_vec(&Registration { host, boot: clock::boot_id()?.into(), until })?;
        files::make_dir(&self.dir)?;
        files::write_new(&draft, &json)?;
        files::rename(&draft, &path).map(drop)
    }

    pub fn deregister(&self, host: &HostId) -> io::Result<()> {
        files::remove(&self.path(host))
    }

    pub fn list(&self) -> io::Result<Vec<HostRecord>> {
        let (boot, now) = (clock::boot_id()?, clock::since_boot());
        let mut hosts = Vec::new();
        for name in files::names_in(&self.dir)? {
            let path = self.dir.join(&name);
            let json = if name.ends_with(EXTENSION) { files::read(&path)? } else { None };
            // One that cannot be read was cut short by a loss of power, so its host is gone.
            match json.and_then(|json| serde_json::from_slice::<Registration>(&json).ok()) {
                Some(entry) if entry.boot == boot && now < entry.until => hosts.push(entry.host),
                _ if files::is_older(&path, KEPT_FOR) => files::remove(&path)?,
                _ => {}
            }
        }
        hosts.sort_by(|a, b| a.id.cmp(&b.id));
        hosts.dedup_by(|a, b| a.id == b.id);
        Ok(hosts)
    }

    fn path(&self, host: &HostId) -> PathBuf {
        let name: String = url::form_urlencoded::byte_serialize(host.as_str().as_bytes()).collect();
        self.dir.join(name + EXTENSION)
    }
}
