//! A fleet of real processes, each with a health check, with its state in a real etcd.

use std::time::{Duration, Instant};

use reeve_support::etcd::Etcd;

use crate::machine;
use crate::report::{Report, Target, bytes, count, time};
use crate::usage::Process;

pub fn run(report: &mut Report) {
    let size = report.size(1000, 10);
    let (etcd, stage) = (Etcd::start(), crate::stage());
    let host = stage.host().env("REEVE_COORDINATOR", etcd.url()).start();
    let (process, epoch) = (Process(host.pid()), host.status().leader.epoch);
    let mut step = |what: &str, arguments: &[&str]| {
        let (began, used) = (Instant::now(), process.processor_time());
        host.run(arguments).success();
        let (took, used) = (time(began.elapsed()), time(process.processor_time() - used));
        let figures = format!("{took}; the host used {used} of a core and {}", bytes(process.resident()));
        report.row(&format!("{} real processes on etcd: {what}", count(size)), &figures, "", Target::None);
    };
    for (release, what) in ["created", "rolled, a tenth at a time"].into_iter().enumerate() {
        stage.write(
            "web.toml",
            machine::group(size, Duration::ZERO, release) + "[disruption]\nmax_surge = '10%'",
        );
        step(what, &["apply", "web.toml", "--wait"]);
        machine::assert_running(&stage, size, release);
    }
    step("destroyed", &["destroy", "web", "--yes"]);
    assert_eq!(stage.machines(), []);
    assert_eq!(host.status().leader.epoch, epoch, "the lease was lost");
}
