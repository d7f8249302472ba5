//! The `[machine]` table of a container.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use bollard::models::{
    ContainerCreateBody, HostConfig, Mount, MountType, NetworkingConfig, PortBinding, PortMap,
};
use reeve_model::input::schema::{Arguments, Pairs, Size, Text, UserLabels};
use reeve_model::input::{from_table, parse_size};
use reeve_model::placeholders::{Values, names_in_json};
use reeve_model::ports::backend::{BackendError, Launch, Marks, RESERVED_PREFIX, invalid};
use reeve_model::stop::{GracePeriod, StopSignal};
use reeve_model::{Labels, Table};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;

use super::compose::{self, Endpoint, Gpus, Healthcheck, Logging, Networks, ShortOr, Ulimit};

/// Holds the first of a container's `networks`, because Docker does not keep their order.
pub const NETWORK_LABEL: &str = "reeve.network";

/// Holds the first of a container's `ports`, because Docker does not keep their order.
pub const PORT_LABEL: &str = "reeve.port";

/// Says whether the container's anonymous volumes go with it.
pub const REMOVE_VOLUMES_LABEL: &str = "reeve.remove_volumes";

/// The network on which a container shares the engine's own addresses.
pub const HOST_NETWORK: &str = "host";

/// Podman takes these names too, but has no network of any of them.
pub const BUILT_IN_NETWORKS: [&str; 4] = ["default", "bridge", HOST_NETWORK, "none"];

const MAX_NETWORKS: usize = 32;

/// The least that Docker accepts.
const MIN_CPUS: f64 = 0.01;
const MIN_MEMORY: u64 = 6 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RawSpec {
    /// The image to run.
    image: String,
    /// In place of the image's command.
    #[schemars(with = "Option<Arguments>")]
    command: Option<Vec<String>>,
    /// Environment variables.
    #[serde(default)]
    #[schemars(with = "Pairs")]
    env: Labels,
    /// The container's labels. No key may start with `reeve.`.
    #[serde(default)]
    #[schemars(with = "UserLabels")]
    labels: Labels,
    /// Ports to publish. The first is {{reeve.port}}.
    #[serde(default)]
    #[schemars(with = "Vec<Text>", example = ["80", "127.0.0.1:8443:443"])]
    ports: Vec<String>,
    /// Folders and volumes, as SOURCE:TARGET or SOURCE:TARGET:ro.
    #[serde(default)]
    mounts: Vec<String>,
    /// The network to join.
    network: Option<String>,
    /// In place of `network`: several, as a list or as a table for each. {{reeve.ip}} is on the first.
    networks: Option<Networks>,
    /// The limit on CPUs.
    #[schemars(range(min = MIN_CPUS))]
    cpus: Option<f64>,
    /// The limit on memory.
    #[schemars(with = "Option<Size>")]
    memory: Option<String>,
    /// Whether a container's anonymous volumes are removed with it.
    #[serde(default)]
    remove_volumes: bool,
    /// In place of the image's entry point and command. Text is split into words as a shell would.
    #[schemars(with = "Option<ShortOr<Vec<Text>>>")]
    entrypoint: Option<Vec<String>>,
    /// USER or USER:GROUP, by name or number.
    #[schemars(with = "Option<Text>")]
    user: Option<String>,
    /// An absolute path in the container.
    working_dir: Option<String>,
    hostname: Option<String>,
    /// In place of the image's, or of SIGTERM.
    stop_signal: Option<StopSignal>,
    /// The time between the stop signal and SIGKILL: 10s by default.
    stop_grace_period: Option<GracePeriod>,
    healthcheck: Option<Healthcheck>,
    /// Linux capabilities to add, such as NET_ADMIN.
    cap_add: Option<Vec<String>>,
    /// Linux capabilities to drop, or ALL.
    cap_drop: Option<Vec<String>>,
    /// "all", a number, or a list of requests.
    gpus: Option<ShortOr<Vec<Gpus>>>,
    /// Whether the root file system is read-only.
    read_only: Option<bool>,
    /// Whether Docker's init program runs first, to pass signals on and reap processes.
    init: Option<bool>,
    /// For each limit, a number or a table of `soft` and `hard`.
    #[serde(default)]
    ulimits: BTreeMap<String, ShortOr<Ulimit>>,
    /// The size of /dev/shm.
    #[schemars(with = "Option<Size>")]
    shm_size: Option<String>,
    logging: Option<Logging>,
}

pub fn machine_schema(generator: &mut SchemaGenerator) -> Schema {
    RawSpec::json_schema(generator)
}

/// A checked table.
pub struct Spec {
    pub image: String,
    /// A container is created on the first, and has its address there.
    pub networks: Vec<(String, Endpoint)>,
    pub nano_cpus: Option<u64>,
    pub memory: Option<u64>,
    env: Labels,
    labels: Labels,
    ports: Vec<Port>,
    remove_volumes: bool,
    /// What goes to the engine as it is.
    config: ContainerCreateBody,
}

/// A key, and what is wrong with it.
type Mistake = (String, String);

fn at(key: impl Into<String>) -> impl FnOnce(String) -> Mistake {
    |message| (key.into(), message)
}

#[derive(Debug, PartialEq)]
struct Port {
    host_ip: Option<IpAddr>,
    host: Option<u16>,
    container: u16,
    protocol: String,
}

impl Spec {
    /// Reads a table whose placeholders have no values yet. Each is read as `1`, which is
    /// plausible anywhere, so what depends on one is not to be checked against the engine.
    pub fn preview(machine: &Table) -> Result<Self, BackendError> {
        let mut values = Values::default();
        let names = machine.values().flat_map(names_in_json);
        names.filter(|name| !matches!(*name, "ip" | "port")).for_each(|name| values.set(name, 1));
        values.set("exe", "/1");
        Self::render(machine, values)
    }

    pub fn for_launch(launch: &Launch) -> Result<Self, BackendError> {
        Self::render(&launch.machine, launch.values.clone())
    }

    fn render(machine: &Table, mut values: Values) -> Result<Self, BackendError> {
        let raw: RawSpec = from_table(machine)?;
        let first = raw.ports.first().and_then(|text| Port::parse(&values.render(text).ok()?).ok());
        first.into_iter().for_each(|port| values.set("port", port.container));
        let mut rendered = Table::new();
        for (key, value) in machine {
            let names = names_in_json(value);
            if names.contains(&"ip") {
                return Err(invalid(key, "{{reeve.ip}} is not known before a container starts: use 0.0.0.0"));
            }
            if names.contains(&"port") && raw.ports.is_empty() {
                return Err(invalid(key, "{{reeve.port}} is the first of `ports`, and there are none"));
            }
            if matches!(key.as_str(), "healthcheck" | "entrypoint") && compose::has_escaped_variable(value) {
                return Err(invalid(
                    key,
                    "Reeve expands no variables, so write one `$` where Compose needs `$$`",
                ));
            }
            rendered.insert(key.clone(), values.render_json(value).map_err(|error| invalid(key, error))?);
        }
        Self::check(from_table(&rendered)?).map_err(|(key, message)| invalid(key, values.redact(&message)))
    }

    fn check(mut raw: RawSpec) -> Result<Self, Mistake> {
        let networks = networks(raw.network.take(), raw.networks.take())?;
        let config = engine_config(&mut raw)?;
        let RawSpec { image, env, labels, ports, cpus, memory, remove_volumes, .. } = raw;
        let mistake = |key: &str, message: String| Err((key.to_owned(), message));
        if !is_plain(&image, "/:@") {
            return mistake("image", format!("{image:?} is not the name of an image"));
        }
        if let Some(key) = labels.keys().find(|key| key.starts_with(RESERVED_PREFIX)) {
            let message =
                format!("the label {key} is reserved, like all that start with `{RESERVED_PREFIX}`");
            return mistake(&format!("labels.{key}"), message);
        }
        let is_ours = |name: &str| Marks::default().environment().iter().any(|(ours, _)| *ours == name);
        if let Some(name) = env.keys().find(|name| name.is_empty() || name.contains('=') || is_ours(name)) {
            return mistake(&format!("env.{name}"), format!("the variable {name:?} cannot be set"));
        }
        if cpus.is_some_and(|cpus| !cpus.is_finite() || cpus < MIN_CPUS) {
            return mistake("cpus", format!("a container needs at least {MIN_CPUS} CPUs"));
        }
        let memory = memory.as_deref().map(parse_size).transpose().map_err(at("memory"))?;
        if memory.is_some_and(|memory| memory < MIN_MEMORY) {
            return mistake("memory", format!("a container needs at least {}MiB", MIN_MEMORY >> 20));
        }
        let ports = parse_each("ports", &ports, Port::parse)?;
        let nano_cpus = cpus.map(|cpus| (cpus * 1e9).round() as u64);
        Ok(Self { image, networks, nano_cpus, memory, env, labels, ports, remove_volumes, config })
    }

    pub fn container(&self, marks: &Marks) -> ContainerCreateBody {
        let mut labels: HashMap<_, _> = self.labels.clone().into_iter().chain(marks.to_labels()).collect();
        // All are set, if only to nothing: an image that was committed from a machine has its labels.
        let port = self.ports.first().map(|port| port.container.to_string());
        labels.insert(PORT_LABEL.to_owned(), port.unwrap_or_default());
        let network = self.networks.first().map(|(name, _)| name.clone());
        labels.insert(NETWORK_LABEL.to_owned(), network.clone().unwrap_or_default());
        labels.insert(REMOVE_VOLUMES_LABEL.to_owned(), self.remove_volumes.to_string());
        labels.entry(Marks::MEMBER.to_owned()).or_default();
        let env = self.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut bindings = PortMap::new();
        for port in &self.ports {
            let bound = bindings.entry(format!("{}/{}", port.container, port.protocol)).or_default();
            bound.get_or_insert_default().push(PortBinding {
                host_ip: port.host_ip.map(|ip| ip.to_string()),
                host_port: port.host.map(|port| port.to_string()),
            });
        }
        let endpoint = self.networks.first().map(|(name, endpoint)| (name.clone(), endpoint.settings()));
        let endpoint = endpoint.filter(|(_, settings)| settings.aliases.is_some());
        ContainerCreateBody {
            image: Some(self.image.clone()),
            networking_config: endpoint.map(|it| NetworkingConfig { endpoints_config: Some([it].into()) }),
            env: Some(
                env.chain(marks.environment()).map(|(name, value)| format!("{name}={value}")).collect(),
            ),
            labels: Some(labels),
            exposed_ports: Some(bindings.keys().cloned().collect()),
            host_config: Some(HostConfig {
                port_bindings: (network.as_deref() != Some(HOST_NETWORK)).then_some(bindings),
                network_mode: network,
                nano_cpus: self.nano_cpus.map(signed),
                memory: self.memory.map(signed),
                ..self.config.host_config.clone().unwrap_or_default()
            }),
            ..self.config.clone()
        }
    }
}

fn signed(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}

fn networks(only: Option<String>, several: Option<Networks>) -> Result<Vec<(String, Endpoint)>, Mistake> {
    let (key, networks) = match (only, several) {
        (Some(_), Some(_)) => return Err(at("networks")("keep `network` or `networks`".into())),
        (Some(name), None) => ("network", vec![(name, Endpoint::default())]),
        (None, several) => ("networks", several.map_or_else(Vec::new, |it| it.0)),
    };
    let mut seen = BTreeSet::new();
    for (name, _) in &networks {
        return Err(at(key)(if !is_plain(name, "") {
            format!("{name:?} is not the name of a network")
        } else if key == "networks" && BUILT_IN_NETWORKS.contains(&name.as_str()) {
            format!("`networks` takes networks from `docker network create`: write network = {name:?}")
        } else if !seen.insert(name) {
            format!("the network {name} is named twice")
        } else if seen.len() > MAX_NETWORKS {
            format!("a container may join at most {MAX_NETWORKS} networks")
        } else {
            continue;
        }));
    }
    Ok(networks)
}

/// Takes the keys that Reeve only checks and passes on.
fn engine_config(raw: &mut RawSpec) -> Result<ContainerCreateBody, Mistake> {
    if raw.command.as_ref().is_some_and(Vec::is_empty) {
        return Err(at("command")("the command is empty: leave it out to run the image's own".into()));
    }
    if let Some(dir) = raw.working_dir.as_ref().filter(|dir| !dir.starts_with('/')) {
        return Err(at("working_dir")(format!("{dir:?} is not an absolute path")));
    }
    let ulimits = std::mem::take(&mut raw.ulimits).into_iter();
    let ulimits = ulimits.map(|(name, it)| compose::ulimit(&name, it).map_err(at(format!("ulimits.{name}"))));
    let ulimits: Vec<_> = ulimits.collect::<Result<_, _>>()?;
    let host_config = HostConfig {
        mounts: Some(parse_each("mounts", &raw.mounts, mount)?),
        cap_add: raw.cap_add.take(),
        cap_drop: raw.cap_drop.take(),
        device_requests: raw.gpus.take().map(compose::device_requests).transpose().map_err(at("gpus"))?,
        readonly_rootfs: raw.read_only,
        init: raw.init,
        ulimits: Some(ulimits).filter(|it| !it.is_empty()),
        shm_size: raw.shm_size.as_deref().map(parse_size).transpose().map_err(at("shm_size"))?.map(signed),
        log_config: raw.logging.take().map(Into::into),
        ..HostConfig::default()
    };
    let healthcheck = raw.healthcheck.take().map(Healthcheck::check);
    Ok(ContainerCreateBody {
        cmd: raw.command.take(),
        // To the engine, an empty list means the image's own, and one empty word means none.
        entrypoint: raw.entrypoint.take().map(|it| if it.is_empty() { vec![String::new()] } else { it }),
        user: raw.user.take(),
        working_dir: raw.working_dir.take(),
        hostname: raw.hostname.take(),
        stop_signal: raw.stop_signal.map(|signal| signal.to_string()),
        stop_timeout: raw.stop_grace_period.map(|period| period.get().as_secs_f64().ceil() as i64),
        healthcheck: healthcheck.transpose().map_err(at("healthcheck.test"))?,
        host_config: Some(host_config),
        ..ContainerCreateBody::default()
    })
}

/// Whether a name can go into the path of a call as it is.
pub fn is_plain(name: &str, also_allowed: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c) || also_allowed.contains(c);
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed) && !name.contains("/.")
}

fn parse_each<T>(
    key: &str,
    items: &[String],
    parse: fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, Mistake> {
    let parsed = items.iter().map(|item| parse(item)).enumerate();
    parsed.map(|(index, item)| item.map_err(|message| (format!("{key}[{index}]"), message))).collect()
}

impl Port {
    /// Reads `[[IP:]HOST:]CONTAINER[/PROTOCOL]`.
    fn parse(text: &str) -> Result<Self, String> {
        let read = || {
            let (address, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
            let mut parts = address.rsplitn(3, ':');
            let container = parts.next()?.parse().ok().filter(|port| *port != 0)?;
            let host = parts.next().filter(|port| !port.is_empty()).map(str::parse).transpose().ok()?;
            let host_ip = parts.next().map(|ip| ip.trim_matches(['[', ']']).parse()).transpose().ok()?;
            let port = Self { host_ip, host, container, protocol: protocol.to_owned() };
            matches!(protocol, "tcp" | "udp" | "sctp").then_some(port)
        };
        read().ok_or_else(|| {
            format!("{text:?} is not a port such as \"80\", \"8080:80\" or \"127.0.0.1::53/udp\"")
        })
    }
}

/// Reads `SOURCE:TARGET[:ro]`.
fn mount(text: &str) -> Result<Mount, String> {
    let parts: Vec<_> = text.split(':').collect();
    match parts[..] {
        [source, target] | [source, target, "ro" | "rw"]
            if target.starts_with('/') && (source.starts_with('/') || is_plain(source, "")) =>
        {
            Ok(Mount {
                typ: Some(if source.starts_with('/') { MountType::BIND } else { MountType::VOLUME }),
                source: Some(source.to_owned()),
                target: Some(target.to_owned()),
                read_only: Some(parts.get(2) == Some(&"ro")),
                ..Mount::default()
            })
        }
        _ => Err(format!("{text:?} is not a mount such as \"/srv/www:/www:ro\" or \"volume:/data\"")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ports_are_read_as_docker_run_reads_them() {
        let port = |ip: Option<&str>, host, protocol: &str| {
            Ok(Port {
                host_ip: ip.map(|ip| ip.parse().unwrap()),
                host,
                container: 80,
                protocol: protocol.into(),
            })
        };
        assert_eq!(Port::parse("80"), port(None, None, "tcp"));
        assert_eq!(Port::parse("81:80/udp"), port(None, Some(81), "udp"));
        assert_eq!(Port::parse("127.0.0.1::80"), port(Some("127.0.0.1"), None, "tcp"));
        assert_eq!(Port::parse("[::1]:81:80"), port(Some("::1"), Some(81), "tcp"));
    }

    #[test]
    fn each_mistake_names_its_key() {
        for (key, value, culprit) in [
            ("image", json!("a/../../containers"), "image"),
            ("network", json!("a?b"), "network"),
            ("command", json!([]), "command"),
            ("command", json!(["{{reeve.ip}}"]), "command"),
            ("command", json!(["{{reeve.port}}"]), "command"),
            ("command", json!(["{{reeve.prot}}"]), "command"),
            ("labels", json!({"reeve.group": "x"}), "labels.reeve.group"),
            ("env", json!({"REEVE_GROUP": "x"}), "env.REEVE_GROUP"),
            ("ports", json!([80, 70000]), "ports[1]"),
            ("ports", json!(["80/http"]), "ports[0]"),
            ("mounts", json!(["./here:/there"]), "mounts[0]"),
            ("remove_volumes", json!("all"), "remove_volumes"),
            ("cpus", json!(0), "cpus"),
            ("memory", json!(512), "memory"),
            ("memory", json!("1KiB"), "memory"),
            ("networks", json!("web"), "networks"),
            ("networks", json!(["a", "a"]), "networks"),
            ("networks", json!(["host"]), "networks"),
            ("networks", json!({"a": {"alias": ["b"]}}), "networks.a.alias"),
            ("working_dir", json!("www"), "working_dir"),
            ("stop_signal", json!("SIGSTAHP"), "stop_signal"),
            ("stop_grace_period", json!(30), "stop_grace_period"),
            ("stop_grace_period", json!("13h"), "stop_grace_period"),
            ("healthcheck", json!({"test": ["curl", "-f", "localhost"]}), "healthcheck.test"),
            ("healthcheck", json!({"test": " "}), "healthcheck.test"),
            ("healthcheck", json!({"intervall": "1s"}), "healthcheck.intervall"),
            ("healthcheck", json!({"test": "pg_isready -U $$POSTGRES_USER"}), "healthcheck"),
            ("entrypoint", json!(["sh", "-c", "exec $${APP}"]), "entrypoint"),
            ("gpus", json!("some"), "gpus"),
            ("gpus", json!([{"count": 1, "device_ids": [0]}]), "gpus"),
            ("ulimits", json!({"files": 1}), "ulimits.files"),
            ("ulimits", json!({"nofile": {"soft": 2, "hard": 1}}), "ulimits.nofile"),
            ("ulimits", json!({"nofile": {"soft": "x", "hard": 1}}), "ulimits.nofile.soft"),
            ("shm_size", json!(64), "shm_size"),
            ("logging", json!({"option": {}}), "logging.option"),
        ] {
            let mut machine = Table::from_iter([("image".to_owned(), json!("web"))]);
            machine.insert(key.into(), value);
            match Spec::preview(&machine).err() {
                Some(BackendError::Invalid { key, .. }) => assert_eq!(key.as_deref(), Some(culprit)),
                other => panic!("{machine:?} gave {other:?}"),
            }
        }
    }
}
