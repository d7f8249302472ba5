use std::path::PathBuf;

use anyhow::{Context, Result};
use reeve_api::{Client, MAX_BACKUP_SIZE};

use crate::{files, output};

/// Load a backup, on any coordinator; its groups start paused
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reeve restore reeve.json && reeve status && reeve rollout resume web")]
pub struct Args {
    /// A file from `reeve backup`; - reads standard input
    file: PathBuf,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let restored = client.restore(files::read(&self.file, MAX_BACKUP_SIZE)?.into()).await;
        output::say(&restored.with_context(|| format!("cannot restore {}", self.file.display()))?.message)
    }
}
