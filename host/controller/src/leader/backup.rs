//! Backup and restore. A backup holds no coordinator's keys or versions, so it also moves a cluster
//! from one coordinator to another.

use std::collections::BTreeSet;

use reeve_model::control::{ControlError, Sender};
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::{ClusterName, MachineId, check_name};
use reeve_model::time::{Moment, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::term::Term;
use crate::events::draft;
use crate::state::{Group, GroupRecord, Machine, Slot, Templates};
use crate::store::{ClusterRecord, Envelope, FIRST_FORMAT, Restore, decode, format_of};

#[derive(Serialize, Deserialize)]
struct Backup {
    name: ClusterName,
    taken_at: Timestamp,
    cluster: ClusterRecord,
    groups: Vec<GroupBackup>,
}

#[derive(Serialize, Deserialize)]
struct GroupBackup {
    #[serde(rename = "head")]
    record: GroupRecord,
    templates: Templates,
    machines: Vec<Machine>,
}

pub async fn backup(term: &Term) -> Result<Value, ControlError> {
    let mut groups = Vec::new();
    for name in term.groups.reports().await?.keys() {
        let Some(Group { mut record, templates, machines, .. }) = term.groups.copy_if_any(name).await? else {
            continue;
        };
        if !templates.contains_key(record.revision()) {
            return Err(ControlError::Refused(format!(
                "the revision of group {name} is damaged: apply its file again"
            )));
        }
        record.retain_revisions(|revision| templates.contains_key(revision));
        groups.push(GroupBackup { record, templates, machines: machines.map(|it| Machine::clone(it)) });
    }
    // A restore must not bring back a token that has been revoked since.
    let cluster =
        ClusterRecord { events: Default::default(), tokens: Default::default(), ..term.cluster().await };
    let format = groups.iter().map(|group| format_of(&group.record)).max().unwrap_or(FIRST_FORMAT);
    let content =
        Backup { name: term.host.settings.cluster.clone(), taken_at: term.tasks.now().wall, cluster, groups };
    Ok(json!(Envelope { format, content }))
}

pub async fn restore(term: &Term, sender: Sender, backup: &Value) -> Result<String, ControlError> {
    let Sender { request, by, .. } = sender;
    let invalid = |message: String| ControlError::Invalid { key: None, message };
    let backup: Backup =
        decode("the backup", &backup.to_string()).map_err(|error| invalid(error.to_string()))?;
    let message = format!(
        "restored the backup of {}; its groups are paused until `reeve rollout resume`",
        backup.taken_at
    );
    let cluster = term.cluster().await;
    if cluster.requests.contains(request.as_ref()) {
        return Ok(message);
    }
    if backup.name != term.host.settings.cluster {
        return Err(invalid(format!(
            "the backup is of cluster {0}: start the hosts with --cluster {0}",
            backup.name
        )));
    }
    // Only after every group's first pass does the cluster's record name all that were released.
    let has_groups = !term.groups.reports().await?.is_empty();
    if backup.cluster.store != cluster.store && has_groups {
        let why = "the backup is of another store, and this one has groups whose machines would be orphaned: \
                   restore into an empty one";
        return Err(ControlError::Refused(why.into()));
    }
    let mut cluster = term.cluster().await;
    cluster.store = backup.cluster.store;
    cluster.add_policies(backup.cluster.stored_policies);
    let in_shadow = |name: &_| cluster.stored_policies.get(name).is_some_and(|it| it.shadow);
    cluster.policies.extend(backup.cluster.policies.into_iter().filter(|name| !in_shadow(name)));
    cluster.released.extend(backup.cluster.released);
    let mut groups = Vec::new();
    for group in backup.groups {
        let present = term.groups.copy(&group.record.spec().name).await.ok();
        groups.push(restored(group, present, &cluster.released).map_err(invalid)?);
    }
    // It is the next term that announces it.
    let event = Event { by, ..draft(EventKind::Operator, term.tasks.now().wall, message.clone()) };
    cluster.events.extend(term.events.number(vec![event]).events.clone());
    term.request_restore(Restore { cluster, request, groups }).await?;
    Ok(message)
}

/// A backup brings back wishes. What the `present` group knows of its machines is newer, and stays.
fn restored(
    backup: GroupBackup,
    present: Option<Group>,
    released: &BTreeSet<MachineId>,
) -> Result<Group, String> {
    let GroupBackup { record, templates, mut machines } = backup;
    let (name, revisions) = (&record.spec().name, record.revisions());
    check_name(name.as_str())?;
    let is_complete =
        revisions.contains_key(record.revision()) && revisions.keys().all(|it| templates.contains_key(it));
    let ids: BTreeSet<_> = machines.iter().map(Machine::id).collect();
    if !is_complete || !record.exists() || ids.len() < machines.len() {
        return Err(format!("the backup is damaged: group {name} does not hold together"));
    }
    machines.retain(|machine| !released.contains(machine.id()));
    let present = present.filter(|present| present.record.spec().backend == record.spec().backend);
    if let Some(present) = &present {
        machines.retain(|machine| present.machines.find(machine.id()).is_none());
        machines.extend(present.machines.map(|entry| Machine::clone(entry)));
    }
    let machines = (0..).map(Slot).zip(machines.into_iter().filter_map(Machine::restored));
    Ok(Group::new(
        record.into_restored(present.as_ref().map(|it| &it.record)),
        templates,
        machines,
        Moment::default(),
    ))
}
