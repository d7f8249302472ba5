//! `reeve policy install`: a policy for the whole cluster, through any host.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reeve_api::{Client, WITHOUT_MACHINES};
use reeve_model::control::PolicyUpload;
use reeve_model::ids::{PolicyName, check_name};
use reeve_model::input::{self, MAX_FILE_SIZE};
use reeve_model::policy::{CopyState, MAX_MODULE_SIZE};
use reeve_model::status::{PolicyState, Status};

use crate::{files, output};

/// Enough for a slow host to compile the largest module.
const READY_TIMEOUT: Duration = Duration::from_secs(300);

/// Put a policy in force on every host, present and future
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy install backup.wasm
  reeve policy install build/policy.wasm --name backup --sidecar backup.toml
  reeve policy install backup.toml")]
pub struct Args {
    /// A module, or a sidecar that stands alone
    file: PathBuf,
    /// The module's sidecar [default: the .toml file beside it, or else the one that is in force]
    #[arg(long, value_name = "FILE")]
    sidecar: Option<PathBuf>,
    /// The policy's name [default: the stem of FILE]
    #[arg(long)]
    name: Option<String>,
    /// Do not wait until the other hosts have it ready
    #[arg(long)]
    no_wait: bool,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let stem = || self.file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = self.name.clone().unwrap_or_else(stem);
        check_name(&name).map_err(|why| anyhow!("{why}; choose one with --name"))?;
        let name = PolicyName::from(name);
        let accepted = client.install(&name, self.read()?).await;
        output::say(&accepted.with_context(|| format!("cannot install {}", self.file.display()))?.message)?;
        if self.no_wait {
            return Ok(());
        }
        let waited = tokio::time::timeout(READY_TIMEOUT, wait_for_hosts(client, &name)).await;
        waited.context("it is installed, but a host is still copying it: see `reeve policy list`")?
    }

    fn read(&self) -> Result<PolicyUpload> {
        let is_sidecar = self.file.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        if is_sidecar {
            ensure!(
                self.sidecar.is_none(),
                "{} is a sidecar, so --sidecar is one too many",
                self.file.display()
            );
            return Ok(PolicyUpload { module: None, sidecar: Some(read_text(&self.file)?) });
        }
        let beside = Some(self.file.with_extension("toml")).filter(|path| path.symlink_metadata().is_ok());
        if let (None, Some(path)) = (&self.sidecar, &beside) {
            output::notice(&format!("Using the sidecar {}", path.display()));
        }
        let sidecar = self.sidecar.as_deref().or(beside.as_deref()).map(read_text).transpose()?;
        Ok(PolicyUpload { module: Some(files::read(&self.file, MAX_MODULE_SIZE)?.into()), sidecar })
    }
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = files::read(path, MAX_FILE_SIZE)?;
    Ok(input::decode(&bytes).map_err(|why| anyhow!("{}: {why}", path.display()))?.into_owned())
}

async fn wait_for_hosts(client: &Client, name: &PolicyName) -> Result<()> {
    let mut watch = client.watch(&WITHOUT_MACHINES);
    loop {
        let status = watch.next().await?;
        let policy =
            status.policies.iter().find(|it| it.info.name == *name && it.state != PolicyState::Compiling);
        let Some(hosts) = policy.map(|policy| &policy.hosts) else { continue };
        if hosts.values().any(|state| *state == CopyState::Copying) {
            continue;
        }
        for (url, _) in hosts.iter().filter(|(_, state)| **state != CopyState::Ready) {
            output::notice(&format!("host {url}: {}", super::why_not_ready(&status, url, name)));
        }
        return report(&status, hosts.values().filter(|state| **state == CopyState::Ready).count());
    }
}

fn report(status: &Status, ready: usize) -> Result<()> {
    match status.hosts.len() {
        1 => Ok(()),
        all => output::say(&format!("it is ready on {ready} of {all} hosts")),
    }
}
