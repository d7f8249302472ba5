use std::time::Duration;

use anyhow::Result;
use reeve_api::Client;
use reeve_model::ids::GroupName;
use reeve_model::time::parse_duration;

use crate::output;
use crate::wait::{self, Goal};

/// Terminate all of a group's machines, and wait until the group is gone
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reeve destroy web --yes")]
pub struct Args {
    /// The group's name
    group: GroupName,
    /// Confirm it; this cannot be undone
    #[arg(long, required = true)]
    yes: bool,
    /// Terminate nothing: forget a group whose backend is gone, and list the machines that it leaves
    #[arg(long)]
    abandon: bool,
    /// Return as soon as the command is stored
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
    /// Wait no longer than this, such as 10m; the work itself goes on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let destroy = async {
            if self.abandon { client.abandon(&self.group).await } else { client.destroy(&self.group).await }
        };
        if self.no_wait {
            return output::say(&destroy.await?.message);
        }
        wait::until(Goal::Gone, client, destroy, self.timeout).await
    }
}
