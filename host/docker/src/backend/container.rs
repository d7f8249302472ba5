//! A container as an [`Instance`]. Listings and inspections describe it in different shapes.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bollard::models::{
    ContainerInspectResponse, ContainerSummary, EndpointSettings, Health, HealthConfig, HealthStatusEnum,
    PortSummaryTypeEnum,
};
use reeve_model::ids::MachineId;
use reeve_model::ports::backend::{
    CheckDetails, ContainerHealth, EndedBy, Instance, InstanceState, Marks, Placement, Provenance,
};
use reeve_model::stop::{DEFAULT_GRACE_PERIOD, MAX_GRACE_PERIOD};
use reeve_model::time::Timestamp;

use super::spec::{HOST_NETWORK, NETWORK_LABEL, PORT_LABEL, REMOVE_VOLUMES_LABEL};
use crate::engine::timestamp;

pub const LOOPBACK: &str = "127.0.0.1";

/// How this host reaches the engine's containers.
#[derive(Debug, PartialEq, Eq)]
pub enum Addressing {
    /// At their own addresses.
    Direct,
    /// Only at the ports that they publish on this address of the engine's machine.
    Published(String),
}

/// Docker's default for both the interval and the timeout of a HEALTHCHECK.
const DEFAULT_CHECK_TIME: Duration = Duration::from_secs(30);

/// The exit codes after SIGKILL and SIGTERM.
const KILLED: [i64; 2] = [137, 143];

pub struct Container {
    id: Option<String>,
    /// Each starts with a slash.
    names: Vec<String>,
    pub image_id: String,
    labels: HashMap<String, String>,
    state: String,
    detail: String,
    health: Option<ContainerHealth>,
    check: Option<Box<CheckDetails>>,
    /// Only an inspection shows it.
    pub grace_period: Duration,
    /// In whole seconds, as listings have it, so that both shapes agree.
    created: u64,
    networks: HashMap<String, EndpointSettings>,
    /// Each TCP port, and the lowest port at which it is published.
    ports: BTreeMap<u16, Option<u16>>,
}

impl From<ContainerSummary> for Container {
    fn from(listed: ContainerSummary) -> Self {
        let all = listed.ports.unwrap_or_default().into_iter();
        let tcp = all.filter(|port| port.typ == Some(PortSummaryTypeEnum::TCP));
        let status = listed.status.unwrap_or_default();
        let code = status.strip_prefix("Exited (").and_then(|rest| rest.split_once(')')?.0.parse().ok());
        let state = listed.state.map(|state| state.to_string()).unwrap_or_default();
        Self {
            id: listed.id,
            names: listed.names.unwrap_or_default(),
            image_id: listed.image_id.unwrap_or_default(),
            labels: listed.labels.unwrap_or_default(),
            detail: detail(&state, code),
            health: listed_health(&status),
            check: None,
            grace_period: DEFAULT_GRACE_PERIOD,
            state,
            created: listed.created.and_then(|seconds| seconds.try_into().ok()).unwrap_or(0),
            networks: listed.network_settings.and_then(|settings| settings.networks).unwrap_or_default(),
            ports: lowest_published(tcp.map(|port| (port.private_port, port.public_port))),
        }
    }
}

impl From<ContainerInspectResponse> for Container {
    fn from(inspected: ContainerInspectResponse) -> Self {
        let status = inspected.state.unwrap_or_default();
        let state = status.status.map(|state| state.to_string()).unwrap_or_default();
        let settings = inspected.network_settings.unwrap_or_default();
        let ports = settings.ports.unwrap_or_default().into_iter().filter_map(|(name, bindings)| {
            let published = bindings.into_iter().flatten().filter_map(|bound| bound.host_port?.parse().ok());
            Some((name.strip_suffix("/tcp")?.parse().ok()?, published.min()))
        });
        let config = inspected.config.unwrap_or_default();
        let (health, check) = inspected_health(config.healthcheck, status.health.unwrap_or_default()).unzip();
        Self {
            id: inspected.id,
            names: inspected.name.into_iter().collect(),
            image_id: inspected.image.unwrap_or_default(),
            labels: config.labels.unwrap_or_default(),
            health,
            check: check
                .filter(|_| state == "running" && health != Some(ContainerHealth::Healthy))
                .map(Box::new),
            // A negative one has no end.
            grace_period: config.stop_timeout.map_or(DEFAULT_GRACE_PERIOD, |seconds| {
                seconds.try_into().map_or(Duration::MAX, Duration::from_secs).min(MAX_GRACE_PERIOD)
            }),
            detail: match status.error.filter(|error| !error.is_empty()) {
                Some(error) => error,
                None if state == "exited" && status.oom_killed == Some(true) => "ran out of memory".into(),
                None => detail(&state, status.exit_code),
            },
            state,
            created: timestamp(inspected.created.as_deref()).map_or(0, |time| time.0 / 1000),
            networks: settings.networks.unwrap_or_default(),
            ports: ports.collect(),
        }
    }
}

/// Docker allows one container of each name, which makes a launch safe to repeat.
pub fn container_name(machine: &MachineId) -> String {
    format!("reeve-{machine}")
}

/// A container's labels are fixed, so only its name can show a store that has lost track of it
/// that it was released.
pub fn released_name(machine: &MachineId) -> String {
    format!("released-{machine}")
}

/// An empty label counts as none: that is how a launch overrides a label of its image.
pub fn read_marks(labels: &HashMap<String, String>) -> Option<Marks> {
    let marks = Marks::from_labels(|key| labels.get(key).map(String::as_str))?;
    Some(Marks { member: marks.member.filter(|member| !member.as_str().is_empty()), ..marks })
}

impl Container {
    /// The machine in its marks, if it has the name that a launch of that machine gives.
    pub fn named_machine(&self) -> Option<MachineId> {
        let machine = read_marks(&self.labels)?.machine;
        self.names.contains(&format!("/{}", container_name(&machine))).then_some(machine)
    }

    pub fn is_released(&self) -> bool {
        read_marks(&self.labels)
            .is_some_and(|it| self.names.contains(&format!("/{}", released_name(&it.machine))))
    }

    /// An adopted container is managed under another id than any in its labels.
    pub fn was_launched_as(&self, machine: &MachineId) -> bool {
        self.labels.get(Marks::MACHINE).is_some_and(|label| label == machine.as_str())
    }

    /// Whether it is down in a way that `docker restart`, a restart policy or the engine can undo.
    pub fn can_restart(&self) -> bool {
        matches!(self.state.as_str(), "exited" | "restarting")
    }

    pub fn allows_volume_removal(&self) -> bool {
        self.labels.get(REMOVE_VOLUMES_LABEL).is_some_and(|label| label == "true")
    }

    pub fn to_instance(&self, addressing: &Addressing, provenance: Provenance) -> Instance {
        let (ip, port) = self.address(addressing);
        Instance {
            fingerprint: Default::default(),
            backend_id: self.id.as_deref().map(Into::into),
            marks: read_marks(&self.labels),
            provenance,
            state: match self.state.as_str() {
                "created" => InstanceState::Created,
                "restarting" => InstanceState::Starting,
                "running" => InstanceState::Running,
                "removing" => InstanceState::Stopping,
                // Reeve never starts a container a second time.
                "exited" | "dead" => InstanceState::Ended,
                _ => InstanceState::Stopped,
            },
            detail: self.detail.clone(),
            health: self.health.filter(|_| self.state == "running"),
            check: self.check.clone(),
            ended_by: match KILLED.iter().any(|code| self.detail == detail("exited", Some(*code))) {
                true => EndedBy::Operator,
                false => EndedBy::Itself,
            },
            launched_at: Timestamp(self.created.saturating_mul(1000)),
            ip: ip.map(Into::into),
            port,
            proxied: *addressing != Addressing::Direct && !self.networks.contains_key(HOST_NETWORK),
            placement: Placement::default(),
            image: Some(self.image_id.as_str().into()),
        }
    }

    fn address(&self, addressing: &Addressing) -> (Option<String>, Option<u16>) {
        let labelled = self.labels.get(PORT_LABEL).and_then(|port| port.parse().ok());
        let port = labelled.or_else(|| self.ports.keys().next().copied());
        match (addressing, self.networks.contains_key(HOST_NETWORK)) {
            (Addressing::Direct, true) => (Some(LOOPBACK.to_owned()), port),
            (Addressing::Published(host), true) => (Some(host.clone()), port),
            (Addressing::Published(host), false) => {
                (Some(host.clone()), port.and_then(|port| *self.ports.get(&port)?))
            }
            (Addressing::Direct, false) => {
                let addresses =
                    self.networks.iter().filter_map(|(name, it)| Some((name, it.ip_address.as_ref()?)));
                let order =
                    |&(name, _): &(&String, _)| (Some(name) != self.labels.get(NETWORK_LABEL), name.clone());
                (addresses.filter(|(_, ip)| !ip.is_empty()).min_by_key(order).map(|(_, ip)| ip.clone()), port)
            }
        }
    }
}

/// From a status such as "Up 3 seconds (healthy)". Listings have no field for it before API 1.52.
fn listed_health(status: &str) -> Option<ContainerHealth> {
    match status.rsplit_once('(')?.1 {
        "health: starting)" | "starting)" => Some(ContainerHealth::Starting),
        "healthy)" => Some(ContainerHealth::Healthy),
        "unhealthy)" => Some(ContainerHealth::Unhealthy),
        _ => None,
    }
}

fn inspected_health(check: Option<HealthConfig>, health: Health) -> Option<(ContainerHealth, CheckDetails)> {
    let check = check.filter(|it| it.test.iter().flatten().next().is_some_and(|kind| kind != "NONE"))?;
    let span = |nanos: Option<i64>| {
        nanos.and_then(|it| it.try_into().ok()).filter(|it| *it > 0).map(Duration::from_nanos)
    };
    let first_result_within = span(check.start_period).unwrap_or_default()
        + span(check.interval).unwrap_or(DEFAULT_CHECK_TIME)
        + span(check.timeout).unwrap_or(DEFAULT_CHECK_TIME);
    let result = match health.status {
        Some(HealthStatusEnum::HEALTHY) => ContainerHealth::Healthy,
        Some(HealthStatusEnum::UNHEALTHY) => ContainerHealth::Unhealthy,
        _ => ContainerHealth::Starting,
    };
    let output = health.log.and_then(|mut runs| runs.pop()?.output).unwrap_or_default();
    Some((result, CheckDetails { output: output.trim().to_owned(), first_result_within }))
}

fn lowest_published(ports: impl Iterator<Item = (u16, Option<u16>)>) -> BTreeMap<u16, Option<u16>> {
    let mut lowest = BTreeMap::new();
    for (port, published) in ports {
        let known: &mut Option<u16> = lowest.entry(port).or_default();
        *known = known.iter().copied().chain(published).min();
    }
    lowest
}

/// Without Docker's "Up 3 seconds", which would make every reading differ from the last.
fn detail(state: &str, exit_code: Option<i64>) -> String {
    match (state, exit_code) {
        ("created" | "running", _) => String::new(),
        ("exited", Some(code)) => format!("exited with code {code}"),
        _ => state.to_owned(),
    }
}
