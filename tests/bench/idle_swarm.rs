//! What a host that autoscales costs the engine of a large Swarm in which nothing happens.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use reeve_support::swarm::Swarm;
use reeve_support::wait_until;
use serde_json::json;

use crate::report::{Report, Target, count, short, time};
use crate::usage::Process;

/// No test machine can run thousands of containers, so the tasks wait for a node that never comes.
/// The engine lists them as it does any others.
const NOWHERE: &str = "--constraint=node.labels.pool==none";

pub fn run(report: &mut Report) {
    let (services, replicas, settling, span) = report.size((30, 100, 20, 60), (2, 2, 0, 1));
    let [settling, span] = [settling, span].map(Duration::from_secs);
    let (swarm, stage) = (Swarm::start(), crate::stage());
    swarm.manager.docker(&["node", "update", "--availability", "drain", "seed"]);
    let options = [NOWHERE, &format!("--replicas={replicas}")];
    for number in 0..services {
        swarm.create_service(&format!("service{number}"), &options, &["sleep", "3600"]);
    }
    let last = format!("service{}", services - 1);
    wait_until("the last service's tasks", || {
        swarm.manager.docker(&["service", "ps", &last]).matches("Pending").count() == replicas
    });
    let engine = Process::with_argument("dockerd", &swarm.manager.host());
    std::thread::sleep(settling / 2);
    let alone = engine.percent_of_a_core(span / 3);

    let host =
        stage.host().env("DOCKER_HOST", swarm.manager.host()).env("REEVE_COORDINATOR", "swarm").start();
    let group = format!(
        "name = 'pool'\nbackend = 'process'\nmin = 1\nmax = 2\nmachine.command = {}\nswarm.role = 'worker'\n\
         [policies.swarm-autoscale]",
        json!(swarm.machine_command(&[]))
    );
    host.client().apply(&group, &["--wait"]).success();
    std::thread::sleep(settling);
    let share = engine.percent_of_a_core(span);
    report.row(
        &format!(
            "The Raft leader's engine, in an idle, autoscaled Swarm of {} waiting tasks",
            count(services * replicas)
        ),
        &format!("{}% of a core", short(share)),
        &format!("without Reeve: {}%", short(alone)),
        Target::Stated("under 5%", share < 5.0),
    );

    // A host that had stopped looking would cost nothing too.
    let machines = || stage.machines().into_iter().map(|process| process.id).collect::<BTreeSet<_>>().len();
    assert_eq!(machines(), 1);
    let began = Instant::now();
    swarm.create_service("wide", &["--replicas", "2", "--replicas-max-per-node", "1"], &["sleep", "3600"]);
    wait_until("a second machine", || machines() == 2);
    let (work, took) = ("From a new service in that Swarm to a machine's launch", began.elapsed());
    report.row(work, &time(took), "", Target::Stated("under 2 s", took < Duration::from_secs(2)));
}
