//! Machines that have the group's marks, and of which it has no record.

use reeve_model::event::EventKind;
use reeve_model::ports::backend::{BackendError, Instance, InstanceState, Provenance};

use super::results::take_instance;
use crate::guard::{self, Origin};
use crate::plan::pass::Pass;
use crate::state::{Entry, Machine, Unrecorded};

/// With the backoff between them, this many failed looks outlast any eventual consistency.
const MAX_FAILURES: u32 = 16;

pub fn is_alive(instance: &Instance) -> bool {
    !matches!(instance.state, InstanceState::Stopping | InstanceState::Ended)
}

pub fn is_released(pass: &Pass, instance: &Instance) -> bool {
    let is_recorded = |id| pass.cluster.released.contains(id) || pass.group.record.released().contains(id);
    instance.provenance == Provenance::Released
        || instance.marks.as_ref().is_some_and(|it| is_recorded(&it.machine))
}

pub fn take_unrecorded(
    pass: &mut Pass,
    key: Unrecorded,
    result: Result<Option<Box<Instance>>, BackendError>,
) {
    let Some(mut retry) = pass.group.memory_mut().unrecorded.remove(&key) else { return };
    match result {
        Ok(Some(instance)) if is_alive(&instance) => take_back(pass, *instance),
        Ok(_) => {}
        // It is dropped after a while, and comes back if it is listed again.
        Err(_) if retry.error.as_ref().is_some_and(|error| error.failures >= MAX_FAILURES) => {}
        Err(error) => {
            retry.failed(error.to_string(), pass.now.moment);
            pass.group.memory_mut().unrecorded.insert(key, retry);
        }
    }
}

/// Records a machine that Reeve launched for the group. It is kept, unless it comes from a
/// launch that the group has given up on.
fn take_back(pass: &mut Pass, instance: Instance) {
    let Some(marks) = instance.marks.clone() else { return };
    let is_recorded =
        |it: &Entry| it.backend_id().is_some() && it.backend_id() == instance.backend_id.as_ref();
    if is_released(pass, &instance) || pass.group.machines.values().any(is_recorded) {
        return;
    }
    let origin = match guard::origin(&pass.group, pass.guard, &marks.machine, &instance) {
        Origin::LookAlike => return pass.group.memory_mut().look_alikes.extend(instance.backend_id),
        Origin::Undecided => return,
        origin => origin,
    };
    let id = if pass.group.machines.find(&marks.machine).is_some() {
        pass.new_machine_id()
    } else {
        marks.machine
    };
    let (slot, kind, message) = if origin == Origin::Forgotten {
        let slot = pass.group.add(Machine::found(id, marks.revision, marks.member, &instance));
        (slot, EventKind::TakenBack, "it has this store's marks and had no record")
    } else {
        let Ok(slot) = guard::retire_superseded(&mut pass.group, pass.guard, id, &instance) else { return };
        (slot, EventKind::Retired, "it comes from a launch that was superseded")
    };
    take_instance(pass, slot, instance);
    pass.event(kind, Some(slot), message);
}
