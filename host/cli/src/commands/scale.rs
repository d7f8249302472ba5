use anyhow::Result;
use reeve_api::Client;
use reeve_model::ids::GroupName;

use crate::wait::{Goal, Wait};

/// Set how many machines a group has, until a file with another size is applied
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reeve scale web 5 --wait")]
pub struct Args {
    /// The group's name
    group: GroupName,
    /// How many machines it should have
    size: u32,
    #[command(flatten)]
    wait: Wait,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        self.wait.submit(Goal::Steady, client, client.scale(&self.group, self.size)).await
    }
}
