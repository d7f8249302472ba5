//! The invariant on what the leader says: it calls no machine ready that has long failed its check.

use std::collections::BTreeMap;
use std::time::Duration;

use reeve_model::status::{MachineState, Status};

use super::Invariant;
use crate::world::World;

/// How often the leader's status is read.
pub(crate) const STATUS_INTERVAL: Duration = Duration::from_secs(5);
/// How long it may be behind the world. It covers a probe, and a commit that has yet to count as stalled.
const STATUS_DELAY: Duration = Duration::from_secs(15);

impl World {
    /// `status` is `None` if no leader answers, which claims nothing.
    pub(crate) fn judge_status(&mut self, status: Option<&Status>) {
        let (now, before) = (self.now(), std::mem::take(&mut self.referee.wrongly_ready));
        let has_check =
            |name| self.referee.desired.get(name).is_some_and(|it| it.spec.health.check.is_some());
        let groups = status.iter().flat_map(|it| &it.groups).filter(|group| has_check(&group.name));
        let ready = groups
            .flat_map(|it| &it.machines)
            .filter(|it| matches!(it.state, MachineState::Ready | MachineState::Parked));
        let works = |id: &_| {
            self.machine(id).is_some_and(|it| it.is_running() && it.healthy && !self.is_in_outage(it))
        };
        let wrong = ready.filter_map(|it| it.backend_id.clone()).filter(|id| !works(id));
        let wrong: BTreeMap<_, _> =
            wrong.map(|id| (id.clone(), before.get(&id).copied().unwrap_or(now))).collect();
        if let Some((id, since)) = wrong.iter().find(|(_, since)| now - **since > STATUS_DELAY) {
            let evidence = format_args!("{id} has not worked since {since:.0?}, and is said to be ready");
            self.violate(Invariant::Truth, evidence);
        }
        self.referee.wrongly_ready = wrong;
    }
}
