//! A term, with the readers of backends and of the Swarm that its groups share.

use std::sync::Arc;

use reeve_model::ids::GroupName;
use reeve_model::ports::backend::Marks;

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
    pub fn view_for<'a>(
        &self,
        group: &GroupName,
        after: impl IntoIterator<Item = &'a GroupName>,
    ) -> ClusterView {
        let unsettled = |name: &GroupName| (name.clone(), self.term.groups.unsettled(name));
        let unsettled = after.into_iter().map(unsettled).collect();
        let (swarm, offered_tasks) = self.swarm.offer(group);
        let view = self.term.view.lock().clone();
        // Adopting a machine releases the id in its marks.
        let is_foreign =
            |it: &Marks| it.group == *group && it.store != view.store && !view.released.contains(&it.machine);
        let foreign = self.listings.orphans(is_foreign);
        ClusterView { host: self.term.host.identity(), foreign, swarm, offered_tasks, unsettled, ..view }
    }
}
