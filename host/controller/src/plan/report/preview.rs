//! `reeve plan`: what applying a file would lead to.

use std::collections::BTreeSet;

use reeve_model::control::ControlError;
use reeve_model::exclusive::Exclusive;
use reeve_model::placeholders::names_in;
use reeve_model::policy::Kind;
use reeve_model::ports::backend::Offer;
use reeve_model::spec::{GroupFile, GroupSpec};
use reeve_model::status::Plan;
use reeve_model::template::{self, Change, Template};
use reeve_model::time::Now;

use crate::plan::io::ClusterView;
use crate::plan::notes::count_machines;
use crate::plan::pass::Pass;
use crate::plan::{capacity, commands, dry_run, observe, rollout, sweep};
use crate::state::{Entry, Group};

/// How many machines' handlers are asked.
const MAX_STEPS: usize = 1000;

/// Applies the file to a copy of the group, which is then thrown away.
pub fn preview(
    mut copy: Group,
    cluster: &ClusterView,
    now: Now,
    file: GroupFile,
    offer: Option<Offer>,
) -> Result<Plan, ControlError> {
    let (exists, revision) = (copy.record.exists(), copy.record.revision());
    let (revision_before, target_before) =
        (exists.then(|| revision.clone()), if exists { copy.record.target() } else { 0 });
    let template_before = copy.templates.get(revision).cloned();
    let spec_before = exists.then(|| {
        GroupSpec { health: copy.health(revision).clone(), ..copy.record.spec().clone() }.to_table()
    });

    if copy.record.destroying() {
        let name = &file.spec.name;
        return Err(ControlError::Refused(format!("group {name} is being destroyed: wait until it is gone")));
    }
    let (taken_back, health) = (copy.record.taken_back().clone(), file.spec.health.digest());

    let pass = &mut Pass::new(&mut copy, cluster, now, 0);
    commands::apply(pass, file)?;
    // The copy is never committed, so it has all the room that it needs.
    loop {
        pass.group.clear_commit();
        sweep::resume(pass);
        rollout::carry_over(pass);
        if pass.group.has_room() {
            break;
        }
    }
    if let Some(offer) = offer {
        let key = (pass.group.record.revision().clone(), None);
        pass.group.memory_mut().offers.insert(key, Ok(offer));
    }
    if !pass.group.record.is_observed() {
        capacity::autoscale(pass);
    }
    pass.group.entries_mut().for_each(|(_, machine)| machine.observed.due = None);

    let record = &pass.group.record;
    let (group, revision, target) = (record.spec().name.clone(), record.revision().clone(), record.target());
    let mut changes = template_changes(&pass.group, template_before.as_deref());
    changes
        .extend(spec_before.iter().flat_map(|before| template::changes(before, &record.spec().to_table())));
    let (mut notes, launches) = (remarks(pass, exists), dry_run::count_missing(pass));
    let steps = dry_run::list_steps(pass, MAX_STEPS);
    notes.extend(std::mem::take(&mut pass.notes.waits).into_vec().iter().map(ToString::to_string));
    notes.extend(std::mem::take(&mut pass.notes.warnings).into_vec().iter().map(ToString::to_string));
    let was_undone = taken_back == Some((revision.clone(), health));
    notes.extend(
        was_undone.then(|| "this revision and health check were applied last, and then undone".into()),
    );
    Ok(Plan {
        group,
        revision_before,
        revision,
        target_before,
        target,
        changes,
        launches,
        steps,
        notes,
        was_undone,
    })
}

/// What changes for all machines, and then what changes only for some member.
fn template_changes(group: &Group, before: Option<&Template>) -> Vec<Change> {
    let mut changes = Vec::new();
    for member in [None].into_iter().chain(group.record.spec().members.iter().map(Some)) {
        let before = before.map(|template| template.for_member(member)).unwrap_or_default();
        for mut change in template::changes(&before, &group.table(group.record.revision(), member)) {
            if !changes.contains(&change) {
                change.field =
                    member.map_or(change.field.clone(), |name| format!("member.{name}.{}", change.field));
                changes.push(change);
            }
        }
    }
    changes
}

/// What a reader of the steps would not expect.
fn remarks(pass: &Pass, existed: bool) -> Vec<String> {
    let (group, record) = (&pass.group, &pass.group.record);
    let (spec, target) = (record.spec(), record.target());
    let is_spared = |it: &&Entry| it.is_live() && group.is_outdated(it) && !group.needs_update(it);
    let spared = group.machines.values().filter(is_spared).count() as u32;
    let is_of_one_member = |source| !spec.members.is_empty() && names_in(source).any(|name| name == "member");
    let has_check = spec.health.checks(group.machines.values().find_map(|it| it.observed.container_health()));
    let mut hooks = group.memory.policies.of_kind(Kind::Lifecycle);
    hooks.retain(|it| !it.is_shadow() && it.policy.wants_lifecycle(&it.settings) == Ok(true));
    let hooks: Vec<_> = hooks.iter().map(|it| it.info().name.as_str()).collect();
    let lifecycles = group.machines.values().filter_map(|it| it.lifecycle());
    let arrived_through = BTreeSet::from_iter(lifecycles.flat_map(|it| it.hooks()).map(|it| it.as_str()));
    let dropped = Vec::from_iter(arrived_through.into_iter().filter(|name| !hooks.contains(name)));
    let remarks = [
        (!dropped.is_empty())
            .then(|| format!("machines that arrived through {} get no departure there", dropped.join(", "))),
        (existed && has_check && group.is_on_trial(record.revision())).then(|| {
            "the health check has not passed yet: if it passes for no machine, the group halts and none is condemned".into()
        }),
        group.exclusive().filter(|it| !matches!(it, Exclusive::Mount(source) if is_of_one_member(source))).map(|it| {
            let (why, if_several) = match it {
                Exclusive::Mount(source) => (format!("so that {source} gets no second writer"), "all write to it"),
                Exclusive::Port(port) => (format!("since only one machine can listen on port {port}"), "cannot all have it"),
                Exclusive::HostNetwork => ("since its machines share the host's network and ports".into(), "share them"),
            };
            let shared = if target > 1 { format!("; its {target} machines {if_several}") } else { String::new() };
            format!("the group does not surge, {why}: each machine stops before its successor starts{shared}")
        }),
        (existed && target != spec.size && !spec.size_omitted && spec.max.is_none())
            .then(|| format!("the file's size has not changed, so the target stays at {target}")),
        observe::wrong_location(group).map(|wait| wait.to_string()),
        record.canaries().map(|count| format!("the rollout holds after {} until it is promoted", count_machines(count))),
        (!hooks.is_empty()).then(|| format!("machines arrive and depart through {}", hooks.join(", "))),
        rollout::earlier_group(pass).map(|hold| hold.to_string()),
        record.paused().then(|| "the group is paused".into()),
        record.halt().map(|halt| format!("the rollout stays halted: {}", halt.cause)),
        record.is_observed().then(|| "the group is only observed, so none of this is done".into()),
        (spared > 0).then(|| format!("update_mode is \"on-replace\", which leaves {} outdated", count_machines(spared))),
        pass.missing_policy.as_ref().map(ToString::to_string),
        (spec.max.is_some() && !capacity::is_autoscaled(pass)).then(|| {
            "the file has `max`, but no autoscale policy applies: only `reeve scale` changes the size".into()
        }),
    ];
    remarks.into_iter().flatten().collect()
}
