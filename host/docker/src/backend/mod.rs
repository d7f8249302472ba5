//! Containers as machines.

mod compose;
mod container;
mod image;
mod location;
mod login;
mod logs;
mod provenance;
mod spec;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{NetworkConnectRequest, SystemInfo};
use bollard::query_parameters::{
    CreateContainerOptions, ListContainersOptions, LogsOptions, RemoveContainerOptions,
    RenameContainerOptions,
};
use container::{Addressing, Container, LOOPBACK, container_name, read_marks, released_name};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use provenance::ImageMarks;
use reeve_model::Table;
use reeve_model::ids::{ClusterName, Location};
use reeve_model::log::LogPage;
use reeve_model::placeholders::names_in_json;
use reeve_model::policy::{MachineType, Platform, Resources};
use reeve_model::ports::backend::{
    Backend, BackendError, BackendEvent, Handle, Instance, InstanceState, Launch, Marks, Offer, Provenance,
    invalid,
};
pub use spec::machine_schema;
use spec::{BUILT_IN_NETWORKS, Spec, is_plain};
use tokio::sync::OnceCell;

use crate::engine::{CALL_TIMEOUT, Engine, Failure, filters, found};
use crate::events::{StreamItem, follow};

/// Events tell of changes, so listing is only a safety net.
const POLL_INTERVAL: Duration = Duration::from_secs(10);

const LOG_TAIL_LINES: usize = 50;
const LOG_TAIL_BYTES: usize = 16 * 1024;

/// The events after which a container has another state, health or address.
const CHANGES: [&str; 6] = ["start", "die", "pause", "unpause", "destroy", "health_status"];

/// The `docker` backend.
pub struct DockerBackend {
    engine: Engine,
    addressing: OnceCell<Addressing>,
    images: ImageMarks,
    pulls: image::Pulls,
}

/// The container that a handle names.
struct Resolved {
    /// In full.
    id: String,
    instance: Instance,
    remove_volumes: bool,
    grace_period: Duration,
}

impl From<Failure> for BackendError {
    fn from(failure: Failure) -> Self {
        Self::Unknown(failure.to_string())
    }
}

impl DockerBackend {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            addressing: OnceCell::new(),
            images: ImageMarks::default(),
            pulls: image::Pulls::default(),
        }
    }

    async fn addressing(&self) -> Result<&Addressing, Failure> {
        self.addressing
            .get_or_try_init(async || Ok(addressing(self.engine.host(), &self.engine.info().await?)))
            .await
    }

    async fn describe(&self, container: &Container) -> Result<Instance, Failure> {
        let provenance = self.images.provenance(&self.engine, container).await?;
        Ok(container.to_instance(self.addressing().await?, provenance))
    }

    /// Docker takes a reference as an id, then as a name, then as the start of an id.
    async fn read(&self, reference: &str) -> Result<Option<(Container, Instance)>, Failure> {
        if !is_plain(reference, "") {
            return Ok(None);
        }
        let attempt = format!("inspect the container {reference}");
        let inspected =
            self.engine.call(&attempt, async |docker| docker.inspect_container(reference, None).await);
        let Some(container) = found(inspected.await)?.map(Container::from) else { return Ok(None) };
        let instance = self.describe(&container).await?;
        Ok(Some((container, instance)))
    }

    /// The container that the handle names and no other.
    async fn resolve(&self, handle: &Handle) -> Result<Option<Resolved>, Failure> {
        let reference =
            handle.backend_id.as_ref().map_or_else(|| container_name(&handle.machine), ToString::to_string);
        let Some((container, mut instance)) = self.read(&reference).await? else { return Ok(None) };
        let is_adopted = !container.was_launched_as(&handle.machine);
        let is_proven = !is_adopted && instance.provenance != Provenance::Unproven;
        let is_meant =
            if handle.backend_id.is_some() { instance.backend_id == handle.backend_id } else { is_proven };
        // Reeve restarts none of its own, but whoever started this one may.
        if is_adopted && container.can_restart() {
            instance.state = InstanceState::Stopped;
        }
        let remove_volumes = is_proven && container.allows_volume_removal();
        let id = instance.backend_id.as_ref().filter(|_| is_meant).map(ToString::to_string);
        Ok(id.map(|id| Resolved { id, instance, remove_volumes, grace_period: container.grace_period }))
    }

    async fn create_container(&self, name: &str, spec: &Spec, marks: &Marks) -> Result<(), Failure> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
        let create = async |docker: bollard::Docker| {
            docker.create_container(Some(options), spec.container(marks)).await
        };
        self.engine.call(&format!("create the container {name}"), create).await.map(drop)
    }

    /// Before API 1.44, a container can be created on only one network. It joins the rest here.
    async fn join_and_start(&self, id: &str, spec: &Spec, attempt: &str) -> Result<(), Failure> {
        for (network, endpoint) in spec.networks.iter().skip(1) {
            let request = NetworkConnectRequest {
                container: id.to_owned(),
                endpoint_config: Some(endpoint.settings()),
            };
            let connect = async |docker: bollard::Docker| docker.connect_network(network, request).await;
            match self.engine.call(attempt, connect).await {
                // An earlier call has connected it.
                Err(failure) if failure.cause.contains("already") => {}
                outcome => outcome?,
            }
        }
        self.engine.call(attempt, async |docker| docker.start_container(id, None).await).await
    }
}

#[async_trait]
impl Backend for DockerBackend {
    async fn location(&self) -> Result<Location, BackendError> {
        Ok(location::of(&self.engine).await?)
    }

    async fn validate(&self, machine: &Table, _: &Path) -> Result<(), BackendError> {
        let spec = Spec::preview(machine)?;
        let is_literal = |key| machine.get(key).is_some_and(|value| names_in_json(value).is_empty());
        let key = if machine.contains_key("networks") { "networks" } else { "network" };
        // A table's keys have no placeholders, whatever its aliases have.
        let is_known = is_literal(key) || machine.get(key).is_some_and(|it| it.is_object());
        let networks = spec.networks.iter().map(|(name, _)| name.as_str());
        for network in networks.filter(|name| is_known && !BUILT_IN_NETWORKS.contains(name)) {
            let attempt = format!("find the network {network}");
            let inspected =
                self.engine.call(&attempt, async |docker| docker.inspect_network(network, None).await);
            if found(inspected.await)?.is_none() {
                let message = format!("there is no network {network}: make it with `docker network create`");
                return Err(invalid(key, message));
            }
        }
        match is_literal("image") {
            true => image::check(&self.engine, &spec.image).await,
            false => Ok(()),
        }
    }

    async fn offer(&self, machine: &Table) -> Result<Offer, BackendError> {
        let spec = Spec::preview(machine)?;
        let limits = spec.nano_cpus.zip(spec.memory);
        let only = MachineType {
            name: Offer::DEFAULT_TYPE.into(),
            capacity: limits.map(|(nano_cpus, memory)| Resources {
                nano_cpus,
                memory,
                ..Resources::default()
            }),
            platform: Platform::default(),
            backing_off: false,
        };
        Ok(Offer { types: vec![only], subnets: Vec::new() })
    }

    async fn create(&self, launch: &Launch) -> Result<Instance, BackendError> {
        let (mut spec, marks) = (Spec::for_launch(launch)?, &launch.marks);
        let (name, pull) = (container_name(&marks.machine), self.pulls.join(&spec.image));
        if let Some(pinned) =
            launch.image.as_ref().filter(|_| launch.machine.get("image").is_some_and(|it| *it == spec.image))
        {
            spec.image = image::reference(&self.engine, &spec.image, pinned).await?;
        }
        let mut outcome = self.create_container(&name, &spec, marks).await;
        if outcome.as_ref().is_err_and(Failure::is_not_found) {
            outcome = pull.finish(&self.engine, &spec.image).await;
            if outcome.is_ok() {
                outcome = self.create_container(&name, &spec, marks).await;
            }
        }
        // Whatever this call was told, the name shows what it or an earlier one has made.
        let is_ours = |instance: &Instance| {
            let theirs = instance.marks.as_ref().filter(|_| instance.provenance != Provenance::Unproven);
            theirs.is_some_and(|theirs| theirs.machine == marks.machine && theirs.store == marks.store)
        };
        match (self.read(&name).await?.map(|(_, instance)| instance), outcome) {
            (Some(instance), _) if is_ours(&instance) => Ok(instance),
            (Some(_), _) => Err(BackendError::Refused(format!("another container has the name {name}"))),
            (None, Ok(())) => Err(BackendError::Refused(format!("the container {name} was removed at once"))),
            (None, Err(failure)) => Err(match failure.status {
                // With 409, another call has taken the name and is still making the container.
                None | Some(409 | 502..) => BackendError::Unknown(launch.values.redact(&failure.to_string())),
                Some(_) => BackendError::Refused(launch.values.redact(&failure.to_string())),
            }),
        }
    }

    async fn start(&self, handle: &Handle, launch: &Launch) -> Result<Instance, BackendError> {
        let gone = || BackendError::Refused(format!("the machine {} has no container", handle.machine));
        let Resolved { id, instance, .. } = self.resolve(handle).await?.ok_or_else(gone)?;
        if instance.state != InstanceState::Created {
            return Ok(instance);
        }
        let attempt = format!("start the container of {}", handle.machine);
        let outcome = self.join_and_start(&id, &Spec::for_launch(launch)?, &attempt).await;
        let instance = self.resolve(handle).await?.ok_or_else(gone)?.instance;
        match outcome {
            Err(failure) if instance.state == InstanceState::Created => Err(match failure.status {
                None | Some(502..) => failure.into(),
                Some(_) => BackendError::Refused(launch.values.redact(&failure.to_string())),
            }),
            _ => Ok(instance),
        }
    }

    async fn list(&self, cluster: &ClusterName) -> Result<Vec<Instance>, BackendError> {
        let filters = filters(&[("label", &format!("{}={cluster}", Marks::CLUSTER))]);
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let listed =
            self.engine.call("list containers", async |docker| docker.list_containers(Some(options)).await);
        let mut instances = Vec::new();
        for listed in listed.await? {
            instances.push(self.describe(&listed.into()).await?);
        }
        Ok(instances)
    }

    async fn inspect(&self, handle: &Handle) -> Result<Option<Instance>, BackendError> {
        Ok(self.resolve(handle).await?.map(|resolved| resolved.instance))
    }

    async fn terminate(&self, handle: &Handle) -> Result<(), BackendError> {
        let Some(Resolved { id, instance, remove_volumes, grace_period }) = self.resolve(handle).await?
        else {
            return Ok(());
        };
        if !matches!(instance.state, InstanceState::Created | InstanceState::Ended) {
            let attempt = format!("stop the container of {}", handle.machine);
            let docker = self.engine.client(&attempt).await?;
            // A second call would send the signal again, which many programs take as a demand to hurry.
            let stop = docker.stop_container(&id, None);
            found(self.engine.within(grace_period + CALL_TIMEOUT, &attempt, stop).await)?;
        }
        // By force, in case a deposed leader's start has just arrived.
        let options = RemoveContainerOptions { force: true, v: remove_volumes, link: false };
        let attempt = format!("remove the container of {}", handle.machine);
        match self
            .engine
            .call(&attempt, async |docker| docker.remove_container(&id, Some(options)).await)
            .await
        {
            // With 409, another call is removing it.
            Ok(()) | Err(Failure { status: Some(404 | 409), .. }) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    async fn find(&self, reference: &str) -> Result<Instance, BackendError> {
        match self.read(reference).await {
            Ok(Some((_, instance))) => Ok(instance),
            Ok(None) => Err(BackendError::Refused(format!(
                "the Docker engine at {} has no container {reference:?}: give an id or name from `docker ps`",
                self.engine.host()
            ))),
            // The start of several ids.
            Err(failure) if failure.status == Some(400) => Err(BackendError::Refused(failure.to_string())),
            Err(failure) => Err(failure.into()),
        }
    }

    /// A container's labels are fixed when it is created. One that someone else has named keeps its name.
    async fn mark(&self, handle: &Handle, marks: Option<&Marks>) -> Result<(), BackendError> {
        if marks.is_none()
            && let Some(Resolved { id, instance, .. }) = self.resolve(handle).await?
            && let Some(marks) = instance.marks.filter(|_| instance.provenance == Provenance::Name)
        {
            let options = RenameContainerOptions { name: released_name(&marks.machine) };
            let rename = async |docker: bollard::Docker| docker.rename_container(&id, options).await;
            found(self.engine.call(&format!("rename {}", handle.machine), rename).await)?;
        }
        Ok(())
    }

    async fn log_tail(&self, handle: &Handle) -> Result<String, BackendError> {
        let Some(Resolved { id, .. }) = self.resolve(handle).await? else { return Ok(String::new()) };
        let options = LogsOptions {
            stdout: true,
            stderr: true,
            tail: LOG_TAIL_LINES.to_string(),
            ..Default::default()
        };
        let read = async |docker: bollard::Docker| {
            let keep_the_end = |mut tail: Vec<u8>, chunk: bollard::container::LogOutput| {
                tail.extend(chunk.into_bytes());
                tail.drain(..tail.len().saturating_sub(LOG_TAIL_BYTES));
                future::ok(tail)
            };
            docker.logs(&id, Some(options)).try_fold(Vec::new(), keep_the_end).await
        };
        let tail = found(self.engine.call(&format!("read the output of {}", handle.machine), read).await)?;
        Ok(String::from_utf8_lossy(&tail.unwrap_or_default()).into_owned())
    }

    async fn read_log(&self, handle: &Handle, after: Option<&str>) -> Result<LogPage, BackendError> {
        let Some(Resolved { id, .. }) = self.resolve(handle).await? else { return Ok(LogPage::default()) };
        let read = async |docker| logs::page(docker, &id, after).await;
        let page = found(self.engine.call(&format!("read the output of {}", handle.machine), read).await)?;
        Ok(page.unwrap_or_default())
    }

    fn events(&self, cluster: &ClusterName) -> BoxStream<'static, BackendEvent> {
        // No filter on labels, because adopted containers have none.
        let wanted: Vec<_> =
            CHANGES.iter().map(|change| ("event", *change)).chain([("type", "container")]).collect();
        let cluster = cluster.clone();
        let hint = move |item| {
            let StreamItem::Event(event) = item else { return Some(BackendEvent::Relist) };
            let actor = event.actor?;
            let marks = read_marks(&actor.attributes.unwrap_or_default());
            let group = marks.filter(|marks| marks.cluster == cluster).map(|marks| marks.group);
            Some(BackendEvent::Changed { backend_id: actor.id?.into(), group })
        };
        follow(&self.engine, filters(&wanted)).filter_map(move |item| future::ready(hint(item))).boxed()
    }

    fn poll_interval(&self) -> Duration {
        POLL_INTERVAL
    }
}

fn addressing(host: &str, engine: &SystemInfo) -> Addressing {
    if let Some(address) =
        host.split_once("://").filter(|(scheme, _)| *scheme != "unix").map(|(_, rest)| rest)
    {
        let name = address.rsplit_once(':').map_or(address, |(name, _)| name);
        return Addressing::Published(name.trim_matches(['[', ']', '/']).to_owned());
    }
    let is_rootless = engine.security_options.iter().flatten().any(|option| option.contains("rootless"));
    let is_virtual =
        !cfg!(target_os = "linux") || engine.operating_system.as_deref() == Some("Docker Desktop");
    if is_rootless || is_virtual { Addressing::Published(LOOPBACK.to_owned()) } else { Addressing::Direct }
}
