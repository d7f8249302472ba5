//! The room for work that the group's machines have, or will soon have.

use std::cmp::Reverse;

use reeve_sdk::{Availability, Fleet, Machine, Node, Scaling, State, Task};

use crate::catalog::Catalog;
use crate::close::Rank;
use crate::profile::Profile;
use crate::settings::{Label, Park, Settings};

/// How far a machine is from running a task. Tasks go to the nearest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Open,
    /// It still has work, and takes no more.
    Closed,
    Parked,
    Starting,
}

#[derive(Clone)]
pub struct Candidate<'a> {
    /// `None` for a machine that is yet to be launched.
    pub machine: Option<Machine<'a>>,
    pub stage: Stage,
    pub profile: Profile,
    /// Whether this call has packed a task into it.
    pub packed: bool,
}

impl Candidate<'_> {
    /// Whether the task should wait for a new machine, if it can have one. A service's replica is soon
    /// moved again, and does not wait for a boot beside a closed node that has room for it.
    pub fn is_last_resort(&self, task: &Task) -> bool {
        let is_avoided = self.stage == Stage::Parked || (self.stage == Stage::Closed && task.is_job());
        is_avoided && !self.packed && self.machine.is_some_and(is_due)
    }
}

pub fn is_pinned(machine: Machine) -> bool {
    machine.is_protected() || machine.is_leader()
}

pub fn has_work(machine: Machine) -> bool {
    machine.node().is_some_and(|node| node.work().next().is_some())
}

pub fn is_due(machine: Machine) -> bool {
    machine.node().is_some_and(Node::is_due)
}

/// The machines that can take work, nearest first. Of the closed and parked ones, those that will
/// stay longest come first.
pub fn list<'a>(
    fleet: &'a Fleet,
    settings: &Settings,
    catalog: &Catalog,
    proposal: &Scaling,
) -> Vec<Candidate<'a>> {
    let staying = fleet.machines().filter(|machine| {
        !machine.is_disrupted()
            && !machine.is_unhealthy()
            && !proposal.terminate.iter().any(|id| id == machine.id())
    });
    let mut staged: Vec<_> = staying.filter_map(|it| Some((it, stage(it, settings)?))).collect();
    staged.sort_by_cached_key(|&(machine, stage)| {
        let rank = machine.node().filter(|_| stage == Stage::Closed).map(|node| Rank::of(node, fleet.now()));
        let goes_soon = matches!(stage, Stage::Closed | Stage::Parked) && is_due(machine);
        (stage == Stage::Starting, goes_soon, stage, Reverse(rank))
    });
    let candidate = |(machine, stage)| Candidate {
        machine: Some(machine),
        stage,
        profile: profile(machine, stage, catalog),
        packed: false,
    };
    staged.into_iter().map(candidate).collect()
}

/// `None` for a machine that is not ready, or whose node the operator has closed.
fn stage(machine: Machine, settings: &Settings) -> Option<Stage> {
    // The host shows a node with its own pending write in place, so one that it is opening is open.
    let open = |node: &Node| node.availability == Availability::Active;
    // The host closes a node only before it has the parked label, or instead of giving it that.
    let Label { key, parked, .. } = &settings.label;
    let closed_by_host = |node: &Node| settings.park == Park::Drain || node.labels.get(key) != Some(parked);
    match (machine.state(), machine.node()) {
        (State::Starting, _) => Some(Stage::Starting),
        (State::Ready, Some(node)) if open(node) => Some(Stage::Open),
        (State::Parked, Some(node)) if node.is_closed() && has_work(machine) => Some(Stage::Closed),
        (State::Parked, Some(node)) if open(node) || closed_by_host(node) => Some(Stage::Parked),
        _ => None,
    }
}

fn profile(machine: Machine, stage: Stage, catalog: &Catalog) -> Profile {
    let typical = catalog.offer_of(machine).map(|offer| &offer.profile);
    let mut profile = match (machine.node(), typical) {
        (None, typical) => typical.cloned().unwrap_or_default(),
        // Its global services are yet to start, and only its type shows what they take. Its role
        // may be yet to change, as managers join as workers.
        (Some(node), Some(typical)) if is_bare(node, stage) && !machine.is_outdated() => Profile {
            id: node.id.clone(),
            hostname: node.hostname.clone(),
            labels: node.labels.clone(),
            engine_labels: Some(node.engine_labels.clone()),
            ..typical.clone()
        },
        (Some(node), _) => Profile::of(node),
    };
    profile.labels.extend(catalog.labels.clone());
    profile
}

fn is_bare(node: &Node, stage: Stage) -> bool {
    node.work().next().is_none() && (stage == Stage::Starting || node.availability == Availability::Drain)
}
