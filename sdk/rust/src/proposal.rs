//! The proposals that pass from policy to policy.

use crate::{Labels, Position};

/// The order of disruptions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ordering {
    /// The machines that are due, first to go first. One that is left out waits.
    pub queue: Vec<Position>,
    /// What becomes of the leader's machine.
    pub own_machine: OwnMachine,
    /// The id of the host that should lead next. `None` leaves the choice to the leader.
    pub successor: Option<String>,
    /// Requests that are newer than this SDK.
    pub attributes: Labels,
}

/// What becomes of the leader's machine when it is due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OwnMachine {
    /// It takes its turn; the leader steps down before the machine is touched.
    #[default]
    HandOver,
    /// Its turn has not come.
    Wait,
    /// It is left alone, and the group counts as steady without it.
    Exempt,
}

/// The machines whose time is up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expiry {
    /// All that are past their lifetime. They are reported, and scale-in takes them first.
    pub overdue: Vec<Position>,
    /// Ids of the machines to replace now, as far as the group's budget allows.
    pub rotate: Vec<String>,
    /// Requests that are newer than this SDK.
    pub attributes: Labels,
}

/// A change of capacity. The host keeps the target within the group's bounds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scaling {
    /// The group's target before any policy was asked.
    pub(crate) present: u32,
    /// How many machines the group should have, parked ones included.
    pub target: u32,
    /// The largest size that a policy has said it needs. The built-in policies do not go below it.
    pub at_least: u32,
    /// The types of the machines that a higher target adds. Any more get the preferred type.
    pub launch: Vec<String>,
    /// Ids of parked machines to open for work.
    pub activate: Vec<String>,
    /// Ids of idle machines to park.
    pub park: Vec<String>,
    /// Ids of machines whose nodes are to take no new work, and to be parked once they are empty.
    /// `activate` opens them again.
    pub close: Vec<String>,
    /// Ids of the machines that a lower target removes. The host picks any more.
    pub terminate: Vec<String>,
    /// How the group parks. Once set, new nodes start parked.
    pub parking: Option<Parking>,
    /// Ids of the pending tasks that this group makes room for. Other groups do not see them.
    pub claimed: Vec<String>,
    /// Pending tasks to report.
    pub unplaceable: Vec<Unplaceable>,
    /// Requests that are newer than this SDK.
    pub attributes: Labels,
}

impl Scaling {
    /// Whether it lowers the target or terminates a machine. Parking is not shrinking.
    pub fn shrinks(&self) -> bool {
        self.target < self.present || !self.terminate.is_empty()
    }

    /// Whether it raises the target or launches a machine.
    pub fn grows(&self) -> bool {
        self.target > self.present || !self.launch.is_empty()
    }

    /// The same with another target.
    pub fn with_target(self, target: u32) -> Self {
        Self { target, ..self }
    }

    /// The same, with a floor under this target and those of the built-in policies that follow. As
    /// few removals are called off as it takes.
    pub fn with_floor(mut self, floor: u32) -> Self {
        let missing = floor.saturating_sub(self.target) as usize;
        self.terminate.truncate(self.terminate.len().saturating_sub(missing));
        Self { target: self.target.max(floor), at_least: self.at_least.max(floor), ..self }
    }

    /// The same, but every machine stays. Launches go ahead.
    pub fn without_removals(self) -> Self {
        let target = self.target.saturating_add(self.terminate.len() as u32).max(self.present);
        Self { target, terminate: Vec::new(), ..self }
    }
}

/// How an idle node is kept free of work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parking {
    /// By a node label that workloads are constrained on. Global services keep running.
    Label {
        /// Such as `reeve.ready`.
        key: String,
        /// Its value on an active node.
        active: String,
        /// Its value on a parked node.
        parked: String,
    },
    /// By draining it.
    Drain,
}

/// A pending task for which the group can do nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unplaceable {
    /// The task's id.
    pub task: String,
    /// Why no machine of the group would run it.
    pub reason: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_removals_keeps_every_machine_and_every_launch() {
        let present = Scaling { present: 5, target: 5, ..Scaling::default() };
        let swap = Scaling { launch: vec!["large".into()], terminate: vec!["a".into()], ..present.clone() };
        for (proposal, target) in [(present.with_target(2), 5), (swap, 6)] {
            assert!(proposal.shrinks());
            let amended = proposal.without_removals();
            assert_eq!((amended.target, amended.shrinks(), amended.grows()), (target, false, target > 5));
        }
    }
}
