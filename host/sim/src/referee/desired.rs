//! What the operator has asked of each group, and what has happened to the group since.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use reeve_model::control::{Accepted, Command, GroupCommand, MachineCommand};
use reeve_model::exclusive;
use reeve_model::ids::{BackendId, GroupName, MachineId, Revision};
use reeve_model::policy::{Checkpoint, DisruptionSnapshot, Reason};
use reeve_model::ports::swarm::{Availability, Voter};
use reeve_model::spec::{GroupFile, GroupSpec, Role};
use reeve_model::template::Template;

use crate::BEGINNING;
use crate::world::{Machine, World, has_wrong_port};

/// How long a controller may go on believing that a failed machine serves. It covers a poll, a
/// slow reply and a freeze, one after another.
pub(super) const MAX_STALENESS: Duration = Duration::from_secs(90);

pub(crate) struct DesiredState {
    pub spec: GroupSpec,
    pub templates: BTreeMap<Revision, Template>,
    /// The revision of the last `apply` or `undo`.
    pub revision: Revision,
    /// The size asked for, or `min` if a policy chooses.
    pub target: u32,
    /// The most machines that it may ever have been right to keep.
    pub(super) highest: u32,
    pub destroying: bool,
    /// Whether there has ever been a reason to take away a machine that serves.
    pub(super) has_cause: bool,
    pub(super) updated_in_place: bool,
    /// When its launches were lately refused.
    pub(super) refusals: VecDeque<Duration>,
    /// When machines of it died.
    pub(super) losses: Vec<Duration>,
    /// The machine that was given up in the present outage.
    pub(super) place_tried: Option<BackendId>,
    /// Whether it has ever had a machine too many that was not launched as a successor.
    pub(super) has_shrunk: bool,
    /// If so, a machine can serve and never be seen to.
    pub(super) has_had_wrong_check: bool,
    shortfalls: Vec<Shortfall>,
}

/// A shortfall that is not the controller's doing: a failed machine, or a higher target.
struct Shortfall {
    machines: u32,
    /// How long it may take the controller to notice.
    unnoticed_for: Duration,
    /// When the group was next back at its target.
    recovered_at: Option<Duration>,
    /// When the controller could first have known of it. It knows of a command once it answers.
    known_at: Option<Duration>,
}

impl DesiredState {
    pub fn is_autoscaled(&self) -> bool {
        self.spec.max.is_some()
    }

    /// Machines that write to one volume, or listen on one port, may not overlap.
    pub(super) fn surge(&self) -> u32 {
        let shares = self
            .templates
            .values()
            .any(|it| exclusive::find(&self.spec, &it.machine, self.highest).is_some());
        if shares { 0 } else { self.spec.disruption.max_surge.rounded_up(self.highest) }
    }

    pub(super) fn unavailable(&self) -> u32 {
        let asked = self.spec.disruption.max_unavailable.rounded_down(self.highest);
        asked.max((self.surge() == 0 || self.updated_in_place).into())
    }

    /// How many machines may be missing by no fault of a disruption that began at `began`. It is
    /// not called off for what happens later, and may have been admitted on a stale reading.
    pub(super) fn excused(&self, began: Duration) -> u32 {
        let counts = |it: &&Shortfall| {
            it.recovered_at.is_none_or(|at| at + it.unnoticed_for >= began)
                || it.known_at.is_none_or(|at| at >= began)
        };
        self.shortfalls.iter().filter(counts).map(|shortfall| shortfall.machines).sum()
    }

    fn set_target(&mut self, asked: u32) {
        let target = if self.is_autoscaled() { self.spec.min } else { self.spec.clamp(asked) };
        if target > self.target {
            let machines = target - self.target;
            self.shortfalls.push(Shortfall {
                machines,
                unnoticed_for: Duration::ZERO,
                recovered_at: None,
                known_at: None,
            });
        }
        if target < self.target {
            (self.has_cause, self.has_shrunk, self.place_tried) = (true, true, None);
        }
        self.target = target;
        self.highest = self.highest.max(self.spec.max.unwrap_or(target));
    }

    fn apply(&mut self, file: &GroupFile) {
        let is_resized = self.templates.is_empty() || self.destroying || self.spec.size != file.spec.size;
        self.spec = file.spec.clone();
        self.revision = file.template.revision();
        self.templates.insert(self.revision.clone(), file.template.clone());
        self.has_cause |= self.templates.len() > 1 || self.is_autoscaled() || !self.spec.policies.is_empty();
        self.has_cause |= self.spec.spot.is_some();
        self.has_had_wrong_check |= self.spec.health.check.as_ref().is_some_and(has_wrong_port);
        self.destroying = false;
        self.set_target(if is_resized { file.spec.size } else { self.target });
    }

    fn new(file: &GroupFile) -> Self {
        let mut desired = Self {
            spec: file.spec.clone(),
            templates: BTreeMap::new(),
            revision: Revision::default(),
            target: 0,
            highest: 0,
            destroying: false,
            has_cause: false,
            updated_in_place: false,
            refusals: VecDeque::new(),
            losses: Vec::new(),
            place_tried: None,
            has_shrunk: false,
            has_had_wrong_check: false,
            shortfalls: Vec::new(),
        };
        desired.apply(file);
        desired
    }
}

/// What a refused command must put back.
pub(crate) struct Before(Option<(GroupSpec, Revision, u32)>);

impl World {
    pub(super) fn desired_of(&mut self, id: &BackendId) -> Option<&mut DesiredState> {
        let group = self.machine(id)?.group()?.clone();
        self.referee.desired.get_mut(&group)
    }

    /// A command counts from when it is sent, since the controller may act before it answers.
    pub(crate) fn record_command(&mut self, command: &Command) -> Before {
        let mut before = Before(None);
        match command {
            Command::Group(name, command) => {
                let desired = self.referee.desired.get_mut(name);
                before.0 = desired.as_ref().map(|it| (it.spec.clone(), it.revision.clone(), it.target));
                match (desired, command) {
                    (None, GroupCommand::Apply(file) | GroupCommand::Bootstrap(file)) => {
                        self.referee.desired.insert(name.clone(), DesiredState::new(file));
                    }
                    (Some(desired), GroupCommand::Apply(file)) => desired.apply(file),
                    (Some(desired), GroupCommand::Scale(size)) => desired.set_target(*size),
                    (Some(desired), GroupCommand::Destroy) => desired.destroying = true,
                    (Some(desired), GroupCommand::Restart) => desired.has_cause = true,
                    (Some(desired), GroupCommand::Adopt(references)) => {
                        desired.has_cause = true;
                        for reference in references {
                            self.machine_mut(&reference.as_str().into())
                                .into_iter()
                                .for_each(|it| it.ours = true);
                        }
                    }
                    _ => {}
                }
            }
            Command::Machine(machine, command) => self.record_machine_command(machine, *command),
            Command::Install(..) | Command::Uninstall(_) | Command::StepDown | Command::Restore(_) => {}
            Command::CreateToken(_) | Command::RevokeToken(_) => {}
        }
        before
    }

    fn record_machine_command(&mut self, machine: &MachineId, command: MachineCommand) {
        let Some(id) = self.cloud.marked(machine.as_str()).map(|it| it.id.clone()) else { return };
        if let (MachineCommand::Replace { .. }, Some(desired)) = (command, self.desired_of(&id)) {
            desired.has_cause = true;
        }
        let released = command == MachineCommand::Release;
        self.machine_mut(&id).into_iter().for_each(|machine| machine.facts.released |= released);
        let forced = command == MachineCommand::Replace { force: true };
        self.machine_mut(&id).into_iter().for_each(|machine| machine.facts.forced |= forced);
        if matches!(command, MachineCommand::Unprotect | MachineCommand::Replace { force: true }) {
            self.machine_mut(&id).into_iter().for_each(|machine| machine.facts.protected = false);
        }
    }

    pub(crate) fn record_answer(&mut self, command: &Command, before: Before, answer: Option<&Accepted>) {
        match (command, answer, before.0) {
            // An earlier attempt that got no answer may have destroyed it.
            (Command::Group(name, GroupCommand::Destroy), None, _) => {
                let exists = self.store.records.contains_key(&format!("groups/{name}"));
                self.referee.desired.get_mut(name).into_iter().for_each(|it| it.destroying = !exists);
            }
            (Command::Group(name, _), None, None) => drop(self.referee.desired.remove(name)),
            (Command::Group(name, _), None, Some((spec, revision, target))) => {
                if let Some(desired) = self.referee.desired.get_mut(name) {
                    (desired.spec, desired.revision) = (spec, revision);
                    desired.set_target(target);
                }
            }
            (Command::Group(name, GroupCommand::Undo), Some(Accepted { revision: Some(undone), .. }), _) => {
                self.referee.desired.get_mut(name).into_iter().for_each(|it| it.revision = undone.clone());
            }
            // Another spelling of a known revision is that revision.
            (
                Command::Group(name, GroupCommand::Apply(_)),
                Some(Accepted { revision: Some(known), .. }),
                _,
            ) => {
                let desired = self.referee.desired.get_mut(name);
                if let Some(desired) = desired.filter(|it| {
                    it.templates
                        .get(known)
                        .is_some_and(|known| known.is_equivalent(&it.templates[&it.revision]))
                }) {
                    desired.revision = known.clone();
                }
            }
            // Protection that comes after a disruption has begun promises nothing.
            (Command::Machine(machine, MachineCommand::Protect), Some(_), _) => {
                let id = self.cloud.marked(machine.as_str()).map(|it| it.id.clone());
                if let Some(Machine { facts, .. }) = id.and_then(|id| self.machine_mut(&id)) {
                    facts.protected = facts.assessed_at.is_none() && !facts.terminate_sent;
                }
            }
            _ => {}
        }
        let now = self.now();
        let shortfalls = self.referee.desired.values_mut().flat_map(|it| &mut it.shortfalls);
        shortfalls.for_each(|shortfall| _ = shortfall.known_at.get_or_insert(now));
    }

    pub(crate) fn record_handler_call(
        &mut self,
        disruption: &DisruptionSnapshot,
        checkpoint: Option<Checkpoint>,
    ) {
        let now = self.now();
        let Some(id) = &disruption.machine.backend_id else { return };
        self.desired_of(id).into_iter().for_each(|desired| desired.updated_in_place |= disruption.in_place);
        let Some(Machine { facts, .. }) = self.machine_mut(id) else { return };
        facts.assessed_at.get_or_insert(now);
        if checkpoint == Some(Checkpoint::Start) {
            let is_new = facts.served_at.is_none_or(|at| at + MAX_STALENESS >= now);
            facts.thought_starting = is_new && !disruption.machine.ready;
        }
        if facts.takes_no_surge() && facts.reason != Some(disruption.reason) {
            facts.cancelled_at = Some(facts.told_at);
        }
        facts.told_at = now;
        if facts.reason.replace(disruption.reason) != Some(disruption.reason) {
            self.note(format_args!("handlers are asked about {id}, for the reason {}", disruption.reason));
        }
        if checkpoint == Some(Checkpoint::Start) && disruption.reason == Reason::Unhealthy {
            self.judge_repair(id);
        }
    }

    pub(crate) fn note_loss(&mut self, id: &BackendId) {
        let now = self.now();
        self.desired_of(id).into_iter().for_each(|desired| desired.losses.push(now));
    }

    pub(crate) fn excuse_notice(&mut self, id: &BackendId) {
        self.desired_of(id).into_iter().for_each(|desired| desired.has_cause = true);
        self.machine_mut(id).into_iter().for_each(|it| it.facts.has_failed |= it.is_interrupted());
    }

    pub(crate) fn excuse_forgotten(&mut self, id: &BackendId) {
        self.machine_mut(id).into_iter().for_each(|machine| machine.facts.forgotten = true);
        if let Some(desired) = self.desired_of(id) {
            (desired.has_cause, desired.has_shrunk) = (true, true);
        }
    }

    /// Whether a machine does what its group is for.
    pub fn is_serving(&self, machine: &Machine) -> bool {
        let Some(desired) = machine.group().and_then(|group| self.referee.desired.get(group)) else {
            return false;
        };
        let node = machine.node.as_ref().and_then(|node| self.swarm.node(node));
        let joined = match desired.spec.swarm.as_ref().map(|swarm| swarm.role) {
            None => true,
            Some(Role::Worker) => node.is_some(),
            Some(Role::Manager) => {
                node.is_some_and(|it| it.spec.role == Role::Manager && it.voter == Some(Voter::Reachable))
            }
        };
        let drained = node.is_none_or(|node| node.spec.availability == Availability::Drain);
        let healthy = (machine.healthy && !self.is_in_outage(machine))
            || !desired.spec.health.checks(machine.instance.health);
        // One that served before the group had a ledger, or was taken back, arrives late.
        let is_late = machine.facts.served_at.is_some() || machine.facts.forgotten;
        let has_arrived =
            machine.facts.arrived || is_late || !desired.spec.policies.contains_key(super::LEDGER);
        machine.ours
            && has_arrived
            && machine.is_running()
            && healthy
            && joined
            && !machine.is_interrupted()
            && !(machine.facts.withdrawn && drained)
    }

    pub(super) fn serving(&self, group: &GroupName) -> u32 {
        self.machines_of(group.as_str()).map(|machine| u32::from(machine.facts.serving)).sum()
    }

    /// Takes note of a change to a machine or its node.
    pub(crate) fn review(&mut self, id: &BackendId) {
        self.cloud.changes += 1;
        let Some(machine) = self.machine(id).filter(|_| self.referee.judging) else { return };
        let (Some(group), serving) = (machine.group().cloned(), self.is_serving(machine)) else { return };
        let now = self.now();
        let Some(start_timeout) = self.desired_of(id).map(|it| it.spec.health.start_timeout) else { return };
        let Some(Machine { facts, instance, .. }) = self.machine_mut(id) else { return };
        let first_serves = serving && facts.served_at.is_none();
        facts.slow |= first_serves && (BEGINNING + now).since(instance.launched_at) >= start_timeout / 2;
        let failed = std::mem::replace(&mut facts.serving, serving) && !serving;
        facts.served_at = facts.served_at.or(serving.then_some(now));
        facts.has_failed |= failed;
        facts.withdrawn &= !serving;
        let unhealthy = failed && self.machine(id).is_some_and(Machine::is_running);
        let serving_now = self.serving(&group);
        let Some(desired) = self.referee.desired.get_mut(&group) else { return };
        desired.has_cause |= unhealthy;
        if failed {
            desired.shortfalls.push(Shortfall {
                machines: 1,
                unnoticed_for: MAX_STALENESS,
                known_at: Some(now),
                recovered_at: None,
            });
        }
        if serving_now >= desired.target {
            desired.shortfalls.iter_mut().for_each(|shortfall| _ = shortfall.recovered_at.get_or_insert(now));
        }
    }
}
