//! Deciding to launch: how many, and at which revision. No policy is asked here, so none can keep a
//! lost machine from being replaced.

use std::collections::BTreeSet;
use std::time::Duration;

use reeve_model::ids::{MemberName, Revision, TypeName};
use reeve_model::policy::Reason;

use super::backoff::{end_backoffs, wait_for_backoff};
use super::crash_loop::wait_after_crashes;
use super::placement::place;
use crate::guard::{self, Cause, Guard};
use crate::plan::notes::Wait;
use crate::plan::pass::Pass;
use crate::plan::retire;
use crate::state::{Editor, Entry, Machine, Slot, Stage, Vacancy};

/// How many of a group's launches are in flight at once.
const MAX_LAUNCHES: u32 = 32;
/// A launch that has had no answer for this long counts as hanging.
const SLOW_LAUNCH: Duration = Duration::from_secs(60);

pub fn fill_vacancies(pass: &mut Pass) {
    end_backoffs(pass);
    give_up_superseded(pass);
    // One of them may be the very machine that seems to be missing.
    if !pass.group.memory.unrecorded.is_empty() {
        return;
    }
    let mut updated = pass.group.record.canaries().map(|_| pass.group.count_updated());
    for member in vacancies(&pass.group, pass.guard) {
        let revision = pass.group.launch_revision(updated);
        let is_update = revision == *pass.group.record.revision();
        let wanted = pass.group.record.wanted_types().front().cloned();
        if let Some(machine) = prepare(pass, member.clone(), revision, wanted, None) {
            let vacancy = pass.group.record_mut().take_vacancy(member.as_ref());
            pass.group.add(machine.filling(vacancy));
            pass.group.record_mut().use_wanted_type();
            updated = updated.map(|count| count + u32::from(is_update));
        } else if member.is_none() {
            break;
        }
    }
    if pass.group.counts().staying >= pass.group.record.target() {
        pass.group.record_mut().forget_vacancies();
    }
}

/// Ends the launches of earlier revisions that fail or hang. They count as capacity, so they would
/// hold up the very change that is meant to end them, even where that rolls no machine.
/// See `a_stuck_launch_is_given_up_where_no_machine_is_due`.
fn give_up_superseded(pass: &mut Pass) {
    if pass.group.counts().launching == 0 {
        return;
    }
    let record = &pass.group.record;
    let is_superseded =
        |it: &Entry| it.revision() != record.revision() && Some(it.revision()) != record.fallback();
    for slot in
        pass.group.select_eventful(|it| it.is_live() && it.stage() != Stage::Started && is_superseded(it))
    {
        let observed = &pass.group[slot].observed;
        let is_stuck =
            observed.backend.error.is_some() || pass.poll_timer(observed.known_since + SLOW_LAUNCH);
        if is_stuck && pass.group.has_room() {
            // A protected machine stays, and status says that its launch is in doubt.
            let _ = retire::retire(pass, slot, Cause::NotStarted(Reason::Update));
        }
    }
}

/// The members that have no machine, or a `None` for each machine that a sized group lacks.
pub fn vacancies(group: &Editor, guard: Guard) -> Vec<Option<MemberName>> {
    let members = &group.record.spec().members;
    if members.is_empty() {
        return vec![None; guard::allowed_launches(group, guard) as usize];
    }
    // A lost member's remains go first, as they may hold its port, unless that keeps failing.
    let holds_name = |machine: &&Entry| match machine.retirement() {
        Some(retirement) if machine.observed.ended.is_some() => {
            !retirement.terminated() && machine.observed.backend.error.is_none()
        }
        _ => true,
    };
    let taken: BTreeSet<_> =
        group.machines.values().filter(holds_name).filter_map(|it| it.member()).collect();
    members.iter().filter(|member| !taken.contains(member)).cloned().map(Some).collect()
}

pub fn has_launch_room(group: &Editor) -> bool {
    group.counts().launching < MAX_LAUNCHES && group.has_room()
}

/// The record of a machine to launch, unless launches have to wait.
fn prepare(
    pass: &mut Pass,
    member: Option<MemberName>,
    revision: Revision,
    wanted: Option<TypeName>,
    replacing: Option<Slot>,
) -> Option<Machine> {
    if !has_launch_room(&pass.group)
        || wait_for_backoff(pass, member.as_ref())
        || wait_after_crashes(pass, &member)
    {
        return None;
    }
    if let Some(other) = guard::doubled_by_launch(&pass.group, &pass.cluster.foreign, member.as_ref()) {
        pass.notes.blocked = true;
        pass.notes.wait(Wait::Foreign(other.backend_id.clone().unwrap_or_default()));
        return None;
    }
    let placement = place(pass, pass.group.template_key(&revision, member.as_ref()), wanted, replacing)?;
    Some(Machine::to_launch(pass.new_machine_id(), revision, member, placement, pass.now.wall))
}

/// In an autoscaled group, a successor is of the same type, and as open for work.
pub fn prepare_successor(
    pass: &mut Pass,
    slot: Slot,
    revision: Revision,
    vacancy: Vacancy,
) -> Option<Machine> {
    let successor = prepare(pass, None, revision, type_to_keep(&pass.group, slot), Some(slot))?;
    Some(successor.succeeding(&pass.group[slot]).filling(Some(vacancy)))
}

/// Has the next launch make up for this machine with one of its type.
pub fn want_type_of(group: &mut Editor, slot: Slot) {
    if let Some(machine_type) = type_to_keep(group, slot) {
        group.record_mut().want_type_next(machine_type);
    }
}

fn type_to_keep(group: &Editor, slot: Slot) -> Option<TypeName> {
    group.record.spec().max.and(group[slot].placement().machine_type.clone())
}
