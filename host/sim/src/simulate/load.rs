//! Puts what a scenario describes in the world's queue: machine types, load and deaths.

use std::sync::Arc;
use std::time::Duration;

use reeve_model::ids::GroupName;
use reeve_model::policy::Task;
use reeve_model::ports::backend::Offer;

use super::scenario::{Jobs, Scenario, Service, Signal};
use crate::world::World;

/// How often a per-machine signal is shared out anew.
const SHARE_INTERVAL: Duration = Duration::from_secs(15);

pub fn set_up(world: &mut World, scenario: &Scenario) {
    for (name, capacity) in &scenario.types {
        match name.as_str() {
            Offer::DEFAULT_TYPE => world.swarm.default_capacity = capacity.resources(),
            _ => drop(world.cloud.capacities.insert(name.clone(), capacity.resources())),
        }
    }
    for group in &scenario.groups {
        let name = &scenario.files[&group.file].spec.name;
        let behaviour = world.cloud.behaviour.entry(name.clone()).or_default();
        group.boot.iter().for_each(|range| behaviour.boot = range.0.clone());
        group.stop.iter().for_each(|range| behaviour.stop = range.0.clone());
        if let Some(mean) = group.failure_every {
            // From a stream of their own, so that policies which are compared meet the same deaths.
            let random = world.random.fork();
            fail_now_and_then(world, name.clone(), mean.0, random);
        }
    }
    world.local.programs.extend(scenario.replies.iter().flat_map(|reply| reply.program()));
    scenario.signals.iter().for_each(|signal| follow_signal(world, signal.clone()));
    for service in &scenario.services {
        world.deploy(Task {
            service: service.name.clone(),
            reservations: service.reserves.as_ref().map(|it| it.resources()).unwrap_or_default(),
            constraints: service.constraints.clone(),
            labels: service.labels.clone(),
            ..Task::default()
        });
        follow_service(world, service.clone());
    }
    for (trace, jobs) in scenario.jobs.iter().enumerate() {
        submit_from(world, Arc::new(jobs.clone()), trace, 0);
    }
}

/// Submits a trace's jobs as they arrive, from the `next` one on. Each is a service of its own.
fn submit_from(world: &mut World, jobs: Arc<Jobs>, trace: usize, next: usize) {
    let Some(job) = jobs.list.get(next).cloned() else { return };
    world.after(job.arrival.saturating_sub(world.now()), move |world| {
        let (constraints, labels) = (jobs.constraints.clone(), jobs.labels.clone());
        let service = format!("job-{}-{}", trace + 1, next + 1);
        let task = Task { service, reservations: job.reserves, constraints, labels, ..Task::default() };
        world.submit_job(task, job.duration);
        submit_from(world, jobs, trace, next + 1);
    });
}

/// The URL under which the world serves a group's signal.
pub fn signal_url(group: &GroupName, name: &str) -> String {
    format!("the scenario's [[signals]] entry for {name} of {group}")
}

/// Kills one of the group's running machines, picked by a fraction from 0 to 1.
pub fn kill_one(world: &mut World, group: &GroupName, pick: f64) {
    let running: Vec<_> = world.machines_of(group.as_str()).filter(|it| it.is_running()).collect();
    if let Some(victim) =
        running.get((pick * running.len() as f64) as usize).map(|machine| machine.id.clone())
    {
        world.kill(&victim);
    }
}

fn fail_now_and_then(world: &mut World, group: GroupName, mean: Duration, mut random: fastrand::Rng) {
    world.after(mean.mul_f64(-(1.0 - random.f64()).ln()), move |world| {
        kill_one(world, &group, random.f64());
        fail_now_and_then(world, group, mean, random);
    });
}

fn follow_signal(world: &mut World, signal: Signal) {
    let (mut value, mut lasts) = signal.values.at(world.now(), signal.repeat);
    if signal.per_machine {
        let serving = world.machines_of(signal.group.as_str()).filter(|it| it.healthy && it.is_running());
        value /= serving.count().max(1) as f64;
        lasts = Some(lasts.map_or(SHARE_INTERVAL, |lasts| lasts.min(SHARE_INTERVAL)));
    }
    world.local.signals.insert(signal_url(&signal.group, &signal.name), value);
    if let Some(lasts) = lasts {
        world.after(lasts, move |world| follow_signal(world, signal));
    }
}

fn follow_service(world: &mut World, service: Service) {
    let (replicas, lasts) = service.replicas.at(world.now(), service.repeat);
    world.scale_service(&service.name, replicas as usize);
    if let Some(lasts) = lasts {
        world.after(lasts, move |world| follow_service(world, service));
    }
}
