//! Matching what the backend lists with what the store records.
//!
//! A listing may be stale or incomplete, so it only raises suspicions. Whether a machine is gone,
//! or one without a record really exists, is settled by asking the backend about that machine.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use reeve_model::ids::{BackendId, Location};
use reeve_model::ports::backend::{ContainerHealth, Instance, InstanceState, Provenance};
use reeve_model::spec::BackendKind;
use reeve_model::time::Moment;

use super::results::{take_instance, take_launched};
use super::unrecorded::{is_alive, is_released};
use crate::guard;
use crate::plan::io::Listed;
use crate::plan::pass::Pass;
use crate::state::{Editor, Entry, ObservedInstance, Retirement, Slot, Stage};

/// How many machines are read by id after each listing that fails, and how often a running one is.
const READS_BY_ID: usize = 20;
const READ_INTERVAL: Duration = Duration::from_secs(10);

/// While one of its zones is down, EC2 can list nothing, and yet read the other zones' instances.
/// See `a_zone_that_is_down_ends_no_new_machine_and_stops_no_repair`.
pub fn read_by_id(group: &mut Editor, here: Option<&Location>) {
    let (record, now) = (&group.record, group.now().moment);
    let is_at_home = here.is_some() && here == record.locations().get(BackendKind::Ec2.as_str());
    if record.spec().backend != BackendKind::Ec2 || !is_at_home {
        return;
    }
    // Only a restored store can lack machines that a listing would bring back.
    let can_read =
        group.machines.values().any(|it| it.observed.instance.is_some() || it.observed.ended.is_some());
    let is_known = can_read && !record.restored();
    group.memory_mut().listed |= is_known;
    let mut due: Vec<_> = (group.machines.iter())
        .filter(|(_, it)| it.stage() == Stage::Started && !it.observed.suspect && it.observed.ended.is_none())
        .map(|(slot, it)| {
            (
                it.observed.instance.as_ref().filter(|it| it.state == InstanceState::Running).map(|it| it.at),
                slot,
            )
        })
        .filter(|(running_at, _)| running_at.is_none_or(|at| now.since(at) >= READ_INTERVAL))
        .collect();
    due.sort_unstable();
    due.into_iter().take(READS_BY_ID).for_each(|(_, slot)| group.observed_mut(slot).suspect = true);
}

pub fn take_hints(pass: &mut Pass, hints: &BTreeSet<BackendId>) {
    if hints.is_empty() {
        return;
    }
    // A process can exit before the reply that gives its pid has arrived.
    let is_suspect = |it: &Entry| it.observed.suspect || it.backend_id().is_none_or(|id| hints.contains(id));
    for slot in pass.group.machines.select(is_suspect) {
        pass.group.observed_mut(slot).suspect = true;
        pass.hurry();
    }
}

pub fn take_listing(pass: &mut Pass, instances: &Listed, began: Moment) {
    let memory = pass.group.memory_mut();
    (memory.listed, memory.listing_error) = (true, None);
    let look_alikes = std::mem::take(&mut memory.look_alikes);
    let by_backend_id = OnceCell::<HashMap<BackendId, Slot>>::new();
    let mut listed = Vec::with_capacity(instances.iter().len());
    for instance in instances.iter() {
        let (Some(marks), machines) = (&instance.marks, &pass.group.machines) else { continue };
        let is_it = |&slot: &Slot| guard::is_instance_of(pass.guard, &machines[slot], instance);
        // An adopted machine may carry older marks. An ended one is never matched by its id
        // alone, because the id may be a pid that another machine has now.
        let by_id = || {
            let id = instance.backend_id.as_ref().filter(|_| is_alive(instance))?;
            let ids = machines.iter().filter_map(|(slot, it)| Some((it.backend_id()?.clone(), slot)));
            by_backend_id.get_or_init(|| ids.collect()).get(id).copied()
        };
        let by_marks = machines.slot_near(marks.machine.as_str(), listed.last().copied());
        if let Some(slot) = by_marks.filter(is_it).or_else(by_id) {
            listed.push(slot);
            take_listed(pass, slot, instance, began);
        } else if !is_alive(instance) || is_released(pass, instance) {
            continue;
        } else if let Some(known) = instance.backend_id.as_ref().and_then(|id| look_alikes.get(id)) {
            pass.group.memory_mut().look_alikes.insert(known.clone());
        } else {
            pass.group
                .memory_mut()
                .unrecorded
                .entry((marks.machine.clone(), instance.backend_id.clone()))
                .or_default();
        }
    }
    listed.sort_unstable();
    let mut listed = listed.into_iter().peekable();
    let is_unlisted = |slot: &Slot| {
        while listed.next_if(|it| it < slot).is_some() {}
        listed.peek() != Some(slot)
    };
    let slots = pass.group.machines.slots(pass.group.record.revision()).map(|(slot, _)| slot);
    for slot in slots.filter(is_unlisted).collect::<Vec<_>>() {
        let Some(machine) = pass.group.machines.get(slot) else { continue };
        let is_newer = || machine.observed.instance.as_ref().is_some_and(|instance| instance.at > began);
        // A launch that was given up has no listing to wait for either, once it has been terminated.
        let is_expected =
            machine.stage() != Stage::Launching || machine.retirement().is_some_and(Retirement::terminated);
        if is_expected && !is_newer() {
            guard::record_unlisted(pass.guard, pass.group.observed_mut(slot), began);
        }
    }
}

fn take_listed(pass: &mut Pass, slot: Slot, instance: &Instance, began: Moment) {
    let (stage, observed) = (pass.group[slot].stage(), &pass.group[slot].observed);
    if stage != Stage::Started {
        // If the replies to a launch keep getting lost, this is how it is settled.
        if stage == Stage::Launching && observed.backend.error.is_some() && !observed.backend.in_flight {
            take_launched(pass, slot, Ok(Box::new(instance.clone())));
        }
        return;
    }
    let is_known = |it: &ObservedInstance| {
        it.at > began
            || (it.state, it.health, &it.ip, it.port)
                == (instance.state, instance.health, &instance.ip, instance.port)
    };
    if observed.instance.as_ref().is_some_and(is_known) {
        // An old reading condemns no machine, so the listing has to confirm it.
        if observed.is_unready()
            && let Some(known) = &mut pass.group.observed_mut(slot).instance
        {
            known.at = known.at.max(began);
        }
        return;
    }
    let is_starting = matches!(observed.state(), None | Some(InstanceState::Starting));
    let runs = matches!(instance.state, InstanceState::Starting | InstanceState::Running);
    // Only a read by id says why a HEALTHCHECK is not passing, and how long it may take.
    let is_whole = instance.health.is_none_or(|health| health == ContainerHealth::Healthy);
    if is_starting && runs && is_whole && instance.provenance != Provenance::Released {
        take_instance(pass, slot, instance.clone());
    } else {
        pass.group.observed_mut(slot).suspect = true;
    }
}
