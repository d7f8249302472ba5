//! Matching what the backend lists with what the store records.
//!
//! A listing may be stale or incomplete, so it only raises suspicions. Whether a machine is gone,
//! or one without a record really exists, is settled by asking the backend about that machine.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ids::BackendId;
use reeve_model::ports::backend::{BackendError, Handle, Instance, InstanceState};
use reeve_model::time::Moment;

use super::backend::MAX_CALLS;
use super::{Action, Observation, Pass};
use crate::guard::Rule;
use crate::state::{Machine, Retirement, Slot, Stage, Stray};

impl Pass<'_> {
    pub(super) fn take_in(&mut self, observations: Vec<Observation>) {
        let mut hints = BTreeSet::new();
        for observation in observations {
            match observation {
                Observation::Listing(Ok(instances), began) => self.take_listing(instances, began),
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
        for instance in instances {
            let Some(marks) = &instance.marks else { continue };
            let by_mark = self.group.machines.slot_of(marks.machine.as_str()).filter(|&slot| {
                let recorded = &self.machine(slot).backend_id;
                recorded.is_none() || instance.backend_id.is_none() || *recorded == instance.backend_id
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
            } else if is_alive(&instance) && !self.world.released.contains(&marks.machine) {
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

    /// Records a machine that carries the group's marks. It is kept, unless it comes from a launch
    /// that the group has given up on.
    fn take_back(&mut self, instance: Instance) {
        let Some(marks) = instance.marks.clone() else { return };
        let recorded =
            |machine: &Machine| machine.backend_id.is_some() && machine.backend_id == instance.backend_id;
        let namesake = self.group.machines.find(&marks.machine);
        if self.world.released.contains(&marks.machine)
            || self.group.machines.values().any(|machine| recorded(machine))
            || namesake.is_some_and(|it| it.backend_id.is_none() || instance.backend_id.is_none())
        {
            return;
        }
        let is_twin = namesake.is_some();
        let superseded = is_twin
            || instance.state == InstanceState::Created
            || self.group.head.former.contains(&marks.machine)
            || !self.guard.enforces(Rule::Ownership);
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
