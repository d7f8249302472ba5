//! Retiring a machine, and each step from there to its end. Nothing else is ever terminated.

use std::time::Duration;

use reeve_model::ids::MachineId;
use reeve_model::policy::Reason;
use reeve_model::ports::backend::Instance;
use reeve_model::ports::swarm::{NO_SERVICE, NodeState};
use reeve_model::spec::Role;

use super::approved::{Approved, GuardedCall};
use super::budget::check_spare;
use super::consent::lacks_consent;
use super::own_machine::{check_not_own, must_hand_over};
use super::ownership::{Origin, origin};
use super::permit::PERMIT;
use super::protection::{check_jobs, check_protection, may_have_work};
use super::refusal::{Refusal, require};
use super::replicas::{check_replicas, record_move};
use super::rules::{Guard, Rule};
use super::serving::check_stop;
use crate::state::{Editor, Link, Machine, Method, SETTLE, Slot, Stage, Step, withdrawn};

/// How long the tasks of a drained node get to stop, before its machine is terminated anyway.
const LONGEST_DRAIN: Duration = Duration::from_secs(120);
/// How long `destroy` waits for a Swarm that cannot be read. It may have been destroyed first.
pub const SWARM_PATIENCE: Duration = Duration::from_secs(30);

/// Why a machine is to be retired. The guard takes none of these on trust.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// Its backend has confirmed that it has ended, or is ending.
    Lost,
    LaunchRefused,
    /// It has not started, and is due for this reason.
    NotStarted(Reason),
    /// It was launched for a change that has been given up, and has never been ready.
    NeverReady,
    /// Its disruption has run its course.
    Disrupted,
    Destroyed,
}

pub fn retire(group: &mut Editor, guard: Guard, slot: Slot, cause: Cause) -> Result<(), Refusal> {
    let machine = &group[slot];
    require(machine.is_live(), Refusal::Leaving)?;
    let replaced_for = match cause {
        Cause::Lost => require(machine.observed.is_lost(), Refusal::NoCause).map(|()| None)?,
        Cause::LaunchRefused => {
            require(machine.stage() != Stage::Started, Refusal::NoCause).map(|()| None)?
        }
        Cause::NotStarted(reason) => {
            require(machine.stage() != Stage::Started, Refusal::NoCause)?;
            check_protection(guard, machine)?;
            // See `a_node_that_has_work_is_not_dropped_as_a_launch_that_never_started`.
            require(!may_have_work(group, guard, slot), Refusal::MayHaveWork)?;
            // Whatever the reason, it keeps its room: its launch may still land.
            Some(reason)
        }
        Cause::NeverReady => {
            require(!machine.served() && !may_have_work(group, guard, slot), Refusal::MayHaveWork)?;
            require(machine.is_undisturbed(), Refusal::Disrupted)?;
            check_protection(guard, machine)?;
            Some(Reason::Update)
        }
        Cause::Disrupted => check_disrupted(group, guard, slot)?,
        Cause::Destroyed => check_destroyed(group, slot).map(|()| None)?,
    };
    record_move(group, slot);
    group.edit(slot, |machine| machine.retire(PERMIT, replaced_for, matches!(cause, Cause::Lost)));
    Ok(())
}

/// Returns the reason for which the machine is replaced, if it is.
fn check_disrupted(group: &Editor, guard: Guard, slot: Slot) -> Result<Option<Reason>, Refusal> {
    let machine = &group[slot];
    let disruption =
        machine.disruption().filter(|it| it.method() != Method::InPlace).ok_or(Refusal::NotDisrupted)?;
    let all_asked = !(disruption.provisional() && lacks_consent(guard, machine));
    let all_done = disruption.step() == Step::Chain && disruption.chain().iter().all(Link::is_finished);
    require(all_asked && all_done, Refusal::NoConsent)?;
    check_protection(guard, machine)?;
    check_not_own(machine)?;
    check_spare(group, guard, slot)?;
    check_jobs(group, slot)?;
    check_replicas(group, guard, slot)?;
    Ok((disruption.method() == Method::Replace).then_some(disruption.reason()))
}

/// Managers go one by one, and the leader's machine last.
fn check_destroyed(group: &Editor, slot: Slot) -> Result<(), Refusal> {
    let (record, left) = (&group.record, group.machines.len());
    require(record.destroying() && !record.is_observed(), Refusal::NoCause)?;
    require(left == 1 || !group[slot].observed.own, Refusal::OwnMachine)?;
    require(!record.spec().is_managers() || left == group.counts().live as usize, Refusal::OneAtATime)
}

/// Records an instance of a launch that the group has given up, as retired, under this id.
pub fn retire_superseded(
    group: &mut Editor,
    guard: Guard,
    id: MachineId,
    instance: &Instance,
) -> Result<Slot, Refusal> {
    let marks = instance.marks.as_ref().ok_or(Refusal::NoCause)?;
    require(origin(group, guard, &marks.machine, instance) == Origin::Superseded, Refusal::NoCause)?;
    let mut machine = Machine::found(id, marks.revision.clone(), marks.member.clone(), instance);
    machine.retire(PERMIT, None, false);
    Ok(group.add(machine))
}

/// Retires again the forgotten machines that have left a node behind, so that it is removed.
/// See `a_machine_that_joins_and_dies_while_its_launch_is_in_doubt_leaves_no_node`.
pub fn retire_former(group: &mut Editor) {
    let Some(reading) = group.nodes().reading.filter(|_| !group.record.is_observed()) else { return };
    let left_a_node = |id: &&MachineId| {
        reading.labelled(id).any(|node| node.state == NodeState::Down) && group.machines.find(id).is_none()
    };
    for id in group.record.former().iter().filter(left_a_node).cloned().collect::<Vec<_>>() {
        let revision = group.record.revision().clone();
        let mut machine = Machine::to_launch(id, revision, None, Default::default(), group.now().wall);
        machine.record_launch(Stage::Started, None);
        machine.retire(PERMIT, None, true);
        group.add(machine);
    }
}

/// Whether the group is being destroyed, and has waited long enough for a Swarm that cannot be read.
pub fn has_given_up_on_swarm(group: &Editor) -> bool {
    let waited = group.memory.swarm_unreadable.map(|since| group.now().moment.since(since));
    group.record.destroying() && waited >= Some(SWARM_PATIENCE)
}

/// Whether the machine's way out does not lead through a Swarm.
pub fn skips_swarm(group: &Editor, slot: Slot) -> bool {
    let (spec, machine) = (group.record.spec(), &group[slot]);
    let harmless = !spec.is_managers() || machine.observed.own || machine.observed.ended.is_some();
    spec.swarm.is_none()
        || machine.stage() == Stage::Launching
        || machine.retirement().is_some_and(|retirement| retirement.ends_swarm())
        || (has_given_up_on_swarm(group) && harmless)
}

/// Lets the last manager of a group that is being destroyed go with its Swarm. It cannot be demoted.
pub fn end_swarm(group: &mut Editor, slot: Slot) -> Result<(), Refusal> {
    let nodes = group.nodes();
    let voters =
        || nodes.reading.iter().flat_map(|it| &it.view.nodes).filter(|it| it.voter.is_some()).count();
    let is_last = nodes.of(&group[slot]).is_some_and(|node| node.voter.is_some()) && voters() == 1;
    require(is_last && group.record.destroying(), Refusal::OneAtATime)?;
    group.edit(slot, |machine| machine.end_swarm(PERMIT));
    Ok(())
}

/// Whether a retired machine's node is to be changed before the machine has ended.
pub fn withdraws_first(guard: Guard) -> bool {
    guard.enforces(Rule::OneAtATime)
}

/// The next change to a retired machine's node: it is drained and demoted, and removed once it has
/// left Raft and its machine has ended.
pub fn withdraw_node(group: &Editor, guard: Guard, slot: Slot) -> Option<Approved> {
    check_stop(group, guard, slot).ok()?;
    let machine = Some(&group[slot]).filter(|it| !it.is_live() && !must_hand_over(group, it, || false))?;
    let (node, has_ended) = (group.nodes().of(machine)?, machine.observed.ended.is_some());
    if node.spec.role == Role::Manager || (!has_ended && node.spec != withdrawn(node)) {
        return Some(Approved(GuardedCall::WriteNode(node.id.clone(), node.version, withdrawn(node))));
    }
    (has_ended && node.voter.is_none()).then(|| Approved(GuardedCall::RemoveNode(node.id.clone())))
}

/// The termination of a retired machine, if all that must come before it has.
pub fn terminate(
    group: &Editor,
    guard: Guard,
    slot: Slot,
    can_hand_over: impl FnOnce() -> bool,
) -> Option<Approved> {
    let (machine, nodes) = (&group[slot], group.nodes());
    let is_due = !machine.retirement()?.terminated() || machine.observed.survived;
    (is_due && group.memory.listed && !group.record.is_observed()).then_some(())?;
    check_stop(group, guard, slot).ok()?;
    let withdrawn_for = |span| nodes.has_lasted(machine, |node| node.withdrawn, span);
    // A promotion that was called off can still put the node in Raft for a moment.
    let proof = if group.record.spec().is_managers() { SETTLE } else { Duration::ZERO };
    let emptied = nodes.of(machine).is_some_and(|node| {
        node.tasks.iter().all(|task| task.service == NO_SERVICE) || node.state == NodeState::Down
    });
    let has_left_swarm = machine.observed.ended.is_some()
        || skips_swarm(group, slot)
        || !withdraws_first(guard)
        || nodes.has_no_node(machine)
        || (withdrawn_for(proof) && emptied)
        || withdrawn_for(LONGEST_DRAIN);
    let may_go = has_left_swarm && !must_hand_over(group, machine, can_hand_over);
    may_go.then(|| Approved(GuardedCall::Terminate(group.handle(slot))))
}
