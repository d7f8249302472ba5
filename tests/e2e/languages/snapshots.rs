//! Seeded snapshots in which every field varies.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use reeve_model::Labels;
use reeve_model::effect::{EffectResult, ExecOutput, HttpOutput, Outcome};
use reeve_model::policy::*;
use reeve_model::ports::swarm::Availability;
use reeve_model::spec::Role;
use reeve_model::status::MachineState;
use reeve_model::template::Change;
use reeve_model::time::Timestamp;
use serde_json::json;

const NOW: Timestamp = Timestamp(1_900_000_000_123);
const HOUR: u64 = 3_600_000;
/// Some need escaping, some several bytes, and some mean something to JavaScript.
const WORDS: [&str; 9] =
    ["a", "tier", "gpu", "größe", "節點", "🙂", "say \"hi\"\\", "constructor", "__proto__"];

/// One snapshot, put as each of the five questions.
pub fn calls(seed: u64) -> [Call; 5] {
    let mut random = Generator(Rng::with_seed(seed));
    let (fleet, disruption) = (Arc::new(random.fleet()), Arc::new(random.disruption()));
    let ids = |random: &mut Generator| {
        fleet.machines.iter().filter(|_| random.flag()).map(|it| it.id.clone()).collect()
    };
    let ordering = Ordering {
        queue: ids(&mut random),
        own_machine: random.one_of(OwnMachine::ALL),
        successor: random.name(),
    };
    let expiry = Expiry { overdue: ids(&mut random), rotate: ids(&mut random) };
    let label = Parking::Label { key: random.word(), active: random.word(), parked: random.word() };
    let scaling = Scaling {
        target: random.0.u32(..9),
        at_least: random.0.u32(..3),
        close: ids(&mut random),
        launch: random.some(1, Generator::word),
        activate: ids(&mut random),
        park: ids(&mut random),
        terminate: ids(&mut random),
        parking: random.one_of(&[None, Some(Parking::Drain), Some(label)]),
        claimed: random.some(2, Generator::word),
        unplaceable: random.some(2, |random| Unplaceable { task: random.word(), reason: random.word() }),
    };
    let settings = json!({
        "max_age": random.one_of(&["90m", "2h30m", "0.5h", "1d"]),
        "floor": random.0.u32(..9),
        "command": random.some(2, Generator::word::<String>),
    });
    let (group, signals) = (random.group(), random.signals());
    let state = random.maybe(|random| json!({ "turns": random.0.u8(..) }));
    let questions = [
        Question::Assess { disruption: disruption.clone(), checkpoint: random.one_of(Checkpoint::ALL) },
        Question::Handle { disruption, results: random.some(2, Generator::result) },
        Question::Order { fleet: fleet.clone(), proposal: ordering },
        Question::Expire { fleet: fleet.clone(), proposal: expiry },
        Question::Scale { fleet: fleet.clone(), proposal: scaling },
    ];
    questions.map(|question| Call {
        now: NOW,
        seed: seed as u32,
        settings: settings.as_object().unwrap().clone(),
        state: state.clone(),
        group: group.clone(),
        signals: signals.clone(),
        question,
    })
}

struct Generator(Rng);

impl Generator {
    fn flag(&mut self) -> bool {
        self.0.bool()
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.flag().then(|| make(self))
    }

    fn some<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(..=most)).map(|_| make(self)).collect()
    }

    fn word<T: From<&'static str>>(&mut self) -> T {
        self.one_of(&WORDS).into()
    }

    fn name<T: From<&'static str>>(&mut self) -> Option<T> {
        self.maybe(Self::word)
    }

    /// Now and then in the future, as after a clock is set back.
    fn time(&mut self) -> Timestamp {
        Timestamp(NOW.0 + HOUR / 4 - self.0.u64(..4 * HOUR))
    }

    fn labels(&mut self) -> Labels {
        self.some(3, |random| (random.word(), random.word())).into_iter().collect()
    }

    fn group(&mut self) -> GroupSummary {
        let [target, min, machines, ready] = [(); 4].map(|()| self.0.u32(..9));
        let max = self.maybe(|random| random.0.u32(..99));
        GroupSummary {
            name: self.word(),
            backend: self.word(),
            revision: self.word(),
            target,
            min,
            max,
            machines,
            ready,
        }
    }

    fn signals(&mut self) -> Vec<Signal> {
        let signal = |name: &&str| Signal {
            name: (*name).into(),
            value: self.maybe(|random| f64::from(random.0.u8(..)) / 4.0),
            age: Duration::from_millis(self.0.u64(..HOUR)),
            error: self.name(),
        };
        ["load", "queue"].iter().map(signal).collect()
    }

    fn platform(&mut self) -> Platform {
        Platform { os: self.word(), architecture: self.word() }
    }

    fn resources(&mut self) -> Resources {
        let generic = self.some(2, |random| (random.word(), random.0.u64(..9))).into_iter().collect();
        Resources { nano_cpus: self.0.u64(..1 << 40), memory: self.0.u64(..1 << 42), generic }
    }

    fn task(&mut self) -> Task {
        Task {
            id: self.word(),
            service: self.word(),
            global: self.flag(),
            job: self.flag(),
            created_at: self.time(),
            reservations: self.resources(),
            constraints: self.some(2, Self::word),
            platforms: self.some(2, Self::platform),
            max_per_node: self.maybe(|random| random.0.u32(1..9)),
            host_ports: self.some(2, Self::word),
            labels: self.labels(),
            message: self.word(),
        }
    }

    fn node(&mut self) -> NodeSnapshot {
        NodeSnapshot {
            id: self.word(),
            hostname: self.word(),
            role: self.one_of(Role::ALL),
            availability: self.one_of(Availability::ALL),
            platform: self.platform(),
            capacity: self.resources(),
            labels: self.labels(),
            engine_labels: self.labels(),
            tasks: self.some(1, Self::task),
            idle_since: self.maybe(Self::time),
            closed: self.flag(),
            due: self.flag(),
        }
    }

    fn machine(&mut self) -> MachineSnapshot {
        MachineSnapshot {
            id: format!("web-{:x}", self.0.u64(..)).into(),
            launched_at: self.time(),
            state: self.one_of(MachineState::ALL),
            revision: self.word(),
            member: self.name(),
            machine_type: self.name(),
            reason: self.maybe(|random| random.one_of(Reason::ALL)),
            outdated: self.flag(),
            protected: self.flag(),
            leader: self.flag(),
            disrupted: self.flag(),
            unhealthy: self.flag(),
            node: self.maybe(Self::node).map(Box::new),
            labels: Arc::new(self.labels()),
        }
    }

    fn fleet(&mut self) -> Fleet {
        let machines = self.some(5, Self::machine);
        let hosts = self.some(3, |random| HostSnapshot {
            id: random.word(),
            machine: machines.get(random.0.usize(..5)).map(|machine| machine.id.clone()),
            leader: random.flag(),
            eligible: random.flag(),
        });
        let machine_types = self.some(2, |random| MachineType {
            name: random.word(),
            capacity: random.maybe(Self::resources),
            platform: random.platform(),
            backing_off: random.flag(),
        });
        let swarm = self.maybe(|random| SwarmSnapshot {
            stale: random.flag(),
            role: random.one_of(Role::ALL),
            labels: random.labels(),
            pending: random.some(2, Self::task),
            global_services: random.word(),
        });
        Fleet { machines, machine_types, hosts, swarm }
    }

    fn disruption(&mut self) -> DisruptionSnapshot {
        let machine = Subject {
            id: self.word(),
            backend_id: self.name(),
            member: self.name(),
            revision: self.word(),
            machine_type: self.name(),
            ip: self.name(),
            port: self.maybe(|random| random.0.u16(1..)),
            launched_at: self.time(),
            ready: self.flag(),
            labels: self.labels(),
            node: self.maybe(Self::node),
        };
        let changes = self.some(3, |random| Change {
            field: random.one_of(&["image", "labels.tier", "env.RELEASE"]).into(),
            before: random.name(),
            after: random.one_of(&[None, Some(json!(["a", { "b": 1.5 }])), Some(json!("line\nbreak"))]),
        });
        DisruptionSnapshot {
            id: self.word(),
            reason: self.one_of(Reason::ALL),
            started_at: self.time(),
            machine,
            changes,
            in_place: self.flag(),
            successor: self.name(),
        }
    }

    fn result(&mut self) -> EffectResult {
        let exec = ExecOutput { exit_code: self.0.i32(0..200), stdout: self.word(), stderr: self.word() };
        let http = HttpOutput { status: self.one_of(&[200, 503]), headers: self.labels(), body: self.word() };
        let error = Outcome::Error(self.word());
        let (kind, outcome) = self.one_of(&[
            ("exec", Outcome::Output(json!(exec))),
            ("http", Outcome::Output(json!(http))),
            ("drain", Outcome::Output(json!({}))),
            ("cordon", error),
        ]);
        EffectResult { kind: kind.into(), outcome }
    }
}
