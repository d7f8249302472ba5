//! Keeping the serving set, and finding out when each poller has seen a machine leave it.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::policy::Reason;
use reeve_model::ports::backend::InstanceState;
use reeve_model::serving::Poller;
use reeve_model::time::{Moment, format_duration};

use super::notes::Warning;
use super::pass::Pass;
use crate::state::{Disruption, Editor, Entry, ObservedPoller, Readiness, Slot, Traffic};

/// Pollers at one address cannot be told apart, so each gets at least Traefik's usual interval.
const USUAL_INTERVAL: Duration = Duration::from_secs(5);
/// How long a poller may take to act on an answer, as Traefik's throttle does.
const REACTION_TIME: Duration = Duration::from_secs(2);
/// The time for requests in flight, where a polled group's file gives no `drain_for`.
const DEFAULT_DRAIN: Duration = Duration::from_secs(3);
/// A poller is given up when it has been silent for two intervals, rounded up to a multiple of this.
const SILENCE_STEP: u64 = 30;
/// A longer time between two requests is not taken for an interval.
const LONGEST_INTERVAL: Duration = Duration::from_secs(120);
/// The same, for an interval that the poller states.
const LONGEST_STATED_INTERVAL: Duration = Duration::from_secs(3600);
/// How long Traefik may wait after polls that have failed.
const LONGEST_BACKOFF: Duration = Duration::from_secs(90);
/// How much later than its interval a probe may report.
const SLACK: Duration = Duration::from_secs(1);
/// Further pollers of a group count as one.
const MAX_POLLERS: usize = 100;

/// `seen` is the `changed_at` of the set that the poller got, or why it was refused.
pub fn take_poll(pass: &mut Pass, Poller { name, interval }: Poller, seen: Result<Moment, String>) {
    let (now, known) = (pass.now.moment, &pass.group.memory.serving.pollers);
    let name = if known.len() < MAX_POLLERS || known.contains_key(&name) { name } else { "others".into() };
    let before = known.get(&name);
    if before.is_none() && seen.is_err() {
        return;
    }
    let gap = before.filter(|it| !it.backs_off).map(|it| now.since(it.polled_at).min(LONGEST_INTERVAL));
    let interval = interval.or(gap).unwrap_or_default().min(LONGEST_STATED_INTERVAL);
    let silence = (2 * interval + USUAL_INTERVAL).as_secs().next_multiple_of(SILENCE_STEP);
    let poller = ObservedPoller {
        polled_at: now,
        seen: seen.clone().ok().max(before.and_then(|it| it.seen)),
        backs_off: seen.is_err(),
        refusal: seen.err(),
    };
    pass.group.memory_mut().serving.pollers.insert(name.clone(), poller);
    pass.group.record_mut().add_poller(name, silence);
}

pub fn follow(pass: &mut Pass) {
    let given_up_at = follow_pollers(pass);
    pass.group.memory_mut().serving.unknown = 0;
    let last = std::mem::take(&mut pass.group.memory_mut().serving.last);
    if pass.group.counts().serving as usize == pass.group.machines.len() {
        return;
    }
    let machines = &pass.group.machines;
    let is_well = |it: &Entry| match it.observed.readiness {
        Readiness::Unknown(_) => it.observed.traffic == Traffic::Serving,
        _ => it.observed.is_ready(),
    };
    let candidates = || machines.values().filter(|it| may_serve(it));
    let all_unready_since = match candidates().any(is_well) {
        true => None,
        false => candidates().map(|it| it.observed.readiness_since).max(),
    };
    let (now, before) = (pass.now.moment, pass.group.memory.serving.changed_at);
    let left_at = now.max(before + Duration::from_nanos(1));
    let (slots, mut leaving) = (pass.group.select_eventful(|it| !it.serves_as_before()), Vec::new());
    for &slot in &slots {
        let machine = &pass.group[slot];
        let traffic = match (belongs(&pass.group, machine, all_unready_since), machine.observed.traffic) {
            (Some(true), _) => Traffic::Serving,
            (Some(false), Traffic::Unknown) if !machine.served() => Traffic::Never,
            (Some(false), Traffic::Unknown | Traffic::Serving) => Traffic::Leaving(left_at),
            (_, traffic) => traffic,
        };
        let memory = &mut pass.group.memory_mut().serving;
        memory.unknown += usize::from(traffic == Traffic::Unknown);
        if let Traffic::Leaving(since) = traffic {
            memory.changed_at = memory.changed_at.max(since);
            leaving.push((slot, since));
        }
        pass.group.observed_mut(slot).traffic = traffic;
    }
    // With no other machine to turn to, a poller gains nothing by knowing, and is not told.
    let has_alternative = pass.group.record.target() == 0
        || pass
            .group
            .machines
            .values()
            .any(|it| matches!(it.observed.traffic, Traffic::Serving | Traffic::Unknown));
    for slot in last.iter().filter_map(|id| pass.group.machines.slot_of(id.as_str())).collect::<Vec<_>>() {
        let machine = &pass.group[slot];
        if !matches!(machine.observed.traffic, Traffic::Out(_)) || !is_up(machine) {
            continue;
        } else if has_alternative {
            pass.group.observed_mut(slot).traffic = Traffic::Leaving(left_at);
            pass.group.memory_mut().serving.changed_at = left_at;
            leaving.push((slot, left_at));
        } else {
            keep_for_pollers(pass, slot);
        }
    }
    for (slot, since) in leaving {
        let is_polled = is_polled(&pass.group, &pass.group[slot]);
        if !has_alternative || !is_polled {
            pass.group.observed_mut(slot).traffic = Traffic::Out(now);
            if is_polled && is_up(&pass.group[slot]) {
                keep_for_pollers(pass, slot);
            }
        } else if !poll_pollers(pass, slot, since) {
            given_up_at.into_iter().for_each(|moment| pass.wake_at(moment));
            continue;
        }
        // A live machine's handlers were asked earlier in this pass, and may be waiting for this.
        if pass.group[slot].disruption().is_some_and(Disruption::withdrawn) {
            pass.wake_now();
        }
    }
}

fn keep_for_pollers(pass: &mut Pass, slot: Slot) {
    let id = pass.group[slot].id().clone();
    pass.group.memory_mut().serving.last.insert(id);
}

/// A new leader may have yet to list it.
fn is_up(machine: &Entry) -> bool {
    machine.observed.state().is_none_or(|state| state == InstanceState::Running)
        && !machine.observed.is_lost()
        && machine.retirement().is_none_or(|it| !it.terminated())
}

fn may_serve(machine: &Entry) -> bool {
    let is_withdrawn = machine.disruption().is_some_and(Disruption::withdrawn);
    machine.is_live() && machine.served() && !is_withdrawn && !machine.observed.is_lost()
}

/// Whether the machine belongs in the set. `None` leaves it where it is.
fn belongs(group: &Editor, machine: &Entry, all_unready_since: Option<Moment>) -> Option<bool> {
    let observed = &machine.observed;
    let is_running = observed.state() == Some(InstanceState::Running);
    match observed.readiness {
        _ if !may_serve(machine) => Some(false),
        Readiness::Ready => Some(true),
        // If all fail their check, the check may be what is broken. Each finds that out at its next
        // probe, so the set that stands is the one from before the first of those.
        Readiness::Unready(_) => {
            let health = group.health(machine.revision());
            let spread =
                if health.check.is_some() { 2 * health.interval + SLACK } else { health.unhealthy_after };
            let was_in_set =
                |since| observed.traffic == Traffic::Serving || observed.readiness_since + spread >= since;
            Some(is_running && all_unready_since.is_some_and(was_in_set))
        }
        Readiness::Unknown(_) => {
            let was_tried = observed.probe.is_some() || !group.health(machine.revision()).has_check();
            (observed.traffic == Traffic::Unknown && is_running && was_tried).then_some(true)
        }
    }
}

/// Whether a poller may be sending the machine requests that it answers.
fn is_polled(group: &Editor, machine: &Entry) -> bool {
    let port = group.record.spec().traffic.port;
    let has_address = machine.observed.instance.as_ref().is_none_or(|it| port.or(it.port).is_some());
    !group.record.pollers().is_empty() && has_address && !machine.observed.is_lost()
}

/// Says whether the wait for the pollers is over. If so, it notes when the machine's requests end.
fn poll_pollers(pass: &mut Pass, slot: Slot, since: Moment) -> bool {
    let traffic = pass.group.record.spec().traffic;
    if let Some(poller) = pass.group.unaware_poller(since).cloned() {
        let refusal = pass.group.memory.serving.pollers.get(&poller).and_then(|it| it.refusal.clone());
        if let Some(why) = refusal {
            pass.notes.warnings.push_shared(Warning::PollerRefused(poller.clone(), why));
            // It would listen if Reeve could tell it, and goes on sending requests that the machine answers.
            let machine = &pass.group[slot];
            let works = machine.reason() != Some(Reason::Unhealthy) && !machine.interrupted();
            if works && pass.group.record.target() > 0 && !pass.group.record.destroying() {
                return false;
            }
        }
        if !pass.poll_timer(since + traffic.departure_timeout()) || !pass.group.has_room() {
            return false;
        }
        let waited = format_duration(traffic.departure_timeout());
        if pass.update_message("unaware poller", &format!("{since:?}")) {
            let message =
                format!("the poller {poller} has not seen it leave the serving set within {waited}");
            pass.event(EventKind::Traffic, Some(slot), message);
        }
    }
    let in_flight = if traffic.drain_for.is_none() { DEFAULT_DRAIN } else { Duration::ZERO };
    let out_at = pass.now.moment.max(since + USUAL_INTERVAL) + REACTION_TIME + in_flight;
    pass.group.observed_mut(slot).traffic = Traffic::Out(out_at);
    true
}

/// Gives up the pollers that have fallen silent, and returns when the next one will be.
fn follow_pollers(pass: &mut Pass) -> Option<Moment> {
    let (now, mut next) = (pass.now.moment, Vec::new());
    for (name, silence) in pass.group.record.pollers().clone() {
        let inherited = ObservedPoller { polled_at: now, seen: None, backs_off: true, refusal: None };
        let poller = pass.group.memory_mut().serving.pollers.entry(name.clone()).or_insert(inherited);
        let backoff = if poller.backs_off { LONGEST_BACKOFF } else { Duration::ZERO };
        match poller.polled_at + Duration::from_secs(silence) + backoff {
            given_up_at if given_up_at > now => next.push(given_up_at),
            _ => {
                pass.group.record_mut().remove_poller(&name);
                let message = format!("the poller {name} has fallen silent, and is no longer waited for");
                pass.event(EventKind::Traffic, None, message);
            }
        }
    }
    // One that polls rarely is known again by its next poll, which shows its interval.
    let stored = pass.group.record.pollers().clone();
    let pollers = &mut pass.group.memory_mut().serving.pollers;
    pollers.retain(|name, it| stored.contains_key(name) || now.since(it.polled_at) <= LONGEST_INTERVAL);
    next.into_iter().min()
}
