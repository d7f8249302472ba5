use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reeve_api::Client;

use crate::{files, output};

/// Save the cluster's store to a file that only you can read
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  reeve backup reeve.json\n  reeve backup - | gzip > reeve.json.gz")]
pub struct Args {
    /// The file to write or replace; - is standard output
    file: PathBuf,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let backup = client.backup().await?;
        if self.file == std::path::Path::new(files::STANDARD_STREAM) {
            output::write(&backup)?;
            ensure!(!output::reader_gone(), "standard output was closed before the backup was whole");
            return Ok(());
        }
        let name = self.file.display();
        // The file is renamed into place, which would replace a device or a pipe.
        ensure!(!self.file.exists() || self.file.is_file(), "{name} is not a regular file");
        let file = self.file.canonicalize().unwrap_or_else(|_| self.file.clone());
        files::replace_private(&file, &backup).with_context(|| format!("cannot write {name}"))?;
        output::say(&format!("saved {} bytes to {name}", backup.len()))
    }
}
