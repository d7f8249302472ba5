//! Finding the container that this host runs in, and the address of its Swarm node.

use std::net::IpAddr;

use reeve_model::ids::BackendId;

use crate::engine::{Engine, found};

const ID_LENGTH: usize = 64;

/// The container that this process runs in, if it is one of this engine's. Docker is contacted
/// only if the process's mounts name a container.
///
/// If the engine does not answer, the mounts are believed: a host that wrongly thought itself to be
/// on no machine could terminate its own.
pub async fn own_container(engine: &Engine) -> Option<BackendId> {
    let mounts = tokio::fs::read_to_string("/proc/self/mountinfo").await.ok()?;
    let id = container_in(&mounts)?;
    let answer =
        engine.call("find this host's container", async |docker| docker.inspect_container(id, None).await);
    (!matches!(found(answer.await), Ok(None))).then(|| id.into())
}

/// The address at which the other nodes reach this engine's.
pub async fn own_swarm_address(engine: &Engine) -> Option<IpAddr> {
    let info = engine.call("find this node's address", async |docker| docker.info().await).await.ok()?;
    info.swarm?.node_addr?.parse().ok()
}

/// Docker mounts files from `containers/ID/` over `/etc/hostname` and its like. Unlike the host
/// name and the control group, that shows the id whatever the container's settings.
fn container_in(mounts: &str) -> Option<&str> {
    mounts.lines().find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let (source, target) = (fields.next()?, fields.next()?);
        let id = source.rsplit('/').nth(1).filter(|_| target == "/etc/hostname")?;
        (id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mounts_of_other_containers_do_not_count() {
        let id = "0123456789abcdef".repeat(4);
        let mount =
            |target: &str| format!("9 8 254:0 /docker/containers/{id}/hostname {target} rw - ext4 /dev/a rw");
        assert_eq!(container_in(&mount("/etc/hostname")), Some(id.as_str()));
        assert_eq!(container_in(&mount("/mnt/other")), None);
        assert_eq!(container_in("9 8 254:0 /etc/hostname /etc/hostname rw - ext4 /dev/a rw"), None);
    }
}
