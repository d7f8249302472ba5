//! Telling a group's receivers of its events. A notice is stored in the commit of its event and
//! dropped in a later one, so it is sent at least once, by whichever leader. Nothing waits for it.

use std::collections::BTreeSet;

use reeve_model::event::{Event, EventKind};
use reeve_model::notify::Notice;
use reeve_model::status::Failure;

use super::io::{Action, Delivery};
use super::notes::Warning;
use super::pass::Pass;
use super::rollout;
use crate::events::draft;

/// How much of an event's message a notice holds.
const MAX_MESSAGE: usize = 1000;

pub fn take_delivery(pass: &mut Pass, receiver: String, id: &str, delivery: Delivery) {
    let now = pass.now.moment;
    let retry = pass.group.memory_mut().receivers.entry(receiver.clone()).or_default();
    match delivery {
        Delivery::Failed(error) => return retry.failed(error, now),
        Delivery::Taken => retry.succeeded(),
        Delivery::Unwanted => {
            retry.succeeded();
            pass.group.memory_mut().gone_receivers.insert(receiver.clone());
        }
    }
    pass.group.record_mut().outbox_mut().settle(&receiver, id);
}

/// Stores a notice for each of the pass's events that a receiver wants, and sends each receiver its oldest.
pub fn send(pass: &mut Pass) {
    if pass.group.record.spec().notify.is_empty() && pass.group.record.outbox().is_empty() {
        return;
    }
    let mut receivers = pass.group.record.spec().notify.clone();
    for name in pass.group.memory.gone_receivers.clone() {
        receivers.remove(&name);
        pass.notes.warn(Warning::NoticeUnwanted(name));
    }
    pass.group.record_mut().outbox_mut().keep_only(&receivers);
    let failing = pass.out.failing_launches.take().map(|Failure { at, cause, machine, .. }| Event {
        machine,
        ..draft(EventKind::Halted, at, format!("launches keep failing: {cause}"))
    });
    for event in pass.out.events.clone().into_iter().chain(failing) {
        let wanting = receivers.iter().filter(|(_, receiver)| receiver.events.contains(&event.kind));
        let to: BTreeSet<_> = wanting.map(|(name, _)| name.clone()).collect();
        if !to.is_empty() {
            let notice = notice(pass, event);
            if pass.group.record_mut().outbox_mut().add(notice, to) {
                pass.group.memory_mut().dropped_notices += 1;
            }
        }
    }
    if pass.group.record.outbox().is_empty() {
        pass.group.memory_mut().dropped_notices = 0;
    }
    for (name, receiver) in receivers {
        let outbox = pass.group.record.outbox();
        let Some(oldest) = outbox.waiting_for(&name).next().cloned() else { continue };
        let retry = pass.group.memory.receivers.get(&name).cloned().unwrap_or_default();
        if let Some(error) = retry.message() {
            let (waiting, dropped) = (outbox.waiting_for(&name).count(), pass.group.memory.dropped_notices);
            pass.notes.warn(Warning::NoticesWait { receiver: name.clone(), waiting, dropped, error });
        }
        if pass.poll_retry(&retry) {
            pass.group.memory_mut().receivers.entry(name.clone()).or_default().in_flight = true;
            pass.out.actions.push(Action::Notify(name, Box::new((receiver, oldest))));
        }
    }
}

fn notice(pass: &mut Pass, Event { at, kind, machine, by, mut message, .. }: Event) -> Notice {
    let id = format!("msg_{}{}", pass.random_name(), pass.random_name());
    let (record, group) = (&pass.group.record, pass.group.record.spec().name.clone());
    let is_undone = record.undone().is_some() && record.halt().is_none();
    let next: &[&str] = match kind {
        // Another undo would take back the release before.
        EventKind::Halted if is_undone || rollout::will_undo(&pass.group) => &["rollout history"],
        EventKind::Halted if record.fallback().is_some() => &["rollout retry", "rollout undo"],
        EventKind::Halted => &["rollout retry"],
        EventKind::Undone => &["rollout history"],
        _ => &[],
    };
    if let Some(failure) = record.undone().filter(|_| kind == EventKind::Undone) {
        message += &format!(", because {}", failure.cause);
    }
    message.truncate(message.floor_char_boundary(MAX_MESSAGE));
    let next = next.iter().map(|command| format!("reeve {command} {group}")).collect();
    Notice { id, at, kind, revision: record.revision().clone(), group, machine, by, message, next }
}
