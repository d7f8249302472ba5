//! Podman, through the Docker API that it serves.

use std::process::{Child, Command, Stdio};

use super::network::script;
use super::{IMAGE, Network};
use crate::{tool, wait_until};

/// A running Podman that has [`IMAGE`]. It is in its network's hub, and ends with that network.
pub struct Podman {
    network: Option<Network>,
    host: String,
    script: Child,
}

impl Podman {
    pub fn start() -> Self {
        let network = Network::start();
        let (folder, program) = (network.folder().to_owned(), tool("podman").expect("Podman is installed"));
        let script =
            network.command(script("podman.sh")).arg(&folder).arg(program).stdin(Stdio::null()).spawn();
        let socket = folder.join("podman/sock");
        let host = format!("unix://{}", socket.display());
        let podman = Self { network: Some(network), host, script: script.expect("podman.sh starts") };
        wait_until("Podman's socket", || socket.exists());
        let image = folder.join("image.tar").display().to_string();
        podman.docker(&["import", "--change", "ENV PATH=/bin", &image, IMAGE]);
        podman
    }

    /// Its `DOCKER_HOST`.
    pub fn host(&self) -> String {
        self.host.clone()
    }

    pub fn network(&self) -> &Network {
        self.network.as_ref().expect("it goes only on drop")
    }

    /// Runs the Docker client, which must succeed.
    #[track_caller]
    pub fn docker(&self, arguments: &[&str]) -> String {
        let mut client = Command::new(tool("docker").expect("the Docker client is installed"));
        client.env_clear().env("DOCKER_CONFIG", self.network().folder()).env("DOCKER_HOST", &self.host);
        let output = client.args(arguments).stdin(Stdio::null()).output().expect("the Docker client starts");
        assert!(output.status.success(), "docker {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        self.network = None;
        let _ = self.script.wait();
    }
}
