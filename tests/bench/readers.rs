//! A rollout while many people run `reeve status`, beside one that nobody watches.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use reeve_support::host::Client;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::footprint::memory_target;
use crate::report::{Report, Target, bytes, count, median, time};
use crate::simulated::SimulatedHost;

/// Readers stand for other people's computers, so they get one core and the host gets the others, with
/// readers or without. All that the host does to answer them then takes time from its rollout.
pub fn apart(report: &mut Report) {
    let all = sched_getaffinity(None).unwrap();
    let last = (0..CpuSet::MAX_CPU).rfind(|&core| all.is_set(core)).unwrap();
    let (mut hosts_cores, mut readers_core) = (all, CpuSet::new());
    readers_core.set(last);
    if all.count() > 1 {
        hosts_cores.unset(last);
    }
    // A process has the cores of the thread that starts it.
    sched_setaffinity(None, &hosts_cores).unwrap();
    compare(report, &readers_core);
    sched_setaffinity(None, &all).unwrap();
}

/// Readers on the host's own cores, beside as many loops of a command that asks the host nothing.
pub fn sharing(report: &mut Report) {
    let (size, readers) = report.size((10_000, 50), (50, 3));
    let (mut fleet, cores) = (Fleet::new(size), sched_getaffinity(None).unwrap());
    // So that neither pays for being a host's first rollout.
    fleet.roll(&[], 0, &cores);
    let (busy, _) = fleet.roll(&["--version"], readers, &cores);
    let (read, reads) = fleet.roll(&["status", "--json"], readers, &cores);
    report.row(
        &format!(
            "Rolling {} machines under {readers} readers of `reeve status --json` on its cores",
            count(size)
        ),
        &format!("{}; {} reads", time(read), count(reads.len())),
        &format!("{readers} loops of `reeve --version`: {}", time(busy)),
        Target::within(read, busy, 1.15),
    );
    let peak = fleet.host.process().peak_resident();
    report.row("Peak memory under readers on its cores", &bytes(peak), "", memory_target(peak));
}

struct Fleet {
    host: SimulatedHost,
    size: usize,
    release: usize,
}

impl Fleet {
    fn new(size: usize) -> Self {
        Self { host: SimulatedHost::with_group(size), size, release: 0 }
    }

    /// Replaces every machine, while `readers` loops of a command run on `cores`. It gives how long
    /// that took, and how long each read did.
    fn roll(&mut self, command: &[&str], readers: usize, cores: &CpuSet) -> (Duration, Vec<Duration>) {
        let (client, stop) = (self.host.client.clone(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let readers: Vec<_> =
                (0..readers).map(|_| scope.spawn(|| read(&client, command, cores, &stop))).collect();
            let stop = StopOnDrop(&stop);
            self.release += 1;
            let began = Instant::now();
            self.host.roll_out(self.size, self.release);
            let took = began.elapsed();
            drop(stop);
            (took, readers.into_iter().flat_map(|reader| reader.join().unwrap()).collect())
        })
    }
}

fn compare(report: &mut Report, readers_core: &CpuSet) {
    let (size, readers, rounds) = report.size((10_000, 50, 5), (50, 3, 1));
    let mut fleet = Fleet::new(size);
    let (client, process) = (fleet.host.client.clone(), fleet.host.process());
    let epoch = client.status().leader.epoch;
    let mut roll = |command: &[&str], readers: usize| fleet.roll(command, readers, readers_core);
    roll(&[], 0);
    let (work, peak) =
        (format!("Peak memory in a rollout of {} machines", count(size)), process.peak_resident());
    report.row(&work, &bytes(peak), "", memory_target(peak));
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
    report.row("Peak memory under those readers", &bytes(process.peak_resident()), "", Target::None);
}

/// Also stops the readers if the rollout fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Reads the status, one time after another, and gives how long each took.
fn read(client: &Client, command: &[&str], core: &CpuSet, stop: &AtomicBool) -> Vec<Duration> {
    sched_setaffinity(None, core).unwrap();
    let mut times = Vec::new();
    while times.is_empty() || !stop.load(Ordering::Relaxed) {
        let began = Instant::now();
        assert!(client.command(command).stdout(Stdio::null()).status().unwrap().success());
        times.push(began.elapsed());
    }
    times
}
