//! The operator's commands. One that is refused has changed nothing.

use std::sync::Arc;

use reeve_model::control::{Accepted, ControlError, GroupCommand, MachineCommand};
use reeve_model::event::EventKind;
use reeve_model::ids::{MachineId, PolicyName};
use reeve_model::policy::Kind;
use reeve_model::ports::backend::{Instance, Provenance};
use reeve_model::spec::{GroupFile, GroupSpec};
use reeve_model::status::HandlerState;

use super::{Pass, consult, count_machines};
use crate::state::{Machine, Requested, Slot, Step};

/// A command, with what had to be looked up for it.
pub enum Order {
    /// The instances are those that `Adopt` names.
    Group(GroupCommand, Vec<Instance>),
    Machine(MachineId, MachineCommand),
}

type Outcome = Result<String, ControlError>;

fn refused(message: impl Into<String>) -> Outcome {
    Err(ControlError::Refused(message.into()))
}

impl Pass<'_> {
    pub fn carry_out(&mut self, request: Option<String>, order: Order) -> Result<Accepted, ControlError> {
        let name = self.group.head.spec.name.clone();
        let exists = self.exists();
        let message = match order {
            _ if self.group.head.requests.contains(request.as_ref()) => {
                "this request was carried out before".to_owned()
            }
            Order::Group(GroupCommand::Bootstrap(_), _) if exists => format!("group {name} exists already"),
            Order::Group(GroupCommand::Destroy, _) if self.group.head.destroying => {
                format!("group {name} is being destroyed")
            }
            _ if self.group.head.destroying && !matches!(order, Order::Group(GroupCommand::Relocate, _)) => {
                refused(format!("group {name} is being destroyed: wait until it is gone"))?
            }
            order => {
                let (kind, slot, message) = self.obey(order, exists)?;
                self.event(kind, slot.filter(|&slot| self.group.machines.get(slot).is_some()), &message);
                let head = &mut self.group.head;
                (head.generation, head.undone) = (head.generation + 1, None);
                head.requests.remember(request);
                message
            }
        };
        let head = &self.group.head;
        Ok(Accepted {
            message,
            group: Some(name),
            generation: Some(head.generation),
            revision: Some(head.revision.clone()),
        })
    }

    fn obey(
        &mut self,
        order: Order,
        exists: bool,
    ) -> Result<(EventKind, Option<Slot>, String), ControlError> {
        let name = self.group.head.spec.name.clone();
        let (command, found) = match order {
            Order::Group(command, found) => (command, found),
            Order::Machine(id, command) => {
                let slot =
                    self.group.machines.slot_of(id.as_str()).filter(|&slot| self.machine(slot).is_live());
                let slot = slot.ok_or_else(|| {
                    ControlError::NotFound(format!("machine {id} is gone, or being terminated"))
                })?;
                return Ok((EventKind::Operator, Some(slot), self.command_machine(slot, command)?));
            }
        };
        let message = match command {
            GroupCommand::Apply(file) | GroupCommand::Bootstrap(file) => {
                return Ok((EventKind::Applied, None, self.apply(*file)?));
            }
            _ if !exists => return Err(ControlError::NotFound(format!("there is no group {name}"))),
            GroupCommand::Scale(size) => return Ok((EventKind::Scaled, None, self.scale(size)?)),
            GroupCommand::Destroy => self.begin_destroying()?,
            GroupCommand::Pause => {
                self.group.head.paused = true;
                format!("group {name} is paused: only repairs and launches go on")
            }
            GroupCommand::Resume => {
                let was_paused = std::mem::take(&mut self.group.head.paused);
                self.group.head.restored = false;
                self.renew_guard();
                let halted = if self.group.head.halt.is_some() {
                    ", but its rollout is halted: use retry or undo"
                } else {
                    ""
                };
                format!("group {name} {} paused{halted}", if was_paused { "is no longer" } else { "was not" })
            }
            GroupCommand::Promote if self.group.head.canaries().is_none() => {
                refused(format!("group {name} has no canary to promote"))?
            }
            GroupCommand::Promote => {
                self.group.head.promoted = true;
                format!("revision {} is promoted", self.group.head.revision)
            }
            GroupCommand::Undo if self.undo_check() => {
                format!("group {name} goes back to the health check before, and stays at its revision")
            }
            GroupCommand::Undo => match self.undo_revision() {
                Some(revision) => {
                    self.undo(revision.clone());
                    format!("group {name} goes back to revision {revision}{}", self.once_free())
                }
                None => refused(format!("group {name} has no earlier revision that has not failed"))?,
            },
            GroupCommand::Retry => {
                self.clear_halt();
                self.group.memory.roster = None;
                format!("group {name} tries again")
            }
            GroupCommand::Skip(policy) => self.skip(&policy)?,
            GroupCommand::Adopt(_) => self.adopt(found)?,
            GroupCommand::Relocate if self.relocate() => {
                format!(
                    "group {name} now lives where the leader looks; machines that are not there count as lost"
                )
            }
            GroupCommand::Relocate => refused(format!("group {name} is not known to live anywhere else"))?,
        };
        Ok((EventKind::Operator, None, message))
    }

    pub(super) fn apply(&mut self, GroupFile { spec, template }: GroupFile) -> Outcome {
        self.check_change(&spec)?;
        let (name, templates) = (spec.name.clone(), &self.group.templates);
        // Another spelling of a known revision is that revision.
        let is_same = |it: &&_| templates.get(*it).is_some_and(|known| known.is_equivalent(&template));
        let same = [&self.group.head.revision].into_iter().chain(templates.keys()).find(is_same);
        let revision = same.cloned().unwrap_or_else(|| template.revision());
        let (exists, target_before) = (self.exists(), self.group.head.target);
        let before = std::mem::replace(&mut self.group.head.spec, spec);
        let memory = &mut self.group.memory;
        memory.roster = None;
        memory.labels.clear();
        memory.signals.retain(|name, _| before.signals.get(name) == self.group.head.spec.signals.get(name));

        self.hold = consult::hold(self.world, &self.group.head.spec);
        let is_autoscaled = self.is_autoscaled();
        let spec = &self.group.head.spec;
        // `reeve scale`, an autoscaler or an adoption may have set the target since.
        let resized = spec.size != before.size
            || before.size_omitted
            || (before.max.is_some() && spec.max.is_none())
            || !(spec.members.is_empty() && before.members.is_empty());
        let takes_size = !exists || (resized && !spec.size_omitted && !is_autoscaled);
        let wanted = if takes_size { spec.size } else { target_before };
        let kept = match wanted != spec.size && !spec.size_omitted && !is_autoscaled {
            true => format!(
                " (the file's size has not changed: `reeve scale {name} {}` goes back to it)",
                spec.size
            ),
            false => String::new(),
        };
        self.set_target(self.guard.clamp(&self.group.head.spec, wanted));
        self.group.templates.entry(revision.clone()).or_insert_with(|| Arc::new(template));
        let target = self.group.head.target;
        let rolls = revision != self.group.head.revision;
        if rolls {
            self.roll_to(revision.clone());
        }
        self.hold_to_health();
        if rolls {
            let what = if exists { "rolls to" } else { "is created at" };
            let once = self.once_free();
            return Ok(format!(
                "group {name} {what} revision {revision}, with a target of {target}{kept}{once}"
            ));
        }
        // What was changed may be what made it fail. A change of size alone cannot be.
        let spec = &self.group.head.spec;
        if (GroupSpec { size: spec.size, size_omitted: spec.size_omitted, ..before.clone() }) != *spec {
            self.clear_halt();
        } else if before.size == spec.size && target == target_before && kept.is_empty() {
            return Ok(format!("group {name} is unchanged, at revision {revision}"));
        }
        Ok(format!("group {name} stays at revision {revision}, with a target of {target}{kept}"))
    }

    /// The end of a promise that a pause or a halt puts off.
    fn once_free(&self) -> &'static str {
        match (&self.group.head.halt, self.group.head.paused) {
            (Some(_), _) => ", once the halted rollout is retried or undone",
            (None, true) => ", once the paused group is resumed",
            (None, false) => "",
        }
    }

    /// Refuses the changes that a group's machines could not follow.
    fn check_change(&self, spec: &GroupSpec) -> Result<(), ControlError> {
        let before = &self.group.head.spec;
        let role = |spec: &GroupSpec| spec.swarm.as_ref().map(|swarm| swarm.role);
        let (key, what) = match () {
            () if spec.backend != before.backend => ("backend", "backend"),
            () if role(spec) != role(before) && !self.group.machines.is_empty() => {
                ("swarm", "place in a Swarm")
            }
            () => return Ok(()),
        };
        let message = format!(
            "the {what} of group {} cannot change: make a new group, and destroy this one",
            spec.name
        );
        Err(ControlError::Invalid { key: Some(key.into()), message })
    }

    fn scale(&mut self, size: u32) -> Outcome {
        let autoscaled = self.is_autoscaled();
        let (spec, before) = (&self.group.head.spec, self.group.head.target);
        let name = spec.name.clone();
        if !spec.members.is_empty() {
            return refused(format!(
                "group {name} has named members: change `members` in its file and apply it"
            ));
        }
        if autoscaled {
            return refused(format!(
                "group {name} is autoscaled: change `min` or `max` in its file and apply it"
            ));
        }
        if self.guard.clamp(spec, size) != size {
            return refused(format!(
                "the size of group {name} must be from {} to {}",
                spec.min,
                spec.clamp(u32::MAX)
            ));
        }
        self.set_target(size);
        Ok(format!("the target of group {name} goes from {before} to {size}"))
    }

    fn begin_destroying(&mut self) -> Outcome {
        let name = self.group.head.spec.name.clone();
        let protected = self.group.machines.values().find(|machine| machine.protected && machine.is_live());
        if let Some(machine) = protected.filter(|_| !self.is_observed()) {
            let id = &machine.id;
            return refused(format!("{id} is protected: run `reeve machine unprotect {id}` first"));
        }
        self.group.head.destroying = true;
        self.clear_halt();
        self.set_target(0);
        let spared =
            if self.is_observed() { "; it is only observed, so its machines are left running" } else { "" };
        Ok(format!("group {name} is being destroyed{spared}"))
    }

    fn skip(&mut self, policy: &PolicyName) -> Outcome {
        let mut skipped = Vec::new();
        for slot in self.group.machines.select(|machine| machine.disruption.is_some()) {
            if let Some(index) = self.waits_on_handler(slot, policy) {
                self.settle(slot, index, HandlerState::Skipped, "skipped by the operator");
                self.seen(slot).deferral = None;
                skipped.push(self.machine(slot).id.to_string());
            }
        }
        let caused_halt =
            self.group.head.halt.as_ref().is_some_and(|halt| halt.policy.as_ref() == Some(policy));
        if caused_halt {
            self.clear_halt();
        } else if skipped.is_empty() {
            return refused(format!(
                "no disruption of group {} has begun and waits on a handler {policy}: to do without it, \
                 set `enabled = false` under [policies.{policy}]",
                self.group.head.spec.name
            ));
        }
        let machines =
            if skipped.is_empty() { "the machine that it failed on".to_owned() } else { skipped.join(", ") };
        Ok(format!("handler {policy} is skipped for {machines}; later machines go through it again"))
    }

    /// The handler's place in a machine's chain, if it is what holds the machine up.
    fn waits_on_handler(&mut self, slot: Slot, policy: &PolicyName) -> Option<usize> {
        let has_vanished = self.handler(policy).is_none();
        let is_failing = self.roster().backoffs.contains_key(&(policy.clone(), Kind::Update, Some(slot)));
        let (machine, disruption) = (self.machine(slot), self.disruption(slot));
        let index = disruption.chain.iter().position(|link| link.policy == *policy)?;
        let (earlier, link) = (&disruption.chain[..index], &disruption.chain[index]);
        // One that is done can still be deferring at a checkpoint.
        let defers = machine.seen.deferral.as_ref().is_some_and(|deferral| deferral.policy == *policy);
        let is_reached = disruption.step == Step::Chain
            && earlier.iter().all(|it| it.is_finished() || !(it.serial || link.serial));
        let waits = match link.progress {
            HandlerState::Pending | HandlerState::Failed => true,
            HandlerState::Waiting => defers || is_failing || (has_vanished && is_reached),
            HandlerState::Done => (defers || is_failing) && !link.claimant,
            HandlerState::Skipped => false,
        };
        waits.then_some(index)
    }

    /// Takes machines in as they are, at the group's revision. The target grows to make room for
    /// them, or adopting one machine would terminate another.
    fn adopt(&mut self, found: Vec<Instance>) -> Outcome {
        if let Some(misplacement) = self.misplacement() {
            return refused(misplacement);
        }
        let (spec, count) = (&self.group.head.spec, found.len() as u32);
        let name = spec.name.clone();
        let target = self.group.head.target.max(self.census.staying + count);
        let mut vacancies =
            if spec.members.is_empty() { vec![None; found.len()] } else { self.vacancies() }.into_iter();
        if vacancies.len() < found.len() || spec.clamp(target) != target {
            return refused(format!(
                "group {name} has no room for {}: raise `max`, or add members",
                count_machines(count)
            ));
        }
        if spec.members.is_empty() {
            self.set_target(target);
        }
        let mut adopted = Vec::new();
        for instance in found {
            let (id, revision) = (self.new_machine_id(), self.group.head.revision.clone());
            adopted.push(format!("{} as {id}", instance.backend_id.clone().unwrap_or_default()));
            let member = vacancies.next().flatten();
            // The marks that it was launched with must not bring it back to that group.
            let old_marks = instance.marks.as_ref().filter(|_| instance.provenance != Provenance::Unproven);
            let old_id =
                old_marks.map(|marks| &marks.machine).filter(|id| self.group.machines.find(id).is_none());
            self.group.head.released.extend(old_id.cloned());
            self.group.memory.look_alikes.retain(|id| Some(id) != instance.backend_id.as_ref());
            let slot =
                self.add(Machine { id, revision, member, unmarked: true, ..Machine::found(&instance) });
            self.sight(slot, instance);
        }
        Ok(format!("adopted {}; the target is {}", adopted.join(", "), self.group.head.target))
    }

    fn command_machine(&mut self, slot: Slot, command: MachineCommand) -> Outcome {
        let machine = self.machine(slot);
        let id = machine.id.clone();
        match command {
            MachineCommand::Replace { .. } if self.is_observed() => {
                refused(format!("the group of {id} is only observed"))
            }
            MachineCommand::Replace { force: false } if machine.protected => {
                refused(format!("{id} is protected: unprotect it, or use --force"))
            }
            MachineCommand::Replace { force } => {
                let requested = if force { Requested::ForcedReplacement } else { Requested::Replacement };
                self.edit(slot, |machine| machine.requested = Some(requested));
                Ok(format!("{id} will be replaced{}", if force { "" } else { self.once_free() }))
            }
            MachineCommand::Protect => {
                self.edit(slot, |machine| (machine.protected, machine.requested) = (true, None));
                Ok(format!("{id} is protected"))
            }
            MachineCommand::Unprotect => {
                self.edit(slot, |machine| machine.protected = false);
                Ok(format!("{id} is no longer protected"))
            }
            MachineCommand::Release if machine.disruption.is_some() || machine.backend_id.is_none() => {
                refused(format!("{id} is being launched or disrupted: wait for that to end"))
            }
            MachineCommand::Release => {
                self.release(slot);
                Ok(format!(
                    "{id} is released and keeps running; the target stays at {}",
                    self.group.head.target
                ))
            }
        }
    }
}
