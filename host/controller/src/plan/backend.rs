//! The backend calls that the records ask for.

use reeve_model::ports::backend::{Handle, InstanceState, Launch, Marks};
use reeve_model::template;

use super::hand_over::eligible_host;
use super::io::{Action, LATE_EFFECT, Lane, RetagCall, Work};
use super::notes::{MachineWait, Wait, Warning};
use super::pass::Pass;
use crate::guard;
use crate::state::{Entry, Life, Retry, Slot, Stage};

/// How many calls of one sort a group has in flight at once.
const MAX_CALLS: usize = 32;
/// After this many failures, the launch of a retired machine is no longer repeated to learn its result.
const LAUNCH_ATTEMPTS: u32 = 4;

pub fn make_calls(pass: &mut Pass) {
    inspect_unrecorded(pass);
    fetch_offers(pass);
    let logs: Vec<_> = pass.group.record.missing_logs().cloned().collect();
    for id in &logs {
        pass.group.machines.slot_of(id.as_str()).into_iter().for_each(|slot| pass.group.stir(slot));
    }
    // Terminations can be slow, so they have an allowance of their own.
    let mut in_flight = [0, 0];
    let mut slots = Vec::new();
    for (slot, machine) in pass.group.eventful() {
        let observed = &machine.observed;
        pass.out.wants_listing |=
            matches!(observed.state(), Some(InstanceState::Starting | InstanceState::Stopping));
        in_flight[usize::from(machine.is_live())] += usize::from(observed.backend.in_flight);
        let settled = machine.stage() == Stage::Started
            && machine.is_live()
            && !machine.unmarked()
            && machine.stale_tags().is_empty();
        if !settled || observed.suspect || observed.backend.error.is_some() || logs.contains(machine.id()) {
            slots.push(slot);
        }
    }
    for slot in slots {
        if wait_out_launch(pass, slot) {
            continue;
        }
        let machine = &pass.group[slot];
        let (retry, allowance) = (machine.observed.backend.clone(), usize::from(machine.is_live()));
        let wants_log = logs.contains(machine.id()) || pass.group.has_unread_output(machine);
        if let Some(message) = retry.message() {
            pass.wait_on(slot, MachineWait::CallFailed(message));
        }
        if in_flight[allowance] >= MAX_CALLS || !pass.poll_retry(&retry) {
            continue;
        }
        let Some(work) = next_call(pass, slot, wants_log) else {
            pass.group.observed_mut(slot).backend.succeeded();
            continue;
        };
        if matches!(work, Work::Retag(_)) && may_be_overwritten(pass, slot) {
            continue;
        }
        let observed = pass.group.observed_mut(slot);
        observed.backend.in_flight = true;
        observed.suspect &= !matches!(work, Work::Inspect(..));
        in_flight[allowance] += 1;
        pass.start(slot, work);
    }
}

/// While the leader looks elsewhere, only these reads are made. One that finds its machine shows
/// that the group lives there after all.
pub fn look_for_adopted(pass: &mut Pass) {
    let is_due = |it: &Entry| it.adopted() && it.observed.suspect && !it.observed.backend.in_flight;
    for slot in pass.group.machines.select(is_due).into_iter().take(MAX_CALLS) {
        if pass.poll_retry(&pass.group[slot].observed.backend.clone()) {
            let observed = pass.group.observed_mut(slot);
            (observed.backend.in_flight, observed.suspect) = (true, false);
            pass.start(slot, inspect(pass, slot));
        }
    }
}

fn inspect(pass: &Pass, slot: Slot) -> Work {
    let home = pass.group.record.locations().get(pass.group.record.spec().backend.as_str());
    Work::Inspect(pass.group.handle(slot), home.filter(|_| guard::heeds_locations(pass.guard)).cloned())
}

/// Gives up a retired machine's launch that keeps failing or hangs, and says whether its last call
/// may still take effect. See `a_launch_that_never_gets_an_answer_holds_up_no_destroy`.
fn wait_out_launch(pass: &mut Pass, slot: Slot) -> bool {
    let (machine, now) = (&pass.group[slot], pass.now.moment);
    if machine.is_live() || machine.stage() != Stage::Launching {
        return false;
    }
    let (Retry { in_flight, error }, since) =
        (machine.observed.backend.clone(), machine.observed.known_since);
    if !machine.observed.given_up {
        if in_flight && pass.poll_timer(since + LATE_EFFECT) {
            pass.out.actions.push(Action::Stop(slot, Lane::Backend));
            let observed = pass.group.observed_mut(slot);
            (observed.known_since, observed.unsent) = (now, false);
        } else if in_flight || error.is_none_or(|error| error.failures < LAUNCH_ATTEMPTS) {
            return false;
        }
        let observed = pass.group.observed_mut(slot);
        (observed.given_up, observed.backend) = (true, Retry::default());
    }
    !pass.poll_timer(pass.group[slot].observed.known_since + LATE_EFFECT)
}

fn next_call(pass: &Pass, slot: Slot, wants_log: bool) -> Option<Work> {
    let (group, machine) = (&pass.group, &pass.group[slot]);
    let may_change = group.memory.listed && !group.record.is_observed();
    // Such a launch is ended without being repeated, for which there would be no join token. The
    // backend then looks for the machine by its mark.
    let abandoned = machine.observed.given_up
        || machine.retirement().is_some_and(|it| it.terminated() || guard::has_given_up_on_swarm(group));
    let handle = group.handle(slot);
    Some(match machine.stage() {
        // Also if it is retired: only the backend's answer tells whether there is one to end.
        Stage::Launching if may_change && !abandoned => Work::Create(launch(pass, slot)),
        _ if wants_log => Work::ReadLog(handle, group.table(machine.revision(), machine.member())),
        _ if may_change && matches!(machine.life(), Life::Launching(Stage::Created)) => {
            Work::Start(handle, launch(pass, slot))
        }
        _ if let Some(call) =
            guard::terminate(group, pass.guard, slot, || eligible_host(pass, None).is_some()) =>
        {
            Work::Guarded(call)
        }
        Stage::Launching if !abandoned => return None,
        _ if machine.observed.suspect => inspect(pass, slot),
        _ if machine.unmarked() && may_change && machine.is_live() => Work::Mark(handle, marks(pass, slot)),
        _ if !machine.stale_tags().is_empty() && may_change && machine.is_live() => {
            Work::Retag(retag(pass, slot))
        }
        _ => return None,
    })
}

/// Whether a failed write of another revision's tags may still land on top of the machine's own.
fn may_be_overwritten(pass: &mut Pass, slot: Slot) -> bool {
    let late = pass.group.memory.late_tags.get(&slot).filter(|it| it.0 != *pass.group[slot].revision());
    late.map(|it| it.1).is_some_and(|until| !pass.poll_timer(until))
}

fn retag(pass: &Pass, slot: Slot) -> RetagCall {
    let machine = &pass.group[slot];
    let mut wanted = template::labels(&pass.group.table(machine.revision(), machine.member()));
    RetagCall {
        handle: pass.group.handle(slot),
        revision: machine.revision().clone(),
        tags: machine.stale_tags().iter().map(|key| (key.clone(), wanted.remove(key))).collect(),
        values: pass.launch_values(slot),
    }
}

fn marks(pass: &Pass, slot: Slot) -> Marks {
    let machine = &pass.group[slot];
    Marks {
        cluster: pass.cluster.settings.cluster.clone(),
        store: pass.cluster.store.clone(),
        group: pass.group.record.spec().name.clone(),
        member: machine.member().cloned(),
        machine: machine.id().clone(),
        revision: machine.revision().clone(),
    }
}

fn launch(pass: &Pass, slot: Slot) -> Launch {
    let machine = &pass.group[slot];
    Launch {
        marks: marks(pass, slot),
        machine: pass.group.table(machine.revision(), machine.member()),
        values: pass.launch_values(slot),
        placement: machine.placement().clone(),
        base_dir: pass.base_dir().to_path_buf(),
        image: pass
            .group
            .record
            .image(&pass.group.template_key(machine.revision(), machine.member()))
            .cloned(),
        is_first_call: machine.observed.unsent,
    }
}

fn inspect_unrecorded(pass: &mut Pass) {
    let unrecorded = pass.group.memory.unrecorded.clone();
    let mut room = MAX_CALLS.saturating_sub(unrecorded.values().filter(|retry| retry.in_flight).count());
    for (key, retry) in unrecorded {
        pass.notes.waits.push(|| Wait::Unrecorded(key.0.clone(), retry.message()));
        if room > 0 && pass.poll_retry(&retry) {
            room -= 1;
            pass.group.memory_mut().unrecorded.insert(key.clone(), Retry { in_flight: true, ..retry });
            let handle = Handle { machine: key.0, backend_id: key.1, ..Handle::default() };
            pass.out.actions.push(Action::InspectUnrecorded(handle));
        }
    }
}

fn fetch_offers(pass: &mut Pass) {
    let record = &pass.group.record;
    let (revision, stable) = (record.revision().clone(), record.stable().cloned());
    let is_sized = record.spec().members.is_empty();
    let offers = &mut pass.group.memory_mut().offers;
    // Fetched ahead, so that replacing a lost machine does not have to wait for it.
    if is_sized {
        offers.entry((revision.clone(), None)).or_insert_with(|| Err(Retry::default()));
    }
    offers.retain(|(of, _), _| *of == revision || Some(of) == stable.as_ref());
    let missing: Vec<_> =
        offers.iter().filter_map(|(key, it)| Some((key.clone(), it.as_ref().err()?.clone()))).collect();
    for (key, retry) in missing {
        if let Some(message) = retry.message() {
            pass.notes.warn(Warning::CannotLaunch(message));
        }
        if pass.group.templates.contains_key(&key.0) && pass.poll_retry(&retry) {
            pass.out.actions.push(Action::Offer(key.clone(), pass.group.table(&key.0, key.1.as_ref())));
            pass.group.memory_mut().offers.insert(key, Err(Retry { in_flight: true, ..retry }));
        }
    }
}
