use anyhow::Result;
use reeve_api::Client;
use reeve_model::ids::GroupName;

use crate::wait::{Goal, Wait};

/// Declare that a group now lives in the leader's engine, account or state directory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reeve relocate web --yes")]
pub struct Args {
    /// The group's name
    group: GroupName,
    /// Confirm it; machines that still run in the old place are launched a second time
    #[arg(long, required = true)]
    yes: bool,
    #[command(flatten)]
    wait: Wait,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        self.wait.submit(Goal::Steady, client, client.relocate(&self.group)).await
    }
}
