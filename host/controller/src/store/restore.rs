//! Writing a backup's content to the store.

use reeve_model::ports::coordinator::StoreError;

use super::client::Store;
use super::cluster::{CLUSTER_KEY, ClusterRecord};
use super::format::encode;
use super::group::GroupStore;
use crate::state::Group;

/// A checked backup, ready to be written while no group runs.
pub struct Restore {
    pub cluster: ClusterRecord,
    pub request: Option<String>,
    pub groups: Vec<Group>,
}

impl Restore {
    /// The store's id goes first, so that a restore which is cut short can be run again.
    pub async fn write(mut self, store: &Store) -> Result<(), StoreError> {
        let version = store.overwrite(CLUSTER_KEY, &encode(&self.cluster), None).await?;
        for group in self.groups {
            let (id, name) = (self.cluster.store.clone(), group.record.spec().name.clone());
            GroupStore::create(store.clone(), id, name).await?.replace(group).await?;
        }
        self.cluster.requests.remember(self.request);
        store.overwrite(CLUSTER_KEY, &encode(&self.cluster), Some(&version)).await.map(drop)
    }
}
