//! The Docker adapters against real engines. Tests share one engine and one Swarm, unless they
//! would disturb the others.

mod backend;
mod connection;
mod coordinator;
mod data;
mod machines;
mod registry;
mod swarm;

use std::sync::LazyLock;
use std::time::Duration;

use reeve_docker::{DockerBackend, Engine};
use reeve_model::ports::backend::{Backend, Handle, Instance, Launch, Marks};
use reeve_support::docker::{self, Dockerd, IMAGE, SERVER};
use reeve_support::swarm::Swarm;
use reeve_support::{eventually, require};
use serde_json::{Value, json};

/// Two managers, so that the second passes every call on to Raft's leader, as most do.
struct Managers {
    swarm: Swarm,
    follower: Dockerd,
}

fn engine() -> Option<&'static Dockerd> {
    static ENGINE: LazyLock<Dockerd> = LazyLock::new(Dockerd::start);
    require(docker::NEEDS).then(|| &*ENGINE)
}

fn managers() -> Option<&'static Managers> {
    static MANAGERS: LazyLock<Managers> = LazyLock::new(|| {
        let swarm = Swarm::start();
        swarm.manager.docker(&["swarm", "update", "--autolock", "--task-history-limit", "7"]);
        Managers { follower: swarm.join("follower", "manager"), swarm }
    });
    require(docker::NEEDS).then(|| &*MANAGERS)
}

fn backend_of(engine: &Dockerd) -> DockerBackend {
    DockerBackend::new(Engine::at(engine.host()))
}

/// A launch of a web server, with `keys` laid over its table. Its cluster has its name.
fn launch(name: &str, keys: Value) -> Launch {
    let server = json!({"image": IMAGE, "command": SERVER});
    let machine = [server, keys].into_iter().flat_map(|table| table.as_object().unwrap().clone()).collect();
    let marks = Marks { cluster: name.into(), group: "web".into(), machine: name.into(), ..Marks::default() };
    Launch { marks, machine, ..Launch::default() }
}

fn handle(instance: &Instance) -> Handle {
    let machine = instance.marks.as_ref().map_or("adopted".into(), |marks| marks.machine.clone());
    Handle { machine, backend_id: instance.backend_id.clone(), known_for: Duration::ZERO, adopted: None }
}

fn id(instance: &Instance) -> &str {
    instance.backend_id.as_ref().unwrap().as_str()
}

async fn run(backend: &DockerBackend, launch: &Launch) -> Instance {
    let created = backend.create(launch).await.unwrap();
    backend.start(&handle(&created), launch).await.unwrap()
}

/// Asserts that a result is an error of this variant, whose message has this text.
#[macro_export]
macro_rules! assert_fails {
    ($result:expr, $variant:pat, $text:expr) => {
        match $result {
            Err(error @ $variant) if error.to_string().contains($text) => {}
            other => panic!("expected {} with {:?}, got {other:?}", stringify!($variant), $text),
        }
    };
}
