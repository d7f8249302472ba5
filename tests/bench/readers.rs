//! A rollout while many people run `reeve status`, beside one that nobody watches.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use reeve_support::host::Client;

use crate::report::{Report, Target, bytes, count, median, time};
use crate::simulated::SimulatedHost;

pub fn run(report: &mut Report) {
    let (size, readers, rounds) = report.size((10_000, 50, 3), (50, 3, 1));
    let mut host = SimulatedHost::with_group(size);
    let (client, mut release) = (host.client.clone(), 0);
    let epoch = client.status().leader.epoch;
    let mut roll = |command: &[&str], readers: usize| {
        let stop = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let readers: Vec<_> =
                (0..readers).map(|_| scope.spawn(|| read(&client, command, &stop))).collect();
            let stop = StopOnDrop(&stop);
            release += 1;
            let began = Instant::now();
            host.roll_out(size, release);
            let took = began.elapsed();
            drop(stop);
            (took, readers.into_iter().flat_map(|reader| reader.join().unwrap()).collect::<Vec<_>>())
        })
    };
    let audiences: [(&[&str], _); 3] = [(&[], 0), (&["status"], readers), (&["status", "--json"], readers)];
    let rounds: Vec<_> =
        (0..rounds).map(|_| audiences.map(|(command, readers)| roll(command, readers))).collect();
    let took = |audience: usize| median(&rounds.iter().map(|round| round[audience].0).collect::<Vec<_>>());
    for (audience, (command, _)) in audiences.iter().enumerate().skip(1) {
        let reads: Vec<_> = rounds.iter().flat_map(|round| round[audience].1.clone()).collect();
        report.row(
            &format!(
                "Rolling {} machines under {readers} readers of `reeve {}`",
                count(size),
                command.join(" ")
            ),
            &format!(
                "{}; {} reads, of a median {}",
                time(took(audience)),
                count(reads.len()),
                time(median(&reads))
            ),
            &format!("no readers: {}", time(took(0))),
            Target::within(took(audience), took(0), 1.25),
        );
    }
    let lost = client.status().leader.epoch.0 - epoch.0;
    report.row("Leases lost to those readers", &lost.to_string(), "", Target::Stated("none", lost == 0));
    let peak = bytes(host.process().peak_resident());
    report.row("Peak memory in those rollouts", &peak, "", Target::None);
}

/// Also stops the readers if the rollout fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Reads the status, one time after another, and gives how long each took.
fn read(client: &Client, command: &[&str], stop: &AtomicBool) -> Vec<Duration> {
    // Readers stand for other people's computers, so this thread and the processes that it starts
    // get only idle time. What the host does to answer them runs at its own priority.
    let thread = rustix::thread::gettid().as_raw_pid().to_string();
    assert!(Command::new("chrt").args(["--idle", "--pid", "0", &thread]).status().unwrap().success());
    let mut times = Vec::new();
    while times.is_empty() || !stop.load(Ordering::Relaxed) {
        let began = Instant::now();
        assert!(client.command(command).stdout(Stdio::null()).status().unwrap().success());
        times.push(began.elapsed());
    }
    times
}
