//! Real `reeve` processes for end-to-end tests.
//!
//! A [`Stage`] is one test's temporary folder, with a state directory and a policy directory. It
//! starts [`Host`]s, and when it is dropped it kills them and all of their machines.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};

use reeve_model::status::{GroupStatus, Phase, Status};
use rustix::process::{Pid, Signal, kill_process};

pub use crate::host_client::{Client, Output, Running};
pub use crate::host_machines::MachineProcess;
pub use crate::host_stage::{Launch, Stage, TOKEN};
use crate::wait_for;

/// A running `reeve serve`. Dropping it leaves it running until its stage is dropped.
pub struct Host {
    launch: Launch,
    child: Child,
    log: PathBuf,
    url: String,
}

impl Host {
    /// Returns once the host serves, or gives its exit code and log if it ends first.
    pub(crate) fn start(launch: Launch, log: PathBuf) -> Result<Self, Output> {
        let earlier = fs::read_to_string(&log).unwrap_or_default().len();
        let file = File::options().create(true).append(true).open(&log).expect("a log file");
        let mut command = launch.serve_command();
        command.stdin(Stdio::null()).stdout(file.try_clone().expect("a log file")).stderr(file);
        let mut child = command.process_group(0).spawn().expect("reeve starts");
        let url = wait_for("the host to listen", || {
            let ended = child.try_wait().expect("the host can be waited for");
            let text = read_lossy(&log).split_off(earlier);
            match ended {
                Some(status) => {
                    Some(Err(Output { code: status.code(), stdout: String::new(), stderr: text }))
                }
                None => bound_url(&text).map(Ok),
            }
        })?;
        Ok(Self { launch, child, log, url })
    }

    /// The URL at which it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output and error, through all restarts.
    pub fn log(&self) -> String {
        read_lossy(&self.log)
    }

    /// Runs commands against this host, with its token, its state directory and its prefix.
    pub fn client(&self) -> Client {
        self.launch.client().env("REEVE_URL", &self.url)
    }

    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Output {
        self.client().run(args)
    }

    /// Applies a group file with this text, and does not wait.
    #[track_caller]
    pub fn apply(&self, text: &str) {
        self.client().apply(text, &[]).success();
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        self.client().status()
    }

    #[track_caller]
    pub fn wait_steady(&self, group: &str) -> GroupStatus {
        self.client().wait_group(group, "to be steady", |group| group.phase == Phase::Steady)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the host is there to signal");
    }

    /// SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// SIGCONT.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGTERM, and waits for the host to end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGKILL, if the host still runs, and waits for it to end.
    pub fn kill(&mut self) {
        self.child.kill().expect("the host can be killed");
        self.wait();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the host to end", || self.child.try_wait().expect("the host can be waited for"))
    }

    /// Kills the host if it still runs, and starts it again with the same options and port.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        let address = self.url.split_once("://").expect("a URL").1;
        let launch = self.launch.clone().env("REEVE_LISTEN", address);
        // Another test's outgoing connection may have taken the port for a moment.
        *self = wait_for("the host's port", || match Self::start(launch.clone(), self.log.clone()) {
            Err(ended) if ended.stderr.contains("cannot listen") => None,
            started => Some(started.unwrap_or_else(|ended| panic!("the host did not restart: {ended}"))),
        });
    }
}

pub(crate) fn read_lossy(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

/// Finds the URL in a log of either format, once its line is whole.
fn bound_url(log: &str) -> Option<String> {
    let (url, _) = log.split_once("listening on ")?.1.split_once(['\n', '"'])?;
    Some(url.to_owned())
}
