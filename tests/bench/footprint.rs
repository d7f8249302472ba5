//! What a host uses: at rest, and over a long life.

use std::time::Duration;

use reeve_model::status::Status;
use reeve_support::wait_until;

use crate::report::{Report, Target, bytes, count, short};
use crate::simulated::SimulatedHost;
use crate::usage::folder_size;

const MEBIBYTE: u64 = 1024 * 1024;
/// How much more the last third of a soak may use than the middle one, and still be called flat.
/// The first third is for the journal and the caches to fill.
const FLAT: f64 = 1.02;

type Show = fn(u64) -> String;

/// For a host with 10,000 machines.
pub fn memory_target(peak: u64) -> Target {
    Target::Stated("at most 80 MiB", peak <= 80 * MEBIBYTE)
}

pub fn at_rest(report: &mut Report) {
    let (size, larger, idling) = report.size((10_000, 30_000, 60), (20, 100, 0));
    let mut host = SimulatedHost::with_group(size);
    let process = host.process();
    let share = process.percent_of_a_core(Duration::from_secs(idling));
    let at_size = format!("{} machines", count(size));
    let target = Target::Stated("under 0.5%", share < 0.5);
    report.row(
        &format!("Processor, idle with {at_size}"),
        &format!("{}% of a core", short(share)),
        "",
        target,
    );

    let (resting, peak) = (process.resident(), process.peak_resident());
    let figures = format!("{} at rest, {} at the peak", bytes(resting), bytes(peak));
    report.row(&format!("Resident memory with {at_size}"), &figures, "", memory_target(peak));

    host.roll_out(larger, 0);
    // A listing is when a host holds the most for each machine.
    for _ in 0..3 {
        host.time_a_pass(1);
    }
    let further = (process.peak_resident() - peak) / (larger - size) as u64;
    let work = format!("Peak memory for each further machine, up to {}", count(larger));
    report.row(&work, &bytes(further), "", Target::Stated("at most 2 KiB", further <= 2048));
}

pub fn soak(report: &mut Report) {
    let (size, rollouts, reloads_each) = report.size((1000, 100, 10), (10, 3, 1));
    let mut host = SimulatedHost::with_group(size);
    let process = host.process();
    let round = |release| {
        (0..reloads_each).for_each(|index| reload(&host, release * reloads_each + index));
        host.roll_out(size, release);
        [process.resident(), process.descriptors(), folder_size(&host.stage.state_dir())]
    };
    let samples: Vec<_> = (1..=rollouts).map(round).collect();
    let life =
        format!("{} replacements and {} reloads", count(size * rollouts), count(reloads_each * rollouts));
    let (bytes, number): (Show, Show) = (bytes, |it| it.to_string());
    let gauges = [("Resident memory", bytes), ("File descriptors", number), ("State directory", bytes)];
    for (index, (gauge, show)) in gauges.into_iter().enumerate() {
        let highest = |third: usize| {
            samples[third * rollouts / 3..(third + 1) * rollouts / 3]
                .iter()
                .map(|it| it[index])
                .max()
                .unwrap()
        };
        let (middle, last) = (highest(1), highest(2));
        report.row(
            &format!("{gauge} over {life}"),
            &format!("last third: {}", show(last)),
            &format!("middle third: {}", show(middle)),
            Target::Within(last as f64 / middle as f64, FLAT),
        );
    }
}

/// Puts a new version of a policy in force. It has a digest of its own, so it is compiled anew.
fn reload(host: &SimulatedHost, version: usize) {
    let digest = || {
        let status: Status = host.client.run(&["status", "--json", "--no-machines"]).json();
        status
            .policies
            .into_iter()
            .find(|it| it.info.name.as_str() == "order" && it.is_loaded())
            .map(|it| it.info.digest)
    };
    let before = digest();
    let custom_section = [&[0, 9, 8], format!("{version:08}").as_bytes()].concat();
    let module = [reeve_wasm::builtin_module("self-update").unwrap(), &custom_section].concat();
    host.stage.write("policies.d/order.wasm", module);
    wait_until("the policy to be reloaded", || digest().is_some_and(|now| Some(now) != before));
}
