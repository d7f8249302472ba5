//! How soon a task runs on a parked node: parked by label, beside parked by drain.
//!
//! `cargo bench` measures, and fails if the label is not fast enough. `cargo test` runs one round
//! and judges no time.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod site;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use reeve_support::wait_until;
use serde_json::json;
use site::{Park, Service, Site};

const ROUNDS: usize = 9;
/// How many overlay networks there are. Each has a global service, and the job is on all of them.
const NETWORKS: usize = 4;
const WANTED_RATIO: f64 = 3.0;
/// An engine goes on tidying after its last container has gone. That is not charged to the wake-up.
const REST: Duration = Duration::from_secs(2);
const SLOW: Duration = Duration::from_secs(10);
const PARKS: [Park; 2] = [Park::Label, Park::Drain];

fn main() -> ExitCode {
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let Some(site) = Site::start() else { return ExitCode::from(u8::from(measuring)) };
    for park in PARKS {
        site.apply(park.word(), "min = 1; max = 1", &format!("park = '{}'; park_after = '0s'", park.word()));
    }
    for index in 0..NETWORKS {
        site.swarm.manager.docker(&["network", "create", "--driver", "overlay", &network(index)]);
        let monitor = Service::global(&format!("monitor-{index}"));
        site.manager.create(&monitor.template("Networks", json!([{"Target": network(index)}])));
    }

    let load = || std::fs::read_to_string("/proc/loadavg").unwrap().split(' ').next().unwrap().to_owned();
    println!("From creating a service to its task running on a parked node. Load average: {}", load());
    let mut times = [Vec::new(), Vec::new()];
    for round in 1..=if measuring { ROUNDS } else { 1 } {
        let [label, drain] = PARKS.map(|park| wake(&site, park).as_secs_f64());
        println!("round {round}: label {label:.2} s, drain {drain:.2} s");
        times[0].push(label);
        times[1].push(drain);
    }
    let [label, drain] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    let ratio = drain / label;
    println!("median: label {label:.2} s, drain {drain:.2} s, ratio {ratio:.1}. Load average: {}", load());
    if measuring && ratio < WANTED_RATIO {
        eprintln!("the ratio is under {WANTED_RATIO}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn network(index: usize) -> String {
    format!("overlay-{index}")
}

fn wake(site: &Site, park: Park) -> Duration {
    PARKS.into_iter().for_each(|park| until_at_rest(site, park));
    // At random within the host's polling period, as work would come.
    std::thread::sleep(REST + Duration::from_millis(fastrand::u64(..1000)));
    let networks: Vec<_> = (0..NETWORKS).map(|index| json!({"Target": network(index)})).collect();
    let job = park.service("job").constraint(&format!("node.labels.pool=={}", park.word()));
    let began = Instant::now();
    site.run(&job.template("Networks", networks.into()));
    let took = began.elapsed();
    if took > SLOW {
        // What the job's tasks went through shows why.
        site.manager
            .tasks("job")
            .iter()
            .for_each(|task| println!("  {}: {} {}", park.word(), task.state, task.error));
    }
    site.manager.remove("job");
    took
}

/// Waits until a group's node is parked, and its engine has what that way of parking leaves it.
fn until_at_rest(site: &Site, park: Park) {
    let expected = if park == Park::Label { NETWORKS } else { 0 };
    wait_until("a node to be parked", || {
        let parked = |node: &site::Node| node.labels["pool"] == park.word() && node.is_parked(park);
        site.manager.workers().into_iter().find(parked).is_some_and(|node| {
            let engine = site.swarm.network().machine(&node.machine);
            let count = |arguments: &[&str]| engine.docker(arguments).lines().count();
            count(&["ps", "--quiet"]) == expected
                && count(&["network", "ls", "--quiet", "--filter", "name=overlay-"]) == expected
        })
    });
}
