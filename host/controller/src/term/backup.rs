//! Backup and restore. A backup holds no coordinator's keys or versions, so it also moves a cluster
//! from one coordinator to another.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reeve_model::control::ControlError;
use reeve_model::event::EventKind;
use reeve_model::ids::{ClusterName, MachineId, Revision, check_name};
use reeve_model::ports::coordinator::StoreError;
use reeve_model::ports::swarm::Availability;
use reeve_model::template::Template;
use reeve_model::time::{Moment, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Term, control_error};
use crate::events::draft;
use crate::state::{Duty, Group, Head, Machine, NodeRecord, Seen, Slot, Stage};
use crate::store::{CLUSTER_KEY, ClusterRecord, Envelope, FORMAT, GroupStore, Store, decode, encode};

#[derive(Serialize, Deserialize)]
struct Backup {
    name: ClusterName,
    taken_at: Timestamp,
    cluster: ClusterRecord,
    groups: Vec<GroupBackup>,
}

#[derive(Serialize, Deserialize)]
struct GroupBackup {
    head: Head,
    templates: BTreeMap<Revision, Arc<Template>>,
    machines: Vec<Machine>,
}

/// A checked backup, ready to be written while no group runs.
pub struct Restore {
    cluster: ClusterRecord,
    request: Option<String>,
    groups: Vec<Group>,
}

impl Term {
    pub async fn backup(self: &Arc<Self>) -> Result<Value, ControlError> {
        let mut groups = Vec::new();
        for name in self.loaded().await?.keys() {
            let Group { head, templates, machines, .. } = self.copy_of(name).await?;
            groups.push(GroupBackup {
                head,
                templates,
                machines: machines.values().map(|it| Machine::clone(it)).collect(),
            });
        }
        let cluster = ClusterRecord { events: Default::default(), ..self.cluster.lock().await.0.clone() };
        let content = Backup {
            name: self.host.settings.cluster.clone(),
            taken_at: self.tasks.now().wall,
            cluster,
            groups,
        };
        Ok(json!(Envelope { format: FORMAT, content }))
    }

    pub(super) async fn restore(
        self: &Arc<Self>,
        request: Option<String>,
        backup: &Value,
    ) -> Result<String, ControlError> {
        let invalid = |message: String| ControlError::Invalid { key: None, message };
        let backup: Backup =
            decode("the backup", &backup.to_string()).map_err(|error| invalid(error.to_string()))?;
        let message = format!(
            "restored the backup of {}; its groups are paused until `reeve rollout resume`",
            backup.taken_at
        );
        let cluster = self.cluster.lock().await.0.clone();
        if cluster.requests.contains(request.as_ref()) {
            return Ok(message);
        }
        if backup.name != self.host.settings.cluster {
            return Err(invalid(format!(
                "the backup is of cluster {0}: start the hosts with --cluster {0}",
                backup.name
            )));
        }
        if backup.cluster.store != cluster.store && !self.loaded().await?.is_empty() {
            let why = "the backup is of another store, and this one has groups whose machines would be orphaned: restore into an empty one";
            return Err(ControlError::Refused(why.into()));
        }
        // Only after every group's first pass does the cluster's record name all that were released.
        self.loaded().await?;
        let mut cluster = self.cluster.lock().await.0.clone();
        cluster.store = backup.cluster.store;
        cluster.policies.extend(backup.cluster.policies);
        cluster.released.extend(backup.cluster.released);
        let mut groups = Vec::new();
        for group in backup.groups {
            let present = self.copy_of(&group.head.spec.name).await.ok();
            groups.push(revive(group, present, &cluster.released).map_err(invalid)?);
        }
        // It is the next term that announces it.
        let event = draft(EventKind::Operator, self.tasks.now().wall, message.clone());
        cluster.events.extend(self.events.number(vec![event]).events.clone());

        let (reply, written) = oneshot::channel();
        let _ = self.restores.0.send((Restore { cluster, request, groups }, reply));
        written.await.map_err(|_| ControlError::NotLeader)?.map_err(control_error)?;
        Ok(message)
    }
}

/// A group as it is restored: paused, and with nothing under way. What was being launched then has
/// long since been, and will be found and taken back.
///
/// A backup brings back wishes. What the `present` group knows of its machines is newer, and stays.
fn revive(
    backup: GroupBackup,
    present: Option<Group>,
    released: &BTreeSet<MachineId>,
) -> Result<Group, String> {
    let GroupBackup { mut head, templates, mut machines } = backup;
    check_name(head.spec.name.as_str())?;
    let complete = head.revisions.contains_key(&head.revision)
        && head.revisions.keys().all(|it| templates.contains_key(it));
    let ids: BTreeSet<_> = machines.iter().map(|machine| &machine.id).collect();
    if !complete || head.history.is_empty() || ids.len() < machines.len() {
        return Err(format!("the backup is damaged: group {} does not hold together", head.spec.name));
    }
    if head.destroying {
        (head.destroying, head.target, head.spec.size) = (false, 0, 0);
    }
    (head.paused, head.restored, head.next_slot) = (true, true, Slot(0));
    head.backoffs.clear();
    head.wanted_types.clear();
    head.former.clear();
    machines.retain(|machine| !released.contains(&machine.id));
    if let Some(present) = present.filter(|present| present.head.spec.backend == head.spec.backend) {
        machines.retain(|machine| present.machines.find(&machine.id).is_none());
        machines.extend(present.machines.values().map(|entry| Machine::clone(entry)));
        head.locations.extend(present.head.locations);
    }
    let mut group = Group { templates, ..Group::new(head) };
    for mut machine in machines.into_iter().filter(|machine| machine.stage == Stage::Started) {
        // One that may still serve is decided on afresh. The others' nodes have yet to be removed.
        let may_serve =
            machine.served && machine.retired.as_ref().is_some_and(|it| !it.lost && !it.terminated);
        if may_serve {
            machine.retired = None;
        }
        (machine.disruption, machine.requested) = (None, None);
        machine.node.iter_mut().for_each(|node| reopen(node));
        group.machines.insert(group.head.next_slot, machine, Seen::new(Moment::default()));
        group.head.next_slot.0 += 1;
    }
    Ok(group)
}

/// Opens a node that Reeve had closed for something that is no longer under way.
fn reopen(node: &mut NodeRecord) {
    if std::mem::take(&mut node.cordoned) || node.duty == Duty::Parking {
        node.overruled |= node.set_availability.replace(Availability::Active).is_some();
    }
    if node.duty == Duty::Parking {
        node.duty = Duty::Active;
    }
}

impl Restore {
    /// The store's id goes first, so that a restore which is cut short can be run again.
    pub async fn write(mut self, store: &Store) -> Result<(), StoreError> {
        let version = store.overwrite(CLUSTER_KEY, &encode(&self.cluster), None).await?;
        for group in self.groups {
            GroupStore::create(store.clone(), group.head.spec.name.clone()).await?.replace(group).await?;
        }
        self.cluster.requests.remember(self.request);
        store.overwrite(CLUSTER_KEY, &encode(&self.cluster), Some(&version)).await.map(drop)
    }
}
