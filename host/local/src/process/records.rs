//! What the state directory says of each machine.
//!
//! `processes/ID/` holds `machine.json`, which never changes, and one token, whose name is the
//! machine's stage. Each step renames the token, so it is taken once whoever races for it:
//!
//! ```text
//! created -> started.BOOT.PID.TICKS -> stopping.DEADLINE.BOOT.PID.TICKS
//! created -> cancelled
//! ```

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use reeve_model::ids::MachineId;
use reeve_model::ports::backend::Marks;
use reeve_model::stop::GracePeriod;
use reeve_model::time::{Timestamp, millis};
use serde::{Deserialize, Serialize};

use crate::os::child::Claim;
use crate::os::identity::Identity;
use crate::os::{self, clock, files};

const METADATA: &str = "machine.json";
/// A link whose target says how the machine ended. A link is made whole or not at all.
const EXIT_REASON: &str = "ended";
/// A listing that meets a rename can show the token twice or not at all.
const TOKEN_READS: usize = 8;

/// What is fixed when a machine is created. The command is not in it, as it may hold secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Metadata {
    pub marks: Marks,
    pub port: u16,
    pub created_at: Timestamp,
    #[serde(default)]
    pub stop: Stop,
}

/// How a machine's table asks for it to be stopped.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Stop {
    pub signal: Option<i32>,
    pub grace_period: Option<GracePeriod>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Created,
    Cancelled,
    Started(Identity),
    /// It is killed at this time since boot.
    Stopping(Identity, Duration),
    /// It was started before the computer last booted. Its pid is someone else's now.
    Rebooted(Identity),
}

impl Stage {
    /// The name of the token. Nothing moves to or from `Rebooted`.
    fn token(self, boot: &str) -> String {
        match self {
            Self::Created => "created".into(),
            Self::Cancelled | Self::Rebooted(_) => "cancelled".into(),
            Self::Started(process) => format!("{}{process}", started_prefix(boot)),
            Self::Stopping(process, deadline) => format!("stopping.{}.{boot}.{process}", millis(deadline)),
        }
    }

    fn parse(token: &str, this_boot: &str) -> Option<Self> {
        let (deadline, rest) = match token.split_once('.').unwrap_or((token, "")) {
            ("created", "") => return Some(Self::Created),
            ("cancelled", "") => return Some(Self::Cancelled),
            ("started", rest) => (None, rest),
            ("stopping", rest) => {
                let (deadline, rest) = rest.split_once('.')?;
                (Some(Duration::from_millis(deadline.parse().ok()?)), rest)
            }
            _ => return None,
        };
        let (boot, process) = rest.split_once('.')?;
        let process = Identity::parse(process)?;
        Some(match deadline {
            _ if boot != this_boot => Self::Rebooted(process),
            Some(deadline) => Self::Stopping(process, deadline),
            None => Self::Started(process),
        })
    }

    pub fn process(self) -> Option<Identity> {
        match self {
            Self::Created | Self::Cancelled => None,
            Self::Started(process) | Self::Stopping(process, _) | Self::Rebooted(process) => Some(process),
        }
    }
}

fn started_prefix(boot: &str) -> String {
    format!("started.{boot}.")
}

pub struct Records {
    dir: PathBuf,
    /// Records that are being made or removed.
    pub scratch: PathBuf,
    /// Shows the pid namespaces in which machines run.
    pub namespaces: PathBuf,
}

impl Records {
    pub fn new(state_dir: &Path) -> Self {
        let dir = state_dir.join("processes");
        Self { scratch: dir.join(".scratch"), namespaces: dir.join(".namespaces"), dir }
    }

    pub fn dir_of(&self, id: &MachineId) -> PathBuf {
        self.dir.join(id.as_str())
    }

    pub fn ids(&self) -> io::Result<Vec<MachineId>> {
        let names = files::names_in(&self.dir)?.into_iter();
        Ok(names.filter(|name| !name.contains('.')).map(Into::into).collect())
    }

    /// Adds a machine as `Created`, unless it is there already.
    pub fn add(&self, metadata: &Metadata) -> io::Result<bool> {
        let draft = self.scratch_path();
        files::make_dir(&draft)?;
        files::write_new(&draft.join(METADATA), &serde_json::to_vec(metadata)?)?;
        files::write_new(&draft.join(Stage::Created.token("")), b"")?;
        files::publish_dir(&draft, &self.dir_of(&metadata.marks.machine))
    }

    pub fn metadata(&self, id: &MachineId) -> io::Result<Option<Metadata>> {
        read_metadata(&self.dir_of(id))
    }

    pub fn stage(&self, id: &MachineId) -> io::Result<Option<Stage>> {
        let (dir, boot) = (self.dir_of(id), clock::boot_id()?);
        for _ in 0..TOKEN_READS {
            let names = files::names_in(&dir)?;
            let stages: Vec<_> = names.iter().filter_map(|name| Stage::parse(name, boot)).collect();
            match stages[..] {
                [stage] => return Ok(Some(stage)),
                _ if !dir.try_exists()? => return Ok(None),
                _ => {}
            }
        }
        Err(files::damaged(&dir, "it does not say which process is the machine; stop that, and remove this"))
    }

    /// Takes one step, unless the machine has left `from`.
    pub fn advance(&self, id: &MachineId, from: Stage, to: Stage) -> io::Result<bool> {
        let (dir, boot) = (self.dir_of(id), clock::boot_id()?);
        files::rename(&dir.join(from.token(boot)), &dir.join(to.token(boot)))
    }

    /// The step from `Created` to `Started`, which the child takes itself.
    pub fn claim(&self, id: &MachineId) -> io::Result<Claim> {
        let (dir, boot) = (self.dir_of(id), clock::boot_id()?);
        Claim::new(&dir.join(Stage::Created.token(boot)), dir.join(started_prefix(boot)))
    }

    /// Notes how the machine ended. The first note stays, and a machine can do without one.
    pub fn set_exit_reason(&self, id: &MachineId, text: &str) {
        let _ = symlink(text, self.dir_of(id).join(EXIT_REASON));
    }

    pub fn exit_reason(&self, id: &MachineId) -> Option<String> {
        Some(fs::read_link(self.dir_of(id).join(EXIT_REASON)).ok()?.to_string_lossy().into_owned())
    }

    /// Removes a record. Of all who try at once, only one gets its facts.
    pub fn remove(&self, id: &MachineId) -> io::Result<Option<Metadata>> {
        let remains = self.scratch_path();
        files::make_dir(&self.scratch)?;
        if !files::rename(&self.dir_of(id), &remains)? {
            return Ok(None);
        }
        let metadata = read_metadata(&remains).unwrap_or_default();
        files::remove_dir(&remains)?;
        Ok(metadata)
    }

    fn scratch_path(&self) -> PathBuf {
        self.scratch.join(format!("{:016x}", os::random()))
    }
}

fn read_metadata(dir: &Path) -> io::Result<Option<Metadata>> {
    let path = dir.join(METADATA);
    match files::read(&path)? {
        Some(json) => serde_json::from_slice(&json).map_err(|error| files::damaged(&path, error)),
        // A record appears whole, so a second look tells a new one from one that lacks the file.
        None if dir.try_exists()? && !path.try_exists()? => Err(files::damaged(&path, "it is missing")),
        None => Ok(None),
    }
}
