//! The right to act, for as long as this host's own clock says that its lease lasts.

use parking_lot::Mutex;
use reeve_model::ids::{Epoch, HostId};
use reeve_model::time::Moment;
use tokio::sync::watch;

use crate::tasks::Tasks;

pub struct Authority {
    pub epoch: Epoch,
    tasks: Tasks,
    deadline: Mutex<Moment>,
    ending: watch::Sender<Option<Ending>>,
}

#[derive(Clone, PartialEq)]
pub enum Ending {
    Lost,
    StepDown(HostId),
    Shutdown,
}

impl Authority {
    pub fn new(epoch: Epoch, tasks: Tasks, deadline: Moment) -> Self {
        Self { epoch, tasks, deadline: Mutex::new(deadline), ending: watch::Sender::new(None) }
    }

    /// Checked before every call that changes anything, and before every retry.
    pub fn holds(&self) -> bool {
        *self.ending.borrow() != Some(Ending::Lost) && self.tasks.moment() < self.deadline()
    }

    pub fn deadline(&self) -> Moment {
        *self.deadline.lock()
    }

    pub fn extend_to(&self, deadline: Moment) {
        *self.deadline.lock() = deadline;
    }

    pub fn revoke(&self) {
        self.ending.send_replace(Some(Ending::Lost));
    }

    pub fn step_down(&self, next_leader: HostId) {
        self.ending.send_modify(|ending| *ending = ending.take().or(Some(Ending::StepDown(next_leader))));
    }

    pub async fn ended(&self) -> Ending {
        let ending =
            self.ending.subscribe().wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        ending.unwrap_or(Ending::Lost)
    }
}
