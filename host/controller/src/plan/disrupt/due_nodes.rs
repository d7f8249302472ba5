//! Telling the autoscale policies which nodes are about to be replaced, so that they can keep new work
//! off them. See `new_jobs_go_to_new_nodes_and_a_long_job_holds_up_no_other_node`.

use std::collections::BTreeSet;

use reeve_model::policy::Reason;

use super::candidates::Candidate;
use crate::plan::pass::Pass;
use crate::state::{Entry, NodeRecord};

fn parks(pass: &Pass) -> bool {
    let record = &pass.group.record;
    record.parking().is_some() && record.spec().max.is_some()
}

/// Whether the node has a job, and the policies have yet to hear that it is due. It then waits for one
/// pass: once its disruption has begun, that takes up the budget for as long as the job runs.
pub fn is_news(pass: &Pass, candidate: Candidate) -> bool {
    let machine = &pass.group[candidate.slot];
    let has_job = pass.group.nodes().of(machine).is_some_and(|node| node.work().any(|task| task.job));
    let is_replaced = candidate.reason != Reason::ScaleIn;
    has_job && is_replaced && parks(pass) && !pass.group.memory.due_nodes.contains(machine.id())
}

/// `unhindered` are the candidates that nothing but the budget or a handler may keep waiting.
pub fn announce(pass: &mut Pass, unhindered: &[Candidate]) {
    let group = &pass.group;
    // A handler may put a machine off for days, as outside a window. Only a node that is closed already stays due.
    let is_near = |machine: &Entry| {
        machine.observed.deferral.is_none() || machine.node().is_some_and(NodeRecord::is_closed)
    };
    let (mut due, mut rotates) = (BTreeSet::new(), false);
    for &Candidate { slot, reason } in unhindered.iter().filter(|_| parks(pass)) {
        if reason != Reason::ScaleIn && is_near(&group[slot]) {
            due.insert(group[slot].id().clone());
            rotates |= reason == Reason::Expired;
        }
    }
    if rotates {
        // A lifetime policy names only a few at a time, and the rest follow.
        let overdue =
            group.machines.values().filter(|it| it.observed.overdue && !it.protected() && is_near(it));
        due.extend(overdue.map(|machine| machine.id().clone()));
    }
    if due != group.memory.due_nodes {
        pass.group.memory_mut().due_nodes = due;
        pass.wake_now();
    }
}
