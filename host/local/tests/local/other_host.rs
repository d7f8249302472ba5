//! A host in a process of its own, which a test can kill or freeze. It is this test binary again.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, iter};

use rustix::process::{Pid, Signal, kill_process};

const STATE_DIR: &str = "OTHER_HOST_STATE_DIR";
const READY: &str = "the other host is ready";

pub struct OtherHost(Child);

impl OtherHost {
    /// The command that runs `test` as the other host.
    pub fn command(test: &str, state_dir: &Path) -> Vec<String> {
        let setting = format!("{STATE_DIR}={}", state_dir.display());
        let binary = env::current_exe().unwrap().display().to_string();
        ["env", &setting, &binary, "--exact", test, "--nocapture"].map(String::from).into()
    }

    /// Runs `test` again, and returns when that has called [`ready`].
    pub fn start(test: &str, state_dir: &Path) -> Self {
        let command = Self::command(test, state_dir);
        let mut host =
            Self(Command::new(&command[0]).args(&command[1..]).stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(host.0.stdout.as_mut().unwrap()).lines();
        assert!(iter::from_fn(|| lines.next()?.ok()).any(|line| line.contains(READY)));
        host
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn succeeded(&mut self) -> bool {
        self.0.wait().unwrap().success()
    }
}

impl Drop for OtherHost {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The state directory, if this run of the test is to play the other host.
pub fn role() -> Option<PathBuf> {
    env::var_os(STATE_DIR).map(Into::into)
}

pub fn ready() {
    println!("{READY}");
}
