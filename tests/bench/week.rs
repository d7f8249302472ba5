//! How much faster than real time `reeve simulate` runs.

use std::process::Command;
use std::time::{Duration, Instant};

use reeve_support::workspace_dir;

use crate::report::{Report, Target, count, median, time};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn run(report: &mut Report) {
    let toys = crate::stage();
    toys.write("web.toml", "name = 'web'\nbackend = 'ec2'\nsize = 2\nmachine.image = 'ami-1'");
    let toy = toys.write("hour.toml", "duration = '1h'\ngroups = [{ file = 'web.toml' }]");
    let (scenario, runs) = report.size((workspace_dir().join("examples/simulation/week.toml"), 5), (toy, 2));
    let simulate = |_| {
        let (mut command, began) = (Command::new(env!("CARGO_BIN_EXE_reeve")), Instant::now());
        let output = command.arg("simulate").arg(&scenario).arg("--json").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        (began.elapsed(), output.stdout)
    };
    let (times, results): (Vec<_>, Vec<_>) = (0..runs).map(simulate).unzip();
    assert!(results.iter().all(|result| *result == results[0]), "the same seed gave different results");
    let speed = WEEK.div_duration_f64(median(&times));
    report.row(
        "`reeve simulate` of a week of 200 machines",
        &format!("{}, or {} times real time", time(median(&times)), count(speed as usize)),
        "a week",
        Target::Stated("at least 150,000 times", speed >= 150_000.0),
    );
}
