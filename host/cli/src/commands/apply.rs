use std::path::PathBuf;

use anyhow::Result;
use reeve_api::Client;

use crate::files;
use crate::wait::{Goal, Wait};

/// Create a group from its file, or bring it up to date
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve apply web.toml
  reeve apply web.toml --wait --timeout 10m")]
pub struct Args {
    /// The group file, in TOML or JSON; - reads standard input
    file: PathBuf,
    #[command(flatten)]
    wait: Wait,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        self.wait.submit(Goal::Shipped, client, client.apply(&files::read_group(&self.file)?)).await
    }
}
