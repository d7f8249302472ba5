//! A machine's process group, also after its leader has gone.
//!
//! Machines that a machine has launched are in sessions of their own, and never in its group.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use futures::future::join_all;
use reeve_model::ids::MachineId;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, test_kill_process_group};
use tokio::sync::Semaphore;

use crate::os::clock;
use crate::os::files::{self, unblock};
use crate::os::identity::{Identity, Stat, is_in_group};

/// How soon SIGKILL is sent again, for processes that were forked as it was being sent.
const KILL_INTERVAL: Duration = Duration::from_secs(1);

/// The pause between checks on whether a leader's parent has reaped it, and how many there are.
const REAP_PAUSE: Duration = Duration::from_millis(2);
const REAP_CHECKS: usize = 25;

/// Limits how many groups are looked at at once. A mass stop must leave threads for the lease.
static LOOKS: Semaphore = Semaphore::const_new(4);

#[derive(Clone)]
pub struct ProcessGroup {
    pub leader: Identity,
    pub machine: MachineId,
    pub log: PathBuf,
}

impl ProcessGroup {
    /// The leader while it runs, and after that whatever it left behind.
    pub fn running(&self) -> io::Result<Vec<Identity>> {
        if self.leader.is_running()? { Ok(vec![self.leader]) } else { self.survivors() }
    }

    pub fn signal(&self, signals: &[Signal]) -> io::Result<()> {
        if let Some(leader) = self.leader.open()? {
            return signals.iter().try_for_each(|signal| leader.signal_group(*signal));
        }
        for survivor in self.survivors()? {
            if let Some(process) = survivor.open()? {
                signals.iter().try_for_each(|signal| process.signal(*signal))?;
            }
        }
        Ok(())
    }

    /// Waits until the group is empty, and kills what is in it at `deadline`, a time since boot.
    pub async fn wait_or_kill(&self, deadline: Duration) -> io::Result<()> {
        loop {
            self.await_reaping().await?;
            let turn = LOOKS.acquire().await;
            let (group, grace) = (self.clone(), deadline.checked_sub(clock::since_boot()));
            let running = unblock(move || {
                if grace.is_none() {
                    group.signal(&[Signal::KILL])?;
                }
                group.running()
            });
            let running = running.await?;
            drop(turn);
            if running.is_empty() {
                return Ok(());
            }
            let all_ended = join_all(running.into_iter().map(Identity::ended));
            let _ = tokio::time::timeout(grace.unwrap_or(KILL_INTERVAL), all_ended).await;
        }
    }

    /// A zombie counts as a member of its group, and so would cost a look through all processes.
    async fn await_reaping(&self) -> io::Result<()> {
        for _ in 0..REAP_CHECKS {
            if !self.leader.stat()?.is_some_and(|stat| stat.ended) {
                break;
            }
            tokio::time::sleep(REAP_PAUSE).await;
        }
        Ok(())
    }

    /// The running members of a group whose leader has ended. Only if there are any does this look
    /// through all processes.
    fn survivors(&self) -> io::Result<Vec<Identity>> {
        let number = self.leader.pid;
        let holder = Stat::of(number)?.map(|stat| stat.identity);
        // A pid is not given out again while a group of that number has members.
        if holder.is_some_and(|holder| holder != self.leader)
            || test_kill_process_group(number) == Err(Errno::SRCH)
        {
            return Ok(Vec::new());
        }
        let mut members = Vec::new();
        for name in files::names_in(Path::new("/proc"))? {
            let Some(pid) = name.parse().ok().and_then(Pid::from_raw) else { continue };
            if !is_in_group(pid, number) {
                continue;
            }
            // Other users' processes may be hidden, and are not the machine's.
            let stat = match Stat::of(pid) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
                other => other?,
            };
            let inside = |stat: &Stat| [stat.group, stat.session] == [number.as_raw_pid(); 2] && !stat.ended;
            members.extend(stat.filter(inside).map(|stat| stat.identity));
        }
        // The group may have emptied long ago, and a stranger's daemon have come by its number.
        // Nobody can join another's session, so one member that is the machine's vouches for all.
        let ours = holder.is_some() || members.iter().any(|member| self.descends_from_machine(member.pid));
        Ok(if ours { members } else { Vec::new() })
    }

    /// Whether a process still has the machine's id in its environment, or writes to its log.
    fn descends_from_machine(&self, pid: Pid) -> bool {
        let process = PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()));
        let variable = format!("REEVE_MACHINE_ID={}", self.machine);
        let environment = fs::read(process.join("environ")).unwrap_or_default();
        let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let is_log = |stream| inode(&process.join(stream)).is_some_and(|it| Some(it) == inode(&self.log));
        environment.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
            || ["fd/1", "fd/2"].into_iter().any(is_log)
    }
}
