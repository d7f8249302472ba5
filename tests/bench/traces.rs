//! What autoscaling costs on the traces in the folder that `REEVE_TRACES` names: `jobs*.csv` and `requests*.csv`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::report::{Report, Target};

const WEEK: usize = 7 * 24 * 60;
const REQUESTS_PER_MACHINE: f64 = 10.0;

pub fn run(report: &mut Report) {
    let toys = tempfile::tempdir().unwrap();
    fs::write(toys.path().join("jobs.csv"), "arrival_s,duration_s,cpus,memory_mib\n0,300,8,1024").unwrap();
    fs::write(toys.path().join("requests.csv"), "minute,requests\n0,10\n1,50\n2,10").unwrap();
    let Some(folder) =
        report.size(std::env::var_os("REEVE_TRACES").map(PathBuf::from), Some(toys.path().into()))
    else {
        return report.row("Traces", "not run: set REEVE_TRACES to their folder", "", Target::None);
    };
    let files = fs::read_dir(&folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut files: Vec<_> = files.map(|entry| entry.unwrap().path().canonicalize().unwrap()).collect();
    files.retain(|path| path.extension().is_some_and(|it| it == "csv"));
    files.sort();
    assert!(!files.is_empty(), "{} has no CSV file", folder.display());
    for path in files {
        match path.file_name().unwrap().to_string_lossy() {
            name if name.starts_with("jobs") => jobs(report, &name, &path),
            name if name.starts_with("requests") => requests(report, &name, &path),
            _ => {}
        }
    }
}

fn simulate(group: &str, scenario: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("group.toml"), group).unwrap();
    fs::write(folder.path().join("scenario.toml"), scenario).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_reeve"));
    let output = command.args(["simulate", "scenario.toml", "--json"]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"][0].take()
}

fn jobs(report: &mut Report, name: &str, trace: &Path) {
    let scenario = format!(
        "groups = [{{ file = 'group.toml', boot = '90s' }}]\ntypes.node = {{ cpus = 64, memory = '256GiB' }}\n\
         jobs = [{{ trace = {} }}]",
        json!(trace)
    );
    for consolidate in ["off", "close"] {
        let group = format!(
            "name = 'batch'\nbackend = 'ec2'\nmax = 100\nmachine = {{ image = 'ami-1', types = ['node'] }}\n\
             swarm.role = 'worker'\npolicies.swarm-autoscale.consolidate = '{consolidate}'"
        );
        let run = simulate(&group, &scenario);
        let figure = |path| run.pointer(path).and_then(Value::as_f64).unwrap();
        let (hours, bound) =
            (figure("/groups/0/machine_hours"), figure("/groups/0/lower_bound_machine_hours"));
        let (wait, evicted) = (figure("/tasks/mean_wait_seconds"), figure("/tasks/evicted"));
        let held = |target| if consolidate == "close" { target } else { Target::None };
        let work = |what| format!("{name}, `consolidate = \"{consolidate}\"`: {what}");
        let baseline = format!("the lower bound: {bound:.0}");
        report.row(
            &work("node-hours"),
            &format!("{hours:.0}"),
            &baseline,
            held(Target::Within(hours / bound, 1.25)),
        );
        report.row(
            &work("mean wait"),
            &format!("{wait:.1} s"),
            "",
            held(Target::Stated("at most 20 s", wait <= 20.0)),
        );
        report.row(
            &work("jobs evicted"),
            &evicted.to_string(),
            "",
            held(Target::Stated("none", evicted == 0.0)),
        );
    }
}

/// Each week of the trace by itself.
fn requests(report: &mut Report, name: &str, trace: &Path) {
    let text = fs::read_to_string(trace).unwrap();
    let loads: Vec<f64> =
        text.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse().unwrap()).collect();
    let group = format!(
        "name = 'web'\nbackend = 'docker'\nmin = 1\nmax = 1000\nmachine.image = 'web'\n\
         signals.requests.url = 'http://127.0.0.1/'\n\
         policies.target-tracking = {{ signal = 'requests', measure = 'total', target = {REQUESTS_PER_MACHINE} }}"
    );
    for (index, week) in loads.chunks(WEEK).enumerate() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines: String =
            week.iter().enumerate().map(|(minute, load)| format!("{minute},{load}\n")).collect();
        fs::write(&file, format!("minute,requests\n{lines}")).unwrap();
        let signal = format!("group = 'web', name = 'requests', trace = {}", json!(file.path()));
        let run =
            simulate(&group, &format!("groups = [{{ file = 'group.toml' }}]\nsignals = [{{ {signal} }}]"));
        let web = &run["groups"][0];
        let ours =
            [&web["machine_hours"], &web["disruptions"]["scale-in"]].map(|it| it.as_f64().unwrap_or(0.0));
        for (((what, limit), ours), theirs) in
            [("machine-hours", 1.05), ("removals", 1.1)].into_iter().zip(ours).zip(kubernetes(week))
        {
            let (work, baseline) =
                (format!("{name}, week {}: {what}", index + 1), format!("Kubernetes' rule: {theirs:.0}"));
            report.row(&work, &format!("{ours:.0}"), &baseline, Target::Within(ours / theirs, limit));
        }
    }
}

/// The machine-hours and removals of a group that grows at once, ignores a change within a tenth, and
/// shrinks to the highest wish of the last five minutes. It decides once a minute, and needs no time to boot.
fn kubernetes(loads: &[f64]) -> [f64; 2] {
    let (mut size, mut minutes, mut removals, mut wishes) = (1.0, 0.0, 0.0, Vec::new());
    for load in loads {
        let needed = load / REQUESTS_PER_MACHINE;
        let wish: f64 = if (needed - size).abs() <= size * 0.1 { size } else { needed.ceil().max(1.0) };
        wishes.push(wish);
        let next = wishes.iter().rev().take(5).copied().fold(0.0, f64::max).min(size.max(wish));
        removals += (size - next).max(0.0);
        size = next;
        minutes += size;
    }
    [minutes / 60.0, removals]
}
