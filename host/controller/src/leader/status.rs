//! The cluster's status, from what the groups last reported.

use std::collections::{BTreeMap, BTreeSet};

use reeve_model::control::{ControlError, StatusQuery};
use reeve_model::ids::GroupName;
use reeve_model::status::{
    Condition, ConditionKind, GroupStatus, MachineState, MachineStatus, Phase, Status,
};
use reeve_model::time::Now;

use super::context::LeaderContext;
use super::groups::Report;
use super::policies;
use crate::plan::GroupReport;

/// How many machines that belong to no group a warning names.
const NAMED_ORPHANS: usize = 10;

pub async fn status(leader: &LeaderContext, query: &StatusQuery) -> Result<Status, ControlError> {
    let (term, reports) = (&leader.term, leader.term.groups.reports_of(query.group.as_ref()).await?);
    if let Some(name) =
        query.group.as_ref().filter(|name| reports.get(*name).is_none_or(|it| it.last.is_none()))
    {
        term.groups.report(name).await?;
    }
    let (mut shown, mut unmanaged, mut warnings) = (Vec::new(), BTreeMap::new(), Vec::new());
    for (name, Report { last, problem }) in &reports {
        let Some(mut status) = last.as_ref().map(|report| group_status(report, query, term.tasks.now()))
        else {
            warnings.extend(problem.iter().map(|problem| format!("group {name} is not managed: {problem}")));
            unmanaged.extend(problem.iter().map(|problem| (name.clone(), problem.to_string())));
            continue;
        };
        problem.iter().for_each(|problem| mark_unknown(&mut status, problem));
        let condition = status.conditions.iter().find(|it| it.kind.stops_management());
        unmanaged.extend(condition.map(|it| (name.clone(), it.message.clone())));
        shown.push(status);
    }
    let failures = term.groups.policy_failures();
    let policies = policies::statuses(term, |name| failures.get(name).cloned());

    warnings.extend(policies::warnings(term));
    warnings.extend(describe_orphans(leader).await?);
    let view = term.view.lock();
    warnings.extend(view.missing_policy.iter().map(ToString::to_string));
    warnings.extend(
        view.hosts.iter().filter_map(|host| Some(format!("host {}: {}", host.url, host.problem.as_ref()?))),
    );
    let (cluster, hosts) = (view.settings.cluster.clone(), Vec::clone(&view.hosts));
    Ok(Status { cluster, leader: term.leader.clone(), hosts, groups: shown, policies, warnings, unmanaged })
}

/// Nobody has looked at the machines since the report, so none counts as ready.
fn mark_unknown(status: &mut GroupStatus, problem: &ControlError) {
    let message = format!("the group is not managed, and the state of its machines is not known: {problem}");
    (status.phase, status.ready, status.waiting_on) = (Phase::Blocked, 0, vec![message.clone()]);
    status.conditions.retain(|condition| status.warnings.contains(&condition.message));
    status.conditions.insert(0, Condition { kind: ConditionKind::Stalled, message });
    for machine in &mut status.machines {
        if matches!(machine.state, MachineState::Ready | MachineState::Parked) {
            (machine.state, machine.detail) = (MachineState::Unready, Some("it is not being checked".into()));
        }
    }
}

fn group_status(report: &GroupReport, query: &StatusQuery, now: Now) -> GroupStatus {
    let with_age = |it: &MachineStatus| MachineStatus {
        age_seconds: now.wall.since(it.launched_at).as_secs_f64(),
        ..it.clone()
    };
    let all = || report.machines.iter();
    let is_ready = |it: &&MachineStatus| matches!(it.state, MachineState::Ready | MachineState::Parked);
    let machines = match query.limit {
        _ if query.without_machines => Vec::new(),
        None => {
            // A list that grows would leave its earlier forms behind in the heap.
            let mut machines = Vec::with_capacity(report.machines.count());
            machines.extend(all().map(with_age));
            machines
        }
        Some(limit) => {
            all().filter(|it| !is_ready(it)).chain(all().filter(is_ready)).take(limit).map(with_age).collect()
        }
    };
    let disruptions = report.disruptions.iter().take(query.limit.unwrap_or(usize::MAX)).cloned().collect();
    let age_seconds = now.moment.since(report.at).as_secs_f64();
    let mut status = GroupStatus { machines, disruptions, age_seconds, ..report.status.clone() };
    let read = status.signals.iter_mut().filter(|signal| signal.value.is_some());
    read.for_each(|signal| signal.age_seconds += age_seconds);
    status
}

async fn describe_orphans(leader: &LeaderContext) -> Result<Vec<String>, ControlError> {
    let orphans = leader.listings.orphans(|_| true);
    if orphans.is_empty() {
        return Ok(Vec::new());
    }
    let reports = leader.term.groups.reports().await?;
    let machines = reports.values().flat_map(|report| &report.last).flat_map(|last| last.machines.iter());
    let adopted: BTreeSet<_> = machines.filter_map(|it| it.backend_id.as_ref()).collect();
    let view = leader.term.view.lock();
    let mut by_origin: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for instance in &orphans {
        let (Some(marks), Some(id)) = (&instance.marks, &instance.backend_id) else { continue };
        if !adopted.contains(id) && !view.released.contains(&marks.machine) {
            by_origin.entry((&marks.group, marks.store == view.store)).or_default().push(id.as_str());
        }
    }
    let describe = |((group, is_ours), ids): ((&GroupName, bool), Vec<&str>)| {
        let (named, rest) = ids.split_at(ids.len().min(NAMED_ORPHANS));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        let ids = named.join(", ") + &more;
        match is_ours {
            true => format!(
                "machines of a group {group} that the store lacks are left alone until it is applied: {ids}"
            ),
            false => format!(
                "machines of another store's group {group} are left alone until they are adopted: {ids}"
            ),
        }
    };
    Ok(by_origin.into_iter().map(describe).collect())
}
