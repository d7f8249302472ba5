//! One pass over one group: observations in, changed records and actions out.
//!
//! Planning is synchronous and deterministic. Time, randomness and all that was read arrive as
//! inputs, and nothing is done until the caller has committed the changed records.

mod audit;
mod backend;
mod cancel;
mod capacity;
mod chain;
mod commands;
mod disrupt;
mod dry_run;
mod hand_over;
mod io;
mod lifecycle;
mod notes;
mod notify;
mod observe;
mod pass;
mod policies;
mod probes;
mod report;
mod retire;
mod rollout;
mod serving;
mod swarm;
mod sweep;

pub use commands::{GroupRequest, run_command};
pub use io::*;
use notes::Wait;
pub use notes::{MissingPolicy, Unsettled};
pub use pass::Pass;
pub use report::{GroupReport, preview};

use crate::guard;

/// Runs the pass, after any commands have been carried out.
pub fn run(mut pass: Pass, observations: Vec<Observation>) -> (PassOutput, GroupReport) {
    observe::take_in(&mut pass, observations);
    observe::follow_nodes(&mut pass);
    match observe::wrong_location(&pass.group) {
        _ if pass.group.record.abandoned() => pass.out.finished = true,
        Some(wait) => {
            pass.notes.block_all(wait);
            backend::look_for_adopted(&mut pass);
        }
        None => reconcile(&mut pass),
    }
    audit::drop_harmful_actions(&mut pass);
    let progress = rollout::conclude(&mut pass);
    notify::send(&mut pass);
    let report = report::status(&pass, &progress);
    observe::note_quiet(&mut pass);
    (pass.finish(report.machines.clone()), report)
}

fn reconcile(pass: &mut Pass) {
    let any_lost = observe::retire_lost(pass);
    observe::follow_notices(pass);
    observe::judge_health(pass);
    rollout::advance(pass);
    // The room in this commit is for the replacements.
    if !any_lost {
        sweep::resume(pass);
    }
    rollout::carry_over(pass);
    capacity::follow_crash_loops(pass);
    if pass.group.record.destroying() && guard::is_empty(&pass.group, pass.guard) {
        pass.out.finished = true;
    } else if !guard::is_known(&pass.group, pass.guard) {
        pass.out.wants_listing = true;
        pass.notes.wait(Wait::FirstListing);
    } else if pass.group.record.destroying() {
        retire::destroy(pass);
    } else if pass.group.record.is_observed() {
        dry_run::announce(pass);
    } else {
        manage(pass, any_lost);
    }
    serving::follow(pass);
    match pass.group.memory.listed && !pass.group.record.is_observed() {
        true if any_lost => pass.wake_now(),
        true => lifecycle::depart(pass),
        false => {}
    }
    retire::collect(pass);
    swarm::write_nodes(pass, hand_over::is_stranded);
    swarm::renew_old_reading(pass);
    backend::make_calls(pass);
    if !pass.group.has_room() || pass.group.record.sweep().is_some() {
        pass.wake_now();
    }
}

fn manage(pass: &mut Pass, any_lost: bool) {
    disrupt::call_off(pass);
    capacity::fill_vacancies(pass);
    if any_lost {
        // The replacements are committed and launched before any policy is asked anything.
        pass.notes.wait(Wait::Replacement);
        return pass.wake_now();
    }
    lifecycle::arrive(pass);
    if rollout::judge_canaries(pass) {
        // The next pass begins by ending what was under way for the revision that is undone.
        return pass.wake_now();
    }
    capacity::autoscale(pass);
    disrupt::call_off(pass);
    capacity::fill_vacancies(pass);
    disrupt::begin_repairs(pass);
    disrupt::end_surges(pass);
    let ordering = disrupt::begin_voluntary(pass);
    disrupt::advance_all(pass, ordering.as_ref());
    capacity::fill_vacancies(pass);
}
