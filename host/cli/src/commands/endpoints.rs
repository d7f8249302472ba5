use anyhow::Result;
use reeve_api::Client;
use reeve_model::control::StatusQuery;
use reeve_model::ids::GroupName;
use reeve_model::serving::{Endpoint, ServingSet};

use crate::output::{self, Format};

/// List the addresses of the machines that should get traffic
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve endpoints web                  # one address a line
  reeve endpoints web --watch          # all addresses on one line, again after each change
  reeve endpoints web --watch --json   # with each machine's id and revision")]
pub struct Args {
    /// The group's name
    group: GroupName,
    /// Go on printing the set each time that it changes
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        if !self.watch {
            let set = client.endpoints(&self.group).await?;
            return self
                .format
                .show(&set, |page, set| addresses(set).into_iter().for_each(|it| page.line(it)));
        }
        let (mut changes, mut last) = (client.watch(&StatusQuery::brief(Some(self.group.clone()))), None);
        while !output::reader_gone() {
            changes.next().await?;
            let set = match client.endpoints(&self.group).await {
                // The last line stands while the set is not known.
                Err(error) if error.code().is_none_or(|code| code.is_transient()) => continue,
                set => set?,
            };
            if last.as_ref() != Some(&set) {
                if self.format.json {
                    output::json_line(&set)
                } else {
                    output::say(&addresses(&set).join(" "))
                }?;
            }
            last = Some(set);
        }
        Ok(())
    }
}

/// A machine that has no port is given by its IP address alone.
fn addresses(set: &ServingSet) -> Vec<String> {
    let address = |it: &Endpoint| it.address().or_else(|| it.ip.as_ref().map(ToString::to_string));
    set.endpoints.iter().filter_map(address).collect()
}
