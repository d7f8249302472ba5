//! Following the leader's policies from change to change, and storing those of its directory.
//!
//! Only a file that is deleted under a running leader, or an operator's command, takes a policy out of force.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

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
    let mut changes = term.host.policies.changes();
    let files = term.host.policies.current().own.keys().map(|name| (name.clone(), Seen::Inherited)).collect();
    let mut tracker = Tracker { term, files };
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
    files: BTreeMap<PolicyName, Seen>,
}

/// What was last seen of a policy's files in the leader's directory.
enum Seen {
    /// The term began with them, and nothing has come of them yet.
    Inherited,
    /// They came, or were found broken, in this term. Whatever loads next is the operator's doing.
    Unloaded,
    Loaded(PolicyVersion),
}

impl Tracker {
    /// Puts the present set in force, once the store names it.
    async fn take_current(&mut self) -> Result<(), StoreError> {
        let term = &self.term;
        let (before, set) = (term.view.lock().policies.clone(), term.host.policies.current());
        let edit = term.edit_cluster_with_events(|cluster| {
            let mut messages = describe_change(&before, &set);
            for (name, seen) in self.files.iter().filter(|(name, _)| !set.own.contains_key(*name)) {
                messages.push(remove_deleted(cluster, &before, name, seen));
            }
            // So that a leader who takes over meanwhile does not go on without them.
            cluster.pending_policies.retain(|name| !set.own.contains_key(name));
            cluster.pending_policies.extend(set.unloaded().cloned());
            messages
                .extend(set.own_policies().filter_map(|(info, it)| self.store(cluster, &before, info, it)));
            let event = |message| -> Event { draft(EventKind::Policy, term.tasks.now().wall, message) };
            messages.into_iter().map(event).collect()
        });
        edit.await?;
        let seen = |(name, version): (&PolicyName, &Option<PolicyVersion>)| {
            let is_rejected = set.rejected.iter().any(|it| it.name == *name);
            let seen = match (version, self.files.get(name)) {
                (Some(version), _) => Seen::Loaded(version.clone()),
                (None, Some(Seen::Inherited)) if !is_rejected => Seen::Inherited,
                (None, _) => Seen::Unloaded,
            };
            (name.clone(), seen)
        };
        self.files = set.own.iter().map(seen).collect();
        enforce(term, Some(set));
        Ok(())
    }

    /// Makes the leader's files the cluster's version, unless they may be left over from an earlier one.
    /// Gives a message where no other event tells of that.
    fn store(
        &self,
        cluster: &mut ClusterRecord,
        before: &PolicySet,
        info: &PolicyInfo,
        version: &PolicyVersion,
    ) -> Option<String> {
        let (name, shadow, origin) =
            (&info.name, info.mode == PolicyMode::Shadow, Some(self.term.leader.url.clone()));
        let is_edited = match self.files.get(name) {
            Some(Seen::Inherited) => false,
            Some(Seen::Loaded(old)) => old != version,
            Some(Seen::Unloaded) | None => true,
        };
        let was_active = before.get(name).is_some_and(|it| it.info().mode == PolicyMode::Active);
        // A host that had it in shadow before it led has decided nothing for the cluster.
        if shadow && cluster.policies.contains(name) && !(is_edited && was_active) {
            return None;
        }
        // The files of the host that the stored version came from were changed while it did not lead.
        let replaces =
            |stored: &StoredPolicy| stored.version != *version && (is_edited || stored.origin == origin);
        let had_one = cluster.stored_policies.contains_key(name);
        if !cluster.stored_policies.get(name).is_none_or(replaces) {
            return None;
        }
        let stored = StoredPolicy { id: self.term.new_id(), version: version.clone(), shadow, origin };
        let is_stored = cluster.store_policy(name, stored).is_ok();
        // Without room for its sidecar, other hosts can at least hold disruptions for it.
        cluster.policies.extend((!had_one && !shadow).then(|| name.clone()));
        (is_stored && had_one && !is_edited)
            .then(|| format!("the files of policy {name} have changed, and replace the cluster's version"))
    }
}

/// The cluster's version goes with the files only if it came from them, or from files just like them.
fn remove_deleted(cluster: &mut ClusterRecord, before: &PolicySet, name: &PolicyName, seen: &Seen) -> String {
    let is_alike = before.copies.get(name).is_some_and(|copy| copy.state == CopyState::Ready);
    let came_from_them = |it: &StoredPolicy| {
        it.origin.is_some() && matches!(seen, Seen::Loaded(own) if is_alike || *own == it.version)
    };
    if cluster.stored_policies.get(name).is_some_and(|it| !came_from_them(it)) {
        cluster.pending_policies.remove(name);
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
