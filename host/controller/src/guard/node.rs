//! Draining and parking a live machine's node, and every write to such a node.

use reeve_model::ports::swarm::{Availability, Node, NodeSpec};
use reeve_model::spec::Role;

use super::approved::{Approved, GuardedCall};
use super::budget::{check_take_out, check_withdrawal};
use super::own_machine::check_not_own;
use super::permit::PERMIT;
use super::protection::{check_protection, may_have_work};
use super::refusal::{Refusal, require};
use super::replicas::{check_replicas, record_move};
use super::rules::Guard;
use super::serving::check_drained;
use crate::state::{Disruption, Editor, NodeRecord, ParkingState, SETTLE, Slot, Step};

/// Takes a machine out of the serving set for its handlers, and refuses until its requests have ended.
pub fn withdraw(group: &mut Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    check_withdrawal(group, guard, slot)?;
    group.edit_disruption(slot, Disruption::withdraw);
    check_drained(group, guard, slot)
}

/// Has the node of a machine that is in its chain drained. From then on it counts against the budget.
pub fn drain(group: &mut Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    let machine = &group[slot];
    require(machine.disruption().is_some_and(|it| it.step() == Step::Chain), Refusal::NotDisrupted)?;
    check_not_own(machine)?;
    check_protection(guard, machine)?;
    check_take_out(group, guard, slot)?;
    check_replicas(group, guard, slot)?;
    let node = group.nodes().of(machine);
    if node.is_some() {
        withdraw(group, guard, slot)?;
    }
    record_move(group, slot);
    group.edit_disruption(slot, Disruption::charge);
    node.into_iter().for_each(|node| group.edit_node(slot, |record| record.drain(PERMIT, node)));
    Ok(())
}

/// Begins to park an idle machine, by pausing its node. A task that arrives calls that off.
pub fn park(group: &mut Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    begin_parking(group, guard, slot, false)
}

/// Pauses a machine's node, which stops none of its tasks. It is parked once they have ended.
pub fn close(group: &mut Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    begin_parking(group, guard, slot, true)
}

/// A commit that is full leaves it to the next pass.
fn begin_parking(group: &mut Editor, guard: Guard, slot: Slot, waits_for_work: bool) -> Result<(), Refusal> {
    let machine = &group[slot];
    let (record, node) = machine.node().zip(group.nodes().of(machine)).ok_or(Refusal::NoNode)?;
    if !record.is_active() || !group.has_room() {
        return Ok(());
    }
    require(group.record.parking().is_some(), Refusal::NoWayToPark)?;
    check_not_own(machine)?;
    check_protection(guard, machine)?;
    require(machine.is_undisturbed(), Refusal::Disrupted)?;
    require(waits_for_work || !may_have_work(group, guard, slot), Refusal::MayHaveWork)?;
    require(!record.has_pending_write(), Refusal::BeingOpened)?;
    require(node.spec.availability == Availability::Active, Refusal::ClosedByOperator)?;
    group.edit_node(slot, |record| record.begin_parking(PERMIT, waits_for_work));
    Ok(())
}

/// Parks a paused node, once it is certain that no task is on it or on its way.
pub fn finish_parking(group: &mut Editor, slot: Slot) -> Result<(), Refusal> {
    let (machine, nodes, how) = (&group[slot], group.nodes(), group.record.parking().cloned());
    require(
        machine.node().is_some_and(|record| record.parking() == ParkingState::Parking),
        Refusal::NoCause,
    )?;
    require(nodes.has_been_closed(machine, SETTLE) && nodes.is_idle(machine), Refusal::MayHaveWork)?;
    group.edit_node(slot, |record| record.finish_parking(PERMIT, how.as_ref()));
    Ok(())
}

/// The record of a node that has just joined. In an autoscaled group it starts parked, unless it has
/// work or succeeds an open one.
pub fn joined_node(group: &Editor, slot: Slot, node: &Node) -> NodeRecord {
    let mut record = NodeRecord::joined(node);
    let may_park =
        group.record.spec().max.is_some() && !group[slot].starts_active() && node.work().next().is_none();
    if let Some(how) = group.record.parking().filter(|_| may_park) {
        record.finish_parking(PERMIT, Some(how));
    }
    record
}

/// A write to the node of a live machine. It never demotes, and drains only if the record says so.
/// See `a_new_leader_does_not_carry_out_a_stored_drain_of_its_own_node`.
pub fn write_node(group: &Editor, slot: Slot, spec: NodeSpec) -> Result<Approved, Refusal> {
    let machine = &group[slot];
    let (record, node) = machine.node().zip(group.nodes().of(machine)).ok_or(Refusal::NoNode)?;
    require(spec.role == Role::Manager || node.spec.role == Role::Worker, Refusal::NoCause)?;
    if spec.availability == Availability::Drain && node.spec.availability != Availability::Drain {
        check_not_own(machine)?;
        require(record.pending_availability() == Some(Availability::Drain), Refusal::NoCause)?;
    }
    Ok(Approved(GuardedCall::WriteNode(node.id.clone(), node.version, spec)))
}
