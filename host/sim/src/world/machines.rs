//! The life of a machine, from boot to its end.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::Table;
use reeve_model::ids::{BackendId, GroupName, NodeId};
use reeve_model::ports::backend::{
    BackendEvent, ContainerHealth, EndedBy, Instance, InstanceState, Marks, Notice,
};
use reeve_model::spec::BackendKind;

use super::local::Watcher;
use super::{Span, World, millis};
use crate::executor::BEGINNING;
use crate::referee::MachineFacts;

/// The address of the first machine, less one.
const NETWORK: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 0);

/// The exit code after SIGKILL.
const KILLED: u8 = 137;

/// How a group's machines behave.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// From running to healthy.
    pub boot: Span,
    /// From a terminate call to gone.
    pub stop: Span,
    /// They join the Swarm once they have booted.
    pub join: Option<Join>,
    /// Each runs a host once it has booted.
    pub runs_host: bool,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self { boot: millis(500, 3000), stop: millis(0, 1500), join: None, runs_host: false }
    }
}

/// How a node can be tied to its machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Join {
    EngineLabel,
    AddressOnly,
}

/// What is wrong with a release, which is the `env.RELEASE` of a `[machine]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    NeverHealthy,
    HealthyFor(Duration),
    Exits,
    /// It is healthy for this long, and then exits.
    ExitsAfter(Duration),
    NeverJoins,
    /// No launch of it gets an answer, or has any effect.
    NeverLaunches,
}

pub struct Machine {
    pub id: BackendId,
    pub kind: BackendKind,
    /// What its backend shows.
    pub instance: Instance,
    /// What it runs: the table it was launched with, and what was changed in place since.
    pub table: Arc<Table>,
    /// Whether the simulated cluster launched or adopted it.
    pub ours: bool,
    /// It is a stranger's, with the cluster's marks.
    pub(crate) is_look_alike: bool,
    /// What a probe would find, if it runs and there is no outage.
    pub healthy: bool,
    pub node: Option<NodeId>,
    /// While this is set, the backend's reads do not show it.
    pub hidden: bool,
    pub notice: Option<Notice>,
    /// Its node was drained by hand, so no one need reopen it.
    pub(crate) closed_by_operator: bool,
    pub(super) watchers: Vec<Watcher>,
    pub(crate) facts: MachineFacts,
}

pub(crate) fn release_of(table: &Table) -> Option<&str> {
    table.get("env")?.get("RELEASE")?.as_str()
}

/// Whether the backend starts a machine as it creates it, sends no events, and has reads that lag.
pub(super) fn is_cloud(kind: BackendKind) -> bool {
    matches!(kind, BackendKind::Ec2 | BackendKind::Exec)
}

impl Machine {
    pub fn marks(&self) -> Option<&Marks> {
        self.instance.marks.as_ref()
    }

    pub fn group(&self) -> Option<&GroupName> {
        self.marks().map(|marks| &marks.group)
    }

    pub fn has_ended(&self) -> bool {
        self.instance.state == InstanceState::Ended
    }

    pub fn is_running(&self) -> bool {
        self.instance.state == InstanceState::Running
    }

    /// Whether it runs, or will with no further call.
    pub fn is_live(&self) -> bool {
        matches!(self.instance.state, InstanceState::Starting | InstanceState::Running)
    }

    pub fn release(&self) -> Option<&str> {
        release_of(&self.table)
    }
}

impl World {
    pub fn machine(&self, id: &BackendId) -> Option<&Machine> {
        self.cloud.machines.get(id)
    }

    pub fn machine_mut(&mut self, id: &BackendId) -> Option<&mut Machine> {
        self.cloud.machines.get_mut(id)
    }

    /// All machines that are not gone, oldest first.
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.cloud.machines.values()
    }

    /// The simulated cluster's machines in one group, in any state.
    pub fn machines_of<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a Machine> {
        self.machines().filter(move |it| it.ours && it.group().is_some_and(|name| name.as_str() == group))
    }

    /// Runs a machine that belongs to someone else.
    pub fn add_stranger(&mut self, kind: BackendKind, marks: Option<Marks>) -> BackendId {
        let id = self.add_machine(kind, Instance { marks, ..Instance::default() }, Arc::default(), false);
        self.set_health(&id, true);
        id
    }

    /// Runs a copy of one of the cluster's machines, under an id that the store has never seen.
    /// It is what a restored backup leaves behind.
    pub fn add_forgotten(&mut self, model: &BackendId) -> Option<BackendId> {
        let model = self.machine(model)?;
        let node_spec =
            model.node.as_ref().and_then(|node| self.swarm.node(node)).map(|node| node.spec.clone());
        let mut instance = model.instance.clone();
        let marks = instance.marks.as_mut()?;
        marks.machine = format!("{}-f{:07}", marks.group, self.cloud.made).into();
        let id = self.add_machine(model.kind, instance, model.table.clone(), true);
        self.note(format_args!("fault: {id} has this store's marks, and is not in the store"));
        self.excuse_forgotten(&id);
        if let (Some(spec), Some(join)) = (node_spec, self.behaviour(&id).join) {
            let node = self.join(&id, join)?;
            self.write_node(&node, spec);
        }
        if self.behaviour(&id).runs_host {
            self.start_host(Some(id.clone()));
        }
        self.set_health(&id, true);
        Some(id)
    }

    pub(super) fn add_machine(
        &mut self,
        kind: BackendKind,
        mut instance: Instance,
        table: Arc<Table>,
        ours: bool,
    ) -> BackendId {
        self.cloud.made += 1;
        let id = BackendId::from(format!("m{:07}", self.cloud.made));
        let fresh = Ipv4Addr::from_bits(NETWORK.to_bits() + self.cloud.made);
        instance.ip = Some(self.cloud.next_addresses.pop_front().unwrap_or_else(|| fresh.to_string()).into());
        instance.port = Some(80);
        instance.backend_id = Some(id.clone());
        instance.launched_at = BEGINNING + self.now;
        if let Some(marks) = &instance.marks {
            self.cloud.by_mark.insert(marks.machine.clone(), id.clone());
        }
        let machine = Machine {
            id: id.clone(),
            kind,
            instance,
            table,
            ours,
            is_look_alike: false,
            healthy: false,
            node: None,
            hidden: false,
            notice: None,
            closed_by_operator: false,
            watchers: Vec::new(),
            facts: MachineFacts::default(),
        };
        self.cloud.machines.insert(id.clone(), machine);
        id
    }

    fn behaviour(&self, id: &BackendId) -> Behaviour {
        let group = self.machine(id).and_then(Machine::group);
        group.and_then(|group| self.cloud.behaviour.get(group)).cloned().unwrap_or_default()
    }

    pub(crate) fn flaw(&self, id: &BackendId) -> Option<Flaw> {
        self.cloud.flaws.get(self.machine(id)?.release()?).copied()
    }

    pub(super) fn boot(&mut self, id: BackendId) {
        self.set_state(&id, InstanceState::Running);
        let behaviour = self.behaviour(&id);
        self.sometime(behaviour.boot, move |world| {
            if !world.machine(&id).is_some_and(Machine::is_running) {
                return;
            }
            if let Some(join) = behaviour.join.filter(|_| world.flaw(&id) != Some(Flaw::NeverJoins)) {
                world.join(&id, join);
            }
            if behaviour.runs_host {
                world.start_host(Some(id.clone()));
            }
            world.run_release(id);
        });
    }

    /// The machine's software comes up, after a boot or a reload.
    pub(super) fn run_release(&mut self, id: BackendId) {
        match self.flaw(&id) {
            Some(Flaw::NeverHealthy) => {}
            Some(Flaw::Exits) => self.exit(&id, 1),
            Some(Flaw::ExitsAfter(span)) => {
                self.set_health(&id, true);
                self.after(span, move |world| {
                    if world.flaw(&id).is_some() {
                        world.exit(&id, 1);
                    }
                });
            }
            Some(Flaw::HealthyFor(span)) => {
                self.set_health(&id, true);
                self.after(span, move |world| {
                    if world.flaw(&id).is_some() {
                        world.set_health(&id, false);
                    }
                });
            }
            Some(Flaw::NeverJoins | Flaw::NeverLaunches) | None => self.set_health(&id, true),
        }
    }

    pub fn set_health(&mut self, id: &BackendId, healthy: bool) {
        if let Some(machine) = self.machine_mut(id).filter(|machine| machine.healthy != healthy) {
            machine.healthy = healthy;
            self.note(format_args!("{id} is {}", if healthy { "healthy" } else { "sick" }));
            self.probe_again(id);
            self.review(id);
        }
    }

    /// Has the backend show what a container's own check finds, if its table gives it one.
    pub(super) fn run_healthcheck(&mut self, id: &BackendId) {
        let Some(machine) = self.machine(id).filter(|it| it.table.contains_key("healthcheck")) else {
            return;
        };
        let health = machine.is_running().then(|| match machine.instance.health {
            _ if machine.healthy && !self.is_in_outage(machine) => ContainerHealth::Healthy,
            None | Some(ContainerHealth::Starting) => ContainerHealth::Starting,
            Some(_) => ContainerHealth::Unhealthy,
        });
        if let Some(machine) = self.machine_mut(id).filter(|it| it.instance.health != health) {
            machine.instance.health = health;
            let event = BackendEvent::Changed { backend_id: id.clone(), group: machine.group().cloned() };
            self.cloud.listeners.tell(&event);
        }
    }

    /// The machine dies. Its remains stay until they are terminated.
    pub fn kill(&mut self, id: &BackendId) {
        self.exit(id, KILLED);
    }

    fn exit(&mut self, id: &BackendId, code: u8) {
        if let Some(machine) = self.machine_mut(id).filter(|machine| machine.is_live()) {
            machine.instance.detail = format!("exited with code {code}");
            machine.instance.ended_by = if code == KILLED { EndedBy::Operator } else { EndedBy::Itself };
            self.power_off(id, InstanceState::Ended);
        }
    }

    pub(super) fn stop(&mut self, id: BackendId) {
        let Some(machine) = self.machine(&id) else { return };
        match machine.instance.state {
            InstanceState::Stopping => {}
            InstanceState::Created | InstanceState::Ended => self.remove(&id),
            InstanceState::Starting | InstanceState::Running | InstanceState::Stopped => {
                self.set_state(&id, InstanceState::Stopping);
                self.hosts_on(&id).into_iter().for_each(|host| self.shut_down(host));
                self.sometime(self.behaviour(&id).stop, move |world| world.remove(&id));
            }
        }
    }

    /// The machine goes without remains, as when an operator removes it.
    pub fn remove(&mut self, id: &BackendId) {
        self.power_off(id, InstanceState::Ended);
        if let Some(machine) = self.cloud.machines.remove(id) {
            self.note(format_args!("{id} is gone"));
            machine.watchers.into_iter().for_each(Watcher::fail);
            if let Some(marks) = machine.instance.marks.filter(|_| !machine.is_look_alike) {
                self.cloud.by_mark.remove(&marks.machine);
                self.cloud.forget(self.now, marks.machine);
            }
        }
    }

    pub(super) fn power_off(&mut self, id: &BackendId, state: InstanceState) {
        self.set_state(id, state);
        self.hosts_on(id).into_iter().for_each(|host| self.end_host(host));
        if let Some(node) = self.machine(id).and_then(|machine| machine.node.clone()) {
            self.mark_node_dead(node);
        }
    }

    pub(super) fn set_state(&mut self, id: &BackendId, state: InstanceState) {
        let Some(machine) = self.machine_mut(id) else { return };
        let is_lost = state == InstanceState::Ended && machine.is_live();
        machine.instance.state = state;
        if !is_cloud(machine.kind) {
            let event = BackendEvent::Changed { backend_id: id.clone(), group: machine.group().cloned() };
            self.cloud.listeners.tell(&event);
        }
        self.note(format_args!("{id} is {state:?}"));
        if is_lost {
            self.note_loss(id);
        }
        self.probe_again(id);
        self.review(id);
    }
}
