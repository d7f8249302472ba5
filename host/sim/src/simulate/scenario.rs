//! A scenario file: groups, how their machines behave, the load on them, and what goes wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use reeve_model::Labels;
use reeve_model::ids::{GroupName, TypeName};
use reeve_model::input::{self, InputError};
use reeve_model::policy::Resources;
use reeve_model::ports::backend::Offer;
use reeve_model::spec::{GroupFile, MAX_GROUP_SIZE};
use reeve_model::time::DurationText;
use serde::Deserialize;

use super::curve::Curve;
use super::range::Range;
use super::reply::Reply;
use super::workload::{self, Job, MAX_TRACE_SIZE};

/// The longest time that can be simulated.
pub(super) const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
/// The shortest period of anything that repeats.
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// By default, until the last trace ends.
    duration: Option<DurationText>,
    #[serde(default)]
    pub seed: u64,
    /// Relative to the scenario's file, as all its paths are.
    pub policy_dir: Option<String>,
    pub(super) groups: Vec<Group>,
    #[serde(default)]
    pub(super) types: BTreeMap<TypeName, Capacity>,
    #[serde(default)]
    pub(super) signals: Vec<Signal>,
    #[serde(default)]
    pub(super) services: Vec<Service>,
    #[serde(default)]
    pub(super) jobs: Vec<Jobs>,
    #[serde(default)]
    pub(super) replies: Vec<Reply>,
    #[serde(default)]
    pub(super) events: Vec<ScenarioEvent>,
    /// The group files that it names, by path.
    #[serde(skip)]
    pub(super) files: BTreeMap<String, GroupFile>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    pub file: String,
    pub boot: Option<Range>,
    pub stop: Option<Range>,
    /// The mean time between deaths of its machines, all together.
    pub failure_every: Option<DurationText>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Capacity {
    #[serde(default)]
    pub cpus: f64,
    #[serde(default)]
    pub memory: Size,
    #[serde(default)]
    pub generic: BTreeMap<String, u64>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Signal {
    pub group: GroupName,
    pub name: String,
    #[serde(default)]
    pub values: Curve<f64>,
    /// A CSV file, in place of `values`.
    trace: Option<String>,
    /// The trace's column, if it has several beside the time.
    column: Option<String>,
    /// How much of the total one machine handles. By default, the `target` of a policy that follows it.
    pub capacity: Option<f64>,
    pub repeat: Option<DurationText>,
    /// The values are a total, and the signal shows each serving machine's share of it.
    #[serde(default)]
    pub per_machine: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Service {
    pub name: String,
    pub replicas: Curve<u32>,
    pub repeat: Option<DurationText>,
    pub reserves: Option<Capacity>,
    #[serde(default)]
    pub constraints: Vec<String>,
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Jobs {
    trace: String,
    /// The group whose lower bound they count towards. By default, the first with a `[swarm]` table.
    pub group: Option<GroupName>,
    #[serde(default = "parking_constraint")]
    pub constraints: Vec<String>,
    #[serde(default)]
    pub labels: Labels,
    /// In the order of their arrival.
    #[serde(skip)]
    pub list: Vec<Job>,
}

fn parking_constraint() -> Vec<String> {
    vec!["node.labels.reeve.ready==true".into()]
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScenarioEvent {
    pub at: DurationText,
    pub apply: Option<String>,
    /// The machines of the file in `apply` never turn healthy.
    #[serde(default)]
    pub broken: bool,
    pub undo: Option<GroupName>,
    pub promote: Option<GroupName>,
    /// How many machines of each group die at once.
    #[serde(default)]
    pub kill: BTreeMap<GroupName, u32>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Size(u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        input::parse_size(&text).map(Self)
    }
}

impl Capacity {
    pub fn resources(&self) -> Resources {
        Resources {
            nano_cpus: (self.cpus * 1e9) as u64,
            memory: self.memory.0,
            generic: self.generic.clone(),
        }
    }
}

impl Scenario {
    /// Reads and checks a scenario. `read_group` gives the bytes of a group file that it names, and
    /// `read` those of a trace, up to a size.
    pub fn parse(
        name: &str,
        bytes: &[u8],
        read_group: impl Fn(&str) -> Result<Vec<u8>, String>,
        read: impl Fn(&str, usize) -> Result<Vec<u8>, String>,
    ) -> Result<Self, InputError> {
        let mut scenario: Self = input::parse(name, bytes)?;
        let groups =
            scenario.groups.iter().enumerate().map(|(n, it)| (format!("groups[{n}].file"), &it.file));
        let events = scenario.events.iter().enumerate();
        let applied = events.filter_map(|(n, it)| Some((format!("events[{n}].apply"), it.apply.as_ref()?)));
        for (key, path) in groups.chain(applied) {
            let file = read_group(path).map_err(|error| input::locate(name, bytes, &key, error))?;
            scenario.files.insert(path.clone(), input::parse_group(path, &file)?);
        }
        let checked = scenario.read_traces(read).and_then(|()| scenario.check());
        checked.map_err(|(key, message)| input::locate(name, bytes, &key, message))?;
        Ok(scenario)
    }

    pub fn duration(&self) -> Duration {
        self.duration.unwrap_or_default().0
    }

    /// The file with which a group begins.
    pub(super) fn file_of(&self, group: &GroupName) -> Option<&GroupFile> {
        self.groups.iter().map(|it| &self.files[&it.file]).find(|file| file.spec.name == *group)
    }

    fn read_traces(
        &mut self,
        read: impl Fn(&str, usize) -> Result<Vec<u8>, String>,
    ) -> Result<(), (String, String)> {
        let mut end = None;
        for (n, signal) in self.signals.iter_mut().enumerate() {
            let refuse = |message: String| (format!("signals[{n}].trace"), message);
            let path = match (&signal.trace, signal.values.0.is_empty()) {
                (Some(path), true) => path,
                (None, false) if signal.column.is_none() => continue,
                _ => {
                    return Err(refuse(
                        "a signal needs either `values`, or a `trace` with its `column`".into(),
                    ));
                }
            };
            let bytes = read(path, MAX_TRACE_SIZE).map_err(refuse)?;
            let (values, length) = workload::signal(&bytes, signal.column.as_deref())
                .map_err(|why| refuse(format!("{path}: {why}")))?;
            (signal.values, end) = (values, end.max(Some(length)));
        }
        let mut specs = self.groups.iter().map(|group| &self.files[&group.file].spec);
        let first_swarm = specs.find(|spec| spec.swarm.is_some()).map(|spec| &spec.name);
        for (n, jobs) in self.jobs.iter_mut().enumerate() {
            let refuse = |message: String| (format!("jobs[{n}].trace"), message);
            let bytes = read(&jobs.trace, MAX_TRACE_SIZE).map_err(refuse)?;
            jobs.list = workload::jobs(&bytes).map_err(|why| refuse(format!("{}: {why}", jobs.trace)))?;
            jobs.group = jobs.group.take().or(first_swarm.cloned());
            end = end.max(jobs.list.iter().map(|job| job.arrival + job.duration).max());
        }
        self.duration = self.duration.or(end.map(|end| DurationText(end.clamp(SHORTEST_PERIOD, LONGEST))));
        Ok(())
    }

    /// Returns the key and the message of the first mistake.
    fn check(&self) -> Result<(), (String, String)> {
        let require = |holds: bool, key: String, message: &str| {
            if holds { Ok(()) } else { Err((key, message.to_owned())) }
        };
        let names: Vec<_> = self.groups.iter().map(|group| &self.files[&group.file].spec.name).collect();
        let known = |name: &GroupName, key| {
            require(names.contains(&name), key, &format!("[[groups]] has no group {name}"))
        };
        let period = |span: Option<DurationText>, key| {
            require(span.is_none_or(|it| it.0 >= SHORTEST_PERIOD), key, "it must be at least 1s")
        };
        let covers = |repeat: Option<DurationText>, last: Option<&Duration>, key: String| {
            period(repeat, key.clone())?;
            require(
                repeat.zip(last).is_none_or(|(it, last)| *last < it.0),
                key,
                "it must be longer than the last step's time",
            )
        };
        require(
            (SHORTEST_PERIOD..=LONGEST).contains(&self.duration()),
            "duration".into(),
            "give a duration from 1s to 366d",
        )?;
        require(!names.is_empty(), "groups".into(), "a scenario needs at least one group")?;
        for (n, group) in self.groups.iter().enumerate() {
            require(
                !names[..n].contains(&names[n]),
                format!("groups[{n}].file"),
                "an earlier file has this group's name",
            )?;
            period(group.failure_every, format!("groups[{n}].failure_every"))?;
        }
        let offered = |name: &TypeName| {
            let tables = self
                .files
                .values()
                .flat_map(|it| it.template.overrides.values().chain([&it.template.machine]));
            let mut types = tables.filter_map(|table| table.get("types")?.as_array()).flatten();
            name.as_str() == Offer::DEFAULT_TYPE || types.any(|it| it == name.as_str())
        };
        let cpus =
            |it: &Capacity, key| require(it.cpus.is_finite() && it.cpus >= 0.0, key, "it must be 0 or more");
        for (name, capacity) in &self.types {
            require(offered(name), format!("types.{name}"), "no group's file has this type")?;
            cpus(capacity, format!("types.{name}.cpus"))?;
        }
        for (n, signal) in self.signals.iter().enumerate() {
            known(&signal.group, format!("signals[{n}].group"))?;
            let defined = self
                .files
                .values()
                .any(|it| it.spec.name == signal.group && it.spec.signals.contains_key(&signal.name));
            require(defined, format!("signals[{n}].name"), "the group's file defines no such signal")?;
            let is_positive = signal.capacity.is_none_or(|it| it.is_finite() && it > 0.0);
            require(is_positive, format!("signals[{n}].capacity"), "it must be above 0")?;
            covers(signal.repeat, signal.values.0.keys().next_back(), format!("signals[{n}].repeat"))?;
        }
        let compare = |constraints: &[String], key| {
            let all_compare = constraints.iter().all(|it| it.contains("==") || it.contains("!="));
            require(all_compare, key, "a constraint is KEY==VALUE or KEY!=VALUE")
        };
        for (n, jobs) in self.jobs.iter().enumerate() {
            let file = jobs.group.as_ref().and_then(|name| self.file_of(name));
            let has_swarm = file.is_some_and(|file| file.spec.swarm.is_some());
            require(
                has_swarm,
                format!("jobs[{n}].group"),
                "jobs need one of [[groups]] with a [swarm] table",
            )?;
            compare(&jobs.constraints, format!("jobs[{n}].constraints"))?;
        }
        for (n, service) in self.services.iter().enumerate() {
            service.reserves.iter().try_for_each(|it| cpus(it, format!("services[{n}].reserves.cpus")))?;
            compare(&service.constraints, format!("services[{n}].constraints"))?;
            let sane = service.replicas.0.values().all(|count| *count <= MAX_GROUP_SIZE);
            require(
                sane,
                format!("services[{n}].replicas"),
                &format!("a service has at most {MAX_GROUP_SIZE} replicas"),
            )?;
            covers(service.repeat, service.replicas.0.keys().next_back(), format!("services[{n}].repeat"))?;
        }
        for (n, reply) in self.replies.iter().enumerate() {
            reply.program().map_err(|(key, message)| (format!("replies[{n}]{key}"), message))?;
            let is_first =
                self.replies[..n].iter().all(|it| (&it.command, &it.url) != (&reply.command, &reply.url));
            require(is_first, format!("replies[{n}]"), "an earlier reply is for the same command or URL")?;
        }
        for (n, event) in self.events.iter().enumerate() {
            let key = format!("events[{n}].at");
            require(event.at.0 < self.duration(), key.clone(), "it is not before the end")?;
            require(!event.broken || event.apply.is_some(), key.clone(), "`broken` goes with `apply`")?;
            let applied = event.apply.iter().map(|path| &self.files[path].spec.name);
            let named: Vec<_> =
                applied.chain(&event.undo).chain(&event.promote).chain(event.kill.keys()).collect();
            require(!named.is_empty(), key.clone(), "the event needs one of apply, undo, promote and kill")?;
            named.into_iter().try_for_each(|name| known(name, key.clone()))?;
        }
        Ok(())
    }
}
