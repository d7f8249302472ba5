//! Matching what the backend lists with what the store records.
//!
//! A listing may be stale or incomplete, so it only raises suspicions. Whether a machine is gone,
//! or one without a record really exists, is settled by asking the backend about that machine.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ids::{BackendId, Location, MachineId};
use reeve_model::ports::backend::{BackendError, Handle, Instance, InstanceState, Provenance};
use reeve_model::time::Moment;

use super::backend::MAX_CALLS;
use super::location::Found;
use super::{Action, Observation, Pass};
use crate::guard::Rule;
use crate::state::{Machine, Retirement, Slot, Stage, Stray};

impl Pass<'_> {
    pub(super) fn take_in(&mut self, observations: Vec<Observation>) {
        let mut hints = BTreeSet::new();
        for observation in observations {
            match observation {
                Observation::Listing(Ok((location, instances)), began) => {
                    if self.is_listing_of_home(&location, &instances) {
                        self.take_listing(instances, began);
                    }
                }
                Observation::Listing(Err(_), began) if !self.guard.enforces(Rule::UnknownReads) => {
                    self.take_listing(Vec::new(), began);
                }
                Observation::Listing(Err(error), _) => self.group.memory.listing_error = Some(error),
                Observation::Hint(backend_id) => drop(hints.insert(backend_id)),
                Observation::Offer(variant, result) => self.take_offer(variant, result),
                Observation::Stray(stray, result) => self.take_stray(stray, result),
                Observation::Signal(name, result) => {
                    let signal = self.group.memory.signals.entry(name).or_default();
                    signal.last = result.as_ref().ok().map(|value| (*value, self.now.moment)).or(signal.last);
                    signal.error = result.err();
                }
                Observation::Machine(slot, report) => self.take_report(slot, report),
            }
        }
        self.take_hints(&hints);
        if let Some(error) = self.group.memory.listing_error.clone() {
            let line = format!("the backend cannot be listed: {error}");
            if self.group.memory.listed { self.warn(line) } else { self.wait(line) }
        }
        for id in &self.group.memory.look_alikes {
            self.notes.warnings.push(|| {
                format!("{id} has this group's marks, but Reeve did not launch it, so it is left alone")
            });
        }
    }

    fn is_listing_of_home(&mut self, location: &Location, instances: &[Instance]) -> bool {
        let at_home = self.lives_at(self.group.head.spec.backend.as_str(), location, |pass| {
            let machines = &pass.group.machines;
            let is_recorded = |instance: &&Instance| {
                let machine = instance.marks.as_ref().and_then(|marks| machines.find(&marks.machine));
                machine.is_some_and(|it| it.backend_id.is_some() && it.backend_id == instance.backend_id)
            };
            match instances.iter().filter(is_recorded).map(is_alive).max() {
                Some(true) => Found::Some,
                Some(false) => Found::OnlyRemains,
                None if machines.is_empty() => Found::NothingToFind,
                None => Found::None,
            }
        });
        self.group.memory.listed &= at_home;
        self.group.memory.listing_error = None;
        at_home
    }

    fn is_released(&self, id: &MachineId) -> bool {
        self.world.released.contains(id) || self.group.head.released.contains(id)
    }

    fn provenance(&self, instance: &Instance) -> Provenance {
        if self.guard.enforces(Rule::Provenance) { instance.provenance } else { Provenance::LaunchToken }
    }

    fn take_hints(&mut self, hints: &BTreeSet<BackendId>) {
        if hints.is_empty() {
            return;
        }
        for (_, machine) in self.group.machines.iter_mut() {
            // A process can exit before the reply that gives its pid has arrived.
            let hinted = machine.backend_id.as_ref().is_none_or(|id| hints.contains(id));
            machine.seen.suspect |= hinted;
        }
    }

    fn take_listing(&mut self, instances: Vec<Instance>, began: Moment) {
        self.group.memory.listed = true;
        self.group.memory.listing_error = None;
        let by_backend_id = OnceCell::<HashMap<BackendId, Slot>>::new();
        let mut listed = Vec::with_capacity(instances.len());
        let look_alikes = std::mem::take(&mut self.group.memory.look_alikes);
        for instance in instances {
            let Some(marks) = &instance.marks else { continue };
            let by_mark = self.group.machines.slot_of(marks.machine.as_str()).filter(|&slot| {
                let recorded = &self.machine(slot).backend_id;
                match (recorded, &instance.backend_id) {
                    (Some(recorded), Some(listed)) => recorded == listed,
                    _ => self.provenance(&instance) != Provenance::Unproven,
                }
            });
            // An adopted machine may carry older marks. An ended one is never matched by its id
            // alone, because the id may be a pid that another machine has now.
            let by_id = || {
                let id = instance.backend_id.as_ref().filter(|_| is_alive(&instance))?;
                let ids =
                    self.group.machines.iter().filter_map(|(slot, it)| Some((it.backend_id.clone()?, slot)));
                by_backend_id.get_or_init(|| ids.collect()).get(id).copied()
            };
            if let Some(slot) = by_mark.or_else(by_id) {
                listed.push(slot);
                self.take_listed(slot, instance, began);
            } else if !is_alive(&instance) || self.is_released(&marks.machine) {
                continue;
            } else if let Some(known) = instance.backend_id.as_ref().and_then(|id| look_alikes.get(id)) {
                self.group.memory.look_alikes.insert(known.clone());
            } else {
                self.group.memory.strays.entry((marks.machine.clone(), instance.backend_id)).or_default();
            }
        }
        let trusting = !self.guard.enforces(Rule::UnknownReads);
        listed.sort_unstable();
        let mut listed = listed.into_iter().peekable();
        for (slot, machine) in self.group.machines.iter_mut() {
            while listed.next_if(|&it| it < slot).is_some() {}
            if listed.peek() == Some(&slot) {
                continue;
            }
            let newer = machine.seen.sighting.as_ref().is_some_and(|sighting| sighting.at > began);
            if machine.stage != Stage::Launching && !newer {
                machine.seen.suspect = true;
                machine.seen.ended = machine.seen.ended.or(trusting.then_some(began));
            }
        }
    }

    fn take_listed(&mut self, slot: Slot, instance: Instance, began: Moment) {
        let machine = self.machine(slot);
        let seen = &machine.seen;
        if machine.stage != Stage::Started {
            // If the replies to a launch keep getting lost, this is how it is settled.
            if machine.stage == Stage::Launching && seen.backend.trouble.is_some() && !seen.backend.in_flight
            {
                self.take_launched(slot, Ok(Box::new(instance)));
            }
            return;
        }
        let same = |it: &crate::state::Sighting| {
            it.at > began || (it.state, &it.ip, it.port) == (instance.state, &instance.ip, instance.port)
        };
        if seen.sighting.as_ref().is_some_and(same) {
            return;
        }
        let expected = matches!(seen.state(), None | Some(InstanceState::Starting));
        if expected && matches!(instance.state, InstanceState::Starting | InstanceState::Running) {
            self.sight(slot, instance);
        } else {
            self.seen(slot).suspect = true;
        }
    }

    pub(super) fn inspect_strays(&mut self) {
        let strays = self.group.memory.strays.clone();
        let room = MAX_CALLS.saturating_sub(strays.values().filter(|calls| calls.in_flight).count());
        let due: Vec<Stray> = strays
            .iter()
            .filter(|(_, calls)| self.may_call(calls))
            .map(|(stray, _)| stray.clone())
            .take(room)
            .collect();
        for stray in due {
            self.group.memory.strays.entry(stray.clone()).or_default().in_flight = true;
            let (machine, backend_id) = stray;
            self.plan.actions.push(Action::InspectStray(Handle {
                machine,
                backend_id,
                known_for: Duration::ZERO,
            }));
        }
        for ((machine, _), calls) in strays {
            let trouble = calls.trouble.map(|trouble| format!(": {}", trouble.message)).unwrap_or_default();
            self.notes.waiting.push(|| format!("a closer look at {machine}, which has no record{trouble}"));
        }
    }

    fn take_stray(&mut self, stray: Stray, result: Result<Option<Box<Instance>>, BackendError>) {
        let Some(mut calls) = self.group.memory.strays.remove(&stray) else { return };
        match result {
            Ok(Some(instance)) if is_alive(&instance) => self.take_back(*instance),
            Ok(_) => {}
            // It is dropped after a while, and comes back if it is listed again.
            Err(_)
                if calls.trouble.as_ref().is_some_and(|trouble| trouble.failures >= MAX_STRAY_FAILURES) => {}
            Err(error) => {
                calls.failed(error.to_string(), self.now.moment);
                self.group.memory.strays.insert(stray, calls);
            }
        }
    }

    /// Records a machine that Reeve launched for the group. It is kept, unless it comes from a
    /// launch that the group has given up on.
    fn take_back(&mut self, instance: Instance) {
        let Some(marks) = instance.marks.clone() else { return };
        let recorded =
            |machine: &Machine| machine.backend_id.is_some() && machine.backend_id == instance.backend_id;
        let namesake = self.group.machines.find(&marks.machine);
        if self.is_released(&marks.machine) || self.group.machines.values().any(|machine| recorded(machine)) {
            return;
        }
        let (is_twin, unstarted) = (namesake.is_some(), instance.state == InstanceState::Created);
        let is_repeat = is_twin || self.group.head.former.contains(&marks.machine);
        let in_doubt = namesake.is_some_and(|it| it.backend_id.is_none() || instance.backend_id.is_none());
        let is_look_alike = match self.provenance(&instance) {
            Provenance::Unproven => true,
            // Reeve starts only what it has recorded, so someone else has made this one again.
            Provenance::Name => is_repeat && !unstarted && !in_doubt,
            Provenance::LaunchToken => false,
        };
        if is_look_alike {
            return self.group.memory.look_alikes.extend(instance.backend_id);
        }
        if in_doubt {
            return;
        }
        let superseded =
            unstarted || (is_repeat && !self.group.head.restored) || !self.guard.enforces(Rule::Ownership);
        let id = if is_twin { self.new_machine_id() } else { marks.machine };
        let slot = self.add(Machine {
            id,
            revision: marks.revision,
            member: marks.member,
            retired: superseded.then(|| Box::new(Retirement::default())),
            ..Machine::found(&instance)
        });
        self.sight(slot, instance);
        match superseded {
            true => self.event(EventKind::Retired, Some(slot), "it comes from a launch that was superseded"),
            false => {
                self.event(EventKind::TakenBack, Some(slot), "it has this store's marks and had no record")
            }
        };
    }
}

/// With the backoff between them, this many failures outlast any eventual consistency.
const MAX_STRAY_FAILURES: u32 = 16;

fn is_alive(instance: &Instance) -> bool {
    !matches!(instance.state, InstanceState::Stopping | InstanceState::Ended)
}

impl Machine {
    /// The record of a machine that was running before the group knew of it. It may hold work, so
    /// it gets the care of a verified one.
    pub(super) fn found(instance: &Instance) -> Self {
        Self {
            launched_at: instance.launched_at,
            stage: Stage::Started,
            backend_id: instance.backend_id.clone(),
            placement: instance.placement.clone(),
            served: true,
            verified: true,
            ..Self::default()
        }
    }
}
