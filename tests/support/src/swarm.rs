//! A real Swarm, whose nodes are engines on a private network. It needs [`crate::docker::NEEDS`].

use serde_json::Value;

use crate::docker::{Dockerd, IMAGE, Network};
use crate::wait_until;

/// A Swarm, and the manager that founded it.
pub struct Swarm {
    pub manager: Dockerd,
}

impl Swarm {
    /// Starts a Swarm of one active manager, named `seed`.
    pub fn start() -> Self {
        Self { manager: Network::start().start_machine("seed", &["--init"]) }
    }

    pub fn network(&self) -> &Network {
        self.manager.network()
    }

    /// Starts an engine that joins as a drained `worker` or `manager`, and waits until it is ready.
    pub fn join(&self, name: &str, role: &str) -> Dockerd {
        let token = self.manager.docker(&["swarm", "join-token", "--quiet", role]);
        let manager = format!("{}:2377", self.manager.address());
        let engine = self.network().start_machine(name, &["--join", &manager, &token]);
        let id = node_id(&engine);
        wait_until("the node to be ready", || {
            self.manager.inspect("node", &id)["Status"]["State"] == "ready"
        });
        engine
    }

    /// The `command` of a `process` machine that joins this Swarm. `options` are further arguments
    /// of `machine.sh`, such as `--` and a command to run on the machine.
    pub fn machine_command(&self, options: &[&str]) -> Vec<String> {
        let join = ["--join", "{{reeve.swarm_manager}}", "{{reeve.swarm_token}}"];
        self.network().machine_command("{{reeve.machine}}", &[&join, options].concat())
    }

    /// Creates a service of the test image, without waiting for its tasks.
    #[track_caller]
    pub fn create_service(&self, name: &str, options: &[&str], command: &[&str]) {
        Self::create_service_at(&self.manager, name, options, command);
    }

    /// As [`Self::create_service`], through another manager than the founder.
    #[track_caller]
    pub fn create_service_at(manager: &Dockerd, name: &str, options: &[&str], command: &[&str]) {
        let create = ["service", "create", "--detach", "--no-resolve-image", "--name", name];
        // Without IPVS in the kernel, virtual addresses do not work.
        let defaults = ["--endpoint-mode", "dnsrr", "--init"];
        manager.docker(&[&create[..], &defaults, options, &[IMAGE], command].concat());
    }

    /// A service's tasks, past ones included, as the manager shows them.
    pub fn tasks(&self, service: &str) -> Vec<Value> {
        let ids = self.manager.docker(&["service", "ps", "--quiet", service]);
        // A past task may be reaped between the two calls.
        let shown =
            ids.lines().filter_map(|id| self.manager.try_docker(&["inspect", "--type=task", id]).ok());
        shown.flat_map(|text| serde_json::from_str::<Vec<Value>>(&text).expect("JSON")).collect()
    }
}

/// The id of an engine's node.
pub fn node_id(engine: &Dockerd) -> String {
    engine.docker(&["info", "--format", "{{.Swarm.NodeID}}"])
}
