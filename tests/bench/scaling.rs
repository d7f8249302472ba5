//! How the cost of a pass, of an apply and of one replacement grows with the fleet.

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
        let shape = if in_one_group { "one group".to_owned() } else { format!("groups of {small_group}") };
        compare_passes(report, &mut hosts, sizes, passes, &shape);
    }
}

pub fn million(report: &mut Report) {
    let (sizes, group, passes) = report.size(([100_000, 1_000_000], 10_000, 41), ([2, 4], 2, 1));
    let mut hosts = sizes.map(|size| {
        let host = SimulatedHost::start();
        host.add_groups(size / group, group);
        (host, size / group)
    });
    compare_passes(report, &mut hosts, sizes, passes, &format!("groups of {}", count(group)));
    let peak = hosts[1].0.process().peak_resident();
    let each = peak / sizes[1] as u64;
    report.row(
        &format!("Peak memory for each of {} machines", count(sizes[1])),
        &format!("{}, or {} in all", bytes(each), bytes(peak)),
        "",
        Target::Stated("at most 2 KiB", each <= 2048),
    );
}

/// Holds each size to the one before. Each host comes with the number of its groups.
fn compare_passes<const N: usize>(
    report: &mut Report,
    hosts: &mut [(SimulatedHost, usize); N],
    sizes: [usize; N],
    passes: usize,
    shape: &str,
) {
    // The sizes take turns, so that a computer whose speed drifts is as slow for one as for another.
    let pass = |(host, groups): &mut (SimulatedHost, usize)| {
        std::thread::sleep(IDLE_PAUSE);
        host.time_a_pass(*groups)
    };
    let rounds: Vec<_> = (0..passes).map(|_| hosts.each_mut().map(pass)).collect();
    let median = |index: usize| median(&rounds.iter().map(|round| round[index]).collect::<Vec<_>>());
    // A policy that failed would not be called, and the passes would only seem quick.
    for (host, _) in hosts {
        host.client.run(&["status", "--check"]).success();
    }
    for index in 1..N {
        report.row(
            &format!("A full pass over {} machines, as {shape}", count(sizes[index])),
            &time(median(index)),
            &format!("{}: {}", count(sizes[index - 1]), time(median(index - 1))),
            Target::within(median(index), median(index - 1), 12.0),
        );
    }
}

pub fn many_groups(report: &mut Report) {
    let (counts, rounds) = report.size(([100, 1000], 3), ([1, 2], 1));
    let apply = |groups: usize| {
        let mut host = SimulatedHost::with_group(1);
        let before = host.process().processor_time();
        (0..groups).for_each(|number| host.apply(&format!("web{number}"), 1, 0, &["--wait"]));
        let used = host.process().processor_time() - before;
        host.assert_fleet(groups + 1, 0);
        used
    };
    let (few, many): (Vec<_>, Vec<_>) = (0..rounds).map(|_| counts.map(apply).into()).unzip();
    report.row(
        &format!("Processor time to apply {} groups, one by one", count(counts[1])),
        &time(median(&many)),
        &format!("{}: {}", count(counts[0]), time(median(&few))),
        Target::within(median(&many), median(&few), 12.0),
    );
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
