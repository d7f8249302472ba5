//! Giving out serving sets, and telling each group who has seen its set.

use std::collections::BTreeMap;

use reeve_model::control::ControlError;
use reeve_model::ids::GroupName;
use reeve_model::serving::{Endpoint, Poller, ServingSet};
use reeve_model::status::MachineStatus;

use super::groups::{Input, Report};
use super::term::Term;
use crate::plan::{GroupReport, Observation};

pub async fn serving(
    term: &Term,
    names: &[GroupName],
    poller: Option<Poller>,
) -> Result<Vec<ServingSet>, ControlError> {
    let mut reports = term.groups.reports().await?;
    // A group that is gone must not freeze the lists of the others.
    reports.retain(|name, _| names.is_empty() || names.contains(name));
    if let Some(name) = names.first().filter(|_| reports.is_empty()) {
        return Err(term.groups.not_found(name));
    }
    let Some(poller) = poller else {
        return reports.iter().map(|(name, report)| serving_set(name, report, false)).collect();
    };
    let sets = sets_for_poller(&reports);
    for (name, report) in &reports {
        let changed_at = report.last.as_ref().map(|it| it.serving.changed_at).unwrap_or_default();
        let seen = sets.as_ref().map(|_| changed_at).map_err(ToString::to_string);
        term.groups.tell(name, Input::Observation(Observation::Polled(poller.clone(), seen)));
    }
    sets
}

/// A poller that is refused keeps what it has, whereas an empty answer cuts off all traffic.
fn sets_for_poller(reports: &BTreeMap<GroupName, Report>) -> Result<Vec<ServingSet>, ControlError> {
    let sets = reports.iter().map(|(name, report)| serving_set(name, report, true));
    let sets = sets.collect::<Result<Vec<_>, _>>()?;
    let is_short = |set: &ServingSet| {
        let wants_machines = reports[&set.group].last.as_ref().is_some_and(|it| it.status.target > 0);
        wants_machines && set.endpoints.iter().all(|it| it.address().is_none())
    };
    Err(ControlError::Unavailable(match sets.first() {
        None => "no group has been applied".into(),
        Some(_) if !sets.iter().all(is_short) => return Ok(sets),
        Some(set) if set.endpoints.is_empty() => format!("no machine of group {} serves yet", set.group),
        Some(set) => format!("the machines of group {} have no port: set `port` under [traffic]", set.group),
    }))
}

fn serving_set(name: &GroupName, report: &Report, with_last: bool) -> Result<ServingSet, ControlError> {
    let unsure = |why: String| {
        ControlError::Unavailable(format!("it is not known which machines of group {name} serve: {why}"))
    };
    let report = report.clone().current().map_err(|problem| unsure(problem.to_string()))?;
    let GroupReport { serving, machines, .. } = &*report;
    if !serving.is_known {
        return Err(unsure("the leader has yet to look at them all".into()));
    }
    let is_listed = |it: &&MachineStatus| it.serving || (with_last && serving.last.contains(&it.id));
    let endpoints = machines.iter().filter(is_listed).map(|it| Endpoint {
        machine: it.id.clone(),
        member: it.member.clone(),
        revision: it.revision.clone(),
        ip: it.ip.clone(),
        port: serving.port.or(it.port),
    });
    Ok(ServingSet { group: name.clone(), endpoints: endpoints.collect() })
}
