//! The arguments of a call, other than the fleet, as the guest gets them.

use std::collections::HashMap;

use reeve_model::Labels;
use reeve_model::effect::{EffectResult, Outcome};
use reeve_model::ids::MachineId;
use reeve_model::policy::{Call, DisruptionSnapshot, Expiry, Fleet, Ordering, OwnMachine, Parking, Scaling};
use reeve_model::time::millis;
use serde::Serialize;

use super::{autoscale, fleet, lifetime, self_update, types, update};

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("JSON values and tables always serialise")
}

pub fn pairs(labels: &Labels) -> Vec<types::Pair> {
    labels.iter().map(|(key, value)| types::Pair { key: key.clone(), value: value.clone() }).collect()
}

/// Facts that are newer than the interface. One that has its default value is left out.
pub fn attributes<const N: usize>(facts: [(&str, Option<String>); N]) -> Vec<types::Pair> {
    facts
        .into_iter()
        .filter_map(|(key, value)| Some(types::Pair { key: key.into(), value: value? }))
        .collect()
}

pub fn fact<T: Default + PartialEq + ToString>(value: &T) -> Option<String> {
    (*value != T::default()).then(|| value.to_string())
}

fn strings(names: &[impl ToString]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

/// Where each of `ids` stands in the fleet. One that is not in it is left out.
fn positions(ids: &[MachineId], fleet: &Fleet) -> Vec<u32> {
    if ids.is_empty() {
        return Vec::new();
    }
    let by_id: HashMap<_, _> = fleet.machines.iter().map(|machine| &machine.id).zip(0..).collect();
    ids.iter().filter_map(|id| by_id.get(id).copied()).collect()
}

pub fn context(call: &Call) -> types::Context {
    let group = &call.group;
    let signals = call.signals.iter().map(|signal| types::Signal {
        name: signal.name.clone(),
        value: signal.value,
        age: millis(signal.age),
        error: signal.error.clone(),
    });
    types::Context {
        now: call.now.0,
        settings: json(&call.settings),
        state: call.state.as_ref().map(json),
        group: types::Group {
            name: group.name.to_string(),
            backend: group.backend.clone(),
            revision: group.revision.to_string(),
            target: group.target,
            min: group.min,
            max: group.max,
            machines: group.machines,
            ready: group.ready,
            attributes: Vec::new(),
        },
        signals: signals.collect(),
        attributes: Vec::new(),
    }
}

pub fn disruption(disruption: &DisruptionSnapshot) -> update::Disruption {
    let machine = &disruption.machine;
    let changes = disruption.changes.iter().map(|change| update::Change {
        field: change.field.clone(),
        before: change.before.as_ref().map(json),
        after: change.after.as_ref().map(json),
    });
    update::Disruption {
        id: disruption.id.clone(),
        reason: disruption.reason.to_string(),
        started_at: disruption.started_at.0,
        machine: update::Subject {
            id: machine.id.to_string(),
            backend_id: machine.backend_id.as_ref().map(ToString::to_string),
            member: machine.member.as_ref().map(ToString::to_string),
            revision: machine.revision.to_string(),
            machine_type: machine.machine_type.as_ref().map(ToString::to_string),
            ip: machine.ip.clone(),
            port: machine.port,
            launched_at: machine.launched_at.0,
            ready: machine.ready,
            labels: pairs(&machine.labels),
            node: machine.node.as_ref().map(fleet::node),
            attributes: Vec::new(),
        },
        changes: changes.collect(),
        in_place: disruption.in_place,
        successor: disruption.successor.as_ref().map(ToString::to_string),
        attributes: Vec::new(),
    }
}

pub fn results(results: &[EffectResult]) -> Vec<update::EffectResult> {
    let result = |result: &EffectResult| update::EffectResult {
        kind: result.kind.clone(),
        outcome: match &result.outcome {
            Outcome::Output(output) => Ok(json(output)),
            Outcome::Error(error) => Err(error.clone()),
        },
    };
    results.iter().map(result).collect()
}

pub fn ordering(proposal: &Ordering, fleet: &Fleet) -> self_update::Ordering {
    self_update::Ordering {
        queue: positions(&proposal.queue, fleet),
        own_machine: match proposal.own_machine {
            OwnMachine::HandOver => self_update::OwnMachine::HandOver,
            OwnMachine::Wait => self_update::OwnMachine::Wait,
            OwnMachine::Exempt => self_update::OwnMachine::Exempt,
        },
        successor: proposal.successor.as_ref().map(ToString::to_string),
        attributes: Vec::new(),
    }
}

pub fn expiry(proposal: &Expiry, fleet: &Fleet) -> lifetime::Expiry {
    lifetime::Expiry {
        overdue: positions(&proposal.overdue, fleet),
        rotate: strings(&proposal.rotate),
        attributes: Vec::new(),
    }
}

pub fn scaling(proposal: &Scaling) -> autoscale::Scaling {
    let unplaceable = (proposal.unplaceable.iter())
        .map(|it| autoscale::Unplaceable { task: it.task.clone(), reason: it.reason.clone() });
    autoscale::Scaling {
        target: proposal.target,
        launch: strings(&proposal.launch),
        activate: strings(&proposal.activate),
        park: strings(&proposal.park),
        terminate: strings(&proposal.terminate),
        parking: proposal.parking.clone().map(|parking| match parking {
            Parking::Label { key, active, parked } => {
                autoscale::Parking::Label(autoscale::ParkingLabel { key, active, parked })
            }
            Parking::Drain => autoscale::Parking::Drain,
        }),
        claimed: proposal.claimed.clone(),
        unplaceable: unplaceable.collect(),
        attributes: attributes([
            ("at_least", fact(&proposal.at_least)),
            ("close", fact(&proposal.close.join(" "))),
        ]),
    }
}
