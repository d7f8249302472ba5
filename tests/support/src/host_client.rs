//! Running `reeve`'s client commands.

use std::ffi::OsStr;
use std::fmt;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use reeve_model::event::Event;
use reeve_model::status::{GroupStatus, Status};
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::host::{Launch, read_lossy};
use crate::wait_for;

/// Runs commands in the stage's folder. Each must end within [`crate::TIMEOUT`].
#[derive(Clone)]
pub struct Client(Launch);

impl Client {
    pub(crate) fn new(launch: Launch) -> Self {
        Self(launch)
    }

    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        Self(self.0.env(name, value))
    }

    pub fn without_env(self, name: &str) -> Self {
        Self(self.0.without_env(name))
    }

    /// For a test that needs binary output, another folder or a longer wait.
    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.0.command();
        command.args(args).stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, args: &[impl AsRef<OsStr>]) -> Running {
        let [stdout, stderr] =
            [(); 2].map(|()| NamedTempFile::new_in(self.0.dir.join("output")).expect("a file"));
        let open = |file: &NamedTempFile| file.reopen().expect("a file");
        let child =
            self.command(args).stdout(open(&stdout)).stderr(open(&stderr)).spawn().expect("reeve starts");
        let words: Vec<_> = args.iter().map(|word| word.as_ref().to_string_lossy()).collect();
        Running { child, stdout, stderr, description: format!("reeve {}", words.join(" ")) }
    }

    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Output {
        self.spawn(args).wait()
    }

    /// Runs `reeve apply` on a file with this text.
    pub fn apply(&self, text: &str, flags: &[&str]) -> Output {
        let mut file = NamedTempFile::with_suffix_in(".toml", &self.0.dir).expect("a file");
        file.write_all(text.as_bytes()).expect("a written file");
        self.run(&[&["apply", file.path().to_str().expect("a plain path")], flags].concat())
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        self.run(&["status", "--json"]).json()
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        self.run(&["events", "--json"]).json()
    }

    /// Polls the status until `find` gives a value, through any failures of the command.
    #[track_caller]
    pub fn wait_status<T>(&self, what: &str, mut find: impl FnMut(Status) -> Option<T>) -> T {
        let mut last = ShownOnFailure(None);
        wait_for(what, || {
            let output = last.0.insert(self.run(&["status", "--json"]));
            (output.code == Some(0)).then(|| output.json()).and_then(&mut find)
        })
    }

    /// Waits until the leader lists this many hosts. It reads them only once a second.
    #[track_caller]
    pub fn wait_hosts(&self, count: usize) {
        self.wait_status(&format!("{count} hosts"), |status| (status.hosts.len() == count).then_some(()));
    }

    #[track_caller]
    pub fn wait_group(
        &self,
        name: &str,
        what: &str,
        mut holds: impl FnMut(&GroupStatus) -> bool,
    ) -> GroupStatus {
        self.wait_status(&format!("{name} {what}"), |status| {
            status.groups.into_iter().find(|group| group.name.as_str() == name && holds(group))
        })
    }
}

struct ShownOnFailure(Option<Output>);

impl Drop for ShownOnFailure {
    fn drop(&mut self) {
        if let Some(output) = self.0.as_ref().filter(|_| std::thread::panicking()) {
            eprintln!("the last status: {output}");
        }
    }
}

/// A command that has not ended yet. Dropping it kills it.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    description: String,
}

impl Running {
    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        read_lossy(self.stdout.path())
    }

    /// As Ctrl-C does.
    pub fn interrupt(&self) {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, rustix::process::Signal::INT).expect("the command runs");
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("the command can be waited for").is_some()
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let what = format!("`{}` to end", self.description);
        let status = wait_for(&what, || self.child.try_wait().expect("the command can be waited for"));
        Output { code: status.code(), stdout: self.stdout(), stderr: read_lossy(self.stderr.path()) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("`{}` printed:\n{}{}", self.description, self.stdout(), read_lossy(self.stderr.path()));
        }
    }
}

#[derive(Clone, Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Requires exit code 0, and gives the standard output.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self}");
        &self.stdout
    }

    /// Requires this exit code and these words in the standard error.
    #[track_caller]
    pub fn failure(&self, code: i32, words: &str) {
        assert!(
            self.code == Some(code) && self.stderr.contains(words),
            "expected {code} and {words:?}: {self}"
        );
    }

    /// Requires success, and parses the standard output.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        serde_json::from_str(self.success()).unwrap_or_else(|error| panic!("{error}: {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {:?}\n{}{}", self.code, self.stdout, self.stderr)
    }
}
