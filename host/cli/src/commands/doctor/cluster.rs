//! What a host can tell: of itself, the coordinator, its peers, and the leader's status.

use futures::future::join_all;
use reeve_api::{Client, ClientError, ErrorCode, WITHOUT_MACHINES, is_in_the_clear, parse_url};
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::status::Status;

use super::backends;
use crate::commands::status::differing_policies;
use crate::connection::advice;
use crate::findings::{self, Finding};
use crate::output;

/// Each step needs the one before, so the first that fails is the last.
pub async fn check(client: &Client, found: &mut Vec<Finding>) {
    let failed = |subject, error: ClientError| {
        Finding::problem(subject, &error, advice(&error).unwrap_or("the host's log says more"))
    };
    let host = match client.host().await {
        Ok(host) => host,
        Err(error) if error.code() == Some(ErrorCode::Unauthorized) => {
            return found.push(failed("token", error));
        }
        Err(error) => return found.push(failed("host", error)),
    };
    found.push(Finding::ok("host", format!("{} answers, with version {}", host.url, host.version)));
    found.push(Finding::ok("token", "the host accepts it"));
    if host.leaderless.is_some() {
        output::notice("The host knows no leader. Waiting for an election.");
    }
    let status = match client.status(&WITHOUT_MACHINES).await {
        Ok(status) => status,
        Err(error) if host.leaderless.is_some() => {
            let fix = "check that the coordinator runs, and the host's --coordinator; \
                       for a damaged store, restore a backup; machines keep running";
            return found.push(Finding::problem("coordinator", error, fix));
        }
        Err(error) => return found.push(failed("leader", error)),
    };
    found.push(Finding::ok(
        "coordinator",
        format!("{} leads, in epoch {}", status.leader.url, status.leader.epoch),
    ));
    let peers = status.hosts.iter().filter(|peer| peer.id != host.id);
    found.extend(join_all(peers.map(|peer| reach(client, peer))).await);
    found.extend(differences(&status));
    found.extend(status.hosts.iter().filter_map(in_the_clear));
    let in_force = status.policies.iter().filter(|policy| policy.is_loaded()).count();
    found.push(Finding::ok("policies", format!("{in_force} of {} are loaded", status.policies.len())));
    found.extend(copies(&status.policies.iter().map(|it| it.info.name.as_str()).collect::<Vec<_>>()));
    found.extend(backends::check(&status.groups));

    let trouble = findings::in_status(&status);
    for group in &status.groups {
        let fine =
            Finding::ok(format!("group {}", group.name), format!("{}, on {}", group.phase, group.backend));
        found.extend(Some(fine).filter(|fine| trouble.iter().all(|other| other.subject != fine.subject)));
    }
    found.extend(trouble);
}

/// A browser or file manager that will not overwrite a file saves it under a longer name.
fn copies(policies: &[&str]) -> Vec<Finding> {
    let check = |name: &&str| {
        let (original, _) = [" - Copy", " copy", " (", "("].iter().find_map(|mark| name.split_once(mark))?;
        let message = format!("it looks like a copy of policy {original}, and both are in force");
        let fix = format!("move its file over {original}.wasm, or remove it");
        policies.contains(&original).then(|| Finding::warning(format!("policy {name}"), message, fix))
    };
    policies.iter().filter_map(check).collect()
}

async fn reach(client: &Client, peer: &HostRecord) -> Finding {
    let subject = format!("host {}", peer.url);
    match client.peer(peer).await {
        Ok(_) => Finding::ok(subject, "it answers, and accepts the token"),
        Err(error) if error.code() == Some(ErrorCode::Unauthorized) => {
            Finding::problem(subject, error, "give every host the same REEVE_TOKEN and REEVE_READ_TOKEN")
        }
        // Hosts may well reach each other by addresses that this computer cannot.
        Err(error) => Finding::warning(subject, error, "check its --advertise and the firewall"),
    }
}

fn in_the_clear(host: &HostRecord) -> Option<Finding> {
    let (message, fix) = ("tokens cross the network in the clear", "give it --tls-cert and --tls-key");
    is_in_the_clear(&parse_url(&host.url).ok()?)
        .then(|| Finding::warning(format!("host {}", host.url), message, fix))
}

/// What would change if another host came to lead.
fn differences(status: &Status) -> Vec<Finding> {
    let mut found = Vec::new();
    let Some(leader) = status.hosts.iter().find(|host| host.id == status.leader.host) else { return found };
    for host in &status.hosts {
        let (subject, policies) = (format!("host {}", host.url), differing_policies(host, leader));
        if host.version != leader.version {
            let message = format!("it runs version {}, and the leader {}", host.version, leader.version);
            found.push(Finding::warning(&subject, message, "finish the upgrade"));
        }
        if !policies.is_empty() {
            let message = format!("its policies differ from the leader's: {policies}");
            let fix = "`reeve policy list` shows which host has files of its own: install those that you want \
                       with `reeve policy install`, and only then delete them from the policy directories";
            found.push(Finding::warning(&subject, message, fix));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_download_beside_a_policy_is_a_warning() {
        let policies = ["a", "a (1)", "a(2)", "a copy", "a - Copy", "a-copy", "b (1)"];
        let subjects: Vec<_> = copies(&policies).into_iter().map(|it| it.subject).collect();
        assert_eq!(subjects, ["policy a (1)", "policy a(2)", "policy a copy", "policy a - Copy"]);
    }

    #[test]
    fn only_plain_http_beyond_this_computer_is_in_the_clear() {
        let warns = |url: &str| in_the_clear(&HostRecord { url: url.into(), ..Default::default() }).is_some();
        assert!(warns("http://192.0.2.1:7370") && warns("http://reeve.example.com"));
        for url in ["https://192.0.2.1:7370", "http://127.0.0.1:1", "http://[::1]:1", "http://localhost"] {
            assert!(!warns(url), "{url}");
        }
    }
}
