//! Starting children that take nothing of the host with them.

use std::ffi::{CStr, CString, OsStr};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Once};
use std::{env, mem, ptr};

use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, setsid};

use super::files;
use super::identity::Identity;

/// Where programs are looked for if the host has no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What spawning fails with when another child made the claim first. `exec` never gives this.
const CLAIM_LOST: Errno = Errno::ALREADY;

/// The limit on open files that the host was started with. Children get it back, because programs
/// that use `select` break on more.
static FIRST_FILE_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Lets the host open as many files as it may: it holds one for each running machine.
pub fn raise_file_limit() {
    let maximum = FIRST_FILE_LIMIT.maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// The `PATH` that children get.
pub fn search_path() -> std::ffi::OsString {
    env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into())
}

/// The `HOME` that children get.
pub fn home() -> PathBuf {
    env::home_dir().unwrap_or_else(|| "/".into())
}

/// Says why a program cannot be run from `start`, with `path` as its `PATH`.
pub fn check_program(program: &str, start: &Path, path: &OsStr) -> Result<(), String> {
    let check = |file: &Path| match file.metadata()?.is_dir() {
        true => Err(io::ErrorKind::IsADirectory.into()),
        false => rustix::fs::access(file, Access::EXEC_OK).map_err(io::Error::from),
    };
    if program.contains('/') {
        let file: PathBuf = start.join(program).components().collect();
        return check(&file).map_err(|error| format!("cannot run {program:?}: {}: {error}", file.display()));
    }
    let hint = match program.contains(' ') {
        true => "no shell is used, so give each argument as its own string",
        false => "install it, or give its path",
    };
    match env::split_paths(path).any(|it| check(&start.join(it).join(program)).is_ok()) {
        true => Ok(()),
        false => Err(format!("cannot run {program:?}: it is not in {}; {hint}", path.display())),
    }
}

/// Before Linux 5.11, no one call makes all descriptors close on exec. Rust's own do, but not those
/// that the host inherited. The open ones are listed, because the limit on them can be a billion.
#[allow(unsafe_code)]
fn keep_descriptors_from_children() {
    let names = files::names_in(Path::new("/proc/self/fd")).unwrap_or_default();
    for descriptor in names.iter().filter_map(|name| name.parse::<libc::c_int>().ok()).filter(|it| *it > 2) {
        // SAFETY: the call takes plain integers, and only sets a flag that all other descriptors have.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// A command that runs in a session of its own, with `PATH` and `HOME` as its only variables, and
/// with none of the host's descriptors or signal settings.
#[allow(unsafe_code)]
pub fn detached(program: impl AsRef<OsStr>, arguments: &[String], claim: Option<Claim>) -> Command {
    static FIRST: Once = Once::new();
    FIRST.call_once(keep_descriptors_from_children);
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("PATH", search_path());
    command.env("HOME", home());
    let file_limit = *FIRST_FILE_LIMIT;
    let last_signal = libc::SIGRTMAX();
    // SAFETY: the closure runs between fork and exec, where it only makes system calls and formats
    // numbers on its stack. It neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            for signal in 1..=last_signal {
                libc::signal(signal, libc::SIG_DFL);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            claim.as_ref().map_or(Ok(()), Claim::make)?;
            // Last, because until exec the child has all the host's descriptors, and could open no more.
            Ok(setrlimit(Resource::Nofile, file_limit)?)
        });
    }
    command
}

/// Lets a command run only if the child itself renames `token` to `prefix` plus its identity.
///
/// One rename both picks the only child that may run and records which it is. So the host can die
/// at any instant without leaving a process that nobody knows of.
pub struct Claim {
    token: CString,
    prefix: PathBuf,
}

impl Claim {
    pub fn new(token: &Path, prefix: PathBuf) -> io::Result<Self> {
        Ok(Self { token: CString::new(token.as_os_str().as_bytes())?, prefix })
    }

    /// Neither allocates nor locks, because it runs between fork and exec.
    fn make(&self) -> io::Result<()> {
        let mut name = [0; libc::PATH_MAX as usize];
        let mut rest = &mut name[..];
        rest.write_all(self.prefix.as_os_str().as_bytes())?;
        write!(rest, "{}\0", Identity::own()?)?;
        let name = CStr::from_bytes_until_nul(&name).map_err(|_| Errno::NAMETOOLONG)?;
        let lost_if_gone = |error| if error == Errno::NOENT { CLAIM_LOST } else { error };
        Ok(rustix::fs::rename(self.token.as_c_str(), name).map_err(lost_if_gone)?)
    }
}

/// Whether spawning failed only because the token of its [`Claim`] was gone.
pub fn lost_claim(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(CLAIM_LOST)
}
