//! Draws the group that a seed is about, and sets the world up for it.

use std::time::Duration;

use fastrand::Rng;
use reeve_model::Table;
use reeve_model::notify::{DEFAULT_KINDS, NoticeFormat, Receiver};
use reeve_model::policy::{Resources, Task};
use reeve_model::ports::backend::Marks;
use reeve_model::spec::{
    Amount, BackendKind, Check, ContainerCheck, GroupFile, GroupSpec, OnRolloutFailure, PolicyUse, Provider,
    Role, SignalSource, SignalSpec, SpotSpec, SwarmSpec, UpdateMode,
};
use reeve_model::template::Template;
use serde_json::{Value, json};

use super::reckless::Reckless;
use crate::CLUSTER;
use crate::world::{Behaviour, Join, Program, World, millis};

pub(super) const GROUP: &str = "web";
pub(super) const SECRET: &str = "key";
pub(super) const SERVICE: &str = "jobs";
pub(super) const SIGNAL_URL: &str = "http://load.invalid/";
pub(super) const ERRORS_URL: &str = "http://errors.invalid/";
pub(super) const CHECK: &str = "{{reeve.ip}}:{{reeve.port}}";
pub(crate) const WEBHOOK_URL: &str = "http://cmdb.invalid/retire";

/// The sidecars that the scenarios expect to be loaded beside the built-in policies, by name.
pub const SIDECARS: [(&str, &str); 4] = [
    (
        "ledger",
        r#"module = "builtin:run-command"
           scope = "named"
           allow.exec = ["ledger"]
           settings = { command = ["ledger"], on = ["arrival", "departure"], retry_after = "2s" }"#,
    ),
    (
        "backup",
        r#"module = "builtin:run-command"
           scope = "named"
           priority = 200
           serial = true
           allow.exec = ["backup"]
           settings = { command = ["backup", "{{reeve.machine}}"], retry_after = "2s" }"#,
    ),
    (
        "reload",
        r#"module = "builtin:run-command"
           scope = "named"
           allow.exec = ["reload"]
           settings = { command = ["reload", "{{reeve.machine}}"], claims = ["env.RELEASE"] }"#,
    ),
    (
        "cmdb",
        r#"module = "builtin:webhook"
           scope = "named"
           allow.http = ["http://cmdb.invalid"]
           settings = { url = "http://cmdb.invalid/retire", retry_after = "2s" }"#,
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Sized,
    Members,
    Workers,
    Managers,
    /// Scaled by `target-tracking`.
    Tracking,
    /// Swarm workers, scaled by `swarm-autoscale`.
    Elastic,
}

pub(super) struct Scenario {
    pub shape: Shape,
    pub self_hosting: bool,
    /// The group as the operator last wrote it.
    pub file: GroupFile,
    /// A group that is asked for nothing, so any loss of a machine that serves is a fault.
    pub bystander: Option<GroupFile>,
}

/// Whether something with one chance in `odds` comes about.
pub(super) fn one_in(random: &mut Rng, odds: u32) -> bool {
    random.u32(..odds) == 0
}

pub(super) fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn table(value: Value) -> Table {
    value.as_object().cloned().unwrap_or_default()
}

fn enable(spec: &mut GroupSpec, policy: &str, settings: Value) {
    spec.policies.insert(policy.into(), PolicyUse { enabled: true, settings: table(settings) });
}

fn add_signal(spec: &mut GroupSpec, name: &str, url: &str) {
    let source = SignalSource::Json { url: url.into(), pointer: String::new() };
    let signal = SignalSpec { source, headers: Default::default(), interval: Duration::from_secs(10) };
    spec.signals.insert(name.into(), signal);
}

fn plain_group(random: &mut Rng, name: &str, size: u32) -> GroupFile {
    let backend = pick(
        random,
        &[BackendKind::Docker, BackendKind::Docker, BackendKind::Ec2, BackendKind::Ec2, BackendKind::Exec],
    );
    let mut spec = GroupSpec::new(name.into(), backend, size);
    spec.health.check = (!one_in(random, 6)).then(|| Check::Tcp(CHECK.into()));
    spec.health.stable_for = Duration::from_secs(pick(random, &[0, 0, 3, 8]));
    spec.health.unhealthy_after = Duration::from_secs(15);
    spec.health.start_timeout = Duration::from_secs(60);
    let mut machine = table(json!({"image": "app-0", "env": {"RELEASE": "0"}}));
    if backend == BackendKind::Docker && spec.health.check.is_none() {
        spec.health.container = ContainerCheck::IfPresent;
        if size.is_multiple_of(2) {
            machine.insert("healthcheck".into(), json!({"test": "true"}));
        }
    }
    if backend == BackendKind::Ec2 {
        machine.extend(table(json!({"types": ["small", "large"], "subnets": ["a", "b"]})));
    }
    if backend == BackendKind::Exec {
        let timeout = Duration::from_secs(60);
        spec.provider =
            Some(Provider { command: vec!["provider".into()], connection: Table::new(), timeout });
    }
    GroupFile { spec, template: Template { machine, ..Template::default() } }
}

impl Scenario {
    pub fn draw(random: &mut Rng) -> Self {
        use Shape::*;
        let shape = pick(random, &[Sized, Sized, Members, Workers, Managers, Tracking, Elastic]);
        let self_hosting = matches!(shape, Sized | Members | Workers | Managers) && one_in(random, 3);
        let size = if shape == Managers { 3 } else { random.u32(2..=5) };
        let mut file = plain_group(random, GROUP, size);
        if one_in(random, 3) {
            file.template.machine["env"]["KEY"] = format!("{{{{reeve.secret.{SECRET}}}}}").into();
        }
        if file.spec.backend == BackendKind::Ec2 && random.bool() {
            file.template.machine.insert("spot".into(), true.into());
            file.spec.spot =
                Some(SpotSpec { fallback: !one_in(random, 4), on_demand_base: random.u32(0..=1) });
        }
        if one_in(random, 3) {
            let (url, events) = ("https://chat/".into(), DEFAULT_KINDS.into());
            let receiver = Receiver { url, events, format: NoticeFormat::Json, signing_key: None };
            file.spec.notify.insert("chat".into(), receiver);
        }
        draw_disruption(random, &mut file.spec);
        draw_shape(random, &mut file.spec, shape);
        draw_policies(random, &mut file.spec, self_hosting);
        let bystander = one_in(random, 3).then(|| plain_group(random, "bystander", 2));
        Self { shape, self_hosting, file, bystander }
    }

    pub fn set_up(&self, world: &mut World) {
        let spec = &self.file.spec;
        let join = pick(&mut world.random, &[Join::EngineLabel, Join::AddressOnly]);
        let join = spec.swarm.is_some().then_some(join);
        let behaviour = Behaviour { join, runs_host: self.self_hosting, ..Behaviour::default() };
        world.cloud.behaviour.insert(GROUP.into(), behaviour);
        world.cloud.capacities = [("small".into(), cpus(2)), ("large".into(), cpus(4))].into();

        super::stuck::provide_secret(world);
        let pending = world.random.usize(..3);
        let programs = &mut world.local.programs;
        programs.insert("backup".into(), Program { pending, ..Program::default() });
        programs.insert(WEBHOOK_URL.into(), Program { pending, ..Program::default() });
        // A restart outlasts the interval of the health check, or the controller could not know of it.
        programs.insert(
            "reload".into(),
            Program { takes: millis(2000, 4000), reloads: true, ..Program::default() },
        );
        world.local.signals.extend([(SIGNAL_URL.into(), spec.size.into()), (ERRORS_URL.into(), 0.0)]);
        world.local.polls_every = one_in(&mut world.random, 3).then_some(Duration::from_secs(5));

        if spec.swarm.is_some() {
            let by_label = self.shape == Shape::Elastic && !one_in(&mut world.random, 4);
            let constraints =
                by_label.then(|| "node.labels.reeve.ready==true".to_owned()).into_iter().collect();
            let reservations = Resources { memory: 1 << 30, ..cpus(1) };
            world.deploy(Task { service: "monitor".into(), global: true, ..Task::default() });
            world.deploy(Task { service: SERVICE.into(), constraints, reservations, ..Task::default() });
            let warm_up = Duration::from_secs(pick(&mut world.random, &[0, 0, 10]));
            world.set_warm_up(SERVICE, warm_up);
            let dead = world.add_foreign_node();
            world.remove(&dead);
        }

        let marks = |cluster: &str| Marks {
            cluster: cluster.into(),
            store: "another".into(),
            group: GROUP.into(),
            member: spec.members.first().cloned(),
            machine: format!("{GROUP}-{cluster:.8}").into(),
            revision: self.file.template.revision(),
        };
        for marks in [None, Some(marks(CLUSTER)), Some(marks("neighbour"))] {
            world.add_stranger(spec.backend, marks);
        }
    }
}

fn cpus(count: u64) -> Resources {
    Resources { nano_cpus: count * 1_000_000_000, memory: count << 31, ..Resources::default() }
}

fn draw_disruption(random: &mut Rng, spec: &mut GroupSpec) {
    use Amount::*;
    let disruption = &mut spec.disruption;
    let budgets = [(1, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2)].map(|(a, b)| (Count(a), Count(b)));
    (disruption.max_surge, disruption.max_unavailable) =
        if one_in(random, 8) { (Percent(25), Percent(34)) } else { pick(random, &budgets) };
    disruption.canary = Count(one_in(random, 4).into());
    if one_in(random, 4) {
        disruption.on_failure = OnRolloutFailure::Undo;
    }
    if one_in(random, 5) {
        disruption.update_mode = pick(random, &[UpdateMode::Replace, UpdateMode::OnReplace]);
    }
}

fn draw_shape(random: &mut Rng, spec: &mut GroupSpec, shape: Shape) {
    match shape {
        Shape::Sized => {}
        Shape::Members => {
            spec.members = (0..spec.size).map(|index| format!("member{index}").into()).collect();
            spec.disruption.max_surge = Amount::Count(0);
            spec.disruption.max_unavailable = Amount::Count(random.u32(1..=2));
        }
        Shape::Workers | Shape::Elastic => spec.swarm = Some(SwarmSpec::default()),
        Shape::Managers => spec.swarm = Some(SwarmSpec { role: Role::Manager, ..SwarmSpec::default() }),
        Shape::Tracking => {
            add_signal(spec, "load", SIGNAL_URL);
            let settings = json!({"signal": "load", "target": 1, "measure": "total",
                                  "scale_out_cooldown": "5s", "scale_in_cooldown": "15s"});
            enable(spec, "target-tracking", settings);
        }
    }
    if matches!(shape, Shape::Tracking | Shape::Elastic) {
        (spec.min, spec.max) = (random.u32(0..=2), Some(5));
    }
    if shape == Shape::Elastic {
        let settings = json!({"cpus": 2, "memory": "4GiB", "spare": random.u32(0..=1), "park_after": "5s",
                              "terminate_after": "20s", "park": pick(random, &["label", "label", "drain"]),
                              "consolidate": pick(random, &["off", "close"]), "close_below": 0.6, "close_after": "3s"});
        enable(spec, "swarm-autoscale", settings);
    }
}

fn draw_policies(random: &mut Rng, spec: &mut GroupSpec, self_hosting: bool) {
    for (name, _) in SIDECARS {
        if one_in(random, 3) {
            enable(spec, name, json!({}));
        }
    }
    if one_in(random, 4) {
        enable(spec, "max-lifetime", json!({"max_age": "60s", "concurrency": random.u32(1..=3)}));
    }
    if one_in(random, 4) {
        enable(spec, Reckless::NAME, json!({"seed": random.u32(..)}));
    }
    if spec.disruption.canary != Amount::Count(0) && random.bool() {
        add_signal(spec, "errors", ERRORS_URL);
        enable(spec, "canary-gate", json!({"signal": "errors", "max": 0.01, "bake": "10s"}));
    }
    spec.traffic.drain_for = one_in(random, 8).then_some(Duration::from_secs(4));
    if spec.swarm.is_some() && one_in(random, 3) {
        enable(spec, "drain", json!({"max_wait": "10s"}));
    }
    if self_hosting && one_in(random, 5) {
        enable(spec, "self-update", json!({"mode": "never"}));
    }
}
