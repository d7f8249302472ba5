//! What status says of the policies.

use std::collections::BTreeSet;

use reeve_model::ids::PolicyName;
use reeve_model::policy::{CopyState, MAX_STORED_POLICIES, PolicyInfo, PolicyMode};
use reeve_model::status::{PolicyState, PolicyStatus};

use super::missing::missing;
use crate::leader::term::Term;

/// Every policy, in order, and then those that are not in force. `failure` gives the reason for
/// which a policy's last call failed.
pub fn statuses(term: &Term, failure: impl Fn(&PolicyName) -> Option<String>) -> Vec<PolicyStatus> {
    let (set, hosts) = {
        let view = term.view.lock();
        (view.policies.clone(), view.hosts.clone())
    };
    let (missing, stored) = (missing(term, &set), term.host.policies.stored());
    let rejection = |name: &PolicyName| set.rejected.iter().find(|it| it.name == *name);
    let status = |info: PolicyInfo, state, error| {
        let states =
            hosts.iter().map(|host| (host.url.clone(), host.copy_state(&info.name, stored.get(&info.name))));
        PolicyStatus { hosts: states.collect(), info, state, error }
    };

    let never_loaded = set.rejected.iter().filter(|it| !it.superseded).map(|it| &it.name);
    let absent: BTreeSet<_> = missing.keys().chain(&set.loading).chain(never_loaded).collect();
    let loaded =
        set.in_order().iter().map(|policy| policy.info()).filter(|info| !absent.contains(&info.name));
    let loaded = loaded.map(|info| {
        let state = if info.mode == PolicyMode::Shadow { PolicyState::Shadow } else { PolicyState::Active };
        status(
            info.clone(),
            state,
            rejection(&info.name).map(|it| it.error.clone()).or_else(|| failure(&info.name)),
        )
    });
    let not_in_force = absent.iter().map(|&name| {
        let mode = if set.shadowed.contains(name) { PolicyMode::Shadow } else { PolicyMode::Active };
        let info = PolicyInfo { name: name.clone(), mode, ..Default::default() };
        let is_coming =
            set.loading.contains(name) || (stored.contains_key(name) && !set.own.contains_key(name));
        match rejection(name) {
            None if is_coming => status(info, PolicyState::Compiling, None),
            rejected => {
                let error = missing.get(name).or(rejected.map(|it| &it.error)).cloned();
                status(info, PolicyState::Rejected, error)
            }
        }
    });
    loaded.chain(not_in_force).collect()
}

/// Where the leader runs something other than what the next would.
pub fn warnings(term: &Term) -> Vec<String> {
    let set = term.view.lock().policies.clone();
    let stored = term.host.policies.stored();
    let warning = |(PolicyInfo { name, .. }, _): (&PolicyInfo, _)| match set.copies.get(name) {
        Some(copy) if copy.state == CopyState::Differs && stored.get(name)?.id == copy.id => Some(format!(
            "the leader's own files of policy {name} differ from the cluster's version, and win while it leads: \
             delete them, or make them the cluster's with `reeve policy install`"
        )),
        None if !stored.contains_key(name) && term.named_policies.lock().contains(name) => Some(format!(
            "policy {name} is not copied to other hosts: all sidecars together may have {} KiB",
            MAX_STORED_POLICIES / 1024
        )),
        _ => None,
    };
    set.own_policies().filter(|(info, _)| info.mode == PolicyMode::Active).filter_map(warning).collect()
}
