//! Telling a process from a later one with the same pid, and reaching exactly that process.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, io, mem, ptr, str};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// How soon to try again when a process cannot be watched, as when descriptors have run out.
const WATCH_RETRY: Duration = Duration::from_secs(1);

/// One process of this boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub pid: Pid,
    /// When it started, in clock ticks since boot.
    started: u64,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.pid.as_raw_nonzero(), self.started)
    }
}

/// What `/proc` says of a process.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub identity: Identity,
    /// It is a zombie, and so are all its threads.
    pub ended: bool,
    pub group: i32,
    pub session: i32,
    /// Zero also where the host may not see it.
    wait_status: i32,
}

impl Stat {
    pub fn of(pid: Pid) -> io::Result<Option<Self>> {
        match Self::read(&CString::new(format!("/proc/{}/stat", pid.as_raw_nonzero()))?) {
            Err(Errno::NOENT | Errno::SRCH) => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    /// Does not allocate, because a child calls it between fork and exec.
    fn read(path: &CStr) -> Result<Self, Errno> {
        let mut line = [0; 2048];
        let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let length = rustix::io::read(file, &mut line[..])?;
        Self::parse(&line[..length]).ok_or(Errno::BADMSG)
    }

    fn parse(line: &[u8]) -> Option<Self> {
        // The second field is the program's name in brackets, and may hold any bytes.
        let pid = str::from_utf8(line.split(|byte| *byte == b' ').next()?).ok()?.parse().ok()?;
        let rest = str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?;
        let field = |number: usize| rest.split_ascii_whitespace().nth(number - 3);
        Some(Self {
            identity: Identity { pid: Pid::from_raw(pid)?, started: field(22)?.parse().ok()? },
            ended: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
            group: field(5)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            wait_status: field(52).and_then(|status| status.parse().ok()).unwrap_or(0),
        })
    }
}

impl Identity {
    pub fn own() -> io::Result<Self> {
        Ok(Stat::read(c"/proc/self/stat")?.identity)
    }

    /// Reads what `Display` wrote. Signals to the group of pid 1 would go to every process.
    pub fn parse(text: &str) -> Option<Self> {
        let (pid, started) = text.split_once('.')?;
        let pid = Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 1)?)?;
        Some(Self { pid, started: started.parse().ok()? })
    }

    pub fn stat(self) -> io::Result<Option<Stat>> {
        Ok(Stat::of(self.pid)?.filter(|stat| stat.identity == self))
    }

    pub fn is_running(self) -> io::Result<bool> {
        Ok(self.stat()?.is_some_and(|stat| !stat.ended))
    }

    /// Takes hold of the process, unless it has ended and been reaped.
    pub fn open(self) -> io::Result<Option<Process>> {
        let pidfd = match rustix::process::pidfd_open(self.pid, PidfdFlags::empty()) {
            // The last two mean that a thread has the number now.
            Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => return Ok(None),
            other => other?,
        };
        // Checked after opening: if the pid is still this process's, so is the descriptor.
        Ok(self.stat()?.map(|_| Process { identity: self, pidfd }))
    }

    /// Waits until the process has ended, and says how if that can be known. It reaps nothing.
    pub async fn ended(self) -> Option<ExitStatus> {
        let watch = async || -> io::Result<_> {
            let Some(process) = self.open()? else { return Ok(None) };
            let pidfd = super::readable(process.pidfd)?;
            drop(pidfd.readable().await?);
            Ok(Process { identity: self, pidfd: pidfd.into_inner() }.exit_status())
        };
        loop {
            match watch().await {
                Ok(status) => return status,
                Err(error) => tracing::debug!("cannot watch process {self}: {error}"),
            }
            tokio::time::sleep(WATCH_RETRY).await;
        }
    }
}

/// A hold on one process, which no reuse of its pid can redirect.
pub struct Process {
    identity: Identity,
    pidfd: OwnedFd,
}

impl Process {
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        ignore_if_gone(rustix::process::pidfd_send_signal(&self.pidfd, signal))
    }

    /// Signals the process group that this process leads.
    #[allow(unsafe_code)]
    pub fn signal_group(&self, signal: Signal) -> io::Result<()> {
        let (pidfd, no_details) = (self.pidfd.as_raw_fd(), ptr::null::<libc::siginfo_t>());
        let whole_group = libc::PIDFD_SIGNAL_PROCESS_GROUP;
        // SAFETY: the descriptor is open, and the only pointer is null, which the call allows.
        let result = unsafe {
            libc::syscall(libc::SYS_pidfd_send_signal, pidfd, signal.as_raw(), no_details, whole_group)
        };
        // Before Linux 6.9 a group can only be named by number, so its leader is checked again.
        if result == 0 || self.identity.stat()?.is_none() {
            return Ok(());
        }
        ignore_if_gone(kill_process_group(self.identity.pid, signal))
    }

    /// How the process ended. A parent always knows; others only sometimes.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        let of_child = || {
            let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            let status = waitid(WaitId::PidFd(self.pidfd.as_fd()), peek).ok()??;
            status.terminating_signal().or(status.exit_status().map(|code| code << 8))
        };
        let of_zombie = || {
            let stat = self.identity.stat().ok()??;
            (stat.ended && stat.wait_status != 0).then_some(stat.wait_status)
        };
        of_child().or_else(of_zombie).or_else(|| self.status_after_reaping()).map(ExitStatus::from_raw)
    }

    /// Linux 6.15 and later keep the status for those who hold a pidfd.
    #[allow(unsafe_code)]
    fn status_after_reaping(&self) -> Option<i32> {
        let wanted = u64::from(libc::PIDFD_INFO_EXIT);
        // SAFETY: `pidfd_info` is all integers, so zeroes are valid, and it is the type whose size
        // the request encodes.
        let (result, info) = unsafe {
            let mut info: libc::pidfd_info = mem::zeroed();
            info.mask = wanted;
            (libc::ioctl(self.pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info), info)
        };
        (result == 0 && info.mask & wanted != 0).then_some(info.exit_code)
    }
}

/// Fails where this host could start a process, and then neither watch nor stop it.
pub fn check_kernel() -> io::Result<()> {
    let check = || {
        let pidfd = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty())?;
        // Nothing comes of this signal in a process that runs.
        rustix::process::pidfd_send_signal(pidfd, Signal::CONT)
    };
    check().map_err(|error| {
        io::Error::other(format!(
            "this system does not let the host use a pidfd ({error}), without which it cannot stop a process: \
             it needs Linux 5.4 or later, and a sandbox that allows pidfd_open and pidfd_send_signal"
        ))
    })
}

/// A test that is far cheaper than reading a [`Stat`]. rustix's call cannot take kernel threads,
/// whose group is 0.
#[allow(unsafe_code)]
pub fn is_in_group(pid: Pid, group: Pid) -> bool {
    // SAFETY: the call takes and returns plain integers.
    unsafe { libc::getpgid(pid.as_raw_pid()) == group.as_raw_pid() }
}

fn ignore_if_gone(result: Result<(), Errno>) -> io::Result<()> {
    match result {
        Err(Errno::SRCH) => Ok(()),
        other => Ok(other?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(state: &str, threads: u32) -> Stat {
        let fields = format!("{state} 1 42 42 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 777\n");
        Stat::parse(&[b"42 (a) Z \xff) ", fields.as_bytes()].concat()).unwrap()
    }

    #[test]
    fn a_program_name_cannot_pass_for_other_fields() {
        let stat = stat("S", 1);
        assert_eq!((stat.identity.to_string().as_str(), stat.ended, stat.session), ("42.777", false, 42));
    }

    #[test]
    fn a_zombie_has_ended_only_once_its_threads_have() {
        assert!(stat("Z", 1).ended);
        assert!(!stat("Z", 3).ended);
    }

    #[test]
    fn pids_that_would_signal_other_processes_are_not_identities() {
        for text in ["1.5", "0.5", "-7.5"] {
            assert_eq!(Identity::parse(text), None);
        }
    }
}
