//! The `Backend` port.

use std::collections::BTreeMap;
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
    Backend, BackendError, BackendEvent, Handle, Instance, InstanceState, Launch, Marks, Notice, Offer,
    Provenance,
};

use crate::account;
use crate::catalog::Catalog;
use crate::connection::{Connection, Endpoint};
use crate::failure::{Failure, Kind, found};
use crate::instances::{self, NAME_TAG};
use crate::launch::Launcher;
use crate::notices::Notices;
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
    notices: Notices,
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
        Self {
            connection,
            catalog: Catalog::default(),
            launcher,
            notices: Notices::default(),
            visibility_delay,
        }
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
    async fn changed<T>(&self, handle: &Handle, answer: Result<T, Failure>) -> Result<(), BackendError> {
        let failure = match found(answer) {
            Ok(Some(_)) => return Ok(()),
            Ok(None) => return self.confirm_gone(handle),
            Err(failure) => failure,
        };
        // An instance loses its tags as it ends, and with them a permission that depends on them.
        let is_over = |it: Instance| matches!(it.state, InstanceState::Stopping | InstanceState::Ended);
        match failure.kind == Kind::Rejected
            && self.inspect(handle).await.is_ok_and(|it| it.is_none_or(is_over))
        {
            true => Ok(()),
            false => Err(failure.into_refusal()),
        }
    }

    /// Sets tags, and removes those whose value is `None`.
    async fn write_tags(
        &self,
        handle: &Handle,
        tags: BTreeMap<String, Option<String>>,
    ) -> Result<(), BackendError> {
        let Some(id) = self.id(handle).await? else { return Ok(()) };
        let (api, attempt) = (self.connection.api().await?, format!("change the tags of the instance {id}"));
        let tags = tags.into_iter().map(|(key, value)| Tag::builder().key(key).set_value(value).build());
        let (wanted, unwanted): (Vec<_>, Vec<_>) = tags.partition(|tag| tag.value.is_some());
        if !wanted.is_empty() {
            let request = api.client.create_tags().resources(id.as_str()).set_tags(Some(wanted));
            self.changed(handle, api.call("CreateTags", &attempt, || request.clone().send()).await).await?;
        }
        // A request that names no tags deletes them all.
        if !unwanted.is_empty() {
            let request = api.client.delete_tags().resources(id.as_str()).set_tags(Some(unwanted));
            self.changed(handle, api.call("DeleteTags", &attempt, || request.clone().send()).await).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Ec2Backend {
    async fn location(&self) -> Result<Location, BackendError> {
        account::location(self.connection.api().await?).await
    }

    async fn validate(&self, machine: &Table, _: &Path) -> Result<(), BackendError> {
        let spec = Spec::preview(machine)?;
        spec.check_not_encoded()?;
        self.catalog.check(self.connection.check().await?, &spec).await
    }

    async fn offer(&self, machine: &Table) -> Result<Offer, BackendError> {
        let spec = Spec::preview(machine)?;
        self.catalog.offer(self.connection.api().await?, &spec).await
    }

    async fn create(&self, launch: &Launch) -> Result<Instance, BackendError> {
        self.launcher.launch(self.connection.api().await?, &self.catalog, launch).await
    }

    /// An instance starts when it is created.
    async fn start(&self, handle: &Handle, _: &Launch) -> Result<Instance, BackendError> {
        let instance = self.inspect(handle).await?;
        instance
            .ok_or_else(|| BackendError::Refused(format!("the machine {} has no instance", handle.machine)))
    }

    async fn list(&self, cluster: &ClusterName) -> Result<Vec<Instance>, BackendError> {
        let listed =
            instances::by_tag(self.connection.api().await?, Marks::CLUSTER, cluster.as_str()).await?;
        self.notices.watch_only(&listed);
        Ok(listed)
    }

    async fn inspect(&self, handle: &Handle) -> Result<Option<Instance>, BackendError> {
        let api = self.connection.api().await?;
        let instance = match &handle.backend_id {
            Some(id) => instances::by_id(api, id.as_str()).await?,
            None => {
                let tagged = instances::by_tag(api, Marks::MACHINE, handle.machine.as_str()).await?;
                tagged.into_iter().rfind(|instance| instance.provenance == Provenance::LaunchToken)
            }
        };
        match &instance {
            Some(instance) => self.notices.watch(instance),
            None => self.confirm_gone(handle)?,
        }
        Ok(instance)
    }

    async fn terminate(&self, handle: &Handle) -> Result<(), BackendError> {
        let Some(id) = self.id(handle).await? else { return Ok(()) };
        // One id a call: with several, one that is unknown or protected fails the others too.
        let api = self.connection.api().await?;
        let send = || api.client.terminate_instances().instance_ids(id.as_str()).send();
        self.changed(
            handle,
            api.call("TerminateInstances", &format!("terminate the instance {id}"), send).await,
        )
        .await
    }

    async fn find(&self, reference: &str) -> Result<Instance, BackendError> {
        let api = self.connection.api().await?;
        let mut matches = match reference.starts_with("i-") {
            true => instances::by_id(api, reference).await?.into_iter().collect(),
            false => instances::by_tag(api, NAME_TAG, reference).await?,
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
        let mut wanted = marks.map(Marks::to_labels).unwrap_or_default();
        let every_mark = Marks { member: Some("".into()), ..Marks::default() }.to_labels().into_keys();
        self.write_tags(handle, every_mark.map(|key| (key.clone(), wanted.remove(&key))).collect()).await
    }

    async fn retag(
        &self,
        handle: &Handle,
        tags: &BTreeMap<String, Option<String>>,
    ) -> Result<(), BackendError> {
        let mut tags = tags.clone();
        tags.entry(NAME_TAG.into())
            .and_modify(|name| _ = name.get_or_insert_with(|| handle.machine.to_string()));
        self.write_tags(handle, tags).await
    }

    async fn notices(&self) -> Option<Result<Vec<Notice>, BackendError>> {
        Some(async { self.notices.read(self.connection.api().await?).await }.await)
    }

    async fn log_tail(&self, handle: &Handle) -> Result<String, BackendError> {
        let Some(id) = self.id(handle).await? else { return Ok(String::new()) };
        let api = self.connection.api().await?;
        let request = api.client.get_console_output().instance_id(id.as_str());
        let attempt = format!("read the console of the instance {id}");
        let mut answer = api.call("GetConsoleOutput", &attempt, || request.clone().latest(true).send()).await;
        // Only Nitro instances have the latest output.
        if answer.as_ref().is_err_and(|failure| failure.code == "UnsupportedOperation") {
            answer = api.call("GetConsoleOutput", &attempt, || request.clone().send()).await;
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
