//! Machines that their backend is going to end.
//!
//! One that has days left is due like any that has expired. One that has minutes is interrupted: its
//! successor is launched and its handlers run at once, since no budget or window can keep it.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ports::backend::{BackendError, Notice};

use crate::plan::notes::Warning;
use crate::plan::pass::Pass;
use crate::plan::{cancel, capacity};
use crate::state::{Machine, Method};

/// How long before its end a machine is interrupted.
const LAST_MINUTES: Duration = Duration::from_secs(600);

pub fn take_notices(pass: &mut Pass, notices: Result<Vec<Notice>, BackendError>) {
    let memory = pass.group.memory_mut();
    memory.notice_error = notices.as_ref().err().map(ToString::to_string);
    if let Ok(notices) = notices {
        // The most urgent of a machine's notices comes first.
        memory.notices = notices.into_iter().rev().map(|it| (it.backend_id.clone(), it)).collect();
    }
}

pub fn follow_notices(pass: &mut Pass) {
    if let Some(error) = pass.group.memory.notice_error.clone() {
        pass.notes.warn(Warning::NoNotices(error));
    }
    if pass.group.memory.notices.is_empty() {
        return;
    }
    for slot in pass.group.machines.select(|it| it.is_live() && !it.interrupted()) {
        let Some(notice) = pass.group.notice(&pass.group[slot]).cloned() else { continue };
        let left = notice.not_before.map(|at| at.since(pass.now.wall)).unwrap_or_default();
        if !pass.poll_timer(pass.now.moment + left.saturating_sub(LAST_MINUTES)) || !pass.group.has_room() {
            pass.notes.warn(Warning::Notice(pass.group[slot].id().clone(), notice.detail));
            continue;
        }
        pass.event(EventKind::Unhealthy, Some(slot), &notice.detail);
        pass.group.edit(slot, Machine::record_interruption);
        capacity::avoid_placement(pass, slot);
        cancel::drop_as_successor(pass, slot);
        if pass.group[slot].disruption().is_some_and(|it| it.method() == Method::InPlace) {
            cancel::cancel(pass, slot, &notice.detail);
        }
    }
}
