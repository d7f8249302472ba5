//! Doing the work of process 1, for a host that is the first process of a container.

use std::io;
use std::mem::MaybeUninit;

use rustix::process::{WaitOptions, getpid, wait};

/// In process 1, forks, and returns only in the child. The parent stays to reap the orphans that the
/// kernel gives it, passes signals on, and exits as the child does. Call it before any thread starts.
#[allow(unsafe_code)]
pub fn leave_reaper_behind() -> io::Result<()> {
    if !getpid().is_init() {
        return Ok(());
    }
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read, and with one thread the child may do anything.
    let child = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let child = libc::fork();
        if child <= 0 {
            let result = if child == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
            libc::sigprocmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
            return result;
        }
        child
    };
    loop {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: `all` is filled, `info` starts as zeroes, and `kill` takes plain integers.
        unsafe {
            let signal = libc::sigwaitinfo(all.as_ptr(), info.as_mut_ptr());
            // A terminal signals the child itself.
            if signal > 0 && signal != libc::SIGCHLD && info.assume_init().si_code != libc::SI_KERNEL {
                libc::kill(child, signal);
            }
        }
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid.as_raw_pid() == child {
                std::process::exit(
                    status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or(0)),
                );
            }
        }
    }
}
