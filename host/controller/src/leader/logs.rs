//! `reeve logs`: a machine's output, also after the machine has gone.

use reeve_model::control::ControlError;
use reeve_model::event::EventKind;
use reeve_model::ids::{Digest, GroupName, MachineId};
use reeve_model::log::{LogPage, MachineLog};
use reeve_model::ports::backend::Handle;
use reeve_model::redact::redact;
use reeve_model::spec::BackendKind;
use reeve_model::token::Scope;
use serde_json::json;

use super::source::Source;
use super::term::Term;

/// The cursor after the output that an event has kept. Nothing follows it.
const END: &str = "end";

pub async fn log(
    term: &Term,
    id: &str,
    after: Option<&str>,
    scope: &Scope,
) -> Result<MachineLog, ControlError> {
    let (group, machine) = match find(term, id).await {
        Ok(found) if scope.covers(&found.0) => found,
        Err(error) if !scope.is_limited() || !matches!(error, ControlError::NotFound(_)) => {
            return Err(error);
        }
        _ => return Err(ControlError::Forbidden(scope.refusal())),
    };
    let (host, wanted) = (term.host.clone(), machine.clone());
    let look = term.groups.look(&group, move |group| {
        let entry = group.machines.find(&wanted);
        let handle = Handle {
            backend_id: entry.and_then(|it| it.backend_id().cloned()),
            adopted: entry.filter(|it| it.adopted()).map(|it| it.fingerprint()),
            machine: wanted,
            ..Handle::default()
        };
        let current = group.templates.get(entry.map_or(group.record.revision(), |it| it.revision()));
        (Source::of(&host, &group.record), handle, entry.is_none(), json!(current))
    });
    let (source, handle, ended, current) = look.await?;
    let refused = |why: String| ControlError::Refused(format!("the log of {machine} {why}"));
    if source.kind == BackendKind::Exec {
        return Err(refused("cannot be read: an exec provider gives none".into()));
    }
    let withheld = |error| refused(format!("is withheld, as its secrets cannot be hidden: {error}"));
    term.fill_in(Default::default(), &current).await.map_err(withheld)?;
    // The revision of a machine that is gone is not known, so it may have had any secret.
    let all = if ended { term.ports.secrets.all().await.map_err(withheld)? } else { Vec::new() };
    // Beside the backend's cursor stands a mark of the last line, which finds its place in what an event has kept.
    let (seen, after) = after.map(|it| it.split_once('~').unwrap_or(("", it))).unzip();
    let read = async { source.backend?.read_log(&handle, after).await };
    let mut page = match after {
        Some(END) => LogPage { text: String::new(), cursor: END.into() },
        _ => term.look_up(read).await.map_err(|error| refused(format!("cannot be read: {error}")))?,
    };
    if ended && page == LogPage::default() {
        let kept =
            term.events.select(|it| it.kind == EventKind::Output && it.machine.as_ref() == Some(&machine));
        let output = kept.last().and_then(|event| event.message.split_once('\n')).unwrap_or_default().1;
        let lines: Vec<_> = output.split_inclusive('\n').collect();
        let known = lines.iter().rposition(|line| Some(&*mark(line)) == seen).map_or(0, |at| at + 1);
        page = LogPage { text: lines[known..].concat(), cursor: END.into() };
    }
    let (host, LogPage { mut text, cursor }) = (term.host.clone(), page);
    let hide = term.tasks.blocking(move || {
        host.secrets.hide(&mut text);
        redact(all.iter().map(String::as_str), &text)
    });
    let text = hide.await.ok_or_else(|| refused("is withheld, as hiding its secrets failed".into()))?;
    let seen = text.lines().next_back().map_or(seen.unwrap_or_default().into(), mark);
    Ok(MachineLog { group, machine, text, cursor: format!("{seen}~{cursor}"), ended })
}

fn mark(line: &str) -> String {
    format!("{:.16}", Digest::of(line.trim_end().as_bytes()).as_str())
}

/// Among the groups' machines, and then among those that recent events name.
async fn find(term: &Term, id: &str) -> Result<(GroupName, MachineId), ControlError> {
    match term.groups.find_machine(id).await {
        Ok((report, machine)) => Ok((report.status.name.clone(), machine.id)),
        Err(absent @ ControlError::NotFound(_)) => {
            let named =
                term.events.select(|event| event.machine.as_ref().is_some_and(|it| it.as_str() == id));
            named.into_iter().find_map(|event| event.group.zip(event.machine)).ok_or(absent)
        }
        Err(error) => Err(error),
    }
}
