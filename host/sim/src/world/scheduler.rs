//! The Swarm's services and tasks: assignment, eviction and restart.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reeve_model::ids::NodeId;
use reeve_model::policy::{Resources, Task};
use reeve_model::ports::swarm::{Availability, Node, NodeSpec, NodeState, Service, SwarmView};

use super::{FakeSwarm, Span, World, millis};
use crate::executor::BEGINNING;

/// From a change until the scheduler looks.
const ROUND_DELAY: Duration = Duration::from_millis(50);
/// From choosing a node until the task shows on it. The node can be closed in between.
const ASSIGNMENT_DELAY: Span = millis(10, 150);
/// How long a task takes to stop.
const TASK_STOP: Span = millis(100, 3000);

#[derive(Default)]
pub(super) struct Scheduler {
    /// What each service's tasks are copied from.
    services: BTreeMap<String, Task>,
    /// The replicated tasks that should run, by service and id.
    wanted: BTreeMap<String, BTreeMap<String, Option<NodeId>>>,
    /// By id, which is the order of their age.
    pending: BTreeMap<String, Task>,
    /// The pending tasks for which a node has been chosen.
    chosen: BTreeMap<String, NodeId>,
    stopping: BTreeSet<String>,
    /// Services whose tasks never finish stopping.
    unstoppable: BTreeSet<String>,
    /// How long a task of each service takes from its assignment until it runs.
    warm_up: BTreeMap<String, Duration>,
    /// The replicas that were moved or are starting, and do not run yet.
    warming: BTreeSet<String>,
    /// How long the task of each service runs, for those that are one job.
    run_times: BTreeMap<String, Duration>,
    made: u64,
    round_due: bool,
    evictions: u64,
    waits: Vec<Duration>,
}

impl Scheduler {
    pub fn view(&self, mut nodes: Vec<Node>) -> SwarmView {
        for node in &mut nodes {
            let is_up = node.state != NodeState::Down;
            node.tasks.iter_mut().for_each(|task| task.job &= is_up && !self.stopping.contains(&task.id));
        }
        let describe = |task: &Task| Service {
            name: task.service.clone(),
            global: task.global,
            constraints: task.constraints.clone(),
            reservations: task.reservations.clone(),
            host_ports: task.host_ports.clone(),
            warming_up: self
                .wanted
                .get(&task.service)
                .is_some_and(|all| self.warming.iter().any(|it| all.contains_key(it))),
        };
        let services = self.services.values().map(describe).collect();
        SwarmView { nodes, pending: self.pending.values().cloned().collect(), services }
    }

    fn new_task(&mut self, service: &str, now: Duration) -> Option<Task> {
        self.made += 1;
        let model = self.services.get(service)?.clone();
        Some(Task { id: format!("t{:09}", self.made), created_at: BEGINNING + now, ..model })
    }
}

impl FakeSwarm {
    pub fn pending(&self) -> impl Iterator<Item = &Task> {
        self.scheduler.pending.values()
    }

    /// How many replicated tasks were stopped by a drain or a broken constraint.
    pub fn evictions(&self) -> u64 {
        self.scheduler.evictions
    }

    /// How many replicas of a service run.
    pub fn running(&self, service: &str) -> usize {
        let wanted = self.scheduler.wanted.get(service).into_iter().flatten();
        wanted.filter(|(task, node)| node.is_some() && !self.scheduler.warming.contains(*task)).count()
    }

    pub fn pending_count(&self) -> usize {
        self.scheduler.pending.len()
    }

    /// How long each assigned task was pending.
    pub fn waits(&self) -> &[Duration] {
        &self.scheduler.waits
    }

    /// The node's replicated tasks, but for those that are stopping anyway.
    pub fn running_work<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Task> {
        node.work().filter(|task| !self.scheduler.stopping.contains(&task.id))
    }

    pub(super) fn would_evict(&self, node: &Node, spec: &NodeSpec) -> bool {
        self.running_work(node).any(|task| !admits(node, spec, task))
    }

    /// Of the nodes on which the task can run, that with the fewest tasks of its service, and then of all.
    fn best_node(&self, task: &Task, promised: &BTreeMap<NodeId, Vec<Task>>) -> Option<NodeId> {
        let open = self.nodes().filter(|node| is_open(node) && admits(node, &node.spec, task));
        let loads = open.filter_map(|node| {
            let tasks = node.tasks.iter().chain(promised.get(&node.id).into_iter().flatten());
            let siblings = || tasks.clone().filter(|other| other.service == task.service).count();
            fits(task, tasks.clone(), &node.capacity).then(|| ((siblings(), tasks.clone().count()), &node.id))
        });
        loads.min().map(|(_, id)| id.clone())
    }
}

fn is_open(node: &Node) -> bool {
    node.state == NodeState::Ready && node.spec.availability == Availability::Active
}

fn fits<'a>(task: &'a Task, others: impl Iterator<Item = &'a Task> + Clone, capacity: &Resources) -> bool {
    let room = |amount: &dyn Fn(&Resources) -> u64| {
        others.clone().chain([task]).map(|task| amount(&task.reservations)).sum::<u64>() <= amount(capacity)
    };
    let siblings = others.clone().filter(|other| other.service == task.service).count();
    room(&|it| it.nano_cpus)
        && room(&|it| it.memory)
        && task.reservations.generic.keys().all(|kind| room(&|it| it.generic.get(kind).copied().unwrap_or(0)))
        && task.max_per_node.is_none_or(|most| siblings < most as usize)
}

/// Whether the node, were `spec` its spec, would meet the task's constraints.
fn admits(node: &Node, spec: &NodeSpec, task: &Task) -> bool {
    task.constraints.iter().all(|constraint| {
        let equal = constraint.contains("==");
        let Some((key, wanted)) = constraint.split_once(if equal { "==" } else { "!=" }) else {
            return false;
        };
        let key = key.trim();
        let label = (key.strip_prefix("node.labels.").and_then(|name| spec.labels.get(name)))
            .or_else(|| node.engine_labels.get(key.strip_prefix("engine.labels.")?));
        let value = match key {
            "node.id" => node.id.as_str(),
            "node.hostname" => &node.hostname,
            "node.role" => spec.role.as_str(),
            "node.platform.os" => &node.platform.os,
            "node.platform.arch" => &node.platform.architecture,
            _ => label.map_or("", String::as_str),
        };
        value.eq_ignore_ascii_case(wanted.trim()) == equal
    })
}

impl World {
    /// Makes a service whose tasks are copies of `model`. A replicated one starts with none.
    pub fn deploy(&mut self, model: Task) {
        self.swarm.scheduler.services.insert(model.service.clone(), model);
        self.swarm.send_event();
        let nodes: Vec<_> = self.swarm.nodes.keys().cloned().collect();
        nodes.iter().for_each(|node| self.enforce(node));
    }

    /// Makes a service of one task, which goes when that has run for this long. An evicted task starts over.
    pub fn submit_job(&mut self, model: Task, runs_for: Duration) {
        let (scheduler, service) = (&mut self.swarm.scheduler, model.service.clone());
        scheduler.run_times.insert(service.clone(), runs_for);
        scheduler.services.insert(service.clone(), Task { job: true, ..model });
        self.swarm.send_event();
        self.add_task(&service);
    }

    fn end_job(&mut self, service: &str, task: &str, node: &NodeId) {
        let scheduler = &mut self.swarm.scheduler;
        if scheduler.wanted.get(service).is_some_and(|tasks| tasks.contains_key(task)) {
            scheduler.wanted.remove(service);
            scheduler.services.remove(service);
            scheduler.run_times.remove(service);
            self.remove_task(node, task);
        }
    }

    /// Removes a global service, with its tasks.
    pub fn remove_service(&mut self, service: &str) {
        self.swarm.scheduler.services.remove(service);
        self.swarm.send_event();
        self.swarm.nodes.values_mut().for_each(|member| member.node.tasks.retain(|it| it.service != service));
        self.call_round();
    }

    fn remove_task(&mut self, node: &NodeId, task: &str) {
        if let Some(member) = self.swarm.nodes.get_mut(node) {
            member.node.tasks.retain(|it| it.id != task);
            self.enforce(node);
        }
    }

    /// Sets a service's number of replicas. The newest tasks go first.
    pub fn scale_service(&mut self, service: &str, replicas: usize) {
        self.note(format_args!("the service {service} wants {replicas} tasks"));
        self.swarm.send_event();
        let present = self.swarm.scheduler.wanted.get(service).map_or(0, BTreeMap::len);
        (present..replicas).for_each(|_| self.add_task(service));
        for _ in replicas..present {
            match self.swarm.scheduler.wanted.get_mut(service).and_then(BTreeMap::pop_last) {
                Some((task, Some(node))) => self.stop_task(node, task, service),
                Some((task, None)) => drop(self.swarm.scheduler.pending.remove(&task)),
                None => {}
            }
        }
    }

    /// From now on a replica of the service that has to move takes this long to run again.
    pub fn set_warm_up(&mut self, service: &str, span: Duration) {
        self.swarm.scheduler.warm_up.insert(service.into(), span);
    }

    /// From now on the service's tasks never finish stopping, so a drain never ends.
    pub fn make_unstoppable(&mut self, service: &str) {
        self.swarm.scheduler.unstoppable.insert(service.into());
    }

    /// Adds a replica on this node, open or not, as an assignment does that was under way.
    pub fn assign_now(&mut self, service: &str, node: &NodeId) {
        self.add_task(service);
        if let Some(task) = self.swarm.scheduler.pending.keys().next_back().cloned() {
            self.assign(&task, node);
        }
    }

    fn add_task(&mut self, service: &str) {
        let scheduler = &mut self.swarm.scheduler;
        let Some(task) = scheduler.new_task(service, self.now) else { return };
        scheduler.wanted.entry(service.into()).or_default().insert(task.id.clone(), None);
        scheduler.pending.insert(task.id.clone(), task);
        self.call_round();
    }

    fn stop_task(&mut self, node: NodeId, task: String, service: &str) {
        self.swarm.scheduler.stopping.insert(task.clone());
        if self.swarm.scheduler.unstoppable.contains(service) {
            return;
        }
        self.sometime(TASK_STOP, move |world| {
            world.swarm.scheduler.stopping.remove(&task);
            world.remove_task(&node, &task);
        });
    }

    /// Brings a node's tasks in line with its spec and state. A paused node is left as it is.
    pub(super) fn enforce(&mut self, id: &NodeId) {
        let Some(node) = self.swarm.node(id) else { return };
        let down = node.state == NodeState::Down;
        let must_go = |task: &&Task| match node.spec.availability {
            _ if self.swarm.scheduler.stopping.contains(&task.id) => false,
            Availability::Active => down || !admits(node, &node.spec, task),
            Availability::Pause => down,
            Availability::Drain => true,
        };
        let leaving: Vec<_> = node.tasks.iter().filter(must_go).cloned().collect();
        let missing = |model: &&Task| {
            let present = node.tasks.iter().any(|task| task.service == model.service);
            model.global && !present && is_open(node) && admits(node, &node.spec, model)
        };
        let arriving: Vec<_> =
            self.swarm.scheduler.services.values().filter(missing).map(|it| it.service.clone()).collect();
        for Task { id: task, service, .. } in leaving {
            if self.swarm.scheduler.wanted.get_mut(&service).and_then(|it| it.remove(&task)).is_some() {
                self.note(format_args!("{task} of {service} must leave {id}"));
                self.swarm.scheduler.evictions += u64::from(!down);
                self.add_task(&service);
                let scheduler = &mut self.swarm.scheduler;
                let moved =
                    scheduler.pending.keys().next_back().filter(|_| scheduler.warm_up.contains_key(&service));
                scheduler.warming.extend(moved.cloned());
            }
            self.stop_task(id.clone(), task, &service);
        }
        if let Some(member) = self.swarm.nodes.get_mut(id) {
            let scheduler = &mut self.swarm.scheduler;
            member.node.tasks.extend(arriving.iter().filter_map(|it| scheduler.new_task(it, self.now)));
        }
        self.call_round();
    }

    fn call_round(&mut self) {
        let scheduler = &mut self.swarm.scheduler;
        if !scheduler.pending.is_empty() && !std::mem::replace(&mut scheduler.round_due, true) {
            self.after(ROUND_DELAY, Self::schedule);
        }
    }

    fn schedule(&mut self) {
        let scheduler = &self.swarm.scheduler;
        let mut promised = BTreeMap::<_, Vec<_>>::new();
        for (task, node) in &scheduler.chosen {
            promised.entry(node.clone()).or_default().extend(scheduler.pending.get(task).cloned());
        }
        let (mut choices, mut without_room) = (Vec::new(), BTreeSet::new());
        for task in scheduler.pending.values() {
            if scheduler.chosen.contains_key(&task.id) || without_room.contains(&task.service) {
                continue;
            }
            match self.swarm.best_node(task, &promised) {
                Some(node) => {
                    promised.entry(node.clone()).or_default().push(task.clone());
                    choices.push((task.id.clone(), node));
                }
                None => drop(without_room.insert(&task.service)),
            }
        }
        self.swarm.scheduler.round_due = false;
        for (task, node) in choices {
            self.swarm.scheduler.chosen.insert(task.clone(), node.clone());
            self.sometime(ASSIGNMENT_DELAY, move |world| world.assign(&task, &node));
        }
    }

    fn assign(&mut self, task: &str, node: &NodeId) {
        let scheduler = &mut self.swarm.scheduler;
        scheduler.chosen.remove(task);
        if let Some(member) = self.swarm.nodes.get_mut(node)
            && let Some(task) = scheduler.pending.remove(task)
        {
            scheduler.waits.push((BEGINNING + self.now).since(task.created_at));
            scheduler
                .wanted
                .entry(task.service.clone())
                .or_default()
                .insert(task.id.clone(), Some(node.clone()));
            self.trace.note(self.now, format_args!("{} of {} is assigned to {node}", task.id, task.service));
            let (id, warm_up) = (task.id.clone(), scheduler.warm_up.get(&task.service).copied());
            let (service, run_time) = (task.service.clone(), scheduler.run_times.get(&task.service).copied());
            member.node.tasks.push(task);
            if let Some(span) = run_time {
                let (id, node) = (id.clone(), node.clone());
                self.after(span, move |world| world.end_job(&service, &id, &node));
            }
            if let Some(span) = warm_up {
                self.after(span, move |world| _ = world.swarm.scheduler.warming.remove(&id));
            }
            self.enforce(node);
        }
        self.call_round();
    }
}
