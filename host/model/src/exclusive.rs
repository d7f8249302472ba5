//! What a machine and its successor cannot have at the same time. A group with such a thing does not surge.

use std::path::Path;

use serde_json::{Value, json};

use crate::Table;
use crate::placeholders::names_in;
use crate::spec::{BackendKind, Check, GroupSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusive<'a> {
    /// Both would write to this volume or folder.
    Mount(&'a str),
    /// Both would listen on this port, and the first would pass the second's check.
    Port(u16),
    /// Both would listen on the engine's own addresses.
    HostNetwork,
}

pub fn find<'a>(spec: &GroupSpec, machine: &'a Table, target: u32) -> Option<Exclusive<'a>> {
    mount(machine, target).map(Exclusive::Mount).or_else(|| match spec.backend {
        BackendKind::Docker if machine.get("network").is_some_and(|name| name == "host") => {
            // Several that run side by side have no port in common.
            (target == 1).then_some(Exclusive::HostNetwork)
        }
        BackendKind::Docker => strings(machine, "ports").find_map(host_port).map(Exclusive::Port),
        BackendKind::Process if target == 1 => process_port(spec, machine).map(Exclusive::Port),
        _ => None,
    })
}

fn strings<'a>(machine: &'a Table, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    machine.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// Several machines that mount one folder share it by design, so a folder counts only in a group of one.
pub fn mount(machine: &Table, target: u32) -> Option<&str> {
    let is_special = |path: &str| {
        path.ends_with(".sock")
            || ["/dev", "/proc", "/sys", "/run", "/var/run"].iter().any(|it| Path::new(path).starts_with(it))
    };
    let writable = strings(machine, "mounts").filter(|mount| !mount.ends_with(":ro"));
    writable.filter_map(|mount| mount.split(':').next()).find(|source| {
        let is_its_own = names_in(source).any(|name| name == "machine");
        !is_its_own && (!source.starts_with('/') || (target == 1 && !is_special(source)))
    })
}

/// The `HOST` of `[[IP:]HOST:]CONTAINER`, unless Docker chooses it.
fn host_port(published: &str) -> Option<u16> {
    published.rsplit(':').nth(1)?.parse().ok().filter(|port| *port != 0)
}

/// The port that a process is told to listen on: `PORT`, or else one that both its table and its
/// check spell out.
fn process_port(spec: &GroupSpec, machine: &Table) -> Option<u16> {
    let given = machine.get("env").and_then(|env| env.get("PORT")?.as_str()?.parse().ok());
    given.or_else(|| {
        let address = match spec.health.check.as_ref()? {
            Check::Http(url) => url.split('/').nth(2)?,
            Check::Tcp(address) => address,
            Check::Exec(_) => return None,
        };
        let (_, port) = address.rsplit_once(':')?;
        let number = port.parse().ok()?;
        json!(machine).to_string().split(|c: char| !c.is_ascii_digit()).any(|it| it == port).then_some(number)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_two_machines_would_share_counts() {
        use BackendKind::{Docker, Process};
        use Exclusive::*;
        for (backend, machine, target, expected) in [
            (Docker, json!({"ports": ["80", "8443:443"]}), 1, Some(Port(8443))),
            (Docker, json!({"ports": ["[::1]:53:53/udp"]}), 2, Some(Port(53))),
            (Docker, json!({"ports": ["80", "127.0.0.1::81", "0:82"]}), 1, None),
            (Docker, json!({"network": "host"}), 1, Some(HostNetwork)),
            (Docker, json!({"network": "host"}), 3, None),
            (Docker, json!({"mounts": ["data:/data"]}), 3, Some(Mount("data"))),
            (Docker, json!({"mounts": ["/srv/db:/data:rw"]}), 1, Some(Mount("/srv/db"))),
            (Docker, json!({"mounts": ["/srv/uploads:/data"]}), 2, None),
            (Docker, json!({"mounts": ["data:/data:ro", "data-{{reeve.machine}}:/own"]}), 1, None),
            (Docker, json!({"mounts": ["/var/run/docker.sock:/var/run/docker.sock"]}), 1, None),
            (Process, json!({"env": {"PORT": "9000"}}), 1, Some(Port(9000))),
            (Process, json!({"command": ["serve", "--listen=:8080"]}), 1, Some(Port(8080))),
            (Process, json!({"command": ["serve", "--listen=:18080"]}), 1, None),
        ] {
            let mut spec = GroupSpec::new("web".into(), backend, target);
            spec.health.check = Some(Check::Http("http://127.0.0.1:8080/up".into()));
            assert_eq!(find(&spec, machine.as_object().unwrap(), target), expected, "{machine}");
        }
    }
}
