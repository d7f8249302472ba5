//! Warning of Swarm services that autoscaling cannot serve.

use std::collections::BTreeMap;

use reeve_model::policy::{Parking, Scaling};
use reeve_model::ports::swarm::{Node, Service};
use reeve_model::spec::SwarmSpec;

use crate::plan::notes::{Notes, Warning};
use crate::state::Editor;

pub fn warn_of_tasks(group: &Editor, scaling: &Scaling, notes: &mut Notes) {
    let swarm = group.record.spec().swarm.clone();
    if scaling.parking.is_some() && swarm.is_none() {
        notes.warn(Warning::NoSwarmTable);
    }
    let Some((reading, mut parked_node)) = group.nodes().reading.zip(swarm) else { return };
    let reasons: BTreeMap<_, _> = scaling.unplaceable.iter().map(|it| (&it.task, &it.reason)).collect();
    for task in &reading.view.pending {
        if let Some(&reason) = reasons.get(&task.id) {
            notes.warn(Warning::Unplaceable { service: task.service.clone(), reason: reason.clone() });
        }
    }
    let Some(Parking::Label { key, active, parked }) = group.record.parking() else { return };
    parked_node.labels.insert(key.clone(), parked.clone());
    let ours: Vec<_> = group.machines.values().filter_map(|it| group.nodes().of(it)).collect();
    for service in reading.view.services.iter().filter(|it| !it.global && may_run_on(it, &parked_node, &ours))
    {
        notes.warn(Warning::MayLandOnParked {
            service: service.name.clone(),
            key: key.clone(),
            active: active.clone(),
        });
    }
}

/// Whether nothing in a service's constraints rules out a node with this role and these labels.
/// A service that is pinned by name to one node must be pinned to one of `ours`.
fn may_run_on(service: &Service, node: &SwarmSpec, ours: &[&Node]) -> bool {
    service.constraints.iter().all(|constraint| {
        let Some((field, value)) = constraint.split_once("==").or(constraint.split_once("!=")) else {
            return true;
        };
        let (field, equal) = (field.trim(), constraint.contains("=="));
        let meets = |actual: &str| actual.eq_ignore_ascii_case(value.trim()) == equal;
        // Case matters only in a label's own name.
        match field.to_ascii_lowercase().as_str() {
            "node.role" => meets(node.role.as_str()),
            "node.id" if equal => ours.iter().any(|it| meets(it.id.as_str())),
            "node.hostname" if equal => ours.iter().any(|it| meets(&it.hostname)),
            lower => lower.strip_prefix("node.labels.").is_none_or(|key| {
                meets(node.labels.get(&field[field.len() - key.len()..]).map_or("", String::as_str))
            }),
        }
    })
}
