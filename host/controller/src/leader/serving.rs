//! Giving out serving sets, and telling each group who has seen its set.

use reeve_model::control::ControlError;
use reeve_model::ids::GroupName;
use reeve_model::serving::{Endpoint, Poller, ServingSet};

use super::groups::{Input, Report};
use super::term::Term;
use crate::plan::{GroupReport, Observation};

pub async fn serving(
    term: &Term,
    names: &[GroupName],
    poller: Option<Poller>,
) -> Result<Vec<ServingSet>, ControlError> {
    let mut reports = term.groups.reports().await?;
    if let Some(name) = names.iter().find(|name| !reports.contains_key(*name)) {
        return Err(term.groups.not_found(name));
    }
    reports.retain(|name, _| names.is_empty() || names.contains(name));
    let sets: Result<Vec<_>, _> = reports.iter().map(|(name, report)| serving_set(name, report)).collect();
    let Some(poller) = poller else { return sets };
    let sets = sets.and_then(|sets| {
        let wants_machines = |report: &Report| report.last.as_ref().is_some_and(|it| it.status.target > 0);
        let is_short = |set: &ServingSet| set.endpoints.is_empty() && wants_machines(&reports[&set.group]);
        let is_empty = sets.iter().flat_map(|set| &set.endpoints).all(|it| it.address().is_none());
        // A poller that is refused keeps what it has. An empty answer would cut off all traffic.
        match sets.iter().find(|set| is_short(set)) {
            _ if sets.is_empty() => Err(ControlError::Unavailable("no group has been applied".into())),
            Some(set) if is_empty => {
                Err(ControlError::Unavailable(format!("no machine of group {} serves yet", set.group)))
            }
            _ => Ok(sets),
        }
    });
    for (name, report) in &reports {
        let seen = report.last.as_ref().filter(|_| sets.is_ok()).map(|it| it.serving.changed_at);
        term.groups.tell(name, Input::Observation(Observation::Polled(poller.clone(), seen)));
    }
    sets
}

fn serving_set(name: &GroupName, report: &Report) -> Result<ServingSet, ControlError> {
    let unsure = |why: String| {
        ControlError::Unavailable(format!("it is not known which machines of group {name} serve: {why}"))
    };
    let report = report.clone().current().map_err(|problem| unsure(problem.to_string()))?;
    let GroupReport { serving, machines, .. } = &*report;
    if !serving.is_known {
        return Err(unsure("the leader has yet to look at them all".into()));
    }
    let endpoints = machines.iter().filter(|it| it.serving).map(|it| Endpoint {
        machine: it.id.clone(),
        member: it.member.clone(),
        revision: it.revision.clone(),
        ip: it.ip.clone(),
        port: serving.port.or(it.port),
    });
    Ok(ServingSet { group: name.clone(), endpoints: endpoints.collect() })
}
