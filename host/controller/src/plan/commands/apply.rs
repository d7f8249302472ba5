//! Applying a group's file.

use std::collections::BTreeSet;

use reeve_model::control::ControlError;
use reeve_model::spec::{BackendKind, GroupFile, GroupSpec};

use super::reply::{Reply, once_free};
use crate::guard;
use crate::plan::pass::Pass;
use crate::plan::{capacity, lifecycle, rollout};
use crate::state::{Group, SweepChange};

pub fn apply(pass: &mut Pass, GroupFile { spec, template }: GroupFile) -> Reply {
    check_change(&pass.group, &spec)?;
    let (name, record, templates) = (&spec.name, &pass.group.record, &pass.group.templates);
    // Another spelling of a known revision is that revision.
    let is_same = |it: &&_| templates.get(*it).is_some_and(|known| known.is_equivalent(&template));
    let same = [record.revision()].into_iter().chain(templates.keys()).find(is_same);
    let revision = same.cloned().unwrap_or_else(|| template.revision());
    let (exists, target_before, rolls) = (record.exists(), record.target(), revision != *record.revision());
    let before = pass.group.record_mut().replace_spec(spec.clone());
    // A group with nothing to leave behind lives wherever its new provider looks.
    if before.provider != spec.provider && pass.group.machines.values().all(|it| it.observed.is_unsent()) {
        pass.group.record_mut().forget_location(BackendKind::Exec.as_str());
    }
    // Their labels may change.
    pass.group.stir_all();
    let memory = pass.group.memory_mut();
    memory.labels.clear();
    memory.gone_receivers.clear();
    memory.signals.retain(|name, _| before.signals.get(name) == spec.signals.get(name));
    pass.reload_policies();
    // They are stored with the file, since the next leader may lack one.
    lifecycle::find_hooks(pass);
    rollout::restart_gates(pass, &before);
    if spec.backend != before.backend {
        pass.group.record_mut().forget_locations();
        pass.has_new_backend = true;
        let memory = pass.group.memory_mut();
        (memory.listed, memory.listing_error, memory.offers, memory.elsewhere) = Default::default();
    }
    for policy in BTreeSet::from_iter(before.policies.keys().chain(spec.policies.keys())) {
        if before.policies.get(policy) != spec.policies.get(policy) {
            pass.group.record_mut().begin_sweep(SweepChange::Reconfigure(policy.clone()));
        }
    }

    // `reeve scale`, an autoscaler or an adoption may have set the target since.
    let is_resized = spec.size != before.size
        || before.size_omitted
        || (before.max.is_some() && spec.max.is_none())
        || !(spec.members.is_empty() && before.members.is_empty());
    let sets_size = !spec.size_omitted && !capacity::is_autoscaled(pass);
    let wanted = if !exists || (is_resized && sets_size) { spec.size } else { target_before };
    let size_note = match sets_size && wanted != spec.size {
        true => {
            format!(" (the file's size has not changed: `reeve scale {name} {}` goes back to it)", spec.size)
        }
        false => String::new(),
    };
    guard::set_target(&mut pass.group, pass.guard, wanted);
    pass.group.add_template(revision.clone(), template);
    let target = pass.group.record.target();
    if rolls {
        rollout::roll_to(pass, revision.clone());
    }
    rollout::apply_check(pass);
    if rolls {
        let (what, once) = (if exists { "rolls to" } else { "is created at" }, once_free(&pass.group));
        return Ok(format!(
            "group {name} {what} revision {revision}, with a target of {target}{size_note}{once}"
        ));
    }
    // What was changed may be what made it fail. Its size, its receivers and its order cannot be.
    let (notify, after) = (spec.notify.clone(), spec.after.clone());
    if (GroupSpec { size: spec.size, size_omitted: spec.size_omitted, notify, after, ..before.clone() })
        != spec
    {
        rollout::clear_halt(pass);
    } else if (GroupSpec { size_omitted: spec.size_omitted, ..before }) == spec
        && target == target_before
        && size_note.is_empty()
    {
        return Ok(format!("group {name} is unchanged, at revision {revision}"));
    }
    Ok(format!("group {name} stays at revision {revision}, with a target of {target}{size_note}"))
}

/// Refuses the changes that a group's machines could not follow.
fn check_change(group: &Group, spec: &GroupSpec) -> Result<(), ControlError> {
    let (before, role) =
        (group.record.spec(), |spec: &GroupSpec| spec.swarm.as_ref().map(|swarm| swarm.role));
    let (key, what) = match () {
        () if spec.backend != before.backend && !group.machines.is_empty() => ("backend", "backend"),
        () if role(spec) != role(before) && !group.machines.is_empty() => ("swarm", "place in a Swarm"),
        () => return Ok(()),
    };
    let message = format!(
        "the {what} of group {} cannot change while it has machines: make a new group, and destroy this one",
        spec.name
    );
    Err(ControlError::Invalid { key: Some(key.into()), message })
}
