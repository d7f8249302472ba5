//! One engine.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Entered, Network, namespace};
use crate::{tool, wait_until};

/// A running engine that has [`super::IMAGE`].
pub struct Dockerd {
    home: PathBuf,
    script: Option<Child>,
    network: Network,
}

impl Dockerd {
    /// Starts an engine on a network of its own.
    pub fn start() -> Self {
        Network::start().start_machine("engine", &[])
    }

    pub(super) fn once_up(network: &Network, name: &str, script: Option<Child>) -> Self {
        let mut engine = Self { home: network.home(name), script, network: network.clone() };
        wait_until(&format!("the machine {name} to be up"), || {
            let ended = engine.script.as_mut().and_then(|script| script.try_wait().expect("it is ours"));
            assert_eq!(ended, None, "the machine {name} did not start");
            engine.home.join("ready").exists()
        });
        engine
    }

    /// Its `DOCKER_HOST`.
    pub fn host(&self) -> String {
        format!("unix://{}/sock", self.home.display())
    }

    /// Its address on the network.
    pub fn address(&self) -> String {
        self.read("address")
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// A command that runs on this machine's network, reaches its containers, and has `DOCKER_HOST`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = namespace::command(&self.read("pid"), program);
        command.env("DOCKER_HOST", self.host());
        command
    }

    /// Moves this thread onto this machine's network, where it reaches the containers.
    pub fn enter(&self) -> Entered {
        namespace::enter(&self.read("pid"))
    }

    /// Runs the Docker client, and gives what it printed or its error.
    pub fn try_docker(&self, arguments: &[&str]) -> Result<String, String> {
        let output = Command::new(tool("docker").expect("the Docker client is installed"))
            .env_clear()
            .env("DOCKER_CONFIG", &self.home)
            .env("DOCKER_HOST", self.host())
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .expect("the Docker client starts");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Runs the Docker client, which must succeed.
    #[track_caller]
    pub fn docker(&self, arguments: &[&str]) -> String {
        match self.try_docker(arguments) {
            Ok(output) => output,
            Err(error_text) => panic!("docker {arguments:?} failed: {error_text}"),
        }
    }

    /// What `docker KIND inspect NAME` shows.
    #[track_caller]
    pub fn inspect(&self, kind: &str, name: &str) -> Value {
        let shown: Value = serde_json::from_str(&self.docker(&[kind, "inspect", name])).expect("JSON");
        shown[0].clone()
    }

    /// Kills the daemon, runs `meanwhile`, and waits until the daemon is back. Its containers run
    /// on until then, and longer only with the engine flag `--live-restore`.
    pub fn without_daemon<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        let held = File::create(self.home.join("held")).expect("the machine's folder is there");
        held.lock().expect("a lock");
        let killed = Command::new("nsenter")
            .args(["--target", &self.read("init"), "--pid", "--mount"])
            .args(["sh", "-c", "kill -KILL $(cat /run/dockerd.pid)"])
            .status();
        assert!(killed.expect("nsenter starts").success());
        wait_until("the daemon to stop", || self.try_docker(&["version"]).is_err());
        let result = meanwhile();
        held.unlock().expect("it is locked");
        wait_until("the daemon to return", || self.try_docker(&["version"]).is_ok());
        result
    }

    /// Plugs the machine into the network, or pulls its cable.
    pub fn set_connected(&self, connected: bool) {
        let mut ip = self.command(tool("ip").expect("iproute2 is installed"));
        let status = ip.args(["link", "set", "eth0", if connected { "up" } else { "down" }]).status();
        assert!(status.expect("ip starts").success());
    }

    /// Ends the machine with SIGKILL, as a power cut would.
    pub fn kill(&self) {
        let pid = self.read("pid").parse().ok().and_then(Pid::from_raw).expect("a pid");
        kill_process(pid, Signal::KILL).expect("the machine is running");
        wait_until("the engine to die", || self.try_docker(&["version"]).is_err());
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.home.join(file)).expect("machine.sh wrote it").trim().to_owned()
    }
}

impl Drop for Dockerd {
    fn drop(&mut self) {
        let Some(script) = &mut self.script else { return };
        if matches!(script.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(script), Signal::TERM);
            let _ = script.wait();
        }
    }
}
