//! Starting engines a few at a time, and reading what they show.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex};

use reeve_support::docker::{Dockerd, IMAGE, NEEDS, SERVER};
use reeve_support::require;
use reeve_support::swarm::Swarm;
use serde_json::{Value, json};

use crate::operator::Reeve;

/// How many tests have engines at once. More would starve Raft and the leases.
const AT_ONCE: usize = 3;

static RUNNING: Mutex<usize> = Mutex::new(0);
static ENDED: Condvar = Condvar::new();

/// A test's leave to run engines.
pub struct Turn(());

/// Waits for a turn. `None` if this computer cannot run engines.
pub fn turn() -> Option<Turn> {
    require(NEEDS).then(|| {
        *ENDED.wait_while(RUNNING.lock().unwrap(), |running| *running >= AT_ONCE).unwrap() += 1;
        Turn(())
    })
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        ENDED.notify_one();
    }
}

/// A host that uses this engine.
pub fn host_of(engine: &Dockerd) -> Reeve {
    Reeve::start(&[("DOCKER_HOST", engine.host())])
}

/// The group `web`, of containers that serve a page. `top` is its size and other top-level keys.
pub fn web(top: &str, release: u32) -> String {
    format!(
        r#"
        name = "web"
        backend = "docker"
        {top}
        [machine]
        image = "{IMAGE}"
        command = {}
        ports = ["8080"]
        env = {{ RELEASE = "{release}" }}
        [health]
        http = "http://{{{{reeve.ip}}}}:{{{{reeve.port}}}}/"
        interval = "200ms"
        "#,
        json!(SERVER)
    )
}

/// The group `workers`, of one process that is an engine and joins the Swarm. Its last table is `[swarm]`.
pub fn workers(swarm: &Swarm) -> String {
    let command = json!(swarm.machine_command(&[]));
    format!("name = 'workers'\nbackend = 'process'\nsize = 1\n[machine]\ncommand = {command}\n[swarm]\n")
}

/// Starts a server as someone other than Reeve would, and gives its id.
pub fn run_server(engine: &Dockerd, options: &[&str]) -> String {
    engine.docker(&[&["run", "--detach", "--expose", "8080"], options, &[IMAGE], &SERVER].concat())
}

/// The ids of the containers that `docker ps` shows with these options.
pub fn containers(engine: &Dockerd, options: &[&str]) -> BTreeSet<String> {
    let ids = engine.docker(&[&["ps", "--quiet", "--no-trunc"], options].concat());
    ids.lines().map(str::to_owned).collect()
}

/// Its status, process and start time, which any stop or restart would change.
pub fn life_of(engine: &Dockerd, container: &str) -> Value {
    engine.inspect("container", container)["State"].take()
}

/// Every node, unless the engine cannot tell just now.
pub fn try_nodes(engine: &Dockerd) -> Option<Vec<Value>> {
    let ids = engine.try_docker(&["node", "ls", "--quiet"]).ok()?;
    let inspect: Vec<_> = ["node", "inspect"].into_iter().chain(ids.lines()).collect();
    serde_json::from_str(&engine.try_docker(&inspect).ok()?).ok()
}

/// The ids of all nodes.
pub fn node_ids(swarm: &Swarm) -> BTreeSet<String> {
    swarm.manager.docker(&["node", "ls", "--quiet"]).lines().map(str::to_owned).collect()
}

/// Waits until a service has a running task, and gives it.
pub fn running_task(swarm: &Swarm, service: &str) -> Value {
    reeve_support::wait_for(&format!("a task of {service} to run"), || {
        swarm.tasks(service).into_iter().find(|task| task["Status"]["State"] == "running")
    })
}
