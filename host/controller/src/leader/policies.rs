//! Comparing the policies that this leader has with those that the store names.
//!
//! A missing or broken policy is never read as consent. Only a file that is deleted under a
//! running leader, or that the operator forgets, takes a policy out of force.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use reeve_model::control::ControlError;
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::PolicyName;
use reeve_model::policy::{PolicyInfo, PolicyMode, PolicySet};
use reeve_model::ports::coordinator::StoreError;
use reeve_model::status::{PolicyState, PolicyStatus};

use super::term::{Term, control_error};
use crate::events::draft;
use crate::plan::MissingPolicy;
use crate::tasks::tick;

const RETRY_AFTER: Duration = Duration::from_secs(1);

pub async fn follow(term: Arc<Term>, mut changes: BoxStream<'static, ()>) {
    loop {
        tick(&mut changes).await;
        while let Err(error) = take_current(&term).await {
            if error == StoreError::Fenced {
                return;
            }
            term.tasks.sleep(RETRY_AFTER).await;
        }
    }
}

/// Puts the present set in force, once the store names it.
pub async fn take_current(term: &Term) -> Result<(), StoreError> {
    let (before, set) = (term.view.lock().policies.clone(), term.ports.policies.current());
    let deleted: BTreeSet<_> = with_files(&before).difference(&with_files(&set)).cloned().collect();
    let events = describe_change(term, &before, &set, &deleted);
    term.edit_cluster_with_events(|cluster| {
        cluster.policies.retain(|name| !deleted.contains(name));
        for info in from_files(&set) {
            match info.mode {
                PolicyMode::Active => cluster.policies.insert(info.name.clone()),
                // A host that had it in shadow before it led has decided nothing for the cluster.
                PolicyMode::Shadow => is_active(&before, &info.name) && cluster.policies.remove(&info.name),
            };
        }
        events
    })
    .await?;
    enforce(term, Some(set));
    Ok(())
}

/// Works out which policies are missing, for a new set of policies or for the one in force.
fn enforce(term: &Term, set: Option<Arc<PolicySet>>) {
    let mut view = term.view.lock();
    view.policies = set.unwrap_or_else(|| view.policies.clone());
    let reasons: Vec<_> =
        absent(&view.policies, &term.named_policies.lock()).into_iter().map(|(_, why)| why).collect();
    view.missing_policy = (!reasons.is_empty()).then_some(MissingPolicy::OnLeader(reasons));
    drop(view);
    term.groups.wake_all();
}

fn describe_change(
    term: &Term,
    before: &PolicySet,
    set: &PolicySet,
    deleted: &BTreeSet<PolicyName>,
) -> Vec<Event> {
    // A term's first set is no change.
    let is_new = |info: &&PolicyInfo| {
        !before.in_order().is_empty() && before.get(&info.name).is_none_or(|it| it.info() != *info)
    };
    let loaded = from_files(set)
        .filter(is_new)
        .map(|info| format!("policy {} is loaded, with digest {:.12}", info.name, info.digest));
    let rejected = set.rejected.iter().filter(|it| !before.rejected.contains(it));
    let rejected = rejected.map(|it| format!("policy {} is rejected: {}", it.name, it.error));
    let removed = deleted.iter().map(|name| format!("the files of policy {name} are removed"));
    loaded
        .chain(rejected)
        .chain(removed)
        .map(|message| draft(EventKind::Policy, term.tasks.now().wall, message))
        .collect()
}

pub async fn forget(term: &Term, request: Option<String>, name: &PolicyName) -> Result<String, ControlError> {
    let set = term.view.lock().policies.clone();
    if with_files(&set).contains(name) && (is_active(&set, name) || set.get(name).is_none()) {
        return Err(ControlError::Refused(format!(
            "the leader has files for policy {name}: delete them to remove it"
        )));
    }
    let message = format!("policy {name} is forgotten");
    let mut known = false;
    let forget = term.edit_cluster_with_events(|cluster| {
        known = cluster.requests.contains(request.as_ref());
        if known || !cluster.policies.remove(name) {
            return Vec::new();
        }
        known = true;
        cluster.requests.remember(request);
        vec![draft(EventKind::Policy, term.tasks.now().wall, message.clone())]
    });
    forget.await.map_err(control_error)?;
    enforce(term, None);
    known
        .then_some(message)
        .ok_or_else(|| ControlError::NotFound(format!("the store does not name a policy {name}")))
}

/// Every policy, in order, and then those that are not in force. `failure` gives the reason for
/// which a policy's last call failed.
pub fn statuses(term: &Term, failure: impl Fn(&PolicyName) -> Option<String>) -> Vec<PolicyStatus> {
    let set = term.view.lock().policies.clone();
    let absent = absent(&set, &term.named_policies.lock());
    let loaded = set
        .in_order()
        .iter()
        .map(|policy| policy.info())
        .filter(|info| absent.iter().all(|(name, _)| *name != info.name));
    let loaded = loaded.map(|info| PolicyStatus {
        state: if info.mode == PolicyMode::Shadow { PolicyState::Shadow } else { PolicyState::Active },
        error: set
            .rejected
            .iter()
            .find(|it| it.name == info.name)
            .map(|it| it.error.clone())
            .or_else(|| failure(&info.name)),
        info: info.clone(),
    });
    let settled = absent.iter().filter(|(name, _)| !set.loading.contains(name)).cloned();
    let rejected = |(name, why)| PolicyStatus {
        info: PolicyInfo { name, ..Default::default() },
        state: PolicyState::Rejected,
        error: Some(why),
    };
    loaded.chain(settled.map(rejected)).collect()
}

fn is_active(set: &PolicySet, name: &PolicyName) -> bool {
    set.get(name).is_some_and(|policy| policy.info().mode == PolicyMode::Active)
}

fn from_files(set: &PolicySet) -> impl Iterator<Item = &PolicyInfo> {
    set.in_order().iter().map(|policy| policy.info()).filter(|info| !info.files.is_empty())
}

/// The policies for which this host has files, whether or not they have loaded.
fn with_files(set: &PolicySet) -> BTreeSet<PolicyName> {
    let unloaded = set.rejected.iter().map(|it| &it.name).chain(&set.loading);
    from_files(set).map(|info| &info.name).chain(unloaded).cloned().collect()
}

/// The policies that should be in force and are not, each with the reason.
fn absent(set: &PolicySet, named: &BTreeSet<PolicyName>) -> Vec<(PolicyName, String)> {
    let broken =
        set.rejected.iter().filter(|it| !it.superseded).map(|it| (it.name.clone(), it.error.clone()));
    let loading = set
        .loading
        .iter()
        .map(|name| (name.clone(), format!("policy {name} is being compiled, or waits for its sidecar")));
    let lacking = |name: &PolicyName| {
        let why = format!(
            "the leader lacks {name}.wasm or {name}.toml: put it in its policy directory, or run `reeve policy forget {name}`"
        );
        (name.clone(), why)
    };
    let shadowed =
        from_files(set).filter(|info| info.mode == PolicyMode::Shadow && named.contains(&info.name));
    let shadowed = shadowed.map(|PolicyInfo { name, .. }| {
    let why = format!("policy {name} was in force, and this leader has it in shadow: correct {name}.toml, or run `reeve policy forget {name}`");
    (name.clone(), why)
});
    broken.chain(loading).chain(shadowed).chain(named.difference(&with_files(set)).map(lacking)).collect()
}
