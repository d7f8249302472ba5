//! The `Backend` port.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_ec2::types::Tag;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::stream::{self, BoxStream};
use reeve_model::Table;
use reeve_model::ids::{BackendId, ClusterName, Location};
use reeve_model::ports::backend::{
    Backend, BackendError, BackendEvent, Handle, Instance, InstanceState, Launch, Marks, Offer, Provenance,
};

use crate::account;
use crate::catalog::Catalog;
use crate::connection::{Connection, Endpoint};
use crate::failure::{Attempt, Failure, found};
use crate::instances::{self, NAME_TAG};
use crate::launch::Launcher;
use crate::spec::Spec;

/// EC2 has no events, and its rate limits are shared with all else in the account.
const POLL_INTERVAL: Duration = Duration::from_secs(10);

/// How long a new instance may be missing from reads. AWS promises no bound, and suggests this one.
const VISIBILITY_DELAY: Duration = Duration::from_secs(300);

const LOG_TAIL_LINES: usize = 50;

/// The `ec2` backend. AWS is not contacted until something is asked of it.
pub struct Ec2Backend {
    connection: Connection,
    catalog: Catalog,
    launcher: Launcher,
    visibility_delay: Duration,
}

impl Default for Ec2Backend {
    fn default() -> Self {
        Self::new()
    }
}

impl Ec2Backend {
    /// Finds the region, credentials and endpoint where AWS's own tools do.
    pub fn new() -> Self {
        Self::with(VISIBILITY_DELAY, None)
    }

    pub fn at(endpoint: Endpoint) -> Self {
        Self::with(endpoint.visibility_delay, Some(endpoint))
    }

    fn with(visibility_delay: Duration, endpoint: Option<Endpoint>) -> Self {
        let (connection, launcher) = (Connection::new(endpoint), Launcher::new(visibility_delay));
        Self { connection, catalog: Catalog::default(), launcher, visibility_delay }
    }

    /// The handle's id, or else that of the instance launched for its machine. `None` if it is gone.
    async fn id(&self, handle: &Handle) -> Result<Option<BackendId>, BackendError> {
        match &handle.backend_id {
            Some(id) => Ok(Some(id.clone())),
            None => Ok(self.inspect(handle).await?.and_then(|instance| instance.backend_id)),
        }
    }

    /// An instance that EC2 does not find is gone only if it cannot be too new to be found.
    fn confirm_gone(&self, handle: &Handle) -> Result<(), BackendError> {
        match handle.known_for >= self.visibility_delay {
            true => Ok(()),
            false => Err(BackendError::Unknown(format!(
                "EC2 does not show the instance of {}, which may be too new to be seen",
                handle.machine
            ))),
        }
    }

    /// The outcome of a change to an instance. One that is gone needs none.
    fn changed<T>(&self, handle: &Handle, answer: Result<T, Failure>) -> Result<(), BackendError> {
        match found(answer).map_err(Failure::into_refusal)? {
            Some(_) => Ok(()),
            None => self.confirm_gone(handle),
        }
    }
}

#[async_trait]
impl Backend for Ec2Backend {
    async fn location(&self) -> Result<Location, BackendError> {
        account::location(self.connection.client().await?).await
    }

    async fn validate(&self, machine: &Table, _: &Path) -> Result<(), BackendError> {
        let spec = Spec::preview(machine)?;
        self.catalog.check(self.connection.check().await?, &spec).await
    }

    async fn offer(&self, machine: &Table) -> Result<Offer, BackendError> {
        let spec = Spec::preview(machine)?;
        self.catalog.offer(self.connection.client().await?, &spec).await
    }

    async fn create(&self, launch: &Launch) -> Result<Instance, BackendError> {
        self.launcher.launch(self.connection.client().await?, &self.catalog, launch).await
    }

    /// An instance starts when it is created.
    async fn start(&self, handle: &Handle, _: &Launch) -> Result<Instance, BackendError> {
        let instance = self.inspect(handle).await?;
        instance
            .ok_or_else(|| BackendError::Refused(format!("the machine {} has no instance", handle.machine)))
    }

    async fn list(&self, cluster: &ClusterName) -> Result<Vec<Instance>, BackendError> {
        instances::by_tag(self.connection.client().await?, Marks::CLUSTER, cluster.as_str()).await
    }

    async fn inspect(&self, handle: &Handle) -> Result<Option<Instance>, BackendError> {
        let client = self.connection.client().await?;
        let instance = match &handle.backend_id {
            Some(id) => instances::by_id(client, id.as_str()).await?,
            None => {
                let tagged = instances::by_tag(client, Marks::MACHINE, handle.machine.as_str()).await?;
                tagged.into_iter().rfind(|instance| instance.provenance == Provenance::LaunchToken)
            }
        };
        if instance.is_none() {
            self.confirm_gone(handle)?;
        }
        Ok(instance)
    }

    async fn terminate(&self, handle: &Handle) -> Result<(), BackendError> {
        let Some(id) = self.id(handle).await? else { return Ok(()) };
        // One id a call: with several, one that is unknown or protected fails the others too.
        let request = self.connection.client().await?.terminate_instances().instance_ids(id.as_str());
        self.changed(handle, request.send().await.attempt(format!("terminate the instance {id}")))
    }

    async fn find(&self, reference: &str) -> Result<Instance, BackendError> {
        let client = self.connection.client().await?;
        let mut matches = match reference.starts_with("i-") {
            true => instances::by_id(client, reference).await?.into_iter().collect(),
            false => instances::by_tag(client, NAME_TAG, reference).await?,
        };
        matches.retain(|instance| instance.state != InstanceState::Ended);
        match matches.len() {
            1 => Ok(matches.remove(0)),
            0 => Err(BackendError::Refused(format!(
                "no instance in this region has the id or name {reference:?}"
            ))),
            count => Err(BackendError::Refused(format!(
                "{count} instances have the name {reference:?}: give an id"
            ))),
        }
    }

    async fn mark(&self, handle: &Handle, marks: Option<&Marks>) -> Result<(), BackendError> {
        let Some(id) = self.id(handle).await? else { return Ok(()) };
        let client = self.connection.client().await?;
        let attempt = format!("change the tags of the instance {id}");
        let wanted = marks.map(Marks::to_labels).unwrap_or_default();
        let every_mark = Marks { member: Some("".into()), ..Marks::default() }.to_labels().into_keys();
        let unwanted = every_mark.filter(|key| !wanted.contains_key(key));
        let unwanted: Vec<_> = unwanted.map(|key| Tag::builder().key(key).build()).collect();
        if !wanted.is_empty() {
            let request = client.create_tags().resources(id.as_str()).set_tags(Some(instances::tags(wanted)));
            self.changed(handle, request.send().await.attempt(&attempt))?;
        }
        // A request that names no tags deletes them all.
        if !unwanted.is_empty() {
            let request = client.delete_tags().resources(id.as_str()).set_tags(Some(unwanted));
            self.changed(handle, request.send().await.attempt(&attempt))?;
        }
        Ok(())
    }

    async fn log_tail(&self, handle: &Handle) -> Result<String, BackendError> {
        let Some(id) = self.id(handle).await? else { return Ok(String::new()) };
        let request = self.connection.client().await?.get_console_output().instance_id(id.as_str());
        let attempt = format!("read the console of the instance {id}");
        let mut answer = request.clone().latest(true).send().await.attempt(&attempt);
        // Only Nitro instances have the latest output.
        if answer.as_ref().is_err_and(|failure| failure.code == "UnsupportedOperation") {
            answer = request.send().await.attempt(&attempt);
        }
        let encoded = found(answer)?.and_then(|reply| reply.output).unwrap_or_default();
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|error| {
            BackendError::Unknown(format!("could not {attempt}: the reply is not base64: {error}"))
        })?;
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        Ok(lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n"))
    }

    fn events(&self, _: &ClusterName) -> BoxStream<'static, BackendEvent> {
        Box::pin(stream::pending())
    }

    fn poll_interval(&self) -> Duration {
        POLL_INTERVAL
    }
}
