//! A fleet as the guest gets it: flat machines that point into shared tables.
//!
//! This runs for every machine on every call. Neighbours mostly share their words and labels, so
//! each is first compared with the last machine's, and only then looked up.

use std::sync::Arc;

use reeve_model::Labels;
use reeve_model::ids::MachineId;
use reeve_model::policy::{Fleet, MachineSnapshot, NodeSnapshot, Platform, Resources, Task};

use super::question::{attributes, fact, pairs};
use super::types::{self, Span, Traits};

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

const NO_ENTRIES: Span = Span { start: 0, end: 0 };

pub fn with_records(fleet: &Fleet) -> types::Fleet {
    let (machines, labels, mut tables) = flatten(fleet, |machine| machine);
    // A record is dear to write, so each pair is written once.
    let mut known = HashMap::default();
    for index in &mut tables.pair_indexes {
        *index = *known.entry(labels[*index as usize]).or_insert_with_key(|&(key, value)| {
            tables.pairs.push(types::Pair { key: key.into(), value: value.into() });
            tables.pairs.len() as u32 - 1
        });
    }
    types::Fleet { machines, ..tables }
}

/// The arguments of `load` in `wit/fleet/rows.wit`.
pub struct Rows {
    pub machines: Vec<u32>,
    pub pairs: String,
    pub ends: Vec<u32>,
}

/// The machines and their labels as rows, and the fleet without them.
pub fn with_rows(fleet: &Fleet) -> (Rows, types::Fleet) {
    let (rows, labels, tables) = flatten(fleet, |machine| {
        [
            machine.id.start,
            machine.id.end,
            machine.launched_at as u32,
            (machine.launched_at >> 32) as u32,
            machine.state,
            machine.revision,
            machine.member,
            machine.machine_type,
            machine.reason,
            machine.traits.as_array()[0],
            machine.node.is_some().into(),
            machine.node.unwrap_or(0),
            machine.labels.start,
            machine.labels.end,
            machine.attributes.start,
            machine.attributes.end,
        ]
    });
    let mut pairs = String::with_capacity(labels.iter().map(|(key, value)| key.len() + value.len()).sum());
    let mut append = |word| {
        pairs.push_str(word);
        pairs.len() as u32
    };
    let ends: Vec<_> = labels.into_iter().map(|(key, value)| [append(key), append(value)]).collect();
    (Rows { machines: rows.into_flattened(), pairs, ends: ends.into_flattened() }, tables)
}

type Pair<'a> = (&'a str, &'a str);

/// The machines, the pairs that their labels point to, and the rest of the fleet.
fn flatten<M>(fleet: &Fleet, convert: impl Fn(types::Machine) -> M) -> (Vec<M>, Vec<Pair<'_>>, types::Fleet) {
    let mut ids = String::with_capacity(fleet.machines.iter().map(|machine| machine.id.as_str().len()).sum());
    let (mut words, mut labels, mut nodes) = (Words::new(), LabelSets::default(), Vec::new());
    let [mut state, mut revision, mut member, mut machine_type, mut reason] = [("", 0); 5];
    let machines = (fleet.machines.iter())
        .map(|machine| {
            let start = ids.len() as u32;
            ids.push_str(machine.id.as_str());
            types::Machine {
                id: Span { start, end: ids.len() as u32 },
                launched_at: machine.launched_at.0,
                state: words.index(&mut state, machine.state.as_str()),
                revision: words.index(&mut revision, machine.revision.as_str()),
                member: machine.member.as_ref().map_or(0, |it| words.index(&mut member, it.as_str())),
                machine_type: (machine.machine_type.as_ref())
                    .map_or(0, |it| words.index(&mut machine_type, it.as_str())),
                reason: machine.reason.map_or(0, |it| words.index(&mut reason, it.as_str())),
                traits: traits(machine),
                node: machine.node.as_ref().map(|it| {
                    nodes.push(node(it));
                    nodes.len() as u32 - 1
                }),
                labels: labels.span(&machine.labels),
                attributes: NO_ENTRIES,
            }
        })
        .map(convert)
        .collect();
    let machine_types = fleet.machine_types.iter().map(|it| types::MachineType {
        name: it.name.to_string(),
        capacity: it.capacity.as_ref().map(resources),
        platform: platform(&it.platform),
        available: !it.backing_off,
        attributes: Vec::new(),
    });
    let position =
        |id: &MachineId| fleet.machines.iter().position(|machine| machine.id == *id).map(|at| at as u32);
    let hosts = fleet.hosts.iter().map(|host| types::Host {
        id: host.id.to_string(),
        machine: host.machine.as_ref().and_then(position),
        leader: host.leader,
        eligible: host.eligible,
        attributes: Vec::new(),
    });
    let tables = types::Fleet {
        machines: Vec::new(),
        ids,
        words: words.list,
        pairs: Vec::new(),
        pair_indexes: labels.indexes,
        nodes,
        machine_types: machine_types.collect(),
        hosts: hosts.collect(),
        swarm: fleet.swarm.as_ref().map(|swarm| types::Swarm {
            fresh: !swarm.stale,
            role: swarm.role.to_string(),
            labels: pairs(&swarm.labels),
            pending: swarm.pending.iter().map(task).collect(),
            attributes: attributes([("global_services", fact(&swarm.global_services))]),
        }),
        attributes: Vec::new(),
    };
    (machines, labels.pairs, tables)
}

struct Words<'a> {
    list: Vec<String>,
    known: HashMap<&'a str, u32>,
}

impl<'a> Words<'a> {
    fn new() -> Self {
        Self { list: vec![String::new()], known: HashMap::from_iter([("", 0)]) }
    }

    /// `last` is the word that was last asked for in the same role, and its index.
    fn index(&mut self, last: &mut (&'a str, u32), word: &'a str) -> u32 {
        if !std::ptr::eq(last.0, word) && last.0 != word {
            let index = self.known.entry(word).or_insert_with(|| {
                self.list.push(word.to_owned());
                self.list.len() as u32 - 1
            });
            *last = (word, *index);
        }
        last.1
    }
}

#[derive(Default)]
struct LabelSets<'a> {
    pairs: Vec<Pair<'a>>,
    indexes: Vec<u32>,
    /// By address, which stands for content for as long as the fleet is borrowed.
    known_sets: HashMap<usize, Span>,
    last: Option<(usize, Span)>,
}

impl<'a> LabelSets<'a> {
    fn span(&mut self, labels: &'a Arc<Labels>) -> Span {
        let address = Arc::as_ptr(labels).addr();
        match self.last {
            Some((last, span)) if last == address => return span,
            _ if labels.is_empty() => return NO_ENTRIES,
            _ => {}
        }
        let mut add = || {
            let start = self.indexes.len() as u32;
            let Span { start: from, end: to } = self.last.map_or(NO_ENTRIES, |(_, span)| span);
            let mut neighbours = from as usize..to as usize;
            for (key, value) in labels.iter() {
                let (pair, beside) = ((&**key, &**value), neighbours.next().map(|at| self.indexes[at]));
                let same = beside.filter(|index| self.pairs[*index as usize] == pair);
                self.indexes.push(same.unwrap_or_else(|| {
                    self.pairs.push(pair);
                    self.pairs.len() as u32 - 1
                }));
            }
            Span { start, end: self.indexes.len() as u32 }
        };
        let is_shared = Arc::strong_count(labels) > 1;
        let span = if is_shared { *self.known_sets.entry(address).or_insert_with(add) } else { add() };
        self.last = Some((address, span));
        span
    }
}

fn traits(machine: &MachineSnapshot) -> Traits {
    let flag = |holds, flag| if holds { flag } else { Traits::empty() };
    flag(machine.outdated, Traits::OUTDATED)
        | flag(machine.protected, Traits::PROTECTED)
        | flag(machine.leader, Traits::LEADER)
        | flag(machine.disrupted, Traits::DISRUPTED)
        | flag(machine.unhealthy, Traits::UNHEALTHY)
}

pub fn node(node: &NodeSnapshot) -> types::Node {
    types::Node {
        id: node.id.to_string(),
        hostname: node.hostname.clone(),
        role: node.role.to_string(),
        availability: node.availability.to_string(),
        platform: platform(&node.platform),
        capacity: resources(&node.capacity),
        labels: pairs(&node.labels),
        engine_labels: pairs(&node.engine_labels),
        tasks: node.tasks.iter().map(task).collect(),
        idle_since: node.idle_since.map(|since| since.0),
        attributes: attributes([("closed", fact(&node.closed)), ("due", fact(&node.due))]),
    }
}

fn task(task: &Task) -> types::Task {
    types::Task {
        id: task.id.clone(),
        service: task.service.clone(),
        global: task.global,
        created_at: task.created_at.0,
        reservations: resources(&task.reservations),
        constraints: task.constraints.clone(),
        platforms: task.platforms.iter().map(platform).collect(),
        max_per_node: task.max_per_node,
        host_ports: task.host_ports.clone(),
        labels: pairs(&task.labels),
        message: task.message.clone(),
        attributes: attributes([("job", fact(&task.job))]),
    }
}

fn resources(resources: &Resources) -> types::Resources {
    let generic = resources
        .generic
        .iter()
        .map(|(kind, count)| types::GenericResource { kind: kind.clone(), count: *count });
    types::Resources { nano_cpus: resources.nano_cpus, memory: resources.memory, generic: generic.collect() }
}

fn platform(platform: &Platform) -> types::Platform {
    types::Platform { os: platform.os.clone(), architecture: platform.architecture.clone() }
}
