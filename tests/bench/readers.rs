//! A rollout while many people run `reeve status`, beside one that nobody watches.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use reeve_support::host::Client;

use crate::report::{Report, Target, count, median, time};
use crate::simulated::SimulatedHost;

pub fn run(report: &mut Report) {
    let (size, readers, rounds) = report.size((10_000, 50, 3), (50, 3, 1));
    let mut host = SimulatedHost::with_group(size);
    let (client, mut release) = (host.client.clone(), 0);
    let epoch = client.status().leader.epoch;
    let mut roll = |readers: usize| {
        let stop = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let readers: Vec<_> = (0..readers).map(|_| scope.spawn(|| read(&client, &stop))).collect();
            let stop = StopOnDrop(&stop);
            release += 1;
            let began = Instant::now();
            host.roll_out(size, release);
            let took = began.elapsed();
            drop(stop);
            (took, readers.into_iter().flat_map(|reader| reader.join().unwrap()).collect::<Vec<_>>())
        })
    };
    let (mut alone, mut watched, mut reads) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        alone.push(roll(0).0);
        let (took, of_this_round) = roll(readers);
        watched.push(took);
        reads.extend(of_this_round);
    }
    let (alone, watched) = (median(&alone), median(&watched));
    report.row(
        &format!("Rolling {} machines under {readers} readers of `reeve status`", count(size)),
        &time(watched),
        &format!("no readers: {}", time(alone)),
        Target::within(watched, alone, 1.25),
    );
    let lost = client.status().leader.epoch.0 - epoch.0;
    let figures = format!("{lost} in {} reads, of a median {}", count(reads.len()), time(median(&reads)));
    report.row("Leases lost to those readers", &figures, "", Target::Stated("none", lost == 0));
}

/// Also stops the readers if the rollout fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Reads the status, one time after another, and gives how long each took.
fn read(client: &Client, stop: &AtomicBool) -> Vec<Duration> {
    // Readers stand for other people's computers, so this thread and the processes that it starts
    // get only idle time. What the host does to answer them runs at its own priority.
    let thread = rustix::thread::gettid().as_raw_pid().to_string();
    assert!(Command::new("chrt").args(["--idle", "--pid", "0", &thread]).status().unwrap().success());
    let mut times = Vec::new();
    while times.is_empty() || !stop.load(Ordering::Relaxed) {
        let began = Instant::now();
        assert!(client.command(&["status"]).stdout(Stdio::null()).status().unwrap().success());
        times.push(began.elapsed());
    }
    times
}
