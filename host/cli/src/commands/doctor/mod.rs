//! `reeve doctor`: what is wrong, and the fix for each finding.

mod backends;
mod cluster;
mod files;

use anyhow::{Result, ensure};

use crate::connection::Connection;
use crate::findings::{Finding, Level};
use crate::output::{Format, Page, Tone, count};

/// Check permissions, the coordinator, peers, policies, backends and groups, and say what to fix
#[derive(clap::Args)]
#[command(after_help = "\
Files are checked on this computer, so run it beside a host, with that host's options.

Examples:
  reeve doctor
  reeve doctor --config /etc/reeve/reeve.toml")]
pub struct Args {
    #[command(flatten)]
    places: files::Places,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let mut found = self.places.check(connection);
        match connection.client() {
            Ok(client) => cluster::check(&client, &mut found).await,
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
