//! What `reeve simulate` measures. All but the disruptions and targets is read off the fake world.

use std::collections::BTreeMap;
use std::time::Duration;

use reeve_model::event::{Event, EventKind};
use reeve_model::ids::GroupName;
use reeve_model::policy::Reason;
use reeve_model::status::{Phase, Status};
use serde::Serialize;

use super::demand::Demand;
use crate::executor::BEGINNING;
use crate::world::World;

/// Keeps a rounding error from adding a machine to the lower bound.
const ROUNDING: f64 = 1e-9;

#[derive(Debug, PartialEq, Serialize)]
pub struct Report {
    pub seed: u64,
    pub duration_seconds: f64,
    pub groups: Vec<GroupReport>,
    /// `None` if the scenario has no services and no jobs.
    pub tasks: Option<TaskReport>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct GroupReport {
    pub name: GroupName,
    pub machine_hours: f64,
    /// What perfect packing would need if nothing waited. `None` if the scenario does not tell its demand.
    pub lower_bound_machine_hours: Option<f64>,
    /// By how much its healthy machines fell short of that.
    pub shortfall_machine_hours: Option<f64>,
    /// The fewest healthy machines, from when the group first had its size. `None` if it never did.
    pub lowest_capacity: Option<u32>,
    pub most_machines: u32,
    pub oldest_age_seconds: f64,
    /// Those that ran to their end, by reason.
    pub disruptions: BTreeMap<Reason, u32>,
    pub lost: u32,
    pub halts: u32,
    /// How often a policy began to fail.
    pub policy_failures: u32,
    pub guard_refusals: u32,
    pub shadow_differences: u32,
    pub final_phase: Option<Phase>,
    /// The first failure of a policy, the scenario's commands that were refused, and what the
    /// group's status says at the end.
    pub notes: Vec<String>,
    pub timeline: Vec<Sample>,
}

/// One interval of the timeline, up to `seconds`.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Sample {
    pub seconds: f64,
    pub target: u32,
    /// The most in the interval.
    pub machines: u32,
    /// The fewest in the interval.
    pub healthy: u32,
    /// The most machines' worth of work in the interval.
    pub demand: Option<f64>,
    pub oldest_age_seconds: f64,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct TaskReport {
    pub started: usize,
    pub mean_wait_seconds: f64,
    pub p95_wait_seconds: f64,
    pub longest_wait_seconds: f64,
    pub pending_at_end: usize,
    pub evicted: u64,
    /// The most that were pending in each interval of the timeline.
    pub pending: Vec<usize>,
}

/// Follows the world as it changes.
pub(super) struct Meter {
    groups: BTreeMap<GroupName, Gauge>,
    changes: u64,
    read_at: Duration,
    most_pending: usize,
    pending: Vec<usize>,
}

#[derive(Default)]
struct Gauge {
    report: GroupReport,
    first_size: u32,
    demand: Demand,
    machines: u32,
    healthy: u32,
    /// When the oldest machine was launched.
    oldest: Option<Duration>,
    interval: Sample,
    final_status: Vec<String>,
}

impl Gauge {
    /// Accounts for a span in which the machines did not change.
    fn meet_demand(&mut self, from: Duration, to: Duration) {
        for (span, machines) in self.demand.steps(from, to) {
            let (hours, whole) = (span.as_secs_f64() / 3600.0, (machines * (1.0 - ROUNDING)).ceil());
            *self.report.lower_bound_machine_hours.get_or_insert(0.0) += hours * whole;
            *self.report.shortfall_machine_hours.get_or_insert(0.0) +=
                hours * (machines - f64::from(self.healthy)).max(0.0);
            self.interval.demand = Some(self.interval.demand.unwrap_or(0.0).max(machines));
        }
    }
}

impl Meter {
    pub fn new(sizes: impl Iterator<Item = (GroupName, u32, Demand)>) -> Self {
        let gauge = |(name, first_size, demand): (GroupName, u32, Demand)| {
            (
                name.clone(),
                Gauge {
                    report: GroupReport { name, ..GroupReport::default() },
                    first_size,
                    demand,
                    ..Gauge::default()
                },
            )
        };
        Self {
            groups: sizes.map(gauge).collect(),
            changes: 0,
            read_at: Duration::ZERO,
            most_pending: 0,
            pending: Vec::new(),
        }
    }

    /// Called at every step, so it counts the machines only if one has changed.
    pub fn watch(&mut self, world: &World) {
        self.most_pending = self.most_pending.max(world.swarm.pending_count());
        if std::mem::replace(&mut self.changes, world.cloud.changes) != world.cloud.changes {
            self.read(world);
        }
    }

    fn read(&mut self, world: &World) {
        let now = world.now();
        let since = std::mem::replace(&mut self.read_at, now);
        let hours = (now - since).as_secs_f64() / 3600.0;
        for (name, gauge) in &mut self.groups {
            gauge.meet_demand(since, now);
            let (report, interval) = (&mut gauge.report, &mut gauge.interval);
            report.machine_hours += hours * f64::from(gauge.machines);
            let age = gauge.oldest.map_or(0.0, |launched| (now - launched).as_secs_f64());
            interval.oldest_age_seconds = interval.oldest_age_seconds.max(age);
            (gauge.machines, gauge.healthy, gauge.oldest) = (0, 0, None);
            for machine in world.machines().filter(|it| it.group() == Some(name) && !it.has_ended()) {
                let launched = machine.instance.launched_at.since(BEGINNING);
                gauge.machines += 1;
                gauge.healthy += u32::from(machine.healthy && machine.is_running());
                gauge.oldest = Some(gauge.oldest.map_or(launched, |oldest| oldest.min(launched)));
            }
            interval.machines = interval.machines.max(gauge.machines);
            interval.healthy = interval.healthy.min(gauge.healthy);
            if report.lowest_capacity.is_some() || gauge.healthy >= gauge.first_size {
                report.lowest_capacity = Some(report.lowest_capacity.unwrap_or(u32::MAX).min(gauge.healthy));
            }
        }
    }

    pub fn record_event(&mut self, event: &Event) {
        let Some(Gauge { report, .. }) = event.group.as_ref().and_then(|name| self.groups.get_mut(name))
        else {
            return;
        };
        match (event.kind, event.reason) {
            (EventKind::Retired | EventKind::Updated, Some(reason)) => {
                *report.disruptions.entry(reason).or_default() += 1
            }
            (EventKind::Lost, _) => report.lost += 1,
            (EventKind::Halted, _) => report.halts += 1,
            (EventKind::Refused, _) => report.guard_refusals += 1,
            (EventKind::Shadow, _) => report.shadow_differences += 1,
            (EventKind::Policy, _) => {
                report.notes.extend((report.policy_failures == 0).then(|| event.message.clone()));
                report.policy_failures += 1;
            }
            _ => {}
        }
    }

    pub fn note(&mut self, group: &GroupName, note: String) {
        self.groups
            .get_mut(group)
            .into_iter()
            .zip([note])
            .for_each(|(gauge, note)| gauge.report.notes.push(note));
    }

    /// Ends an interval of the timeline.
    pub fn sample(&mut self, world: &World, status: &Status, at: Duration) {
        self.read(world);
        self.pending.push(std::mem::replace(&mut self.most_pending, world.swarm.pending_count()));
        for group in &status.groups {
            let Some(gauge) = self.groups.get_mut(&group.name) else { continue };
            let next = Sample { machines: gauge.machines, healthy: gauge.healthy, ..Sample::default() };
            let ended = std::mem::replace(&mut gauge.interval, next);
            let report = &mut gauge.report;
            report.most_machines = report.most_machines.max(ended.machines);
            report.oldest_age_seconds = report.oldest_age_seconds.max(ended.oldest_age_seconds);
            report.timeline.push(Sample { seconds: at.as_secs_f64(), target: group.target, ..ended });
            report.final_phase = Some(group.phase);
            gauge.final_status = group.waiting_on.iter().chain(&group.warnings).cloned().collect();
        }
    }

    pub fn finish(self, world: &World, seed: u64, duration: Duration, has_services: bool) -> Report {
        let mut waits: Vec<_> = world.swarm.waits().iter().map(Duration::as_secs_f64).collect();
        waits.sort_by(f64::total_cmp);
        let tasks = has_services.then(|| TaskReport {
            started: waits.len(),
            mean_wait_seconds: waits.iter().fold(0.0, |sum, wait| sum + wait) / waits.len().max(1) as f64,
            p95_wait_seconds: waits.get(waits.len() * 95 / 100).copied().unwrap_or_default(),
            longest_wait_seconds: waits.last().copied().unwrap_or_default(),
            pending_at_end: world.swarm.pending_count(),
            evicted: world.swarm.evictions(),
            pending: self.pending,
        });
        let report = |Gauge { mut report, final_status, .. }| {
            report.notes.extend(final_status);
            report
        };
        let groups = self.groups.into_values().map(report).collect();
        Report { seed, duration_seconds: duration.as_secs_f64(), groups, tasks }
    }
}
