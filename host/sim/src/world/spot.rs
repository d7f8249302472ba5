//! What a cloud does to its own machines: it gives notice, takes them back, and loses a zone.

use std::time::Duration;

use reeve_model::ids::BackendId;
use reeve_model::ports::backend::{EndedBy, InstanceState, Notice};

use super::{Machine, World};
use crate::executor::BEGINNING;

const SPOT_NOTICE: Duration = Duration::from_secs(120);
/// How long an instance that the cloud ends shows as shutting down.
const SHUTDOWN: Duration = Duration::from_secs(200);

impl World {
    /// The machine gets its two minutes, and is then taken back.
    pub fn interrupt(&mut self, id: &BackendId) {
        self.give_notice(id, None);
    }

    /// The machine is taken back after `span`, and that is announced now.
    pub fn schedule_retirement(&mut self, id: &BackendId, span: Duration) {
        self.give_notice(id, Some(span));
    }

    fn give_notice(&mut self, id: &BackendId, span: Option<Duration>) {
        let not_before = span.map(|span| BEGINNING + self.now + span);
        let Some(machine) = self.machine_mut(id).filter(|it| it.notice.is_none()) else { return };
        machine.notice =
            Some(Notice { backend_id: id.clone(), not_before, detail: "the cloud takes it back".into() });
        self.note(format_args!("fault: {id} is given notice"));
        self.review(id);
        self.excuse_notice(id);
        let id = id.clone();
        self.after(span.unwrap_or(SPOT_NOTICE), move |world| world.reclaim(id, EndedBy::Cloud));
    }

    pub fn reclaim(&mut self, id: BackendId, ended_by: EndedBy) {
        let Some(machine) = self.machine_mut(&id).filter(|machine| machine.is_live()) else { return };
        (machine.instance.detail, machine.instance.ended_by) = ("the cloud has ended it".into(), ended_by);
        self.note_loss(&id);
        self.power_off(&id, InstanceState::Stopping);
        self.after(SHUTDOWN, move |world| world.remove(&id));
    }

    /// Whether the machine is in a zone that is down.
    pub(super) fn is_unreadable(&self, machine: &Machine) -> bool {
        self.cloud.zone_down.is_some() && machine.instance.placement.subnet == self.cloud.zone_down
    }
}
