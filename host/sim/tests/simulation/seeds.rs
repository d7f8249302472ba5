//! The seeded fault runs, and the proof that they can fail.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use reeve_controller::Rule;
use reeve_sim::seeded::{self, Run};
use reeve_sim::{Invariant, Options};

use crate::stage::{POLICIES, TAIL};

const DEFAULT_SEEDS: u64 = 1000;
/// How many failed seeds end the search.
const ENOUGH_FAILURES: usize = 40;

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")))
}

fn options() -> Options {
    Options { policies: POLICIES.clone(), ..Options::default() }
}

/// Runs seeds on all cores, until `enough` runs are `wanted`. Returns those, lowest seed first.
fn search(
    seeds: Range<u64>,
    options: &Options,
    enough: usize,
    wanted: impl Fn(&Run) -> bool + Sync,
) -> Vec<Run> {
    let (next, found) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| seeds.contains(seed) && found.lock().len() < enough);
        seeds
            .map(|seed| seeded::run(Options { seed, ..options.clone() }))
            .filter(&wanted)
            .for_each(|run| found.lock().push(run));
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let mut found = found.into_inner();
    found.sort_by_key(|run| run.seed);
    found
}

#[test]
fn every_seed_keeps_the_invariants_and_converges() {
    let chosen = number("REEVE_SIM_SEED");
    let count = number("REEVE_SIM_SEEDS").unwrap_or(if chosen.is_some() { 1 } else { DEFAULT_SEEDS });
    let first = chosen.unwrap_or(0);
    let (began, simulated) = (Instant::now(), AtomicU64::new(0));
    let trace_status = std::env::var_os("REEVE_SIM_FINGERPRINTS").is_some();
    let options = Options { trace_status, ..options() };
    let failed = search(first..first.saturating_add(count), &options, ENOUGH_FAILURES, |run| {
        if trace_status {
            println!("fingerprint {} {:016x}", run.seed, run.trace.fingerprint());
        }
        simulated.fetch_add(run.length.as_secs(), Ordering::Relaxed);
        run.violation.is_some()
    });
    let Some(run) = failed.first() else {
        let hours = simulated.into_inner() / 3600;
        return println!("{count} seeds, {hours} simulated hours, in {:.1?}", began.elapsed());
    };
    if count == 1 {
        run.records.iter().for_each(|record| println!("{} = {}", record.key, record.value));
    }
    let lines = if count == 1 { usize::MAX } else { TAIL };
    println!("{}\nseed {} is {}\n", run.trace.tail(lines), run.seed, run.scenario);
    for Run { seed, violation, .. } in &failed {
        violation.iter().for_each(|violation| println!("seed {seed}: {violation}"));
    }
    panic!("replay with: REEVE_SIM_SEED={} cargo test -p reeve-sim --test simulation every_seed", run.seed);
}

#[test]
fn a_seed_replays_exactly() {
    let fingerprints = || {
        let runs = search(0..30, &Options { trace_status: true, ..options() }, usize::MAX, |_| true);
        runs.iter().map(|run| run.trace.fingerprint()).collect::<Vec<_>>()
    };
    let mut first = fingerprints();
    assert_eq!(first, fingerprints());
    first.dedup();
    assert_eq!(first.len(), 30, "each seed gives a run of its own");
}

/// The seed must also pass with the rule on, or the catch would prove nothing about the rule.
fn assert_caught(rule: Rule) {
    let caught = search(0..DEFAULT_SEEDS, &Options { without: Some(rule), ..options() }, 1, |run| {
        run.violation.as_ref().is_some_and(|violation| violation.invariant == Invariant::Guard(rule))
            && seeded::run(Options { seed: run.seed, ..options() }).violation.is_none()
    });
    let run = caught.first().unwrap_or_else(|| panic!("no seed catches a controller without {rule}"));
    println!("without {rule}, seed {}: {:?}", run.seed, run.violation);
}

macro_rules! catches {
    ($($name:ident: $rule:ident,)*) => {
        $(#[test]
        fn $name() {
            assert_caught(Rule::$rule);
        })*

        /// A new rule fails to compile here until it has its test.
        const _: fn(Rule) = |rule| match rule {
            $(Rule::$rule => {})*
        };
    };
}

catches! {
    a_controller_that_collects_unknown_machines_is_caught: Ownership,
    a_controller_without_a_budget_is_caught: Budget,
    a_controller_without_bounds_is_caught: Bounds,
    a_controller_that_takes_members_or_managers_together_is_caught: OneAtATime,
    a_leader_that_takes_its_own_machine_is_caught: OwnMachine,
    a_controller_that_trusts_bad_reads_is_caught: UnknownReads,
    a_controller_that_ignores_protection_is_caught: Protection,
    a_controller_that_repairs_through_an_outage_is_caught: EarnedRepair,
    a_controller_that_believes_any_failed_probe_is_caught: ProvenCheck,
    a_controller_that_believes_marks_is_caught: Provenance,
    a_leader_that_acts_where_the_group_does_not_live_is_caught: Location,
    a_controller_that_goes_on_without_a_missing_handler_is_caught: Consent,
    a_controller_that_stops_a_machine_in_service_is_caught: Serving,
}
