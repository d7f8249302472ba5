//! How the cost of a pass, and of one replacement, grows with the fleet.

use std::time::Duration;

use reeve_model::status::{Phase, Status};
use reeve_support::wait_until;

use crate::report::{Report, Target, bytes, count, median, short, time};
use crate::simulated::SimulatedHost;

/// Between two timed passes, so that each finds the host at rest.
const IDLE_PAUSE: Duration = Duration::from_millis(100);

pub fn full_pass(report: &mut Report) {
    let (sizes, small_group, passes) = report.size(([1000, 10_000, 100_000], 100, 41), ([2, 4, 6], 2, 1));
    for in_one_group in [true, false] {
        let mut hosts = sizes.map(|size| {
            if in_one_group {
                return (SimulatedHost::with_group(size), 1);
            }
            let host = SimulatedHost::start();
            host.add_groups(size / small_group, small_group);
            (host, size / small_group)
        });
        // The sizes take turns, so that a computer whose speed drifts is as slow for one as for another.
        let pass = |(host, groups): &mut (SimulatedHost, usize)| {
            std::thread::sleep(IDLE_PAUSE);
            host.time_a_pass(*groups)
        };
        let rounds: Vec<_> = (0..passes).map(|_| hosts.each_mut().map(pass)).collect();
        let times = [0, 1, 2].map(|index| median(&rounds.iter().map(|it| it[index]).collect::<Vec<_>>()));
        // A policy that failed would not be called, and the passes would only seem quick.
        for (host, _) in &hosts {
            host.client.run(&["status", "--check"]).success();
        }
        let shape = if in_one_group { "one group".to_owned() } else { format!("groups of {small_group}") };
        for index in 1..sizes.len() {
            report.row(
                &format!("A full pass over {} machines, as {shape}", count(sizes[index])),
                &time(times[index]),
                &format!("{}: {}", count(sizes[index - 1]), time(times[index - 1])),
                Target::within(times[index], times[index - 1], 12.0),
            );
        }
    }
}

pub fn one_replacement(report: &mut Report) {
    // Enough to take in the writes that come only now and then.
    let (sizes, replacements) = report.size(([100, 10_000], 200), ([2, 20], 2));
    let [(small_bytes, small_calls), (large_bytes, large_calls)] = sizes.map(|size| {
        let mut host = SimulatedHost::with_group(size);
        let before = host.totals();
        for _ in 0..replacements {
            let machine = host.any_machine();
            host.client.run(&["machine", "replace", &machine]).success();
            wait_until("the replacement", || {
                let status: Status = host.client.run(&["status", "--json", "--no-machines"]).json();
                status.groups[0].phase == Phase::Steady
            });
            assert!(!host.runs(machine));
            host.assert_fleet(size, 0);
        }
        let after = host.totals();
        let each = |total: u64| total as f64 / f64::from(replacements);
        (each(after.store_bytes - before.store_bytes), each(after.backend_calls - before.backend_calls))
    });
    let [small, large] = sizes.map(count);
    report.row(
        &format!("Store bytes written for one replaced machine of {large}"),
        &bytes(large_bytes as u64),
        &format!("of {small}: {}", bytes(small_bytes as u64)),
        Target::Within(large_bytes / small_bytes, 2.0),
    );
    report.row(
        &format!("Backend calls for one replaced machine of {large}"),
        &short(large_calls),
        &format!("of {small}: {}", short(small_calls)),
        Target::Within(large_calls / small_calls, 2.0),
    );
}
