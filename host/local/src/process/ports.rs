//! A port for each machine. `ports/NUMBER` is a link that names the machine which has it.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, iter};

use reeve_model::ids::MachineId;
use tokio::net::TcpSocket;

use crate::os::files::At;
use crate::os::{self, files};

/// Above the ports that well-known services expect to find free.
const ALL_PORTS: Range<u16> = 10_000..u16::MAX;
/// How many ports are tried in each range.
const TRIES: usize = 256;

/// The ports below those that the kernel gives to outgoing connections, one of which could
/// otherwise take a machine's port before the machine listens on it.
static QUIET_PORTS: LazyLock<Range<u16>> = LazyLock::new(|| {
    let ephemeral = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let first = ephemeral.split_whitespace().next().and_then(|port| port.parse().ok());
    ALL_PORTS.start..first.unwrap_or(ALL_PORTS.end)
});

pub struct Ports {
    dir: PathBuf,
}

impl Ports {
    pub fn new(state_dir: &Path) -> Self {
        Self { dir: state_dir.join("ports") }
    }

    /// Takes a port that nothing is bound to and no other machine has. It is drawn at random, so
    /// that hosts with other state directories are unlikely to draw the same.
    pub fn claim(&self, id: &MachineId) -> io::Result<u16> {
        files::make_dir(&self.dir)?;
        let ranges = [QUIET_PORTS.clone(), ALL_PORTS].into_iter().filter(|range| !range.is_empty());
        for range in ranges.flat_map(|range| iter::repeat_n(range, TRIES)) {
            let port = range.start + (os::random() % range.len() as u64) as u16;
            if TcpSocket::new_v4()?.bind((Ipv4Addr::UNSPECIFIED, port).into()).is_err() {
                continue;
            }
            match symlink(id.as_str(), self.path(port)).at(&self.dir) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                claimed => return claimed.map(|()| port),
            }
        }
        Err(io::Error::other(format!("found no free port from {} up", ALL_PORTS.start)))
    }

    pub fn release(&self, port: u16) -> io::Result<()> {
        files::remove(&self.path(port))
    }

    /// Each claim's file, and the machine that it names.
    pub fn claims(&self) -> io::Result<Vec<(PathBuf, MachineId)>> {
        let claim = |name: String| {
            let path = self.dir.join(name);
            let owner = fs::read_link(&path).ok()?.to_str()?.into();
            Some((path, owner))
        };
        Ok(files::names_in(&self.dir)?.into_iter().filter_map(claim).collect())
    }

    pub fn claimed_by(&self, id: &MachineId) -> io::Result<Option<u16>> {
        let claim = self.claims()?.into_iter().find(|(_, owner)| owner == id);
        Ok(claim.and_then(|(path, _)| path.file_name()?.to_str()?.parse().ok()))
    }

    fn path(&self, port: u16) -> PathBuf {
        self.dir.join(port.to_string())
    }
}
