//! What a plain policy is asked. Every key is always there, and `null` stands for what is absent.

use std::collections::BTreeMap;

use reeve_model::effect::{EffectResult, Outcome};
use reeve_model::policy::{self as model, Call, Checkpoint, LifecycleEvent, OwnMachine};
use reeve_model::time::millis;
use reeve_model::{Labels, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: u32 = 1;

/// What the host writes to a policy's standard input. Times are milliseconds since 1970, and durations
/// are milliseconds. A policy must ignore keys and words that it does not know.
#[derive(Serialize, JsonSchema)]
pub struct Question<'a> {
    #[schemars(extend("const" = VERSION))]
    version: u32,
    #[serde(flatten)]
    call: Function<'a>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "call", rename_all = "kebab-case")]
enum Function<'a> {
    /// Asked once, when the module is loaded. The answer is a `DescribeAnswer`.
    Describe,
    /// Asked before settings are stored or used. The answer is a `ValidateAnswer`.
    Validate { settings: &'a Table },
    /// Asks an update handler for its part in a disruption. The answer is an `AssessAnswer`.
    Assess {
        #[serde(flatten)]
        context: Context<'a>,
        #[serde(flatten)]
        disruption: Disruption<'a>,
        checkpoint: Checkpoint,
    },
    /// Gives an update handler its turn. The answer is a `HandleAnswer`.
    Handle {
        #[serde(flatten)]
        context: Context<'a>,
        #[serde(flatten)]
        disruption: Disruption<'a>,
        /// One for each effect of the last answer: its `kind`, and `error` or its output. That of `exec` is
        /// `exit_code`, `stdout` and `stderr`, and that of `http` is `status`, `headers` and `body`.
        results: Vec<Table>,
    },
    /// Asks a self-update policy for the order of disruptions. The answer is an `OrderAnswer`.
    Order {
        #[serde(flatten)]
        context: Context<'a>,
        #[serde(flatten)]
        fleet: Fleet<'a>,
        proposal: Ordering<'a>,
    },
    /// Asks a lifetime policy which machines have lived long enough. The answer is an `ExpireAnswer`.
    Expire {
        #[serde(flatten)]
        context: Context<'a>,
        #[serde(flatten)]
        fleet: Fleet<'a>,
        proposal: Expiry<'a>,
    },
    /// Asks an autoscale policy how many machines there should be. The answer is a `ScaleAnswer`.
    Scale {
        #[serde(flatten)]
        context: Context<'a>,
        #[serde(flatten)]
        fleet: Fleet<'a>,
        proposal: Scaling<'a>,
    },
    /// Tells a lifecycle policy of a machine that is ready, and about to serve. The answer is a `HandleAnswer`.
    Arrive {
        #[serde(flatten)]
        context: Context<'a>,
        #[serde(flatten)]
        lifecycle: Lifecycle<'a>,
    },
    /// Tells a lifecycle policy of a machine that leaves, or has ended. The answer is a `HandleAnswer`.
    Depart {
        #[serde(flatten)]
        context: Context<'a>,
        #[serde(flatten)]
        lifecycle: Lifecycle<'a>,
    },
    /// Asks a rollout policy about canaries that are all verified. The answer is a `JudgeAnswer`.
    Judge {
        #[serde(flatten)]
        context: Context<'a>,
        /// The revision that an abort goes back to.
        previous_revision: &'a str,
        /// When the group's revision was applied.
        started_at: u64,
        /// The machines that have the group's revision.
        canaries: Vec<&'a str>,
        /// How each signal is measured, by its name.
        sampling: BTreeMap<&'a str, Sampling>,
    },
}

#[derive(Serialize, JsonSchema)]
struct Lifecycle<'a> {
    /// The id of the arrival or departure, which is the same in every call on every leader.
    id: &'a str,
    /// For a departure: the reason of its disruption, `lost`, `destroyed` or `launch-failed`.
    reason: Option<&'a str>,
    started_at: u64,
    machine: Subject<'a>,
    /// One for each effect of the last answer, as in `handle`.
    results: Vec<Table>,
}

#[derive(Serialize, JsonSchema)]
struct Sampling {
    /// The time between two readings.
    interval: u64,
    /// How far back its query looks.
    window: u64,
}

#[derive(Serialize, JsonSchema)]
struct Context<'a> {
    now: u64,
    settings: &'a Table,
    /// What the policy last answered as `state`.
    state: Option<&'a Value>,
    group: Group<'a>,
    /// The signals that the group's file defines, by name.
    signals: BTreeMap<&'a str, Signal<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Group<'a> {
    name: &'a str,
    backend: &'a str,
    /// The revision that its machines should have.
    revision: &'a str,
    target: u32,
    min: u32,
    /// `null` unless the group is autoscaled.
    max: Option<u32>,
    /// How many machines it has, starting and departing ones included.
    machines: u32,
    /// How many of them are ready or parked.
    ready: u32,
}

#[derive(Serialize, JsonSchema)]
struct Signal<'a> {
    /// The last value read.
    value: Option<f64>,
    /// How long ago that value was read.
    age: u64,
    /// Why the last attempt to read it failed.
    error: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Disruption<'a> {
    /// The disruption's id, which is the same in every call on every leader.
    disruption: &'a str,
    /// `update`, `expired`, `scale-in`, `unhealthy` or `manual`.
    reason: &'a str,
    started_at: u64,
    machine: Subject<'a>,
    /// The fields of `[machine]` that differ from the group's revision.
    changes: Vec<Change<'a>>,
    in_place: bool,
    /// The machine that was launched to take its place.
    successor: Option<&'a str>,
}

/// The machine that is disrupted, arrives or departs.
#[derive(Serialize, JsonSchema)]
struct Subject<'a> {
    id: &'a str,
    backend_id: Option<&'a str>,
    member: Option<&'a str>,
    revision: &'a str,
    machine_type: Option<&'a str>,
    ip: Option<&'a str>,
    port: Option<u16>,
    launched_at: u64,
    ready: bool,
    labels: &'a Labels,
    node: Option<Node<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Change<'a> {
    /// A dotted path, such as `env.RELEASE`.
    field: &'a str,
    before: Option<&'a Value>,
    after: Option<&'a Value>,
}

#[derive(Serialize, JsonSchema)]
struct Fleet<'a> {
    /// In the order in which the group acquired them.
    machines: Vec<Machine<'a>>,
    /// The types that the group can launch, in its order of preference.
    machine_types: Vec<MachineType<'a>>,
    hosts: Vec<Host<'a>>,
    swarm: Option<Swarm<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Machine<'a> {
    id: &'a str,
    launched_at: u64,
    /// `starting`, `ready`, `unready`, `parked`, `updating` or `terminating`.
    state: &'a str,
    revision: &'a str,
    member: Option<&'a str>,
    machine_type: Option<&'a str>,
    /// Why it is due, or is being disrupted.
    reason: Option<&'a str>,
    outdated: bool,
    protected: bool,
    /// The leader runs on it.
    leader: bool,
    /// A disruption of it is under way, or it has been retired.
    disrupted: bool,
    unhealthy: bool,
    labels: &'a Labels,
    node: Option<Box<Node<'a>>>,
}

#[derive(Serialize, JsonSchema)]
struct MachineType<'a> {
    name: &'a str,
    capacity: Option<Resources<'a>>,
    platform: Platform<'a>,
    backing_off: bool,
}

#[derive(Serialize, JsonSchema)]
struct Host<'a> {
    id: &'a str,
    /// The machine that it runs on, if that is in this group.
    machine: Option<&'a str>,
    leader: bool,
    /// Whether it could take over.
    eligible: bool,
}

#[derive(Serialize, JsonSchema)]
struct Swarm<'a> {
    /// Nodes and tasks could not be read just now, so nothing about them is known.
    stale: bool,
    role: &'a str,
    /// The labels that the group gives to new nodes.
    labels: &'a Labels,
    /// The tasks that wait for a node, less those that another group has claimed.
    pending: Vec<Task<'a>>,
    /// Changes whenever a global service is added or removed, or takes something else of a node.
    global_services: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct Node<'a> {
    id: &'a str,
    hostname: &'a str,
    role: &'a str,
    availability: &'a str,
    platform: Platform<'a>,
    capacity: Resources<'a>,
    labels: &'a Labels,
    engine_labels: &'a Labels,
    tasks: Vec<Task<'a>>,
    /// `null` if it has work, or if that is not known for sure.
    idle_since: Option<u64>,
    /// An autoscaler has closed it to new work.
    closed: bool,
    /// Its machine is to be replaced, and waits only for its turn or for its work to end.
    due: bool,
}

#[derive(Serialize, JsonSchema)]
struct Task<'a> {
    id: &'a str,
    service: &'a str,
    /// Its service runs on every node, so it is not work.
    global: bool,
    /// It runs to an end, so stopping it loses work.
    job: bool,
    created_at: u64,
    reservations: Resources<'a>,
    constraints: &'a [String],
    platforms: Vec<Platform<'a>>,
    max_per_node: Option<u32>,
    host_ports: &'a [String],
    labels: &'a Labels,
    message: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct Resources<'a> {
    nano_cpus: u64,
    /// In bytes.
    memory: u64,
    generic: &'a BTreeMap<String, u64>,
}

#[derive(Serialize, JsonSchema)]
struct Platform<'a> {
    os: &'a str,
    architecture: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct Ordering<'a> {
    /// The machines that are due, first to go first.
    queue: Vec<&'a str>,
    own_machine: OwnMachine,
    /// The host that should lead next.
    successor: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Expiry<'a> {
    overdue: Vec<&'a str>,
    rotate: Vec<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Scaling<'a> {
    target: u32,
    /// The largest size that an earlier policy has said it needs.
    at_least: u32,
    launch: Vec<&'a str>,
    activate: Vec<&'a str>,
    park: Vec<&'a str>,
    close: Vec<&'a str>,
    terminate: Vec<&'a str>,
    parking: Option<Parking>,
    claimed: &'a [String],
    unplaceable: Vec<Unplaceable>,
}

/// How an idle node is kept free of work.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Parking {
    Label { key: String, active: String, parked: String },
    Drain,
}

/// A pending task for which the group can do nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unplaceable {
    pub task: String,
    pub reason: String,
}

impl<'a> Question<'a> {
    pub fn describe() -> Self {
        Self { version: VERSION, call: Function::Describe }
    }

    pub fn validate(settings: &'a Table) -> Self {
        Self { version: VERSION, call: Function::Validate { settings } }
    }

    pub fn of(call: &'a Call) -> Self {
        let context = context(call);
        let call = match &call.question {
            model::Question::Assess { disruption: it, checkpoint } => {
                Function::Assess { context, disruption: disruption(it), checkpoint: *checkpoint }
            }
            model::Question::Handle { disruption: it, results } => {
                Function::Handle { context, disruption: disruption(it), results: each(results, result) }
            }
            model::Question::Order { fleet: it, proposal } => {
                let (queue, successor) = (each(&proposal.queue, word), proposal.successor.as_ref().map(word));
                let proposal = Ordering { queue, own_machine: proposal.own_machine, successor };
                Function::Order { context, fleet: fleet(it), proposal }
            }
            model::Question::Expire { fleet: it, proposal } => {
                let proposal =
                    Expiry { overdue: each(&proposal.overdue, word), rotate: each(&proposal.rotate, word) };
                Function::Expire { context, fleet: fleet(it), proposal }
            }
            model::Question::Scale { fleet: it, proposal } => {
                Function::Scale { context, fleet: fleet(it), proposal: scaling(proposal) }
            }
            model::Question::Lifecycle { lifecycle: it, results } => {
                let lifecycle = Lifecycle {
                    id: &it.id,
                    reason: it.reason.map(model::DepartureReason::as_str),
                    started_at: it.started_at.0,
                    machine: subject(&it.machine),
                    results: each(results, result),
                };
                match it.event {
                    LifecycleEvent::Arrival => Function::Arrive { context, lifecycle },
                    LifecycleEvent::Departure => Function::Depart { context, lifecycle },
                }
            }
            model::Question::Judge { rollout } => {
                let sampling = rollout.sampling.iter().map(|(name, it)| {
                    (name.as_str(), Sampling { interval: millis(it.interval), window: millis(it.window) })
                });
                Function::Judge {
                    context,
                    previous_revision: rollout.previous_revision.as_str(),
                    started_at: rollout.started_at.0,
                    canaries: each(&rollout.canaries, word),
                    sampling: sampling.collect(),
                }
            }
        };
        Self { version: VERSION, call }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a question has only text keys")
    }
}

fn word(id: &impl std::borrow::Borrow<str>) -> &str {
    id.borrow()
}

fn each<'a, T, U>(items: &'a [T], convert: impl Fn(&'a T) -> U) -> Vec<U> {
    items.iter().map(convert).collect()
}

fn context(call: &Call) -> Context<'_> {
    let group = &call.group;
    let signals = call.signals.iter().map(|it| {
        (it.name.as_str(), Signal { value: it.value, age: millis(it.age), error: it.error.as_deref() })
    });
    Context {
        now: call.now.0,
        settings: &call.settings,
        state: call.state.as_ref(),
        group: Group {
            name: group.name.as_str(),
            backend: &group.backend,
            revision: group.revision.as_str(),
            target: group.target,
            min: group.min,
            max: group.max,
            machines: group.machines,
            ready: group.ready,
        },
        signals: signals.collect(),
    }
}

fn subject(machine: &model::Subject) -> Subject<'_> {
    Subject {
        id: machine.id.as_str(),
        backend_id: machine.backend_id.as_ref().map(word),
        member: machine.member.as_ref().map(word),
        revision: machine.revision.as_str(),
        machine_type: machine.machine_type.as_ref().map(word),
        ip: machine.ip.as_deref(),
        port: machine.port,
        launched_at: machine.launched_at.0,
        ready: machine.ready,
        labels: &machine.labels,
        node: machine.node.as_ref().map(node),
    }
}

fn disruption(it: &model::DisruptionSnapshot) -> Disruption<'_> {
    Disruption {
        disruption: &it.id,
        reason: it.reason.as_str(),
        started_at: it.started_at.0,
        machine: subject(&it.machine),
        changes: each(&it.changes, |it| Change {
            field: &it.field,
            before: it.before.as_ref(),
            after: it.after.as_ref(),
        }),
        in_place: it.in_place,
        successor: it.successor.as_ref().map(word),
    }
}

fn result(it: &EffectResult) -> Table {
    let mut table = match &it.outcome {
        Outcome::Output(output) => output.as_object().cloned().unwrap_or_default(),
        Outcome::Error(error) => Table::from_iter([("error".into(), error.as_str().into())]),
    };
    table.insert("kind".into(), it.kind.as_str().into());
    table
}

fn fleet(it: &model::Fleet) -> Fleet<'_> {
    Fleet {
        machines: each(&it.machines, machine),
        machine_types: each(&it.machine_types, |it| MachineType {
            name: it.name.as_str(),
            capacity: it.capacity.as_ref().map(resources),
            platform: platform(&it.platform),
            backing_off: it.backing_off,
        }),
        hosts: each(&it.hosts, |it| Host {
            id: it.id.as_str(),
            machine: it.machine.as_ref().map(word),
            leader: it.leader,
            eligible: it.eligible,
        }),
        swarm: it.swarm.as_ref().map(|it| Swarm {
            stale: it.stale,
            role: it.role.as_str(),
            labels: &it.labels,
            pending: each(&it.pending, task),
            global_services: &it.global_services,
        }),
    }
}

fn machine(it: &model::MachineSnapshot) -> Machine<'_> {
    Machine {
        id: it.id.as_str(),
        launched_at: it.launched_at.0,
        state: it.state.as_str(),
        revision: it.revision.as_str(),
        member: it.member.as_ref().map(word),
        machine_type: it.machine_type.as_ref().map(word),
        reason: it.reason.map(model::Reason::as_str),
        outdated: it.outdated,
        protected: it.protected,
        leader: it.leader,
        disrupted: it.disrupted,
        unhealthy: it.unhealthy,
        labels: &it.labels,
        node: it.node.as_deref().map(node).map(Box::new),
    }
}

fn node(it: &model::NodeSnapshot) -> Node<'_> {
    Node {
        id: it.id.as_str(),
        hostname: &it.hostname,
        role: it.role.as_str(),
        availability: it.availability.as_str(),
        platform: platform(&it.platform),
        capacity: resources(&it.capacity),
        labels: &it.labels,
        engine_labels: &it.engine_labels,
        tasks: each(&it.tasks, task),
        idle_since: it.idle_since.map(|since| since.0),
        closed: it.closed,
        due: it.due,
    }
}

fn task(it: &model::Task) -> Task<'_> {
    Task {
        id: &it.id,
        service: &it.service,
        global: it.global,
        job: it.job,
        created_at: it.created_at.0,
        reservations: resources(&it.reservations),
        constraints: &it.constraints,
        platforms: each(&it.platforms, platform),
        max_per_node: it.max_per_node,
        host_ports: &it.host_ports,
        labels: &it.labels,
        message: &it.message,
    }
}

fn resources(it: &model::Resources) -> Resources<'_> {
    Resources { nano_cpus: it.nano_cpus, memory: it.memory, generic: &it.generic }
}

fn platform(it: &model::Platform) -> Platform<'_> {
    Platform { os: &it.os, architecture: &it.architecture }
}

fn scaling(it: &model::Scaling) -> Scaling<'_> {
    Scaling {
        target: it.target,
        launch: each(&it.launch, word),
        activate: each(&it.activate, word),
        park: each(&it.park, word),
        close: each(&it.close, word),
        at_least: it.at_least,
        terminate: each(&it.terminate, word),
        parking: it.parking.clone().map(|parking| match parking {
            model::Parking::Label { key, active, parked } => Parking::Label { key, active, parked },
            model::Parking::Drain => Parking::Drain,
        }),
        claimed: &it.claimed,
        unplaceable: each(&it.unplaceable, |it| Unplaceable {
            task: it.task.clone(),
            reason: it.reason.clone(),
        }),
    }
}
