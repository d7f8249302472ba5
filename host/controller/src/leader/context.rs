//! A term, with the readers of backends and of the Swarm that its groups share.

use std::sync::Arc;

use reeve_model::ids::GroupName;

use super::listings::Listings;
use super::swarm::SwarmFeed;
use super::term::Term;
use crate::plan::ClusterView;

#[derive(Clone)]
pub struct LeaderContext {
    pub term: Arc<Term>,
    pub listings: Arc<Listings>,
    pub swarm: Arc<SwarmFeed>,
}

impl LeaderContext {
    /// What a group's next pass knows of the cluster.
    pub fn view_for(&self, group: &GroupName) -> ClusterView {
        let (swarm, offered_tasks) = self.swarm.offer(group);
        ClusterView { host: self.term.host.identity(), swarm, offered_tasks, ..self.term.view.lock().clone() }
    }
}
