//! How many machines' worth of work a scenario puts on a group, over time.

use std::collections::BTreeMap;
use std::time::Duration;

use reeve_model::ids::{GroupName, TypeName};
use reeve_model::spec::GroupFile;
use reeve_model::time::DurationText;

use super::curve::Curve;
use super::scenario::{Scenario, Signal};
use crate::world::World;

/// A curve for each signal and each resource, with its period. The highest counts.
#[derive(Default)]
pub struct Demand(Vec<(Curve<f64>, Option<DurationText>)>);

impl Demand {
    pub fn of(scenario: &Scenario, group: &GroupName, world: &World) -> Self {
        let Some(file) = scenario.file_of(group) else { return Self::default() };
        let signals = scenario.signals.iter().filter(|signal| signal.group == *group);
        let mut curves: Vec<_> = signals.filter_map(|it| Some((of_signal(it, file)?, it.repeat))).collect();
        let traces = || scenario.jobs.iter().filter(|jobs| jobs.group.as_ref() == Some(group));
        // No choice of types needs fewer machines than the largest.
        let types = file.template.machine.get("types").and_then(|it| it.as_array()).into_iter().flatten();
        let capacity = |name: &str| world.cloud.capacities.get(&TypeName::from(name));
        let sizes: Vec<_> =
            types.map(|it| it.as_str().and_then(capacity).unwrap_or(&world.swarm.default_capacity)).collect();
        let resources: [fn(&reeve_model::policy::Resources) -> u64; 2] = [|it| it.nano_cpus, |it| it.memory];
        for amount in resources.into_iter().filter(|_| traces().next().is_some()) {
            let size =
                sizes.iter().map(|it| amount(it)).max().unwrap_or(amount(&world.swarm.default_capacity));
            let mut changes = BTreeMap::<Duration, i128>::new();
            for job in traces().flat_map(|jobs| &jobs.list).filter(|_| size > 0) {
                *changes.entry(job.arrival).or_default() += i128::from(amount(&job.reserves));
                *changes.entry(job.arrival + job.duration).or_default() -= i128::from(amount(&job.reserves));
            }
            let totals = changes.into_iter().scan(0, |total, (at, change)| {
                *total += change;
                Some((at, *total as f64 / size as f64))
            });
            curves.push((Curve(totals.collect()), None));
        }
        Self(curves)
    }

    /// The spans between two times in which it stays the same, each with its machines. None if it is unknown.
    pub fn steps(&self, mut from: Duration, to: Duration) -> impl Iterator<Item = (Duration, f64)> {
        std::iter::from_fn(move || {
            let now = self.0.iter().filter(|_| from < to).map(|(curve, repeat)| curve.at(from, *repeat));
            let spans =
                now.map(|(machines, lasts)| (lasts.unwrap_or(Duration::MAX).min(to - from), machines));
            let step = spans.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))?;
            from += step.0;
            Some(step)
        })
    }
}

fn of_signal(signal: &Signal, file: &GroupFile) -> Option<Curve<f64>> {
    let tables = file.spec.policies.values().map(|policy| &policy.settings);
    let mut followers = tables.filter(|table| {
        let is_average = table.get("measure").is_some_and(|it| it == "average");
        table.get("signal").is_some_and(|it| *it == signal.name) && is_average == signal.per_machine
    });
    let target = followers.find_map(|table| table.get("target")?.as_f64());
    let capacity = signal.capacity.or(target).filter(|capacity| *capacity > 0.0)?;
    Some(Curve(signal.values.0.iter().map(|(at, value)| (*at, (value / capacity).max(0.0))).collect()))
}
