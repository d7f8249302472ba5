//! `reeve explain`: how a group or a machine came to be as it is.

use std::time::Duration;

use reeve_model::control::ControlError;
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::GroupName;
use reeve_model::status::{Explanation, GroupStatus, MachineStatus};
use reeve_model::time::format_duration;

use super::term::Term;
use crate::plan::GroupReport;

/// How many events an explanation has.
const EXPLAINED_EVENTS: usize = 40;

pub async fn explain(term: &Term, subject: &str) -> Result<Explanation, ControlError> {
    if term.groups.reports().await?.contains_key(subject) {
        return Ok(explain_group(term, &*term.groups.report(&subject.into()).await?));
    }
    let found = term.groups.find_machine(subject).await.ok();
    let id = found.as_ref().map_or(subject.into(), |(_, machine)| machine.id.clone());
    let events =
        latest_events(term, |it| it.machine.as_ref() == Some(&id) || it.message.contains(id.as_str()));
    if let Some((report, machine)) = found {
        return Ok(explain_machine(term, &report, machine, events));
    }
    let group =
        events.iter().find(|event| event.machine.as_ref() == Some(&id)).and_then(|event| event.group.clone());
    let group =
        group.ok_or_else(|| ControlError::NotFound(format!("no group or machine is called {subject}")))?;
    Ok(Explanation {
        group,
        summary: vec![format!("{id} is gone")],
        machine: Some(id),
        decisions: Vec::new(),
        events,
    })
}

fn explain_group(term: &Term, report: &GroupReport) -> Explanation {
    let GroupStatus { name, phase, ready, target, revision, waiting_on, warnings, .. } = &report.status;
    let mut summary = vec![format!(
        "group {name} is {phase}: {ready} ready for a target of {target}, at revision {revision}"
    )];
    summary.extend(waiting_on.iter().map(|line| format!("it waits on: {line}")).chain(warnings.clone()));
    let events = latest_events(term, |event| event.group.as_ref() == Some(name));
    Explanation { group: name.clone(), machine: None, summary, decisions: report.decisions.clone(), events }
}

fn explain_machine(
    term: &Term,
    report: &GroupReport,
    machine: MachineStatus,
    events: Vec<Event>,
) -> Explanation {
    let (status, id) = (&report.status, &machine.id);
    let events = [cause_of_launch(term, &status.name, &machine, &events), events].concat();
    let age =
        format_duration(Duration::from_secs(term.tasks.now().wall.since(machine.launched_at).as_secs()));
    let mut summary = vec![format!("{id} is {}, {age} old, at revision {}", machine.state, machine.revision)];
    summary.extend(
        (machine.revision != status.revision)
            .then(|| format!("its group is at revision {}", status.revision)),
    );
    let flags = [
        (machine.protected, "it is protected"),
        (machine.dirty, "it is dirty"),
        (machine.overdue, "it is overdue"),
    ];
    summary.extend(flags.into_iter().filter(|(set, _)| *set).map(|(_, line)| line.to_owned()));
    summary.extend(report.waits.iter().filter(|wait| wait.concerns(id)).map(ToString::to_string));
    summary.extend(report.warnings.iter().filter(|warning| warning.concerns(id)).map(ToString::to_string));
    let decisions = report.decisions.iter().filter(|it| it.machine.as_ref().is_none_or(|about| about == id));
    Explanation {
        group: status.name.clone(),
        machine: Some(id.clone()),
        summary,
        decisions: decisions.cloned().collect(),
        events,
    }
}

/// What left the group a machine short, with the policies' answers if they did. A successor's
/// `own` events say why it was launched.
fn cause_of_launch(term: &Term, group: &GroupName, machine: &MachineStatus, own: &[Event]) -> Vec<Event> {
    if own.first().is_none_or(|first| first.kind != EventKind::Launched) {
        return Vec::new();
    }
    let mut before =
        term.events.select(|it| it.group.as_ref() == Some(group) && it.at <= machine.launched_at);
    let makes_room = |it: &&Event| {
        matches!(it.kind, EventKind::Applied | EventKind::Scaled | EventKind::Lost) || it.reason.is_some()
    };
    let Some(cause) = before.iter().rfind(makes_room).cloned() else { return Vec::new() };
    before.retain(|it| *it == cause || (it.kind == EventKind::Decision && it.at == cause.at));
    before
}

fn latest_events(term: &Term, keep: impl Fn(&Event) -> bool) -> Vec<Event> {
    let mut events = term.events.select(keep);
    events.split_off(events.len().saturating_sub(EXPLAINED_EVENTS))
}
