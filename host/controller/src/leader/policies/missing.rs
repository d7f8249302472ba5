//! Comparing the policies that this leader has with those that the store names.
//!
//! A missing or broken policy is never read as consent. One that only runs in shadow has no say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reeve_model::ids::PolicyName;
use reeve_model::policy::{PolicyMode, PolicySet, StoredPolicies};

use crate::leader::term::Term;
use crate::plan::MissingPolicy;

/// Works out which policies are missing, for a new set of policies or for the one in force.
pub fn enforce(term: &Term, set: Option<Arc<PolicySet>>) {
    let mut view = term.view.lock();
    view.policies = set.unwrap_or_else(|| view.policies.clone());
    let reasons: Vec<_> = missing(term, &view.policies).into_values().collect();
    view.missing_policy = (!reasons.is_empty()).then_some(MissingPolicy::OnLeader(reasons));
    drop(view);
    term.groups.wake_all();
}

/// The policies that should be in force and are not, each with the reason.
pub fn missing(term: &Term, set: &PolicySet) -> BTreeMap<PolicyName, String> {
    let (named, stored) = (term.named_policies.lock().clone(), term.host.policies.stored());
    let unloaded = set.rejected.iter().map(|it| &it.name).chain(&set.loading);
    let with_reason = |name: &PolicyName| Some((name.clone(), reason(set, &named, &stored, name)?));
    named.iter().chain(unloaded).filter_map(with_reason).collect()
}

fn reason(
    set: &PolicySet,
    named: &BTreeSet<PolicyName>,
    stored: &StoredPolicies,
    name: &PolicyName,
) -> Option<String> {
    let loaded = set.get(name).map(|policy| policy.info()).filter(|info| !info.files.is_empty());
    if set.own_version(name).is_some() {
        return (named.contains(name) && loaded?.mode == PolicyMode::Shadow).then(|| {
            format!(
                "policy {name} was in force, and this leader has it in shadow: correct {name}.toml, or run `reeve policy forget {name}`"
            )
        });
    }
    let is_ready = set.copies.get(name).zip(stored.get(name)).is_some_and(|(copy, it)| copy.is_usable(it));
    if is_ready || (!named.contains(name) && (loaded.is_some() || set.shadowed.contains(name))) {
        return None;
    }
    Some(match set.rejected.iter().find(|it| it.name == *name) {
        Some(rejected) if set.own.contains_key(name) => rejected.error.clone(),
        Some(rejected) => format!(
            "{}: install it again, put {name}.wasm in the leader's policy directory, or run `reeve policy forget {name}`",
            rejected.error
        ),
        None if set.own.contains_key(name) => {
            format!("policy {name} is being compiled, or waits for its sidecar")
        }
        None if stored.contains_key(name) => {
            format!("policy {name} is being copied to the leader, or compiled")
        }
        None => format!(
            "the leader lacks {name}.wasm or {name}.toml: install it, put it in its policy directory, or run `reeve policy forget {name}`"
        ),
    })
}
