//! The labels and the availability that a live machine's node should have.

use reeve_model::Labels;
use reeve_model::policy::Parking;
use reeve_model::ports::swarm::{Node, NodeSpec};

use crate::state::{Editor, Entry, Group, NodeRecord, ParkingState};

/// Swarm stops a task whose constraint a changed label breaks, so a label that a job relies on
/// stays until the job has ended.
pub fn wanted_labels(group: &Editor, machine: &Entry) -> Labels {
    let mut labels = group.record.spec().swarm.as_ref().map(|it| it.labels.clone()).unwrap_or_default();
    if let Some((record, node)) = machine.node().zip(group.nodes().of(machine)) {
        let constraints = node.tasks.iter().filter(|task| task.job).flat_map(|task| &task.constraints);
        for key in
            constraints.filter_map(|it| it.split(['=', '!']).next()?.trim().strip_prefix("node.labels."))
        {
            match record.labels().get(key) {
                Some(written) => labels.insert(key.to_owned(), written.clone()),
                None => labels.remove(key),
            };
        }
    }
    labels.extend(machine.labels().clone());
    labels
}

pub fn has_written_labels(group: &Editor, machine: &Entry) -> bool {
    group.nodes().has_no_node(machine)
        || machine.node().is_none_or(|it| *it.labels() == wanted_labels(group, machine))
}

/// The node, with the changes that its record asks for.
pub fn wanted_spec(group: &Editor, machine: &Entry, record: &NodeRecord, node: &Node) -> NodeSpec {
    let (mut spec, labels) = (node.spec.clone(), wanted_labels(group, machine));
    spec.labels.retain(|key, _| labels.contains_key(key) || !record.labels().contains_key(key));
    spec.labels.extend(labels.into_iter().filter(|(key, value)| record.labels().get(key) != Some(value)));
    if let Some(Parking::Label { key, active, parked }) = group.record.parking()
        && (record.pending_label() || !spec.labels.contains_key(key))
    {
        let value = if record.parking() == ParkingState::Parked { parked } else { active };
        spec.labels.insert(key.clone(), value.clone());
    }
    spec.availability = record.pending_availability().unwrap_or(spec.availability);
    spec
}

pub fn has_parked_label(group: &Group, node: &Node) -> bool {
    matches!(group.record.parking(), Some(Parking::Label { key, parked, .. }) if node.spec.labels.get(key) == Some(parked))
}
