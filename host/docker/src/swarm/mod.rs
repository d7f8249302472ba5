//! A Swarm's nodes and tasks, through one of its managers.

mod node;
mod task;
mod wire;

use async_trait::async_trait;
use bollard::models::{self, NodeSpecAvailabilityEnum, NodeSpecRoleEnum};
use bollard::query_parameters::{DeleteNodeOptions, UpdateNodeOptions};
use futures::StreamExt;
use futures::stream::BoxStream;
use reeve_model::ids::{Location, NodeId};
use reeve_model::ports::swarm::{Availability, Invitation, NodeSpec, Swarm, SwarmError, SwarmView};
use reeve_model::spec::Role;

use crate::engine::{Engine, Failure, filters, found};
use crate::events::follow;

/// Without this filter, Docker leaves out the tasks of plain containers on overlay networks.
const RUNTIMES: &str = r#"{"runtime":["","container","attachment"]}"#;

/// The Swarm of which an engine is a manager.
pub struct DockerSwarm {
    engine: Engine,
}

impl From<Failure> for SwarmError {
    fn from(failure: Failure) -> Self {
        match failure.status {
            _ if failure.is_stale_version() => Self::Conflict,
            Some(400..500) => Self::Refused(failure.to_string()),
            _ => Self::Unavailable(failure.to_string()),
        }
    }
}

impl DockerSwarm {
    pub fn new(engine: Engine) -> Self {
        Self { engine }
    }

    async fn nodes(&self) -> Result<Vec<wire::Node>, Failure> {
        self.engine.get("list the Swarm's nodes", "nodes", &[]).await
    }

    /// Docker would also take `id` as a name, or as the start of another node's id.
    async fn node(&self, id: &NodeId) -> Result<Option<wire::Node>, Failure> {
        let node =
            found(self.engine.get(&format!("inspect the node {id}"), &format!("nodes/{id}"), &[]).await)?;
        Ok(node.filter(|node: &wire::Node| node.id == id.as_str()))
    }
}

#[async_trait]
impl Swarm for DockerSwarm {
    async fn view(&self) -> Result<SwarmView, SwarmError> {
        let nodes = self.nodes().await?;
        let tasks: Vec<_> =
            self.engine.get("list the Swarm's tasks", "tasks", &[("filters", RUNTIMES)]).await?;
        // Last, so that a task whose service is not among them is known to have lost it.
        let services: Vec<_> = self.engine.get("list the Swarm's services", "services", &[]).await?;
        let mut tasks = task::sort(&tasks, &services);
        let nodes = nodes.into_iter().map(|listed| {
            let tasks = tasks.placed.remove(listed.id.as_str()).unwrap_or_default();
            node::read(listed, tasks)
        });
        Ok(SwarmView {
            nodes: nodes.collect(),
            services: services.iter().map(|service| task::service(service, &tasks)).collect(),
            pending: tasks.pending,
        })
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        follow(&self.engine, filters(&[("type", "node"), ("type", "service")])).map(drop).boxed()
    }

    async fn location(&self) -> Result<Location, SwarmError> {
        match self.engine.get::<wire::Swarm>("read the Swarm's id", "swarm", &[]).await?.id.as_str() {
            "" => Err(SwarmError::Unavailable("the Swarm gave no id".into())),
            id => Ok(format!("the Swarm {id}").into()),
        }
    }

    async fn invitation(&self) -> Result<Invitation, SwarmError> {
        let token =
            self.engine.get::<wire::Swarm>("read the join token", "swarm", &[]).await?.join_tokens.worker;
        let own = self.own_node().await?;
        let managers = node::inviting_managers(&self.nodes().await?, own.as_ref());
        if token.is_empty() || managers.is_empty() {
            let why = "no manager of the Swarm can take a new node: see `docker node ls`";
            return Err(SwarmError::Unavailable(why.into()));
        }
        Ok(Invitation { token, managers })
    }

    async fn update_node(&self, node: &NodeId, version: u64, spec: &NodeSpec) -> Result<(), SwarmError> {
        let present = self.node(node).await?.filter(|present| present.version.index == version);
        // An update erases whatever it leaves out.
        let whole = models::NodeSpec {
            labels: Some(spec.labels.clone().into_iter().collect()),
            role: Some(match spec.role {
                Role::Worker => NodeSpecRoleEnum::WORKER,
                Role::Manager => NodeSpecRoleEnum::MANAGER,
            }),
            availability: Some(match spec.availability {
                Availability::Active => NodeSpecAvailabilityEnum::ACTIVE,
                Availability::Pause => NodeSpecAvailabilityEnum::PAUSE,
                Availability::Drain => NodeSpecAvailabilityEnum::DRAIN,
            }),
            name: present.ok_or(SwarmError::Conflict)?.spec.name,
        };
        let options = UpdateNodeOptions { version: version.cast_signed() };
        let update = async |docker: bollard::Docker| docker.update_node(node.as_str(), whole, options).await;
        found(self.engine.call(&format!("update the node {node}"), update).await)?.ok_or(SwarmError::Conflict)
    }

    async fn remove_node(&self, node: &NodeId) -> Result<(), SwarmError> {
        if self.node(node).await?.is_some() {
            let options = Some(DeleteNodeOptions { force: true });
            let remove = async |docker: bollard::Docker| docker.delete_node(node.as_str(), options).await;
            found(self.engine.call(&format!("remove the node {node}"), remove).await)?;
        }
        Ok(())
    }

    async fn own_node(&self) -> Result<Option<NodeId>, SwarmError> {
        let id = self.engine.info().await?.swarm.and_then(|swarm| swarm.node_id);
        Ok(id.filter(|id| !id.is_empty()).map(Into::into))
    }
}
