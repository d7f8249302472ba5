//! The backends, as the leader finds them. Asking them from here would test this shell's sockets and
//! credentials, which are not the host's.

use reeve_model::spec::BackendKind;
use reeve_model::status::{ConditionKind, GroupStatus};

use crate::findings::Finding;
use crate::output::list;

pub fn check(groups: &[GroupStatus]) -> Vec<Finding> {
    let mut found: Vec<_> = BackendKind::ALL.iter().map(|&kind| backend(kind, groups)).collect();
    let fix = "run the hosts on Swarm managers, or point their DOCKER_HOST at one";
    let swarm = groups.iter().find_map(|group| group.condition(ConditionKind::SwarmUnreadable));
    found.extend(swarm.map(|line| Finding::problem("swarm", line, fix)));
    found
}

fn backend(kind: BackendKind, groups: &[GroupStatus]) -> Finding {
    let subject = format!("backend {kind}");
    let users: Vec<_> = groups.iter().filter(|group| group.backend == kind).collect();
    let find = |kind| users.iter().find_map(|group| Some((&group.name, group.condition(kind)?)));
    match find(ConditionKind::BackendFailing) {
        Some((group, line)) => Finding::problem(subject, format!("in group {group}, {line}"), fix(kind)),
        None if find(ConditionKind::BackendUnlisted).is_some() => {
            Finding::warning(subject, "it has not answered the leader yet", fix(kind))
        }
        None if users.is_empty() => Finding::ok(subject, "no group uses it, so it is not contacted"),
        None => {
            let names = list(users.iter().map(|group| &group.name));
            Finding::ok(subject, format!("it answers the leader, for {names}"))
        }
    }
}

fn fix(kind: BackendKind) -> &'static str {
    match kind {
        BackendKind::Process => {
            "let the host's user write to the state directory and run the group's program"
        }
        BackendKind::Docker => {
            "start Docker, let the host's user open its socket, or set the host's DOCKER_HOST"
        }
        BackendKind::Exec => {
            "run `reeve backend test` on the group's file, as the host's user on the leader's computer"
        }
        BackendKind::Ec2 => "check the host's AWS region, credentials and permissions",
    }
}
