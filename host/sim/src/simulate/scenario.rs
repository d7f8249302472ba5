//! A scenario file: groups, how their machines behave, the load on them, and what goes wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use reeve_model::Labels;
use reeve_model::ids::{GroupName, TypeName};
use reeve_model::input::{self, InputError};
use reeve_model::policy::Resources;
use reeve_model::ports::backend::Offer;
use reeve_model::spec::{GroupFile, MAX_GROUP_SIZE};
use reeve_model::time::{DurationText, parse_duration};
use serde::Deserialize;

use super::range::Range;
use super::reply::Reply;

/// The longest time that can be simulated.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
/// The shortest period of anything that repeats.
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub(super) duration: DurationText,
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
    pub values: Curve<f64>,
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

/// A value that changes in steps, written as `{ "0s" = 10, "9h" = 40 }`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "BTreeMap<String, T>")]
pub(super) struct Curve<T>(pub BTreeMap<Duration, T>);

impl<T> TryFrom<BTreeMap<String, T>> for Curve<T> {
    type Error = String;

    fn try_from(steps: BTreeMap<String, T>) -> Result<Self, String> {
        steps
            .into_iter()
            .map(|(at, value)| Ok((parse_duration(&at)?, value)))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl<T: Copy + Default> Curve<T> {
    /// Its value at a time, and how long that lasts, unless it is for ever.
    pub fn at(&self, time: Duration, repeat: Option<DurationText>) -> (T, Option<Duration>) {
        let period = repeat.map(|period| period.0);
        let time =
            period.map_or(time, |it| Duration::from_millis((time.as_millis() % it.as_millis()) as u64));
        let wrapped = period.and(self.0.values().next_back());
        let value = self.0.range(..=time).next_back().map(|(_, value)| value).or(wrapped);
        let next = self.0.keys().copied().find(|step| *step > time).or(period);
        (value.copied().unwrap_or_default(), next.map(|next| next - time))
    }
}

impl Scenario {
    /// Reads and checks a scenario. `read` gives the bytes of a group file that it names.
    pub fn parse(
        name: &str,
        bytes: &[u8],
        read: impl Fn(&str) -> Result<Vec<u8>, String>,
    ) -> Result<Self, InputError> {
        let mut scenario: Self = input::parse(name, bytes)?;
        let groups =
            scenario.groups.iter().enumerate().map(|(n, it)| (format!("groups[{n}].file"), &it.file));
        let events = scenario.events.iter().enumerate();
        let applied = events.filter_map(|(n, it)| Some((format!("events[{n}].apply"), it.apply.as_ref()?)));
        for (key, path) in groups.chain(applied) {
            let file = read(path).map_err(|error| input::locate(name, bytes, &key, error))?;
            scenario.files.insert(path.clone(), input::parse_group(path, &file)?);
        }
        scenario.check().map_err(|(key, message)| input::locate(name, bytes, &key, message))?;
        Ok(scenario)
    }

    pub fn duration(&self) -> Duration {
        self.duration.0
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
            (SHORTEST_PERIOD..=LONGEST).contains(&self.duration.0),
            "duration".into(),
            "it must be from 1s to 366d",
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
            covers(signal.repeat, signal.values.0.keys().next_back(), format!("signals[{n}].repeat"))?;
        }
        for (n, service) in self.services.iter().enumerate() {
            service.reserves.iter().try_for_each(|it| cpus(it, format!("services[{n}].reserves.cpus")))?;
            let compares = service.constraints.iter().all(|it| it.contains("==") || it.contains("!="));
            require(
                compares,
                format!("services[{n}].constraints"),
                "a constraint is KEY==VALUE or KEY!=VALUE",
            )?;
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
            require(event.at.0 < self.duration.0, key.clone(), "it is not before the end")?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeating_curve_carries_its_last_value_over_midnight() {
        let hours = |count: u64| Duration::from_secs(count * 3600);
        let curve = Curve([(hours(9), 40), (hours(17), 5)].into());
        let daily = Some(DurationText(hours(24)));
        assert_eq!(curve.at(hours(1), None), (0, Some(hours(8))));
        assert_eq!(curve.at(hours(30), None), (5, None));
        assert_eq!(curve.at(hours(25), daily), (5, Some(hours(8))));
        assert_eq!(curve.at(hours(33), daily), (40, Some(hours(8))));
        assert_eq!(curve.at(hours(41), daily), (5, Some(hours(7))));
    }
}
