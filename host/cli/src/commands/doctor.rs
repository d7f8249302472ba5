use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use futures::future::join_all;
use reeve_api::{Client, ClientError, ErrorCode, WITHOUT_MACHINES};
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::status::{PolicyState, Status};

use super::serve::DEFAULT_POLICY_DIR;
use super::status::differing_policies;
use crate::connection::{Connection, advice};
use crate::findings::{self, Finding, Level};
use crate::output::{Format, Page, Tone, count};
use crate::token;

const OTHERS_WRITE: u32 = 0o002;
const GROUP_WRITES: u32 = 0o020;
const NOT_THE_OWNERS: u32 = 0o077;

/// Check the host, the coordinator, permissions, peers, policies and groups, and say what to fix
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  reeve doctor\n  reeve doctor --config /etc/reeve/reeve.toml")]
pub struct Args {
    /// The host's policy directory, if that is on this computer
    #[arg(long, env = "REEVE_POLICY_DIR", value_name = "DIR", default_value = DEFAULT_POLICY_DIR)]
    policy_dir: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let mut found = Vec::new();
        if let Ok(state_dir) = connection.state_dir() {
            found.push(permissions("state directory", &state_dir, GROUP_WRITES | OTHERS_WRITE, "go-w"));
            let token = token::generated_path(&state_dir);
            found.extend(token.exists().then(|| permissions("token file", &token, NOT_THE_OWNERS, "600")));
        }
        found.push(permissions("policy directory", &self.policy_dir, OTHERS_WRITE, "o-w"));
        match connection.client() {
            Ok(client) => cluster(&client, &mut found).await,
            Err(error) => {
                found.push(Finding::problem("client", format!("{error:#}"), "mend that file or variable"))
            }
        }
        self.format.show(found.as_slice(), describe)?;
        let problems = found.iter().filter(|finding| finding.level == Level::Problem).count();
        ensure!(problems == 0, "found {}", count(problems, "problem"));
        Ok(())
    }
}

/// `mode` is the argument to `chmod` that clears the `forbidden` bits.
fn permissions(subject: &str, path: &Path, forbidden: u32, mode: &str) -> Finding {
    let name = path.display();
    match std::fs::File::open(path).and_then(|file| file.metadata()).map(|it| it.permissions().mode() & 0o777)
    {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Finding::ok(subject, format!("{name} is not there"))
        }
        Err(error) => {
            Finding::warning(subject, format!("cannot read {name}: {error}"), "run this as the host's user")
        }
        Ok(bits) if bits & forbidden != 0 => {
            let message =
                format!("{name} has mode {bits:o}, which lets other users take control of the fleet");
            Finding::problem(subject, message, format!("chmod {mode} {name}"))
        }
        Ok(bits) => Finding::ok(subject, format!("{name}, mode {bits:o}")),
    }
}

/// Each step needs the one before, so the first that fails is the last.
async fn cluster(client: &Client, found: &mut Vec<Finding>) {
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
    let status = match client.status(&WITHOUT_MACHINES).await {
        Ok(status) => status,
        Err(error) if host.leaderless.is_some() => {
            let fix = "check that the coordinator runs, and the host's --coordinator; machines keep running";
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
    let in_force = status.policies.iter().filter(|policy| policy.state != PolicyState::Rejected).count();
    found.push(Finding::ok("policies", format!("{in_force} of {} are loaded", status.policies.len())));
    let trouble = findings::in_status(&status);
    for group in &status.groups {
        let fine =
            Finding::ok(format!("group {}", group.name), format!("{}, on {}", group.phase, group.backend));
        found.extend(Some(fine).filter(|fine| trouble.iter().all(|other| other.subject != fine.subject)));
    }
    found.extend(trouble);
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
            found.push(Finding::warning(&subject, message, "give every host the same policy directory"));
        }
    }
    found
}

fn describe(page: &mut Page, found: &[Finding]) {
    page.columns(found.iter().flat_map(|Finding { level, subject, message, fix }| {
        let tone = match level {
            Level::Ok => Tone::Good,
            Level::Warning => Tone::Busy,
            Level::Problem => Tone::Bad,
        };
        let fix = fix.as_ref().map(|fix| ["".into(), "".into(), Tone::Strong.of(format!("fix: {fix}"))]);
        [[tone.of(level), subject.into(), message.into()]].into_iter().chain(fix)
    }));
}
