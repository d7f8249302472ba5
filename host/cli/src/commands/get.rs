use anyhow::{Context, Result};
use reeve_api::Client;
use reeve_model::ids::GroupName;

use crate::output::{self, Format};

/// Print a group's file as it is in force, with the defaults written out
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reeve get web > web.toml")]
pub struct Args {
    /// The group's name
    group: GroupName,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let file = client.file(&self.group).await?;
        if self.format.json {
            return self.format.show(&file, |_, _| {});
        }
        // TOML escapes control characters itself.
        output::write(
            toml::to_string(&file).context("this group has no form in TOML: use --json")?.as_bytes(),
        )
    }
}
