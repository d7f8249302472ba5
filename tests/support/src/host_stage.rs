//! One test's folder, and the options with which its hosts start.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::host::{Client, Host, MachineProcess, Output, read_lossy};
use crate::{host_machines, tools_dir};

/// The `REEVE_TOKEN` of hosts and clients, unless a test removes it.
pub const TOKEN: &str = "test-token";

/// How much of each host's log a failed test shows.
const SHOWN_LOG_LINES: usize = 200;

pub struct Stage {
    dir: TempDir,
    binary: PathBuf,
    cache_dir: Option<PathBuf>,
    /// A port that refuses connections, for AWS calls that a test has pointed nowhere else.
    closed_port: TcpSocket,
}

impl Stage {
    /// `binary` is `env!("CARGO_BIN_EXE_reeve")`.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let closed_port = TcpSocket::new_v4().expect("a socket");
        // Where loopback is down, as in a new network namespace, every port refuses.
        let _ = closed_port.bind(([127, 0, 0, 1], 0).into());
        let dir = tempfile::Builder::new().prefix("reeve-").tempdir().expect("a temporary folder");
        // Tests share their compiled policies, which take seconds to make.
        let cache_dir = Some(tools_dir().join("compiled"));
        let stage = Self { dir, binary: binary.into(), cache_dir, closed_port };
        for folder in [stage.policy_dir(), stage.home(), stage.path("output")] {
            fs::create_dir(folder).expect("a folder");
        }
        stage
    }

    /// Its hosts keep compiled code where Reeve does by default, and so begin with none.
    pub fn with_own_cache(mut self) -> Self {
        self.cache_dir = None;
        self
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.cache_dir.clone().unwrap_or_else(|| self.state_dir().join("cache"))
    }

    /// The folder in which hosts and commands run.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir().join(name)
    }

    pub fn state_dir(&self) -> PathBuf {
        self.path("state")
    }

    pub fn policy_dir(&self) -> PathBuf {
        self.path("policies.d")
    }

    /// A URL that refuses connections.
    pub fn closed_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.closed_port.local_addr().expect("an address").port())
    }

    /// Every host hands its `HOME` down to its machines, which marks them as this test's.
    fn home(&self) -> PathBuf {
        self.path("home")
    }

    /// Writes a file such as `policies.d/a.toml` in one step, so that no host reads half of it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let (path, staged) = (self.path(name), self.path(format!(".staged-{}", fastrand::u64(..))));
        fs::create_dir_all(path.parent().expect("a file in a folder")).expect("a folder");
        fs::write(&staged, contents).and_then(|()| fs::rename(&staged, &path)).expect("a written file");
        path
    }

    /// A host's options. Its defaults are all variables, so any flag overrides them. It listens on
    /// a free port, and reaches no Docker engine or AWS but those that the test names.
    pub fn host(&self) -> Launch {
        let launch = Launch {
            dir: self.dir().to_owned(),
            home: self.home(),
            binary: self.binary.clone(),
            prefix: Vec::new(),
            args: Vec::new(),
            env: self.cache_dir.iter().map(|folder| ("REEVE_CACHE_DIR".into(), folder.into())).collect(),
        };
        launch
            .env("REEVE_LISTEN", "127.0.0.1:0")
            .env("REEVE_URL", self.closed_url())
            .env("REEVE_TOKEN", TOKEN)
            .env("REEVE_STATE_DIR", self.state_dir())
            .env("REEVE_POLICY_DIR", self.policy_dir())
            .env("XDG_STATE_HOME", self.home())
            .env("DOCKER_HOST", format!("unix://{}", self.path("no-docker.sock").display()))
            .env("AWS_ENDPOINT_URL", self.closed_url())
            .env("AWS_ACCESS_KEY_ID", "dummy")
            .env("AWS_SECRET_ACCESS_KEY", "dummy")
            .env("AWS_EC2_METADATA_DISABLED", "true")
    }

    /// Starts a host with the defaults. Several share the state directory, and so form a cluster.
    #[track_caller]
    pub fn start(&self) -> Host {
        self.host().start()
    }

    /// Runs commands that reach no host, until it is given a `REEVE_URL` or `--url`.
    pub fn client(&self) -> Client {
        self.host().client()
    }

    /// The live `process` machines of this test's hosts, as the operating system shows them.
    pub fn machines(&self) -> Vec<MachineProcess> {
        host_machines::list(&self.home())
    }

    pub fn machines_of(&self, group: &str) -> Vec<MachineProcess> {
        self.machines().into_iter().filter(|machine| machine.group == group).collect()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        host_machines::kill_all(&self.home());
        if !std::thread::panicking() {
            return;
        }
        let files = fs::read_dir(self.path("output")).into_iter().flatten().flatten();
        let mut logs: Vec<_> =
            files.map(|file| file.path()).filter(|file| file.extension() == Some("log".as_ref())).collect();
        logs.sort();
        for log in logs {
            let text = read_lossy(&log);
            let lines: Vec<_> = text.lines().collect();
            eprintln!(
                "---- {}\n{}",
                log.display(),
                lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..].join("\n")
            );
        }
    }
}

/// How a host is started.
#[derive(Clone)]
pub struct Launch {
    pub(crate) dir: PathBuf,
    home: PathBuf,
    binary: PathBuf,
    prefix: Vec<OsString>,
    args: Vec<OsString>,
    env: BTreeMap<OsString, OsString>,
}

impl Launch {
    /// More flags for `reeve serve`.
    pub fn args(mut self, args: &[impl AsRef<OsStr>]) -> Self {
        self.args.extend(args.iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(OsStr::new(name));
        self
    }

    /// Runs the host and its clients through a program that execs its arguments, such as `nsenter`.
    pub fn prefix(mut self, words: &[impl AsRef<OsStr>]) -> Self {
        self.prefix = words.iter().map(Into::into).collect();
        self
    }

    /// Gives the host an empty policy directory, `FOLDER/policies.d`. Hosts of `process` machines must share
    /// their state directory, so for root, a mount namespace also puts its copies of policies in `FOLDER/copies`.
    pub fn without_policies(self, folder: &str) -> Self {
        let (own, shared) = (self.dir.join(folder), self.dir.join("state/copies"));
        let [policies, copies] = ["policies.d", "copies"].map(|name| own.join(name));
        [&policies, &copies, &shared].into_iter().for_each(|it| fs::create_dir_all(it).expect("a folder"));
        let script = r#"mount --bind "$1" "$2" && shift 2 && exec "$@""#;
        let words = ["unshare", "--mount", "sh", "-c", script, "sh"].map(OsStr::new);
        let prefix = [&words[..], &[copies.as_os_str(), shared.as_os_str()]].concat();
        self.env("REEVE_POLICY_DIR", &policies).prefix(if rustix::process::geteuid().is_root() {
            &prefix
        } else {
            &[]
        })
    }

    #[track_caller]
    pub fn start(self) -> Host {
        self.try_start().unwrap_or_else(|ended| panic!("the host did not start: {ended}"))
    }

    /// For a host that should refuse to start. All that it printed is in `stderr`.
    pub fn try_start(self) -> Result<Host, Output> {
        let logs = (1..).map(|number| self.dir.join(format!("output/host-{number:02}.log")));
        let log = logs.into_iter().find(|log| fs::File::create_new(log).is_ok() || !log.exists());
        Host::start(self, log.expect("a free name"))
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(self.clone())
    }

    pub(crate) fn serve_command(&self) -> Command {
        let mut command = self.command();
        command.env("HOME", &self.home).arg("serve").args(&self.args);
        command
    }

    /// `reeve`, with none of the settings of whoever runs the tests.
    pub(crate) fn command(&self) -> Command {
        let mut words = self.prefix.iter().map(OsString::as_os_str).chain([self.binary.as_os_str()]);
        let mut command = Command::new(words.next().expect("a program"));
        for (name, _) in std::env::vars_os() {
            if ["REEVE_", "INFRAKIT_", "AWS_", "DOCKER_", "CLICOLOR"]
                .iter()
                .any(|own| name.to_string_lossy().starts_with(own))
            {
                command.env_remove(name);
            }
        }
        command.args(words).envs(&self.env).current_dir(&self.dir);
        command
    }
}
