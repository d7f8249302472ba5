//! Attempts to get past the guard. `guard.rs` compiles them as a module of the controller, and
//! expects each to fail with the error that its line names.

use crate::guard::{self, Approved, Cause, Guard, GuardedCall};
use crate::state::{Editor, Permit, Slot};

fn by_asking_the_guard(group: &mut Editor, slot: Slot) {
    let _ = guard::retire(group, Guard::default(), slot, Cause::Lost);
}

fn with_a_permit(group: &mut Editor, slot: Slot, permit: Permit) {
    group.edit(slot, |machine| machine.retire(permit, None, false));
}

fn without_a_permit(group: &mut Editor, slot: Slot, node: &reeve_model::ports::swarm::Node) {
    group.edit(slot, |machine| machine.retire(None, false)); // E0061
    group.edit_node(slot, |record| record.drain(node)); // E0061
    group.edit_node(slot, |record| record.begin_parking()); // E0061
    group.record_mut().set_target(0); // E0061
}

fn by_getting_a_permit() {
    let _: Permit = guard::permit::PERMIT; // E0603
    let _: Permit = guard::PERMIT; // E0425
    let _: Permit = Default::default(); // E0277
}

fn by_writing_the_record(group: &mut Editor, slot: Slot) {
    group.edit(slot, |machine| machine.retired = Some(Default::default())); // E0616
    group.machines.remove(slot); // E0624
}

fn by_making_the_call(group: &Editor, slot: Slot) {
    let _ = Approved(GuardedCall::Terminate(group.handle(slot))); // E0423
}
