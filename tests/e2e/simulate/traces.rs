//! Scenarios whose load comes from a CSV file.

use std::fs;

use serde_json::json;

use crate::{assert_between, folder, runs, simulate};

const WORKERS: &str = "name = 'workers'\nbackend = 'docker'\nmax = 9\nmachine.image = 'node'\nswarm.role = 'worker'\n\
    [policies.swarm-autoscale]\ncpus = 8\nmemory = '32GiB'\nterminate_after = '1m'\n";
const JOBS: &str = "groups = [{ file = 'workers.toml', boot = '60s' }]\ntypes.default = { cpus = 8, memory = '32GiB' }\n\
    jobs = [{ trace = 'jobs.csv' }]";
const WEB: &str = "name = 'web'\nbackend = 'docker'\nmin = 1\nmax = 20\nmachine.image = 'web'\n\
    signals.load.url = 'http://127.0.0.1/'\npolicies.target-tracking = { signal = 'load', measure = 'total', target = 10 }";
const REQUESTS: &str =
    "groups = [{ file = 'web.toml' }]\nsignals = [{ group = 'web', name = 'load', trace = 'load.csv' }]";

#[test]
fn an_idle_small_machine_gives_way_to_a_large_one_unless_a_floor_keeps_it_and_then_it_works() {
    let workers = "name = 'workers'\nbackend = 'ec2'\nmax = 3\nswarm.role = 'worker'\npolicies.swarm-autoscale = {}\n\
        machine = { image = 'ami-0123456789abcdef0', types = ['small', 'large'], subnets = ['subnet-0a'] }\n";
    let scenario = "duration = '30m'\ngroups = [{ file = 'workers.toml', boot = '90s' }]\njobs = [{ trace = 'jobs.csv' }]\n\
        types = { small = { cpus = 2, memory = '8GiB' }, large = { cpus = 16, memory = '64GiB' } }";
    let floor = "policies.schedule.at_least = [{ when = 'Mon', size = 3 }]";
    for (more, first, gap, started) in [("", 0, 5, 8), (floor, 600, 0, 3)] {
        let jobs: String = (0..8).map(|n| format!("{},7200,1.5,512\n", first + n * gap)).collect();
        let files = [
            ("workers.toml", &*format!("{workers}{more}")),
            ("scenario.toml", scenario),
            ("jobs.csv", &format!("arrival_s,duration_s,cpus,memory_mib\n{jobs}")),
        ];
        let tasks = runs(&folder(&files), &[])[0]["tasks"].take();
        assert_eq!(json!([tasks["started"], tasks["evicted"]]), json!([started, 0]), "{more}");
    }
}

#[test]
fn closing_brings_the_cost_of_jobs_close_to_the_bound() {
    // A burst of ten minutes needs a second node, and then one job of 20 minutes comes every ten.
    let trickle: String = (1..17).map(|n| format!("{},1200,1,1024\n", n * 600)).collect();
    let trace = format!(
        "arrival_s,duration_s,cpus,memory_mib\n0,10800,2,1024\n0,600,6,1024\n300,1200,1,1024\n{trickle}"
    );
    let cost = |settings: &str| {
        let files = [
            ("workers.toml", &*format!("{WORKERS}{settings}")),
            ("scenario.toml", JOBS),
            ("jobs.csv", &trace),
        ];
        let mut run = runs(&folder(&files), &[])[0].take();
        assert_eq!(
            json!([run["duration_seconds"], run["tasks"]["started"], run["tasks"]["evicted"]]),
            json!([10800.0, 19, 0])
        );
        // One node for three hours, and a second for five minutes.
        assert_between(&run["groups"][0]["lower_bound_machine_hours"], 3.08, 3.09);
        run["groups"][0]["machine_hours"].take()
    };
    assert_between(&cost(""), 5.5, 6.0);
    assert_between(&cost("consolidate = 'close'"), 3.3, 3.6);
}

#[test]
fn a_signal_is_read_from_a_trace_and_drawn_against_capacity() {
    let trace = "Minute;Requests\r\n0;15\r\n60;45,5\r\n120;10\r\n";
    let folder = folder(&[("web.toml", WEB), ("scenario.toml", REQUESTS), ("load.csv", trace)]);
    let web = runs(&folder, &[])[0]["groups"][0].take();
    assert_between(&web["lower_bound_machine_hours"], 7.999, 8.001);
    // The four that go stay for the cooldown of five minutes.
    assert_between(&web["machine_hours"], 8.3, 8.4);
    let text = String::from_utf8(simulate(&folder, &["--html", "day.html"]).stdout).unwrap();
    assert!(text.lines().any(|line| line.split_whitespace().eq(["lower", "bound", "8.0"])), "{text}");
    assert!(fs::read_to_string(folder.path().join("day.html")).unwrap().contains("class=\"demand\""));
}

#[test]
fn a_mistake_in_a_trace_is_refused_with_both_places() {
    let trace = "arrival_s,duration_s,cpus,memory_mib\n0,60,1,512\n5,60,two,512";
    let output =
        simulate(&folder(&[("workers.toml", WORKERS), ("scenario.toml", JOBS), ("jobs.csv", trace)]), &[]);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        error.contains("scenario.toml:3") && error.contains("jobs.csv: line 3: cpus is \"two\""),
        "{error}"
    );
}
