//! A Swarm's nodes and tasks, through one of its managers.

mod node;
mod task;

use async_trait::async_trait;
use bollard::models::{self, NodeSpecAvailabilityEnum, NodeSpecRoleEnum};
use bollard::query_parameters::{DeleteNodeOptions, UpdateNodeOptions};
use reeve_model::ids::{Location, NodeId};
use reeve_model::ports::swarm::{Availability, Invitation, NodeSpec, Swarm, SwarmError, SwarmView};
use reeve_model::spec::Role;

use crate::engine::{Engine, Failure, found};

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

    async fn nodes(&self) -> Result<Vec<models::Node>, Failure> {
        self.engine.call("list the Swarm's nodes", async |docker| docker.list_nodes(None).await).await
    }

    /// Docker would also take `id` as a name, or as the start of another node's id.
    async fn node(&self, id: &NodeId) -> Result<Option<models::Node>, Failure> {
        let attempt = format!("inspect the node {id}");
        let node =
            found(self.engine.call(&attempt, async |docker| docker.inspect_node(id.as_str()).await).await)?;
        Ok(node.filter(|node| node.id.as_deref() == Some(id.as_str())))
    }
}

#[async_trait]
impl Swarm for DockerSwarm {
    async fn view(&self) -> Result<SwarmView, SwarmError> {
        let nodes = self.nodes().await?;
        let tasks =
            self.engine.call("list the Swarm's tasks", async |docker| docker.list_tasks(None).await).await?;
        // Last, so that a task whose service is not among them is known to have lost it.
        let services =
            self.engine.call("list the Swarm's services", async |docker| docker.list_services(None).await);
        let services = services.await?;
        let (mut placed, pending) = task::sort(&tasks, &services);
        let nodes = nodes.into_iter().map(|listed| {
            let tasks = listed.id.as_deref().and_then(|id| placed.remove(id)).unwrap_or_default();
            node::read(listed, tasks)
        });
        Ok(SwarmView {
            nodes: nodes.collect(),
            pending,
            services: services.iter().map(task::service).collect(),
        })
    }

    async fn location(&self) -> Result<Location, SwarmError> {
        let swarm =
            self.engine.call("read the Swarm's id", async |docker| docker.inspect_swarm().await).await?;
        let id = swarm.id.ok_or_else(|| SwarmError::Unavailable("the Swarm gave no id".into()))?;
        Ok(format!("the Swarm {id}").into())
    }

    async fn invitation(&self) -> Result<Invitation, SwarmError> {
        let swarm =
            self.engine.call("read the join token", async |docker| docker.inspect_swarm().await).await?;
        let token = swarm.join_tokens.and_then(|tokens| tokens.worker);
        let own = self.own_node().await?;
        let manager = node::inviting_manager(&self.nodes().await?, own.as_ref());
        let (token, manager) = token.zip(manager).ok_or_else(|| {
            SwarmError::Unavailable(
                "no manager of the Swarm can take a new node: see `docker node ls`".into(),
            )
        })?;
        Ok(Invitation { token, manager })
    }

    async fn update_node(&self, node: &NodeId, version: u64, spec: &NodeSpec) -> Result<(), SwarmError> {
        let present = self.node(node).await?.filter(|present| node::version(present) == version);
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
            ..present.ok_or(SwarmError::Conflict)?.spec.unwrap_or_default()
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
