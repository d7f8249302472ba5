//! Naming an engine.

use reeve_model::ids::Location;

use crate::engine::{Engine, Failure, found};

/// As many characters of an id as `docker network ls` shows.
const SHORT_ID: usize = 12;

/// The engine's own id will not do: up to 20.10, all engines of a computer share it. An engine makes
/// its `none` network once, with a random id, and keeps that with its containers. Computers that
/// were cloned from one disk share even that, so the computer's name is added.
pub async fn of(engine: &Engine) -> Result<Location, Failure> {
    let none =
        engine.call("find the network `none`", async |docker| docker.inspect_network("none", None).await);
    let (none, info) = tokio::join!(none, engine.info());
    let info = info?;
    let which = match found(none)?.and_then(|network| network.id) {
        Some(id) => id.chars().take(SHORT_ID).collect(),
        // Podman has no such network.
        None => format!("in {}", info.docker_root_dir.unwrap_or_default()),
    };
    Ok(format!("the Docker engine {which} on {}", info.name.unwrap_or_default()).into())
}
