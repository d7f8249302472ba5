//! What in a status needs an operator, and what to do about it. `status --check` fails on the
//! problems among these, and `doctor` shows them all.

use reeve_model::spec::Mode;
use reeve_model::status::{ConditionKind, Failure, GroupStatus, Phase, PolicyState, Status};
use reeve_model::words;
use serde::Serialize;

words! {
    Level {
        Ok = "ok",
        Warning = "warning",
        Problem = "problem",
    }
}

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    pub subject: String,
    pub message: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(subject: impl ToString, message: impl ToString) -> Self {
        Self { level: Level::Ok, subject: subject.to_string(), message: message.to_string(), fix: None }
    }

    pub fn warning(subject: impl ToString, message: impl ToString, fix: impl ToString) -> Self {
        Self { level: Level::Warning, fix: Some(fix.to_string()), ..Self::ok(subject, message) }
    }

    pub fn problem(subject: impl ToString, message: impl ToString, fix: impl ToString) -> Self {
        Self { level: Level::Problem, ..Self::warning(subject, message, fix) }
    }
}

pub fn in_status(status: &Status) -> Vec<Finding> {
    let mut found = Vec::new();
    for host in &status.hosts {
        let fix = "put that right on the host; machines keep running if it has to be restarted";
        found.extend(
            host.problem.iter().map(|problem| Finding::problem(format!("host {}", host.url), problem, fix)),
        );
    }
    for policy in &status.policies {
        let name = &policy.info.name;
        let fix = match policy.state {
            PolicyState::Rejected => format!(
                "mend or remove its file in the leader's policy directory; \
                 if it is gone for good, run `reeve policy forget {name}`"
            ),
            _ => "mend its file or its settings; `reeve policy test` and `reeve replay` show what it does"
                .into(),
        };
        let error =
            policy.error.as_deref().or((policy.state == PolicyState::Rejected).then_some("it is rejected"));
        found.extend(error.map(|error| Finding::problem(format!("policy {name}"), error, fix)));
    }
    for (name, why) in &status.unmanaged {
        let fix = "put right what it names; until then, no machine of the group is replaced";
        found.push(Finding::problem(format!("group {name}"), format!("not managed: {why}"), fix));
    }
    for warning in status.warnings.iter().filter(|it| !status.unmanaged.values().any(|why| it.ends_with(why)))
    {
        found.push(Finding::warning(
            "cluster",
            warning,
            "`reeve events` and the leader's log show what led to it",
        ));
    }
    let managed = status.groups.iter().filter(|group| !status.unmanaged.contains_key(&group.name));
    managed.for_each(|group| in_group(group, &mut found));
    found
}

/// What the operator can do about a halt.
pub fn next_steps(group: &GroupStatus, failure: &Failure) -> String {
    let name = &group.name;
    let mut ways = vec![format!("put it right and run `reeve rollout retry {name}`")];
    let in_chain =
        |policy: &&_| group.disruptions.iter().flat_map(|it| &it.handlers).any(|it| it.policy == **policy);
    ways.extend(
        failure.policy.iter().filter(in_chain).map(|it| format!("run `reeve rollout skip {name} {it}`")),
    );
    ways.extend(group.undo_to.as_ref().map(|_| format!("go back with `reeve rollout undo {name}`")));
    ways.join(", or ")
}

fn in_group(group: &GroupStatus, found: &mut Vec<Finding>) {
    let GroupStatus { name, ready, target, .. } = group;
    let (subject, waiting_on) = (format!("group {name}"), group.waiting_on.join("; "));
    let explain = format!("`reeve explain {name}` shows what led to it");
    let mut problem = |message: String, fix: &str| found.push(Finding::problem(&subject, message, fix));
    if let Some(failure) = &group.halted {
        problem(format!("halted: {}", failure.cause), &next_steps(group, failure));
    } else if group.phase == Phase::Blocked {
        problem(format!("blocked: {waiting_on}"), &explain);
    } else if group.is_short() {
        problem(format!("{ready} of {target} machines are ready: {waiting_on}"), &explain);
    }
    let crashes = group.condition(ConditionKind::CrashLoop);
    crashes.into_iter().for_each(|message| problem(message.clone(), &explain));
    if let Some(failure) = &group.undone {
        problem(format!("its last rollout was undone: {}", failure.cause), "apply a revision that works");
    }
    if group.phase == Phase::Paused || group.condition(ConditionKind::Paused).is_some() {
        let fix = match group.mode {
            Mode::Observe => "apply it with mode = \"manage\" to let Reeve act".into(),
            Mode::Manage => format!("`reeve rollout resume {name}` ends a pause, and `promote` a canary"),
        };
        found.push(Finding::warning(&subject, format!("paused: {waiting_on}"), fix));
    }
    found.extend(
        group
            .warnings
            .iter()
            .filter(|warning| Some(*warning) != crashes)
            .map(|warning| Finding::warning(&subject, warning, &explain)),
    );
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn steady_group() -> GroupStatus {
        serde_json::from_value(serde_json::json!({
            "name": "web", "backend": "process", "mode": "manage", "generation": 1, "target": 3, "min": 0,
            "revision": "r", "phase": "steady", "destroying": false, "total": 3, "ready": 3, "updated": 3,
            "waiting_on": [], "warnings": [], "signals": [], "disruptions": [], "machines": [],
        }))
        .unwrap()
    }

    fn levels(phase: Phase, ready: u32) -> Vec<Level> {
        let mut found = Vec::new();
        in_group(&GroupStatus { phase, ready, ..steady_group() }, &mut found);
        found.iter().map(|finding| finding.level).collect()
    }

    #[test]
    fn a_rollout_is_no_problem_but_a_blocked_or_short_group_is() {
        assert_eq!(levels(Phase::Steady, 3), []);
        assert_eq!(levels(Phase::Updating, 2), []);
        assert_eq!(levels(Phase::Paused, 3), [Level::Warning]);
        assert_eq!(levels(Phase::Scaling, 2), [Level::Problem]);
        assert_eq!(levels(Phase::Blocked, 3), [Level::Problem]);
    }
}
