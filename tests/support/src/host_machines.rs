//! One test's processes, found in `/proc` by the `HOME` that only its hosts hand down.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Instant;

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

use crate::TIMEOUT;

/// The main process of a live `process` machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MachineProcess {
    pub id: String,
    pub group: String,
    pub member: Option<String>,
    pub pid: i32,
    pub port: u16,
    pub env: BTreeMap<String, String>,
}

impl MachineProcess {
    /// Signals the machine's whole process group, if it is still there.
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_raw(self.pid).expect("a pid"), signal);
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }
}

/// Ordered by id.
pub fn list(home: &Path) -> Vec<MachineProcess> {
    let machine = |(pid, env): (Pid, BTreeMap<String, String>)| {
        // Probes and effects get a machine's variables too, but write to a pipe and not to a log.
        let output = fs::read_link(format!("/proc/{}/fd/1", pid.as_raw_pid())).ok()?;
        (getpgid(Some(pid)) == Ok(pid) && output.is_absolute()).then_some(())?;
        Some(MachineProcess {
            id: env.get("REEVE_MACHINE_ID")?.clone(),
            group: env.get("REEVE_GROUP")?.clone(),
            member: env.get("REEVE_MEMBER").filter(|member| !member.is_empty()).cloned(),
            pid: pid.as_raw_pid(),
            port: env.get("PORT")?.parse().ok()?,
            env,
        })
    };
    let mut machines: Vec<_> = processes(home).filter_map(machine).collect();
    machines.sort();
    machines
}

/// Goes on until none is left, since a host may launch a machine just before it dies.
pub fn kill_all(home: &Path) {
    let start = Instant::now();
    // A process shows no environment for an instant during `exec`, so one empty look proves little.
    let mut empty_looks = 0;
    while empty_looks < 2 && start.elapsed() < TIMEOUT {
        let killed = processes(home).filter(|(pid, _)| kill_process(*pid, Signal::KILL).is_ok()).count();
        empty_looks = if killed == 0 { empty_looks + 1 } else { 0 };
        std::thread::sleep(crate::wait::POLL_INTERVAL);
    }
}

/// A process that has ended has no environment, so it is not among these.
fn processes(home: &Path) -> impl Iterator<Item = (Pid, BTreeMap<String, String>)> {
    let mark = format!("HOME={}\0", home.display());
    fs::read_dir("/proc").expect("/proc").flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let block = fs::read(entry.path().join("environ")).ok()?;
        // Most belong to other tests, and are not worth parsing.
        let block = Some(String::from_utf8_lossy(&block)).filter(|block| block.contains(&mark))?;
        let variables = block.split('\0').filter_map(|variable| variable.split_once('='));
        let env: BTreeMap<_, _> =
            variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        (Path::new(env.get("HOME")?) == home).then_some((pid, env))
    })
}
