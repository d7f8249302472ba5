//! The Swarm's nodes and its Raft. Tasks are the scheduler's.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use reeve_model::ids::{BackendId, Location, NodeId};
use reeve_model::policy::{Platform, Resources};
use reeve_model::ports::backend::Marks;
use reeve_model::ports::swarm::{
    Availability, Invitation, Node, NodeSpec, NodeState, Swarm, SwarmError, SwarmView, Voter,
};
use reeve_model::spec::{BackendKind, Role};

use super::scheduler::Scheduler;
use super::{Call, Fault, Join, Link, Listeners, Span, World, millis};
use crate::referee::Action;

/// How long a promotion or a demotion takes to reach Raft.
const ROLE_CHANGE: Span = millis(200, 4000);
/// How long Raft is without a leader.
const ELECTION: Span = millis(200, 2000);
/// How long a node takes to report to a new Raft leader.
const REPORT_BACK: Span = millis(1000, 30_000);

pub struct FakeSwarm {
    pub location: Location,
    /// For a machine whose type has no capacity of its own.
    pub default_capacity: Resources,
    /// How long a node whose machine has ended still shows as ready.
    pub down_after: Duration,
    /// How long nodes take to report to a new Raft leader.
    pub report_back: Span,
    pub role_change: Span,
    /// Its events do not reach the hosts.
    pub is_silent: bool,
    listeners: Listeners<()>,
    pub(super) nodes: BTreeMap<NodeId, Member>,
    pub(super) scheduler: Scheduler,
    joined: u64,
    raft_leader: Option<NodeId>,
    leaderless_until: Duration,
}

pub(super) struct Member {
    pub node: Node,
    pub machine: BackendId,
    ours: bool,
    /// It has the engine label of a recorded machine, or a host has written to it. An address proves
    /// nothing once the machine is gone.
    recognisable: bool,
    pub alive: bool,
}

impl Default for FakeSwarm {
    fn default() -> Self {
        Self {
            location: "the simulated Swarm".into(),
            default_capacity: Resources { nano_cpus: 2_000_000_000, memory: 4 << 30, ..Resources::default() },
            down_after: Duration::from_secs(15),
            report_back: REPORT_BACK,
            role_change: ROLE_CHANGE,
            is_silent: false,
            listeners: Listeners::default(),
            nodes: BTreeMap::new(),
            scheduler: Scheduler::default(),
            joined: 0,
            raft_leader: None,
            leaderless_until: Duration::ZERO,
        }
    }
}

impl FakeSwarm {
    pub fn node(&self, id: &NodeId) -> Option<&Node> {
        self.nodes.get(id).map(|member| &member.node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(|member| &member.node)
    }

    /// The nodes that the simulated cluster can know to be its own, with their machines, gone or not.
    pub fn our_nodes(&self) -> impl Iterator<Item = (&Node, &BackendId)> {
        self.nodes
            .values()
            .filter(|member| member.ours && member.recognisable)
            .map(|member| (&member.node, &member.machine))
    }

    pub fn has_quorum(&self) -> bool {
        self.has_quorum_without(None)
    }

    fn has_quorum_without(&self, leaving: Option<&NodeId>) -> bool {
        let voters = || self.nodes().filter(|node| Some(&node.id) != leaving).filter_map(|node| node.voter);
        voters().filter(|voter| *voter == Voter::Reachable).count() * 2 > voters().count()
    }

    /// The manager runs on, and its peers cannot reach it. Docker has no event for that.
    pub fn cut_off_from_raft(&mut self, id: &NodeId) {
        self.nodes.entry(id.clone()).and_modify(|member| member.node.voter = Some(Voter::Unreachable));
    }

    /// A node or a service has changed. As in Docker, a task has no event.
    pub(super) fn send_event(&mut self) {
        if !self.is_silent {
            self.listeners.tell(&());
        }
    }

    /// Every change moves the version, a change of state too.
    fn change(&mut self, id: &NodeId) -> Option<&mut Member> {
        self.send_event();
        let member = self.nodes.get_mut(id)?;
        member.node.version += 1;
        Some(member)
    }
}

impl World {
    /// The machine joins as a drained worker.
    pub fn join(&mut self, id: &BackendId, join: Join) -> Option<NodeId> {
        let machine = self.cloud.machines.get_mut(id)?;
        self.swarm.joined += 1;
        let node_id = NodeId::from(format!("n{:07}", self.swarm.joined));
        machine.node = Some(node_id.clone());
        let address = machine.instance.ip.clone().unwrap_or_default().to_string();
        let label = machine.marks().filter(|_| join == Join::EngineLabel);
        let machine_type = machine.instance.placement.machine_type.as_ref();
        let capacity = machine_type.and_then(|name| self.cloud.capacities.get(name));
        let node = Node {
            id: node_id.clone(),
            version: 1,
            spec: NodeSpec { availability: Availability::Drain, ..NodeSpec::default() },
            hostname: format!("ip-{}", address.replace('.', "-")),
            address,
            engine_labels: label
                .map(|it| (Marks::MACHINE.into(), it.machine.to_string()))
                .into_iter()
                .collect(),
            platform: Platform { os: "linux".into(), architecture: "x86_64".into() },
            capacity: capacity.unwrap_or(&self.swarm.default_capacity).clone(),
            ..Node::default()
        };
        let member = Member {
            node,
            machine: id.clone(),
            ours: machine.ours,
            recognisable: join == Join::EngineLabel && !machine.facts.forgotten && !machine.facts.late,
            alive: true,
        };
        self.swarm.nodes.insert(node_id.clone(), member);
        self.swarm.send_event();
        self.note(format_args!("{id} joins as {node_id}"));
        self.review(id);
        Some(node_id)
    }

    /// Adds someone else's worker, drained, and returns its machine.
    pub fn add_foreign_node(&mut self) -> BackendId {
        let machine = self.add_stranger(BackendKind::Ec2, None);
        self.join(&machine, Join::AddressOnly);
        machine
    }

    /// Adds someone else's manager, drained. The Swarm begins with one.
    pub fn add_foreign_manager(&mut self) {
        self.add_foreign_node();
        if let Some(Member { node, .. }) = self.swarm.nodes.values_mut().next_back() {
            (node.spec.role, node.voter) = (Role::Manager, Some(Voter::Reachable));
            self.swarm.raft_leader.get_or_insert(node.id.clone());
        }
    }

    /// The hosts' engine is a manager of another Swarm from now on.
    pub fn replace_swarm(&mut self) {
        self.swarm.nodes.clear();
        self.swarm.location = "another Swarm".into();
        self.add_foreign_manager();
        self.machines().map(|it| it.id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.review(id));
    }

    /// Takes away the managers that are not the simulated cluster's.
    pub fn remove_foreign_managers(&mut self) {
        self.swarm.nodes.retain(|_, member| member.ours || member.node.voter.is_none());
        self.hold_election();
    }

    /// Raft changes its leader, and no longer knows the state of any node.
    pub fn hold_election(&mut self) {
        self.note(format_args!("Raft holds an election"));
        self.swarm.leaderless_until = self.now + self.draw(ELECTION);
        let candidates = self.swarm.nodes().filter(|node| node.voter == Some(Voter::Reachable));
        self.swarm.raft_leader =
            self.random.choice(candidates.map(|node| node.id.clone()).collect::<Vec<_>>());
        let known = self.swarm.nodes().filter(|node| node.state == NodeState::Ready);
        for id in known.map(|node| node.id.clone()).collect::<Vec<_>>() {
            self.set_node_state(&id, |_| NodeState::Unknown);
            self.sometime(self.swarm.report_back.clone(), move |world| {
                world.set_node_state(&id, |alive| if alive { NodeState::Ready } else { NodeState::Down });
            });
        }
    }

    fn set_node_state(&mut self, id: &NodeId, state: impl FnOnce(bool) -> NodeState) {
        if let Some(member) = self.swarm.change(id) {
            member.node.state = state(member.alive);
            self.enforce(id);
        }
    }

    /// The node's machine has ended. A manager stays a voter until it is demoted.
    pub(super) fn mark_node_dead(&mut self, id: NodeId) {
        let Some(member) = self.swarm.nodes.get_mut(&id).filter(|member| member.alive) else { return };
        member.alive = false;
        member.node.voter = member.node.voter.map(|_| Voter::Unreachable);
        if self.swarm.raft_leader.as_ref() == Some(&id) {
            self.hold_election();
        }
        self.after(self.swarm.down_after, move |world| world.set_node_state(&id, |_| NodeState::Down));
    }

    /// An operator drains the machine's node, behind the controller's back.
    pub fn drain_by_hand(&mut self, id: &BackendId) {
        let Some(machine) = self.cloud.machines.get_mut(id) else { return };
        machine.closed_by_operator = true;
        if let Some(node) = machine.node.as_ref().and_then(|node| self.swarm.node(node)).cloned() {
            self.write_node(&node.id, NodeSpec { availability: Availability::Drain, ..node.spec });
        }
    }

    pub(super) fn write_node(&mut self, id: &NodeId, spec: NodeSpec) {
        self.note(format_args!("{id} becomes {} {} {:?}", spec.role, spec.availability, spec.labels));
        let Some(member) = self.swarm.change(id) else { return };
        let machine = member.machine.clone();
        if std::mem::replace(&mut member.node.spec, spec).role != member.node.spec.role {
            let id = id.clone();
            self.sometime(self.swarm.role_change.clone(), move |world| world.apply_role(&id));
        }
        self.enforce(id);
        self.review(&machine);
    }

    fn apply_role(&mut self, id: &NodeId) {
        let Some(member) = self.swarm.change(id) else { return };
        match member.node.spec.role {
            Role::Manager if member.alive => member.node.voter = Some(Voter::Reachable),
            Role::Manager => {}
            Role::Worker => member.node.voter = None,
        }
        let (machine, voter) = (member.machine.clone(), member.node.voter);
        self.note(format_args!("{id} votes as {voter:?}"));
        if voter.is_none() && self.swarm.raft_leader.as_ref() == Some(id) {
            self.hold_election();
        }
        self.review(&machine);
    }

    /// What writing `spec` would do to the node's machine.
    fn actions(&self, id: &NodeId, spec: &NodeSpec) -> Vec<Action> {
        let Some(node) = self.swarm.node(id) else { return Vec::new() };
        let demotes = node.spec.role == Role::Manager && spec.role == Role::Worker;
        let drains =
            node.spec.availability != Availability::Drain && spec.availability == Availability::Drain;
        let evicts = spec.availability == Availability::Active && self.swarm.would_evict(node, spec);
        let actions = [
            (true, Action::Touch),
            (demotes, Action::Demote),
            (drains, Action::Drain),
            (evicts, Action::Evict),
        ];
        actions.into_iter().filter_map(|(done, action)| done.then_some(action)).collect()
    }

    fn update_node(&mut self, id: &NodeId, version: u64, spec: NodeSpec) -> Result<(), SwarmError> {
        let member = self.swarm.nodes.get_mut(id).filter(|member| member.node.version == version);
        let member = member.ok_or(SwarmError::Conflict)?;
        member.recognisable = true;
        let machine = member.machine.clone();
        let actions = self.actions(id, &spec);
        if actions.contains(&Action::Demote) && !self.swarm.has_quorum_without(Some(id)) {
            return Err(SwarmError::Refused("demoting this manager would lose quorum".into()));
        }
        actions.into_iter().for_each(|action| self.judge_action(&machine, action));
        self.write_node(id, spec);
        Ok(())
    }

    fn remove_node(&mut self, id: &NodeId) -> Result<(), SwarmError> {
        let Some(Member { node, machine, .. }) = self.swarm.nodes.get(id) else { return Ok(()) };
        if node.spec.role == Role::Manager || node.voter.is_some() {
            return Err(SwarmError::Refused(format!("{id} is a manager, and must be demoted first")));
        }
        let machine = machine.clone();
        self.note(format_args!("{id} is removed"));
        self.judge_action(&machine, Action::RemoveNode);
        self.set_node_state(id, |_| NodeState::Down);
        self.swarm.nodes.remove(id);
        self.review(&machine);
        Ok(())
    }
}

impl Link {
    async fn manage<T: Send + 'static>(
        &self,
        call: Call,
        land: impl FnOnce(&mut World, Option<Fault>) -> Result<T, SwarmError> + Send + 'static,
    ) -> Result<T, SwarmError> {
        self.call(call, SwarmError::Unavailable, |world, fault| {
            if world.swarm.leaderless_until > world.now || !world.swarm.has_quorum() {
                return Err(SwarmError::Unavailable("the swarm does not have a leader".into()));
            }
            land(world, fault)
        })
        .await
    }

    /// Shows the referee what this host sets out to do, whether or not the call arrives.
    fn attempt(&self, id: &NodeId, actions: impl FnOnce(&World) -> Vec<Action>) {
        let mut world = self.world.lock();
        match world.swarm.nodes.get(id).map(|member| (member.ours, member.machine.clone())) {
            Some((true, machine)) => {
                actions(&world)
                    .into_iter()
                    .for_each(|action| world.judge_attempt(self.host, &machine, action));
            }
            Some((false, machine)) => world.judge_foreign_change(&machine),
            None => {}
        }
    }
}

#[async_trait]
impl Swarm for Link {
    async fn view(&self) -> Result<SwarmView, SwarmError> {
        self.manage(Call::ViewSwarm, |world, fault| {
            let mut view = world.swarm.scheduler.view(world.swarm.nodes().cloned().collect());
            if fault == Some(Fault::Empty) {
                view.pending.clear();
                view.nodes.iter_mut().for_each(|node| node.tasks.clear());
            }
            Ok(view)
        })
        .await
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        self.world.lock().swarm.listeners.add()
    }

    async fn location(&self) -> Result<Location, SwarmError> {
        self.call(Call::AskSwarm, SwarmError::Unavailable, |world, _| Ok(world.swarm.location.clone())).await
    }

    async fn invitation(&self) -> Result<Invitation, SwarmError> {
        self.manage(Call::AskSwarm, |world, _| {
            let manager = world.swarm.nodes().find(|node| node.voter == Some(Voter::Reachable));
            let manager = manager.map(|node| format!("{}:2377", node.address)).unwrap_or_default();
            Ok(Invitation { token: "SWMTKN-1-simulated".into(), managers: vec![manager] })
        })
        .await
    }

    async fn update_node(&self, node: &NodeId, version: u64, spec: &NodeSpec) -> Result<(), SwarmError> {
        self.attempt(node, |world| match world.swarm.node(node) {
            Some(present) if present.version == version => world.actions(node, spec),
            _ => Vec::new(),
        });
        let (node, spec) = (node.clone(), spec.clone());
        self.manage(Call::UpdateNode, move |world, _| world.update_node(&node, version, spec)).await
    }

    async fn remove_node(&self, node: &NodeId) -> Result<(), SwarmError> {
        self.attempt(node, |_| vec![Action::RemoveNode]);
        let node = node.clone();
        self.manage(Call::RemoveNode, move |world, _| world.remove_node(&node)).await
    }

    async fn own_node(&self) -> Result<Option<NodeId>, SwarmError> {
        let host = self.host;
        self.call(Call::AskSwarm, SwarmError::Unavailable, move |world, _| {
            Ok(world.machine_of(host).and_then(|id| world.machine(id)?.node.clone()))
        })
        .await
    }
}
