//! A fleet of real processes, each with a health check, with its state in a real etcd.

use std::time::{Duration, Instant};

use crate::machine;
use crate::report::{Report, Target, bytes, count, short, time};
use crate::usage::{Process, folder_size};

pub fn run(report: &mut Report) {
    let (size, rollouts, idling) = report.size((1000, 10, Duration::from_secs(20)), (10, 2, Duration::ZERO));
    let (etcd, stage) = (crate::etcd(), crate::stage());
    let host = stage.host().env("REEVE_COORDINATOR", etcd.url()).start();
    let (process, epoch) = (Process(host.pid()), host.status().leader.epoch);
    let mut row = |what: &str, figures: String| {
        report.row(&format!("{} real processes on etcd: {what}", count(size)), &figures, "", Target::None);
    };
    let timed = |arguments: &[&str]| {
        let (began, used) = (Instant::now(), process.processor_time());
        host.run(arguments).success();
        let (took, used) = (time(began.elapsed()), time(process.processor_time() - used));
        format!("{took}; the host used {used} of a core and {}", bytes(process.resident()))
    };
    let apply = |release| {
        let group = machine::group(size, Duration::ZERO, release);
        stage.write("web.toml", group + "[disruption]\nmax_surge = '10%'");
        let figures = timed(&["apply", "web.toml", "--wait"]);
        machine::assert_running(&stage, size, release);
        figures
    };
    let held = || {
        let [all, journal] = ["", "journal"].map(|folder| folder_size(&stage.state_dir().join(folder)));
        let (journal, rest) = (bytes(journal), bytes(all.saturating_sub(journal)));
        format!("{} descriptors, {journal} of journal, {rest} of other state", process.descriptors())
    };
    row("created", apply(0));
    row(
        "idle, each checked once a second",
        format!("{}% of a core", short(process.percent_of_a_core(idling))),
    );
    row("rolled, a tenth at a time", apply(1));
    let at_first = held();
    (2..=rollouts).for_each(|release| drop(apply(release)));
    row(&format!("after one rollout, and after {rollouts}"), format!("{at_first}; {}", held()));
    row("destroyed", timed(&["destroy", "web", "--yes"]));
    assert_eq!(stage.machines(), []);
    assert_eq!(host.status().leader.epoch, epoch, "the lease was lost");
}
