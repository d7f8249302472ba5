//! A real Swarm with a host beside it, and group files whose machines join it.

mod manager;
mod reeve;

pub use manager::{Manager, Node, Park, READY, Service, Task};
pub use reeve::Reeve;
use reeve_support::swarm::Swarm;
use reeve_support::{Permit, docker, require, wait_for, wait_until};
use serde_json::json;

/// What each worker's engine offers.
pub const GPUS: u32 = 2;

pub struct Site {
    pub reeve: Reeve,
    pub manager: Manager,
    pub swarm: Swarm,
    _permit: Permit,
}

impl Site {
    /// `None` if this computer cannot run engines.
    pub fn start() -> Option<Self> {
        Self::with_environment(&[])
    }

    pub fn with_environment(environment: &[(&str, String)]) -> Option<Self> {
        if !require(docker::NEEDS) {
            return None;
        }
        Reeve::pin_binary();
        let permit = Permit::acquire();
        let swarm = Swarm::start();
        // Work and global services are for the workers.
        swarm.manager.docker(&["node", "update", "--availability", "drain", "seed"]);
        let reeve = Reeve::start(&[environment, &[("DOCKER_HOST", swarm.manager.host())]].concat());
        Some(Self { reeve, manager: Manager::new(&swarm.manager), swarm, _permit: permit })
    }

    /// Applies an autoscaled group of engines. `top` is its top-level keys, such as `max`, and
    /// `settings` those of `swarm-autoscale`. Its nodes have the label `pool`, with its name.
    pub fn apply(&self, name: &str, top: &str, settings: &str) {
        let command =
            self.swarm.machine_command(&["--engine", &format!("--node-generic-resource=gpu={GPUS}")]);
        let machine = format!("backend = 'process'; machine.command = {}", json!(command));
        self.reeve.apply(&group_file(name, &format!("{top}; {machine}"), settings));
    }

    /// Waits until a service has this many running tasks, and gives them.
    #[track_caller]
    pub fn until_running(&self, service: &str, count: usize) -> Vec<Task> {
        wait_for(&format!("{count} running tasks of {service}"), || {
            Some(self.manager.running(service)).filter(|tasks| tasks.len() == count)
        })
    }

    /// Creates a service of one task, and gives the task once it runs.
    #[track_caller]
    pub fn run(&self, service: &Service) -> Task {
        self.manager.create(service);
        self.until_running(service.name(), 1).remove(0)
    }

    /// Waits until there are `open` and `parked` workers and no others, and gives the parked ones.
    #[track_caller]
    pub fn until_nodes(&self, park: Park, open: usize, parked: usize) -> Vec<Node> {
        wait_for(&format!("{open} open and {parked} parked nodes"), || {
            // A node that has just joined is drained too, but lacks its labels.
            let (resting, others): (Vec<_>, Vec<_>) = (self.manager.workers().into_iter())
                .partition(|node| node.is_parked(park) && node.labels["pool"].is_string());
            (resting.len() == parked && others.len() == open && others.iter().all(Node::is_open))
                .then_some(resting)
        })
    }

    #[track_caller]
    pub fn until_removed(&self, node: &str) {
        wait_until("the node to be removed", || self.manager.history(node).contains(&"removed".into()));
    }
}

/// The file of a group that `swarm-autoscale` scales. Semicolons separate keys.
pub fn group_file(name: &str, top: &str, settings: &str) -> String {
    format!("name = '{name}'; {top}; swarm.labels.pool = '{name}'; [policies.swarm-autoscale]; {settings}")
}
