//! The room for work that the group's machines have, or will soon have.

use reeve_sdk::{Availability, Fleet, Machine, Node, Scaling, State};

use crate::catalog::Catalog;
use crate::profile::Profile;
use crate::settings::{Label, Park, Settings};

/// How far a machine is from running a task. Tasks go to the nearest.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Open,
    Parked,
    Starting,
}

pub struct Candidate<'a> {
    /// `None` for a machine that is yet to be launched.
    pub machine: Option<Machine<'a>>,
    pub stage: Stage,
    pub profile: Profile,
    /// Whether this call has packed a task into it.
    pub packed: bool,
}

/// The machines that can take work, nearest first.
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
    let staged: Vec<_> = staying.map(|it| (it, stage(it, settings))).collect();
    let mut candidates = Vec::new();
    for stage in [Stage::Open, Stage::Parked, Stage::Starting] {
        for &(machine, _) in staged.iter().filter(|(_, its)| *its == Some(stage)) {
            let profile = profile(machine, stage, catalog);
            candidates.push(Candidate { machine: Some(machine), stage, profile, packed: false });
        }
    }
    candidates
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
