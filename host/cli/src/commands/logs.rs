use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use reeve_api::{Client, ErrorCode, WITHOUT_MACHINES};
use reeve_model::control::StatusQuery;
use reeve_model::event::EventKind;
use reeve_model::ids::GroupName;
use reeve_model::log::MachineLog;
use serde_json::json;

use crate::output::{self, Format};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Each is a request to the leader and to its backend, in each round.
const MAX_MACHINES: usize = 100;
/// How many of a group's machines that have failed are shown, and for how long after.
const FAILED_MACHINES: usize = 5;
const FAILED_WITHIN: Duration = Duration::from_secs(600);

/// Print the output of a machine or of a group's machines, also of those that have just crashed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve logs web-k3f9x2ab
  reeve logs web --follow")]
pub struct Args {
    /// A machine's id or a group's name
    #[arg(value_name = "ID|GROUP")]
    subject: String,
    /// Go on printing lines as they are written
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

/// How far a machine's log has been printed.
enum Position {
    At(String),
    /// Reading it has failed, which has been said.
    Failing(Option<String>),
    Ended,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let group = GroupName::from(self.subject.as_str());
        if client.status(&WITHOUT_MACHINES).await?.groups.iter().any(|it| it.name == group) {
            return self.of_group(client, &group).await;
        }
        let mut log = client.log(&self.subject, None).await?;
        while self.print(&log, false)? && self.follow && !output::reader_gone() {
            if log.text.is_empty() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            log = client.log(log.machine.as_str(), Some(&log.cursor)).await?;
        }
        Ok(())
    }

    async fn of_group(&self, client: &Client, group: &GroupName) -> Result<()> {
        let (mut positions, mut is_first) = (BTreeMap::new(), true);
        loop {
            let mut machines = machines_of(client, group, std::mem::take(&mut is_first)).await?;
            // One that has gone may have written more since the last round.
            let unfinished = positions.iter().filter(|(_, it)| matches!(it, Position::At(_))).map(|it| it.0);
            let gone: Vec<String> = unfinished.filter(|id| !machines.contains(id)).cloned().collect();
            machines.splice(..0, gone);
            positions.retain(|id, _| machines.contains(id));
            let mut is_behind = false;
            for id in machines {
                let before = positions.remove(&id);
                let (position, has_printed) = self.advance(client, &id, before).await?;
                is_behind |= has_printed;
                positions.insert(id, position);
            }
            if !self.follow || output::reader_gone() {
                let failed = positions.values().filter(|it| matches!(it, Position::Failing(_))).count();
                ensure!(self.follow || failed == 0, "{} could not be read", output::count(failed, "log"));
                return Ok(());
            }
            tokio::time::sleep(if is_behind { POLL_INTERVAL / 5 } else { POLL_INTERVAL }).await;
        }
    }

    /// Prints what is new of one of a group's machines, and says whether there was anything.
    async fn advance(&self, client: &Client, id: &str, before: Option<Position>) -> Result<(Position, bool)> {
        let (cursor, has_failed) = match before {
            Some(Position::Ended) => return Ok((Position::Ended, false)),
            Some(Position::At(cursor)) => (Some(cursor), false),
            Some(Position::Failing(cursor)) => (cursor, true),
            None => (None, false),
        };
        match client.log(id, cursor.as_deref()).await {
            Ok(log) if self.print(&log, true)? => Ok((Position::At(log.cursor), !log.text.is_empty())),
            Ok(_) => Ok((Position::Ended, false)),
            Err(error) if error.code() == Some(ErrorCode::NotFound) => Ok((Position::Ended, false)),
            Err(error) if error.code() == Some(ErrorCode::Refused) => {
                if !has_failed {
                    output::error(&error.to_string());
                }
                Ok((Position::Failing(cursor), false))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Says whether more may follow.
    fn print(&self, MachineLog { machine, text, ended, .. }: &MachineLog, with_id: bool) -> Result<bool> {
        for line in text.lines() {
            match self.format.json {
                true => output::json_line(&json!({"machine": machine, "line": line}))?,
                false if with_id => output::say(&format!("{machine} | {}", console::strip_ansi_codes(line)))?,
                false => output::say(&console::strip_ansi_codes(line))?,
            }
        }
        Ok(!ended || !text.is_empty())
    }
}

/// Those that have failed lately, and then those that the group has.
async fn machines_of(client: &Client, group: &GroupName, says_if_cut: bool) -> Result<Vec<String>> {
    let query = StatusQuery { limit: Some(MAX_MACHINES), ..StatusQuery::whole(group.clone()) };
    let status = client.status(&query).await?.groups.pop();
    if says_if_cut && status.as_ref().is_some_and(|it| it.total as usize > MAX_MACHINES) {
        output::notice(&format!(
            "only {MAX_MACHINES} of its machines are shown, those that are not ready first"
        ));
    }
    let present: Vec<_> = status.into_iter().flat_map(|it| it.machines).map(|it| it.id.to_string()).collect();
    let mut failed = Vec::new();
    for event in client.events(Some(group), Some(FAILED_WITHIN)).await?.into_iter().rev() {
        let is_failure = matches!(
            event.kind,
            EventKind::Lost | EventKind::Unhealthy | EventKind::LaunchFailed | EventKind::Halted
        );
        let id = event.machine.filter(|_| is_failure).map(|id| id.to_string());
        failed.extend(
            id.filter(|id| !present.contains(id) && !failed.contains(id) && failed.len() < FAILED_MACHINES),
        );
    }
    Ok(failed.into_iter().rev().chain(present).collect())
}
