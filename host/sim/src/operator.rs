//! The operator: gives commands, and waits for the world to become what was asked for.

use std::sync::Arc;
use std::time::Duration;

use reeve_controller::Controller;
use reeve_model::control::{Accepted, Command, Control, ControlError, GroupCommand, Sender, StatusQuery};
use reeve_model::ports::backend::Marks;
use reeve_model::ports::swarm::{Availability, Node};
use reeve_model::spec::{GroupFile, OnRolloutFailure, UpdateMode};
use reeve_model::status::{GroupStatus, Phase, Status};

use crate::referee::{DesiredState, Invariant, Violation};
use crate::simulation::Simulation;
use crate::world::{Join, Machine, World};

/// How long a client waits for one answer.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a request is sent before the cluster counts as dead.
const ATTEMPTS: u32 = 600;
/// The pause before a request is sent again, or a status is read again.
const PAUSE: Duration = Duration::from_secs(1);
/// How long a cluster that has just converged may still be writing that to the store.
const FINAL_WRITES: Duration = Duration::from_secs(10);
/// How long it must then stay quiet. Every backend is polled in this time.
const QUIET: Duration = Duration::from_secs(65);

impl Simulation {
    /// Sends a request until a leader answers it. If no host is left, the operator starts one.
    pub fn ask<T, F>(
        &mut self,
        request: impl Fn(Arc<Controller>) -> F,
    ) -> Result<Result<T, ControlError>, Violation>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ControlError>> + Send + 'static,
    {
        let mut last = ControlError::NotLeader;
        for _ in 0..ATTEMPTS {
            match self.on_leader(REQUEST_TIMEOUT, &request)? {
                Some(Err(
                    error @ (ControlError::NotLeader
                    | ControlError::Unavailable(_)
                    | ControlError::Stalled(_)),
                )) => last = error,
                Some(answer) => return Ok(answer),
                None => {}
            }
            self.run_for(PAUSE)?;
            let mut world = self.world();
            if world.live_hosts().is_empty() {
                world.start_host(None);
            }
        }
        Err(self.world().violate(Invariant::Convergence, format_args!("a request is never answered: {last}")))
    }

    pub fn submit(&mut self, command: Command) -> Result<Result<Accepted, ControlError>, Violation> {
        self.requests += 1;
        let id = format!("request-{}", self.requests);
        self.world().note(format_args!("operator: {}", describe(&command)));
        let before = self.world().record_command(&command);
        let answer = self.ask(|controller| {
            let (id, command) = (id.clone(), command.clone());
            async move { controller.submit(Sender { request: Some(id), ..Sender::default() }, command).await }
        })?;
        let mut world = self.world();
        world.note(format_args!("operator hears: {:?}", answer.as_ref().map(|accepted| &accepted.message)));
        world.record_answer(&command, before, answer.as_ref().ok());
        Ok(answer)
    }

    /// Applies a group file. If it has a `[swarm]` table, its machines will join the Swarm.
    pub fn apply(&mut self, file: &GroupFile) -> Result<Result<Accepted, ControlError>, Violation> {
        let name = file.spec.name.clone();
        if file.spec.swarm.is_some() {
            self.world()
                .cloud
                .behaviour
                .entry(name.clone())
                .or_default()
                .join
                .get_or_insert(Join::EngineLabel);
        }
        self.submit(Command::Group(name, GroupCommand::Apply(Box::new(file.clone()))))
    }

    pub fn status(&mut self) -> Result<Status, Violation> {
        let answer =
            self.ask(|controller| async move { controller.status(&StatusQuery::default()).await })?;
        answer
            .map_err(|error| self.world().violate(Invariant::Convergence, format_args!("no status: {error}")))
    }

    /// Waits until every group says that it is steady and the world agrees.
    pub fn settle(&mut self, timeout: Duration) -> Result<Status, Violation> {
        self.settle_with(timeout, |_, _| Ok(()))
    }

    /// As `settle`, with `intervene` called on each status that falls short.
    pub fn settle_with(
        &mut self,
        timeout: Duration,
        mut intervene: impl FnMut(&mut Self, &Status) -> Result<(), Violation>,
    ) -> Result<Status, Violation> {
        let began = self.world().now();
        loop {
            let status = self.status()?;
            let Err(lack) = self.world().check_converged(&status) else { return Ok(status) };
            let waited = self.world().now() - began;
            if waited > timeout {
                return Err(self.world().violate(Invariant::Convergence, format_args!("{lack}")));
            }
            intervene(self, &status)?;
            self.run_for(PAUSE.max(waited / 8))?;
        }
    }

    /// Requires that further passes write nothing to the store, and touch no machine or node.
    pub fn expect_quiet(&mut self) -> Result<(), Violation> {
        self.run_for(FINAL_WRITES)?;
        self.world().judge_ledger();
        let before = self.world().changes();
        if self.run_until(QUIET, |world| world.changes() > before)? {
            // The call is given time to land, so that the trace shows what it was.
            self.run_for(PAUSE)?;
            return Err(self
                .world()
                .violate(Invariant::Quiet, format_args!("a further pass changed something")));
        }
        Ok(())
    }
}

fn describe(command: &Command) -> String {
    match command {
        Command::Group(name, GroupCommand::Apply(file) | GroupCommand::Bootstrap(file)) => {
            format!("apply {name}, size {}, {}", file.spec.size, serde_json::json!(file.template.machine))
        }
        Command::Restore(_) => "restore".into(),
        other => format!("{other:?}"),
    }
}

impl World {
    /// Says what is still lacking, if anything is.
    fn check_converged(&self, status: &Status) -> Result<(), String> {
        for (name, desired) in &self.referee.desired {
            let checked = match status.groups.iter().find(|group| group.name == *name) {
                Some(group) => self.check_group(desired, group, status),
                None if desired.destroying
                    && !status.unmanaged.contains_key(name)
                    && self.machines_of(name.as_str()).all(Machine::may_outlast_its_group) =>
                {
                    Ok(())
                }
                None => Err("it is not in the status".into()),
            };
            checked.map_err(|lack| format!("{name}: {lack}"))?;
        }
        // A launch that is repeated after its machine was deleted makes a second node with one label.
        // The first cannot be told from a clone's, which Reeve must leave alone.
        let label = |node: &Node| node.engine_labels.get(Marks::MACHINE).cloned();
        let has_twin = |node: &Node| {
            let mut others = self.swarm.our_nodes().filter(|(other, _)| other.id != node.id);
            label(node).is_some() && others.any(|(other, _)| label(other) == label(node))
        };
        match self
            .swarm
            .our_nodes()
            .find(|(node, machine)| self.machine(machine).is_none() && !has_twin(node))
        {
            Some((node, machine)) => Err(format!("the node {} outlives its machine, {machine}", node.id)),
            None => Ok(()),
        }
    }

    fn check_group(
        &self,
        desired: &DesiredState,
        group: &GroupStatus,
        status: &Status,
    ) -> Result<(), String> {
        if group.phase != Phase::Steady || desired.destroying {
            return Err(format!("it is {}, waiting on {:?}", group.phase, group.waiting_on));
        }
        let spec = &desired.spec;
        let target = if desired.is_autoscaled() { spec.clamp(group.target) } else { desired.target };
        let machines: Vec<_> =
            self.machines_of(spec.name.as_str()).filter(|it| !it.may_lie_unrecorded()).collect();
        if machines.len() != target as usize {
            return Err(format!(
                "it says it is steady, with {} machines for a target of {target}",
                machines.len()
            ));
        }
        let undoes = spec.disruption.on_failure == OnRolloutFailure::Undo;
        let template =
            desired.templates.get(&group.revision).filter(|_| undoes || group.revision == desired.revision);
        let template = template
            .ok_or_else(|| format!("its revision is {}, not {}", group.revision, desired.revision))?;
        for machine in machines {
            let marks = machine.marks();
            let id = marks.map(|marks| marks.machine.as_str());
            let exempt = spec.disruption.update_mode == UpdateMode::OnReplace
                || (status.leader.machine.as_deref() == id && spec.policies.contains_key("self-update"));
            let current =
                *machine.table == template.for_member(marks.and_then(|marks| marks.member.as_ref()));
            let lack = match () {
                () if !self.is_serving(machine) => "does not serve",
                () if !current && !exempt => "runs another revision",
                () if !desired.is_autoscaled() && self.is_closed(machine) => "is closed to work",
                () => continue,
            };
            return Err(format!("it says it is steady, and {} {lack}", machine.id));
        }
        Ok(())
    }

    pub(crate) fn is_closed(&self, machine: &Machine) -> bool {
        let node = machine.node.as_ref().and_then(|node| self.swarm.node(node));
        node.is_some_and(|node| node.spec.availability != Availability::Active && !machine.closed_by_operator)
    }
}
