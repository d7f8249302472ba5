//! The rule `consent`: a handler that is missing has not agreed.

use reeve_model::ids::PolicyName;
use reeve_model::policy::PolicySet;
use reeve_model::spec::GroupSpec;

use super::rules::{Guard, Rule};
use crate::state::Entry;

/// A policy that the group's file names, and that is neither loaded nor on its way into shadow.
pub fn missing_policy<'a>(guard: Guard, spec: &'a GroupSpec, loaded: &PolicySet) -> Option<&'a PolicyName> {
    let mut named = spec.policies.iter().filter(|(_, used)| used.enabled && guard.enforces(Rule::Consent));
    named
        .find_map(|(name, _)| (loaded.get(name).is_none() && !loaded.shadowed.contains(name)).then_some(name))
}

/// Whether an unhealthy machine has to stay because a missing policy may be one of its handlers.
pub fn lacks_consent(guard: Guard, machine: &Entry) -> bool {
    guard.lacks_policy && machine.served() && !machine.is_forced() && guard.enforces(Rule::Consent)
}
