//! The benchmarks, each beside its baseline. `docs/dev/performance.md` gives their methods and figures.
//!
//! `scripts/bench` measures, and fails if a target is missed. `cargo test` runs each benchmark at a
//! toy size, to show that it still runs, and judges no figure.

mod checks;
mod container;
mod decision;
mod failover;
mod footprint;
mod idle_swarm;
mod machine;
mod readers;
mod real_fleet;
mod report;
mod rolling;
mod scaling;
mod simulated;
mod traces;
mod usage;
mod week;

use std::process::ExitCode;

use reeve_support::etcd::{Etcd, EtcdSetup};
use reeve_support::host::Stage;
use reeve_support::require;

use crate::report::Report;

struct Benchmark {
    name: &'static str,
    needs: &'static [&'static [&'static str]],
    run: fn(&mut Report),
}

const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "decision", needs: &[&["opa", "go"]], run: decision::run },
    Benchmark { name: "container", needs: &[reeve_support::docker::NEEDS], run: container::run },
    Benchmark { name: "rolling", needs: &[], run: rolling::run },
    Benchmark { name: "failover-file", needs: &[], run: failover::on_file },
    Benchmark { name: "failover-etcd", needs: &[Etcd::NEEDS], run: failover::on_etcd },
    Benchmark { name: "failover-swarm", needs: &[reeve_support::docker::NEEDS], run: failover::on_swarm },
    Benchmark { name: "pass", needs: &[], run: scaling::full_pass },
    Benchmark { name: "million", needs: &[], run: scaling::million },
    Benchmark { name: "apply", needs: &[], run: scaling::many_groups },
    Benchmark { name: "replacement", needs: &[], run: scaling::one_replacement },
    Benchmark { name: "readers-apart", needs: &[], run: readers::apart },
    Benchmark { name: "readers-sharing", needs: &[], run: readers::sharing },
    Benchmark { name: "memory", needs: &[], run: footprint::at_rest },
    Benchmark { name: "soak", needs: &[], run: footprint::soak },
    Benchmark { name: "real-fleet", needs: &[Etcd::NEEDS], run: real_fleet::run },
    Benchmark { name: "checks", needs: &[checks::NEEDS], run: checks::run },
    Benchmark { name: "idle-swarm", needs: &[reeve_support::docker::NEEDS], run: idle_swarm::run },
    Benchmark { name: "week", needs: &[], run: week::run },
    Benchmark { name: "traces", needs: &[], run: traces::run },
];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some(machine::COMMAND) => machine::run(&arguments[1]),
        Some(simulated::COMMAND) => return simulated::serve(arguments[1].as_ref(), arguments[2].as_ref()),
        _ => {}
    }
    let measuring = is_measuring();
    let names: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    // `cargo test` passes on the name of any test, and any flag.
    let is_known = |word: &&String| *word == "--bench" || BENCHMARKS.iter().any(|it| it.is_named(word));
    if let Some(name) = arguments.iter().find(|word| measuring && !is_known(word)) {
        let known: Vec<_> = BENCHMARKS.iter().map(|it| it.name).collect();
        eprintln!("there is no benchmark {name}; there are: {}", known.join(", "));
        return ExitCode::FAILURE;
    }
    let mut report = Report::new(measuring);
    for benchmark in
        BENCHMARKS.iter().filter(|it| names.is_empty() || names.iter().any(|name| it.is_named(name)))
    {
        let thread = std::thread::Builder::new().name(format!("the benchmark {}", benchmark.name));
        let run = || match require(&benchmark.needs.concat()) {
            true => (benchmark.run)(&mut report),
            false => report.skipped(benchmark.name),
        };
        // On a thread of its own, whose name says which one was skipped or has failed.
        if std::thread::scope(|scope| thread.spawn_scoped(scope, run).expect("a thread").join()).is_err() {
            report.failed(benchmark.name);
        }
    }
    report.finish()
}

impl Benchmark {
    fn is_named(&self, start: &str) -> bool {
        self.name.starts_with(start)
    }
}

fn is_measuring() -> bool {
    std::env::args().any(|argument| argument == "--bench")
}

/// What a host spends on compiling its policies counts in a measurement.
fn stage() -> Stage {
    let stage = Stage::new(env!("CARGO_BIN_EXE_reeve"));
    if is_measuring() { stage.with_own_cache() } else { stage }
}

/// A measurement includes etcd's waits for the disk.
fn etcd() -> Etcd {
    Etcd::start_with(EtcdSetup { synced: is_measuring(), ..EtcdSetup::default() })
}

/// This program, which also plays machines and the simulated host.
fn own_path() -> String {
    std::env::current_exe().expect("this program's path").display().to_string()
}
