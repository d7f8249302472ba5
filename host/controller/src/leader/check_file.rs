//! Checking a group's file against the backend and the policies, before it is applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use reeve_model::control::ControlError;
use reeve_model::ids::PolicyName;
use reeve_model::input::closest;
use reeve_model::order::{Dependencies, in_order};
use reeve_model::placeholders::{names_in_json, secret_name};
use reeve_model::policy::{FailureKind, Kind, PolicySet, PolicySource, Scope};
use reeve_model::ports::backend::BackendError;
use reeve_model::spec::{GroupFile, GroupSpec, PolicyUse};
use reeve_model::template;
use serde_json::json;

use super::source::Source;
use super::term::Term;
use crate::state::{Group, GroupPolicies};

/// The most that a group file may hold beside `[machine]`, as JSON. It is part of every commit.
const MAX_SPEC_SIZE: usize = 64 * 1024;
const MAX_TEMPLATE_SIZE: usize = 512 * 1024;

fn invalid(key: impl Into<String>, message: impl Into<String>) -> ControlError {
    ControlError::Invalid { key: Some(key.into()), message: message.into() }
}

/// Fills in this host's defaults, and refuses what can be known not to work.
pub async fn check_file(term: &Term, file: &mut GroupFile) -> Result<(), ControlError> {
    for (name, defaults) in &term.host.settings.default_settings {
        let used = file
            .spec
            .policies
            .entry(name.clone())
            .or_insert(PolicyUse { enabled: true, settings: Default::default() });
        for (key, value) in defaults {
            used.settings.entry(key).or_insert_with(|| value.clone());
        }
    }
    let (spec, template) = (json!(file.spec), json!(file.template));
    for (part, limit, what) in
        [(&spec, MAX_SPEC_SIZE, "its other tables"), (&template, MAX_TEMPLATE_SIZE, "[machine] and [member]")]
    {
        if part.to_string().len() > limit {
            return Err(ControlError::Invalid {
                key: None,
                message: format!("the group is too large: {what} may hold {limit} bytes"),
            });
        }
    }
    let (check, provider) = (file.spec.health.texts(), json!(file.spec.provider));
    let notify = json!(file.spec.notify);
    for (key, text) in
        [("machine", &template), ("machine.connection", &provider), ("health", &check), ("notify", &notify)]
    {
        for secret in names_in_json(text).into_iter().filter_map(secret_name) {
            term.ports.secrets.read(secret).await.map_err(|error| invalid(key, error))?;
        }
    }
    let stored = term.groups.copy(&file.spec.name).await.ok();
    check_machine(term, file, stored.as_ref()).await?;
    let stored = stored.map(|group| group.record);
    // A file may opt out of a policy that is missing, but not of one that there has never been.
    let mut known = term.named_policies.lock().clone();
    known.extend(stored.iter().flat_map(|record| record.spec().policies.keys().cloned()));
    let (set, spec) = (term.host.policies.current(), file.spec.clone());
    known.extend(set.loading.iter().chain(set.rejected.iter().map(|it| &it.name)).cloned());
    term.tasks.blocking(move || check_policies(&set, &spec, &known)).await.unwrap_or(Ok(()))
}

/// A plan does without this, since the other files of a folder may turn the order around.
pub async fn check_order(term: &Term, spec: &GroupSpec) -> Result<(), ControlError> {
    if spec.after.is_empty() {
        return Ok(());
    }
    let reports = term.groups.reports().await?.into_iter();
    let mut after: Dependencies =
        reports.filter_map(|(name, it)| Some((name, it.last?.status.after.clone()))).collect();
    after.insert(spec.name.clone(), spec.after.clone());
    in_order([&spec.name], &after).map(drop).map_err(|cycle| invalid("after", cycle.to_string()))
}

/// What the group has already is not checked again, and neither is that which new tags leave as it
/// is: an image that was withdrawn since must not keep the rest of the file from being changed.
async fn check_machine(term: &Term, file: &GroupFile, stored: Option<&Group>) -> Result<(), ControlError> {
    let record = stored.map(|group| &group.record);
    let source = Source::new(&term.host, &file.spec, record);
    let base_dir = record.and_then(|it| it.base_dir().as_ref()).unwrap_or(&term.host.settings.working_dir);
    let present = stored.filter(|group| Source::of(&term.host, &group.record).key == source.key);
    let present = present.and_then(|group| group.templates.get(group.record.revision()));
    let backend = source.backend.map_err(|error| invalid("backend", error.to_string()))?;
    let (members, overrides) = (&file.spec.members, &file.template.overrides);
    let plain = members.is_empty() || members.iter().any(|member| !overrides.contains_key(member));
    for member in plain.then_some(None).into_iter().chain(overrides.keys().map(Some)) {
        let table = file.template.for_member(member);
        let changes = present.map(|present| template::changes(&present.for_member(member), &table));
        if changes.as_ref().is_some_and(Vec::is_empty) {
            continue;
        }
        let only_tags =
            changes.is_some_and(|changes| changes.iter().all(|it| template::tag_of(&it.field).is_some()));
        match term.look_up(backend.validate(&table, base_dir)).await {
            Err(BackendError::Invalid { key: Some(key), .. }) if only_tags && key == "image" => {}
            // A backend that cannot be reached says nothing about the file; status will show it.
            Ok(()) | Err(BackendError::Unknown(_) | BackendError::NoCapacity(_)) => {}
            Err(BackendError::Refused(message) | BackendError::Invalid { key: None, message }) => {
                return Err(invalid("machine", message));
            }
            Err(BackendError::Invalid { key: Some(key), message }) => {
                let first = key.split(['.', '[']).next().unwrap_or_default();
                let overridden = member.filter(|member| overrides[*member].contains_key(first));
                let table = overridden.map_or("machine".to_owned(), |member| format!("member.{member}"));
                return Err(invalid(format!("{table}.{key}"), message));
            }
        }
    }
    Ok(())
}

fn check_policies(
    set: &Arc<PolicySet>,
    spec: &GroupSpec,
    missing: &BTreeSet<PolicyName>,
) -> Result<(), ControlError> {
    let key = |name: &PolicyName| format!("policies.{name}");
    let mut unloaded = spec.policies.iter().filter(|(name, _)| set.get(name).is_none());
    if let Some((name, _)) = unloaded.find(|(name, used)| used.enabled || !missing.contains(*name)) {
        if set.loading.contains(name) {
            return Err(ControlError::Unavailable(format!("policy {name} is still loading")));
        }
        let known: Vec<_> = set.in_order().iter().map(|policy| policy.info().name.as_str()).collect();
        let why = set
            .rejected
            .iter()
            .find(|it| it.name == *name)
            .map(|it| format!("policy {name} is rejected: {}", it.error));
        let unknown = || match closest(name.as_str(), known.iter().copied()) {
            Some(meant) => format!("there is no policy {name}; did you mean `{meant}`?"),
            None => format!("there is no policy {name}: the leader has {}", known.join(", ")),
        };
        return Err(invalid(key(name), why.unwrap_or_else(unknown)));
    }
    for configured in GroupPolicies::new(set, spec).all {
        let info = configured.policy.info();
        // A policy that traps or loops is reported in status, and must not keep files from being applied.
        if let Err(failure) = configured.policy.validate(&configured.settings)
            && failure.kind == FailureKind::InvalidSettings
        {
            return Err(invalid(
                key(&info.name),
                format!("policy {} refuses its settings: {}", info.name, failure.message),
            ));
        }
        if info.scope == Scope::Named && info.kinds == [Kind::Autoscale] && spec.max.is_none() {
            return Err(invalid(
                key(&info.name),
                format!("policy {} autoscales, so the group needs `max`", info.name),
            ));
        }
        let has_canary = spec.disruption.canary.rounded_up(1) > 0;
        if info.scope == Scope::Named && info.kinds == [Kind::Rollout] && !has_canary {
            let message =
                format!("policy {} judges canaries: add `canary = 1` under [disruption]", info.name);
            return Err(invalid(key(&info.name), message));
        }
        // A gate is not asked until the next release, which is too late to find a misspelt signal.
        let gated_by = configured.settings.get("signal").filter(|_| info.kinds == [Kind::Rollout]);
        let mut signals = info.signals.iter().map(String::as_str).chain(gated_by.and_then(|it| it.as_str()));
        if let Some(signal) =
            signals.find(|it| spec.policies.contains_key(&info.name) && !spec.signals.contains_key(*it))
        {
            return Err(invalid(
                key(&info.name),
                format!("policy {} needs a [signals.{signal}] table", info.name),
            ));
        }
    }
    Ok(())
}
