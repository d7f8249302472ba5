//! The private network that engines are on.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use super::{Dockerd, Entered, namespace};

/// A bridge in a namespace of its own, the hub. When its last clone and engine are dropped, or the
/// test process dies, so does every machine on it, whoever started it.
#[derive(Clone)]
pub struct Network(Arc<Hub>);

struct Hub {
    folder: PathBuf,
    script: Child,
}

pub(super) fn script(name: &str) -> String {
    format!("{}/src/docker/{name}", env!("CARGO_MANIFEST_DIR"))
}

impl Network {
    pub fn start() -> Self {
        // Not under TMPDIR, which may be too long for the path of a socket.
        let folder = tempfile::Builder::new().prefix("reeve-").tempdir_in("/tmp").expect("a folder").keep();
        let mut script = Command::new(script("network.sh"))
            .arg(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Out of reach of Ctrl-C, because it cleans up after the test.
            .process_group(0)
            .spawn()
            .expect("network.sh starts");
        let greeting = BufReader::new(script.stdout.take().expect("it is piped")).lines().next();
        let hub = Hub { folder, script };
        assert!(greeting.is_some(), "network.sh failed");
        Self(Arc::new(hub))
    }

    /// The program and arguments that run one machine; `machine.sh` documents `options`. It suits a
    /// `process` machine, with `{{reeve.machine}}` as the name. No name can be used twice.
    pub fn machine_command(&self, name: &str, options: &[&str]) -> Vec<String> {
        let fixed = [script("machine.sh"), self.0.folder.display().to_string(), name.to_owned()];
        fixed.into_iter().chain(options.iter().map(ToString::to_string)).collect()
    }

    /// Starts a machine, and waits until it is up. It is switched off on drop.
    pub fn start_machine(&self, name: &str, options: &[&str]) -> Dockerd {
        let command = self.machine_command(name, options);
        let script = Command::new(&command[0]).args(&command[1..]).stdin(Stdio::null()).spawn();
        Dockerd::once_up(self, name, Some(script.expect("machine.sh starts")))
    }

    /// Waits until a machine that something else starts is up. Dropping this leaves it running.
    pub fn machine(&self, name: &str) -> Dockerd {
        Dockerd::once_up(self, name, None)
    }

    /// A command that runs in the hub, and so reaches every machine.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        namespace::command(&self.0.script.id().to_string(), program)
    }

    /// Moves this thread into the hub.
    pub fn enter(&self) -> Entered {
        namespace::enter(&self.0.script.id().to_string())
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0.folder
    }

    pub(super) fn home(&self, name: &str) -> PathBuf {
        self.0.folder.join("machines").join(name)
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        // This closes the script's input first, which is its cue to clean up.
        let _ = self.script.wait();
    }
}
