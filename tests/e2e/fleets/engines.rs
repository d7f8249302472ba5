//! Starting engines a few at a time, and reading what they show.

use std::collections::BTreeSet;

use reeve_support::docker::{Dockerd, IMAGE, NEEDS, SERVER};
use reeve_support::swarm::Swarm;
use reeve_support::{Permit, require};
use serde_json::{Value, json};

use crate::operator::Reeve;

/// Waits until this test may run engines. `None` if this computer cannot run them.
pub fn permit() -> Option<Permit> {
    require(NEEDS).then(Permit::acquire)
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
pub fn run_state(engine: &Dockerd, container: &str) -> Value {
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
