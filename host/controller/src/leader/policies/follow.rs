//! Following the leader's policies from change to change, and storing those of its directory.
//!
//! Only a file that is deleted under a running leader, or an operator's command, takes a policy out of force.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::PolicyName;
use reeve_model::policy::{
    CopyState, PolicyInfo, PolicyMode, PolicySet, PolicySource, PolicyVersion, StoredPolicy,
};
use reeve_model::ports::coordinator::StoreError;

use super::missing::enforce;
use crate::events::draft;
use crate::leader::term::Term;
use crate::store::ClusterRecord;
use crate::tasks::tick;

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Puts the term's first set in force, and gives the task that does so for every later one.
pub async fn follow(term: Arc<Term>) -> Result<impl Future<Output = ()> + Send, StoreError> {
    // Listening first, so that no change falls in between.
    let mut changes = stream::select(term.host.policies.changes(), term.hosts_changed.listen()).boxed();
    let mut tracker = Tracker { files: term.host.policies.current().own.clone(), term };
    tracker.take_current().await?;
    Ok(async move {
        loop {
            tick(&mut changes).await;
            while let Err(error) = tracker.take_current().await {
                if error == StoreError::Fenced {
                    return;
                }
                tracker.term.tasks.sleep(RETRY_AFTER).await;
            }
        }
    })
}

struct Tracker {
    term: Arc<Term>,
    /// The leader's own files as last seen. `None` for those that it began with, until they have loaded.
    files: BTreeMap<PolicyName, Option<PolicyVersion>>,
}

impl Tracker {
    /// Puts the present set in force, once the store names it.
    async fn take_current(&mut self) -> Result<(), StoreError> {
        let term = &self.term;
        let (before, set) = (term.view.lock().policies.clone(), term.host.policies.current());
        let edit = term.edit_cluster_with_events(|cluster| {
            let mut messages = describe_change(&before, &set);
            for (name, version) in self.files.iter().filter(|(name, _)| !set.own.contains_key(*name)) {
                messages.push(remove_deleted(cluster, &before, name, version.as_ref()));
            }
            for (info, version) in set.own_policies() {
                self.store(cluster, &before, info, version);
            }
            let event = |message| -> Event { draft(EventKind::Policy, term.tasks.now().wall, message) };
            messages.into_iter().map(event).collect()
        });
        edit.await?;
        self.files.retain(|name, _| set.own.contains_key(name));
        self.files
            .extend(set.own_policies().map(|(info, version)| (info.name.clone(), Some(version.clone()))));
        enforce(term, Some(set));
        Ok(())
    }

    /// Makes the leader's files the cluster's version, unless they may be left over from an earlier one.
    fn store(
        &self,
        cluster: &mut ClusterRecord,
        before: &PolicySet,
        info: &PolicyInfo,
        version: &PolicyVersion,
    ) {
        let (name, shadow) = (&info.name, info.mode == PolicyMode::Shadow);
        let is_edited = self.files.get(name).is_none_or(|old| old.as_ref().is_some_and(|old| old != version));
        let was_active = before.get(name).is_some_and(|it| it.info().mode == PolicyMode::Active);
        // A host that had it in shadow before it led has decided nothing for the cluster.
        if shadow && cluster.policies.contains(name) && !(is_edited && was_active) {
            return;
        }
        let replaces = |stored: &StoredPolicy| {
            stored.version != *version
                && (is_edited || (!stored.installed && self.is_overridden_everywhere(name, stored)))
        };
        if cluster.stored_policies.get(name).is_none_or(replaces) {
            let stored =
                StoredPolicy { id: self.term.new_id(), version: version.clone(), shadow, installed: false };
            if cluster.store_policy(name, stored).is_err() {
                // Other hosts then hold disruptions for it, and do not run an earlier version.
                cluster.remove_policy(name);
            }
        }
        cluster.policies.extend((!shadow).then(|| name.clone()));
    }

    /// As after the files were changed while the hosts were stopped, or came with new hosts.
    fn is_overridden_everywhere(&self, name: &PolicyName, stored: &StoredPolicy) -> bool {
        let hosts = self.term.view.lock().hosts.clone();
        let mut copies = hosts.iter().map(|host| host.copies.get(name));
        !hosts.is_empty()
            && copies.all(|it| it.is_some_and(|it| it.state == CopyState::Differs && it.id == stored.id))
    }
}

/// The cluster's version goes with the files only if it came from them.
fn remove_deleted(
    cluster: &mut ClusterRecord,
    before: &PolicySet,
    name: &PolicyName,
    version: Option<&PolicyVersion>,
) -> String {
    let is_alike = before.copies.get(name).is_some_and(|copy| copy.state == CopyState::Ready);
    let came_from_them =
        |it: &StoredPolicy| !it.installed && version.is_some_and(|own| is_alike || *own == it.version);
    if cluster.stored_policies.get(name).is_some_and(|it| !came_from_them(it)) {
        return format!(
            "the leader's files of policy {name} are removed, and the cluster's version stays until `reeve policy uninstall {name}`"
        );
    }
    cluster.remove_policy(name);
    format!("the files of policy {name} are removed")
}

fn describe_change(before: &PolicySet, set: &PolicySet) -> Vec<String> {
    // A term's first set is no change.
    let is_new = |info: &&PolicyInfo| {
        !before.in_order().is_empty() && before.get(&info.name).is_none_or(|it| it.info() != *info)
    };
    let loaded = set.in_order().iter().map(|policy| policy.info()).filter(|info| !info.files.is_empty());
    let loaded = loaded
        .filter(is_new)
        .map(|info| format!("policy {} is loaded, with digest {:.12}", info.name, info.digest));
    let rejected = set.rejected.iter().filter(|it| !before.rejected.contains(it));
    loaded.chain(rejected.map(|it| format!("policy {} is rejected: {}", it.name, it.error))).collect()
}
