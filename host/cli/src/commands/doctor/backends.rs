//! The backends, as the leader finds them. Asking them from here would test this shell's sockets and
//! credentials, which are not the host's.

use reeve_model::spec::BackendKind;
use reeve_model::status::GroupStatus;

use crate::findings::Finding;
use crate::output::list;

/// How a group's status begins to say that its backend, or the Swarm, fails.
const BACKEND_ERRORS: [&str; 2] = ["the backend cannot be listed: ", "nothing can be launched: "];
const SWARM_ERRORS: [&str; 1] = ["the Swarm cannot be read: "];
const NOT_HEARD_YET: [&str; 1] = ["the backend's first listing"];

pub fn check(groups: &[GroupStatus]) -> Vec<Finding> {
    let mut found: Vec<_> = BackendKind::ALL.iter().map(|&kind| backend(kind, groups)).collect();
    let fix = "run the hosts on Swarm managers, or point their DOCKER_HOST at one";
    let swarm = groups.iter().find_map(|group| line_of(group, &SWARM_ERRORS));
    found.extend(swarm.map(|line| Finding::problem("swarm", line, fix)));
    found
}

/// Whether a line of a group's status is one that [`check`] reports.
pub fn covers(line: &str) -> bool {
    starts_with_any(line, &BACKEND_ERRORS) || starts_with_any(line, &SWARM_ERRORS)
}

fn backend(kind: BackendKind, groups: &[GroupStatus]) -> Finding {
    let subject = format!("backend {kind}");
    let users: Vec<_> = groups.iter().filter(|group| group.backend == kind).collect();
    let said = |starts| users.iter().find_map(|group| Some((&group.name, line_of(group, starts)?)));
    match said(&BACKEND_ERRORS) {
        Some((group, line)) => Finding::problem(subject, format!("in group {group}, {line}"), fix(kind)),
        None if said(&NOT_HEARD_YET).is_some() => {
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
        BackendKind::Ec2 => "check the host's AWS region, credentials and permissions",
    }
}

fn line_of<'a>(group: &'a GroupStatus, starts: &[&str]) -> Option<&'a String> {
    group.waiting_on.iter().chain(&group.warnings).find(|line| starts_with_any(line, starts))
}

fn starts_with_any(line: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| line.starts_with(start))
}
