//! Builders for what the host would send, so that a policy can be tested with `cargo test`.
//!
//! Durations are written as in settings, and a mistake in a builder's input panics.
//!
//! ```
//! use reeve_sdk::testing::{fleet, machine};
//!
//! let fleet = fleet().machine(machine("a").age("25h").leader()).machine(machine("b")).build();
//! assert_eq!(fleet.group().target, 2);
//! assert_eq!(fleet.find("a").unwrap().age().to_string(), "1d1h");
//! ```

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::types::{self as wit, Traits};
use crate::export::Described;
use crate::*;

/// The time of a snapshot unless a test sets another: Monday 2030-01-07, 12:00 UTC.
pub const NOW: Timestamp = Timestamp(1_894_017_600_000);

/// A duration as settings write it.
#[track_caller]
pub fn duration(text: &str) -> Duration {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

/// Reads settings as the host would pass them.
#[track_caller]
pub fn settings<S: DeserializeOwned>(settings: Value) -> S {
    crate::settings::parse(&settings.to_string()).unwrap_or_else(|error| panic!("{error}"))
}

/// What an exported policy says when the host asks whether it accepts these settings.
pub fn validate<P: Described>(settings: Value) -> Result<(), String> {
    P::check(&settings.to_string())
}

/// Labels from pairs.
pub fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// The proposal that the first autoscale policy sees.
pub fn scaling(fleet: &Fleet) -> Scaling {
    Scaling { present: fleet.group().target, target: fleet.group().target, ..Scaling::default() }
}

/// The proposal that the first self-update policy sees.
pub fn ordering(fleet: &Fleet) -> Ordering {
    let mut due: Vec<_> = fleet.machines().filter(|it| it.reason().is_some() && !it.is_disrupted()).collect();
    due.sort_by_key(|machine| machine.launched_at());
    Ordering { queue: due.into_iter().map(Machine::position).collect(), ..Ordering::default() }
}

/// The ids of the machines at these positions.
pub fn ids<'a>(fleet: &'a Fleet, positions: &[Position]) -> Vec<&'a str> {
    positions.iter().map(|position| fleet.machine(*position).id()).collect()
}

/// Starts a [`Fleet`] with no machines.
pub fn fleet() -> Builder<FleetParts> {
    Builder::new(FleetParts::default())
}

/// Starts a [`Disruption`] of the ready machine `web-1`, which begins at [`NOW`].
pub fn disruption(reason: Reason) -> Builder<Disruption> {
    let machine = Subject { id: "web-1".into(), launched_at: NOW, ready: true, ..Subject::default() };
    Builder::new(Disruption { id: "d-1".into(), reason, started_at: NOW, machine, ..Disruption::default() })
}

/// Starts the arrival of the ready machine `web-1` at [`NOW`], or with a reason its departure.
pub fn lifecycle_event(reason: Option<&str>) -> Builder<LifecycleEvent> {
    let (machine, reason) = (disruption(Reason::Update).parts.machine, reason.map(Into::into));
    Builder::new(LifecycleEvent { id: "e-1".into(), reason, started_at: NOW, machine, ..Default::default() })
}

/// Starts a rollout that began at [`NOW`], and whose canary is `web-1`.
pub fn canaries() -> Builder<Canaries> {
    Builder::new(Canaries { started_at: NOW, machines: vec!["web-1".into()], ..Canaries::default() })
}

/// Builds what a policy is shown of the group `web`.
#[derive(Clone)]
#[must_use]
pub struct Builder<T> {
    context: Context,
    parts: T,
}

impl<T> Builder<T> {
    fn new(parts: T) -> Self {
        let group = Group { name: "web".into(), backend: "process".into(), ..Group::default() };
        Self { context: Context { now: NOW, group, ..Context::default() }, parts }
    }

    /// Sets the time of the snapshot. Ages stay counted from [`NOW`].
    pub fn at(mut self, now: Timestamp) -> Self {
        self.context.now = now;
        self
    }

    /// Moves the time of the snapshot on.
    pub fn later(self, by: &str) -> Self {
        let now = self.context.now + duration(by);
        self.at(now)
    }

    /// Sets the group's `min` and `max`.
    pub fn bounds(mut self, min: u32, max: u32) -> Self {
        (self.context.group.min, self.context.group.max) = (min, Some(max));
        self
    }

    /// Sets the revision that the group's machines should have.
    pub fn revision(mut self, revision: &str) -> Self {
        self.context.group.revision = revision.into();
        self
    }

    /// Adds a signal that was read `age` ago.
    pub fn signal(mut self, name: &str, value: impl Into<Option<f64>>, age: &str) -> Self {
        let signal = Signal { name: name.into(), value: value.into(), age: duration(age), error: None };
        self.context.signals.push(signal);
        self
    }

    /// Sets the policy's stored state.
    pub fn state(mut self, state: &impl Serialize) -> Self {
        self.context.state = Some(json!(state).to_string());
        self
    }

    /// Stores the state that an earlier reply asked for, if it asked.
    pub fn after<V>(self, reply: &Reply<V>) -> Self {
        match &reply.state {
            Some(state) => self.state(state),
            None => self,
        }
    }
}

impl Builder<Disruption> {
    /// Adds a changed field. `null` stands for a side on which it is absent.
    pub fn change(mut self, field: &str, before: impl Serialize, after: impl Serialize) -> Self {
        let [before, after] =
            [json!(before), json!(after)].map(|value| Some(value).filter(|it| !it.is_null()));
        self.parts.changes.push(Change { field: field.into(), before, after });
        self
    }

    /// Gives the machine a Swarm node.
    pub fn node(mut self, node: Node) -> Self {
        self.parts.machine.node = Some(node);
        self
    }

    /// The disruption, whose public fields a test may still change.
    pub fn build(self) -> Disruption {
        Disruption { context: self.context, ..self.parts }
    }
}

impl Builder<LifecycleEvent> {
    /// The event, whose public fields a test may still change.
    pub fn build(self) -> LifecycleEvent {
        LifecycleEvent { context: self.context, ..self.parts }
    }
}

impl Builder<Canaries> {
    /// Says how a signal is measured.
    pub fn sampling(mut self, name: &str, interval: &str, window: &str) -> Self {
        self.parts
            .sampling
            .insert(name.into(), Sampling { interval: duration(interval), window: duration(window) });
        self
    }

    /// The canaries, whose public fields a test may still change.
    pub fn build(self) -> Canaries {
        Canaries { context: self.context, ..self.parts }
    }
}

/// What a [`Builder`] knows of its fleet so far.
#[derive(Clone, Default)]
pub struct FleetParts {
    fleet: Fleet,
    target: Option<u32>,
}

impl Builder<FleetParts> {
    /// Sets the group's target. By default it is the number of machines.
    pub fn target(mut self, target: u32) -> Self {
        self.parts.target = Some(target);
        self
    }

    /// Adds a machine.
    pub fn machine(mut self, machine: MachineBuilder) -> Self {
        machine.add_to(&mut self.parts.fleet);
        self
    }

    /// Adds machines.
    pub fn machines(self, machines: impl IntoIterator<Item = MachineBuilder>) -> Self {
        machines.into_iter().fold(self, Self::machine)
    }

    /// Adds a host, outside the group or on a machine that has been added. It leads if its machine
    /// is the leader's, and is otherwise eligible unless its machine is unready or disrupted.
    #[track_caller]
    pub fn host(mut self, id: &str, machine: Option<&str>) -> Self {
        let fleet = &mut self.parts.fleet;
        let machine = machine.map(|id| fleet.find(id).expect("add the machine before its host"));
        let host = Host {
            id: id.into(),
            machine: machine.map(Machine::position),
            leader: machine.is_some_and(Machine::is_leader),
            eligible: machine.is_none_or(|it| it.is_ready() && !it.is_disrupted() && !it.is_leader()),
            ..Host::default()
        };
        fleet.hosts.push(host);
        self
    }

    /// Adds a type that the group can launch.
    pub fn machine_type(mut self, machine_type: MachineType) -> Self {
        self.parts.fleet.machine_types.push(machine_type);
        self
    }

    /// Puts the group in a Swarm.
    pub fn swarm(mut self, swarm: Swarm) -> Self {
        self.parts.fleet.swarm = Some(swarm);
        self
    }

    /// The fleet, with the group's counts worked out.
    pub fn build(self) -> Fleet {
        let mut fleet = Fleet { context: self.context, ..self.parts.fleet };
        let machines = fleet.machines().len() as u32;
        let ready = fleet.machines().filter(|machine| machine.is_ready()).count() as u32;
        let group = &mut fleet.context.group;
        group.machines = machines;
        group.ready = ready;
        group.target = self.parts.target.unwrap_or(group.machines);
        fleet
    }
}

/// Starts a ready machine that was launched at [`NOW`].
pub fn machine(id: &str) -> MachineBuilder {
    let subject = Subject { id: id.into(), launched_at: NOW, ..Subject::default() };
    MachineBuilder { subject, state: State::Ready, reason: None, traits: Traits::empty() }
}

/// Builds a machine of a fleet.
#[derive(Clone)]
#[must_use]
pub struct MachineBuilder {
    subject: Subject,
    state: State,
    reason: Option<Reason>,
    traits: Traits,
}

impl MachineBuilder {
    /// Sets how old it is at [`NOW`].
    pub fn age(mut self, age: &str) -> Self {
        self.subject.launched_at = NOW - duration(age);
        self
    }

    /// Sets its state.
    pub fn state(self, state: State) -> Self {
        Self { state, ..self }
    }

    /// Sets its revision.
    pub fn revision(mut self, revision: &str) -> Self {
        self.subject.revision = revision.into();
        self
    }

    /// Makes it a named member.
    pub fn member(mut self, name: &str) -> Self {
        self.subject.member = Some(name.into());
        self
    }

    /// Sets its type.
    pub fn machine_type(mut self, name: &str) -> Self {
        self.subject.machine_type = Some(name.into());
        self
    }

    /// Adds a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.subject.labels.insert(key.into(), value.into());
        self
    }

    /// Gives it a Swarm node.
    pub fn node(mut self, node: Node) -> Self {
        self.subject.node = Some(node);
        self
    }

    /// Makes it due for a disruption. One that is due for an update is also outdated.
    pub fn due(mut self, reason: Reason) -> Self {
        self.traits.set(Traits::OUTDATED, reason == Reason::Update || self.traits.contains(Traits::OUTDATED));
        Self { reason: Some(reason), ..self }
    }

    /// Puts it in the middle of a disruption.
    pub fn disrupted(self, reason: Reason) -> Self {
        self.due(reason).with(Traits::DISRUPTED)
    }

    /// Makes its spec differ from the group's.
    pub fn outdated(self) -> Self {
        self.with(Traits::OUTDATED)
    }

    /// Protects it from disruption.
    pub fn protected(self) -> Self {
        self.with(Traits::PROTECTED)
    }

    /// Puts the leader on it.
    pub fn leader(self) -> Self {
        self.with(Traits::LEADER)
    }

    /// Makes it unready, and for too long.
    pub fn unhealthy(self) -> Self {
        self.state(State::Unready).with(Traits::UNHEALTHY)
    }

    fn with(self, traits: Traits) -> Self {
        Self { traits: self.traits | traits, ..self }
    }

    fn add_to(self, fleet: &mut Fleet) {
        let span = |start: usize, end: usize| wit::Span { start: start as u32, end: end as u32 };
        let subject = self.subject;
        let (first_byte, first_pair) = (fleet.ids.len(), fleet.pair_indexes.len());
        fleet.ids += &subject.id;
        for (key, value) in subject.labels {
            fleet.pair_indexes.push(fleet.pairs.push(&key, &value));
        }
        let mut word = |word: Option<String>| push(&mut fleet.words, word.unwrap_or_default());
        fleet.rows.extend(crate::rows::encode(&wit::Machine {
            id: span(first_byte, fleet.ids.len()),
            launched_at: subject.launched_at.0,
            state: word(Some(self.state.to_string())),
            revision: word(Some(subject.revision)),
            member: word(subject.member),
            machine_type: word(subject.machine_type),
            reason: word(self.reason.map(|reason| reason.to_string())),
            traits: self.traits,
            node: subject.node.map(|node| push(&mut fleet.nodes, node)),
            labels: span(first_pair, fleet.pair_indexes.len()),
            attributes: span(0, 0),
        }));
    }
}

/// Adds an entry to a table, and returns its index.
fn push<T>(table: &mut Vec<T>, entry: T) -> u32 {
    table.push(entry);
    table.len() as u32 - 1
}
