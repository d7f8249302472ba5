//! Changing a label, like a drain, evicts running tasks. No task that arrives while its node is
//! being parked may suffer that.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use reeve_support::wait_until;

use crate::site::{Node, Park, Site};

/// From a node's pause to well after it is parked, on an idle computer.
const PARKING: Duration = Duration::from_millis(2800);
/// How far from the expected pause a task that is aimed at it may arrive, either way.
const AIM: Duration = Duration::from_millis(200);

/// How each task found its node.
#[derive(Debug, Default)]
struct Arrivals {
    /// Open, and paused before the task ran. These are the ones that a careless parking evicts.
    just_before: usize,
    paused: usize,
    parked: usize,
}

struct Trial<'a> {
    site: &'a Site,
    park: Park,
    parkings: usize,
    nodes: Vec<Node>,
    arrivals: Mutex<Arrivals>,
}

impl Trial<'_> {
    fn pauses(&self, node: &str) -> usize {
        self.site.manager.history(node).iter().filter(|change| *change == "pause").count()
    }

    fn is_over(&self) -> bool {
        self.nodes.iter().map(|node| self.pauses(&node.id)).sum::<usize>() >= self.parkings
    }

    /// Gives one node a task at a random moment after each time that it falls idle.
    fn submit_tasks(&self, node: &str, mut random: fastrand::Rng) {
        let manager = &self.site.manager;
        let mut pause_after = PARKING / 4;
        for round in (0..).take_while(|_| !self.is_over()) {
            let (idle_at, pauses) = (Instant::now(), self.pauses(node));
            let delay = match random.bool() {
                true => pause_after + PARKING.mul_f64(random.f64()),
                false => pause_after.saturating_sub(AIM) + AIM.mul_f64(2.0 * random.f64()),
            };
            let mut paused = false;
            while idle_at.elapsed() < delay {
                if !paused && self.pauses(node) > pauses {
                    (paused, pause_after) = (true, idle_at.elapsed());
                }
                std::thread::sleep(Duration::from_millis(5));
            }

            let (name, found) = (format!("{node}-{round}"), manager.node(node).unwrap());
            manager.create(&self.park.service(&name).constraint(&format!("node.id=={node}")));
            let runs_unharmed = || {
                let tasks = manager.tasks(&name);
                let unharmed = tasks.iter().all(|it| it.desired == "running" && it.state != "rejected");
                assert!(unharmed && tasks.len() <= 1, "a task was evicted after {delay:?}: {tasks:?}");
                tasks.iter().any(|task| task.is_running())
            };
            wait_until("the task to run on an open node", || {
                runs_unharmed() && manager.node(node).unwrap().is_open() && runs_unharmed()
            });
            manager.remove(&name);

            let mut arrivals = self.arrivals.lock().unwrap();
            match () {
                () if found.is_parked(self.park) => arrivals.parked += 1,
                () if !found.is_open() => arrivals.paused += 1,
                () if self.pauses(node) > pauses => arrivals.just_before += 1,
                // The pause is later than it was thought to be.
                () => pause_after = pause_after.max(delay),
            }
        }
    }
}

fn run_trial(park: Park, nodes: usize, parkings: usize) -> Option<(Site, Arrivals)> {
    let site = Site::start()?;
    let settings = format!("park = '{}'; park_after = '0s'", park.word());
    site.apply("workers", &format!("min = {nodes}; max = {nodes}"), &settings);
    let nodes = site.until_nodes(park, 0, nodes);
    let trial = Trial { site: &site, park, parkings, nodes, arrivals: Mutex::default() };
    std::thread::scope(|scope| {
        for node in &trial.nodes {
            scope.spawn(|| trial.submit_tasks(&node.id, fastrand::Rng::new()));
        }
    });
    let arrivals = trial.arrivals.into_inner().unwrap();
    println!("{arrivals:?}");
    Some((site, arrivals))
}

#[test]
fn tasks_created_around_a_hundred_parkings_are_never_evicted() {
    let Some((site, arrivals)) = run_trial(Park::Label, 4, 100) else { return };
    assert!(arrivals.just_before > 0 && arrivals.paused > 0, "the tasks missed the race: {arrivals:?}");

    // The danger is real on this Swarm: the same label, changed without care, ends a task.
    let node = site.run(&Park::Label.service("careless")).node;
    site.swarm.manager.docker(&["node", "update", "--label-add", "reeve.ready=false", &node]);
    wait_until("the eviction", || {
        site.manager.tasks("careless")[0].error.contains("no longer meets constraints")
    });
}

#[test]
fn tasks_created_around_parkings_by_drain_are_never_evicted() {
    run_trial(Park::Drain, 2, 20);
}
