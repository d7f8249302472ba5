//! `reeve explain`: how a group or a machine came to be as it is.

use std::time::Duration;

use reeve_model::control::ControlError;
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::GroupName;
use reeve_model::status::{Explanation, GroupStatus, MachineStatus};
use reeve_model::time::format_duration;

use super::term::Term;
use crate::plan::GroupReport;
use crate::state::{Entry, Machine};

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
        let group = term.groups.copy(&report.status.name).await?;
        return Ok(explain_machine(term, &report, machine, group.machines.find(&id), events));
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
    record: Option<&Entry>,
    events: Vec<Event>,
) -> Explanation {
    let (status, id) = (&report.status, &machine.id);
    let mut events =
        [record.map(|it| cause_of_launch(term, &status.name, it)).unwrap_or_default(), events].concat();
    events.sort_by_key(Event::id);
    events.dedup();
    let age =
        format_duration(Duration::from_secs(term.tasks.now().wall.since(machine.launched_at).as_secs()));
    let mut summary = vec![format!("{id} is {}, {age} old, at revision {}", machine.state, machine.revision)];
    summary.extend(
        (machine.revision != status.revision)
            .then(|| format!("its group is at revision {}", status.revision)),
    );
    summary.extend(
        record
            .and_then(|it| it.replaces())
            .map(|it| format!("it was launched in place of {}, which was {}", it.machine, it.fate)),
    );
    let flags = [
        (record.is_some_and(|it| it.added()), "it was launched to bring the group up to its target"),
        (machine.serving, "it is in the serving set"),
        (machine.protected, "it is protected"),
        (machine.dirty, "it is dirty"),
        (machine.overdue, "it is overdue"),
    ];
    summary.extend(flags.into_iter().filter(|(set, _)| *set).map(|(_, line)| line.to_owned()));
    let waits = report.waits.iter().chain(&report.more_waits);
    summary.extend(waits.filter(|wait| wait.concerns(id)).map(ToString::to_string));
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

/// The event behind the machine's stored cause, with the policies' answers if they led to it.
fn cause_of_launch(term: &Term, group: &GroupName, machine: &Machine) -> Vec<Event> {
    let mut before =
        term.events.select(|it| it.group.as_ref() == Some(group) && it.at <= machine.launched_at());
    let is_cause = |it: &&Event| match machine.replaces() {
        Some(vacancy) => {
            it.machine.as_ref() == Some(&vacancy.machine)
                && (it.kind == EventKind::Lost || it.reason.is_some())
        }
        None => machine.added() && matches!(it.kind, EventKind::Applied | EventKind::Scaled),
    };
    let Some(cause) = before.iter().rfind(is_cause).cloned() else { return Vec::new() };
    before.retain(|it| *it == cause || (it.kind == EventKind::Decision && it.at == cause.at));
    before
}

fn latest_events(term: &Term, keep: impl Fn(&Event) -> bool) -> Vec<Event> {
    let mut events = term.events.select(keep);
    events.split_off(events.len().saturating_sub(EXPLAINED_EVENTS))
}
