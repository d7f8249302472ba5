use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use reeve_api::Client;
use reeve_model::event::EventKind;
use reeve_model::ids::{ClusterName, GroupName, StoreId};
use reeve_model::input::decode;
use serde::Deserialize;

use crate::output::list;
use crate::{files, output};

/// Save the cluster's store to a file that only you can read
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve backup reeve.json
  reeve backup - | gzip > \"reeve-$(date +%F).json.gz\"")]
pub struct Args {
    /// The file to write or replace; - is standard output
    file: PathBuf,
    /// Replace the file even if it holds the backup of another store, or of groups that were lost
    #[arg(long)]
    force: bool,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let backup = client.backup().await?;
        if self.file == Path::new(files::STANDARD_STREAM) {
            output::write(&backup)?;
            ensure!(!output::reader_gone(), "standard output was closed before the backup was whole");
            return Ok(());
        }
        let name = self.file.display();
        // The file is renamed into place, which would replace a device or a pipe.
        ensure!(!self.file.exists() || self.file.is_file(), "{name} is not a regular file");
        let new = Summary::of(&backup).context("the host's answer is not a backup")?;
        if self.file.exists() && !self.force {
            let old = fs::read(&self.file)
                .with_context(|| format!("cannot read {name}: give --force to replace it unseen"))?;
            if let Ok(old) = Summary::of(&old)
                && let Some(loss) = loss(&old, &new, client).await?
            {
                bail!(
                    "{name} is kept, because {loss}. If the store was lost, run `reeve restore {name}`. \
                     Otherwise name another file, or give --force to replace this one"
                );
            }
        }
        let file = self.file.canonicalize().unwrap_or_else(|_| self.file.clone());
        files::replace_private(&file, &backup).with_context(|| format!("cannot write {name}"))?;
        output::say(&format!("saved {} bytes to {name}", backup.len()))
    }
}

/// Why the `new` backup is no successor of the `old` one, if it is not.
async fn loss(old: &Summary, new: &Summary, client: &Client) -> Result<Option<String>> {
    if old.groups.is_empty() {
        return Ok(None);
    }
    if old.name != new.name {
        return Ok(Some(format!("it is a backup of cluster {}, and this is {}", old.name, new.name)));
    }
    let mut groups: BTreeSet<_> = old.groups.iter().map(|group| &group.head.spec.name).collect();
    if old.cluster.store != new.cluster.store {
        return Ok(Some(format!("it is a backup of another store, with the groups {}", list(groups))));
    }
    if !new.groups.is_empty() {
        return Ok(None);
    }
    // A store that has lost all of its groups' records still has its id.
    let events = client.events(None, None).await?;
    let destroyed = events.iter().filter(|event| event.kind == EventKind::Destroyed);
    groups.retain(|name| destroyed.clone().all(|event| event.group.as_ref() != Some(*name)));
    Ok((!groups.is_empty())
        .then(|| format!("the store is empty, with no record that {} was destroyed", list(groups))))
}

/// The parts of a backup that say what it is of.
#[derive(Deserialize)]
struct Summary {
    name: ClusterName,
    cluster: Cluster,
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Cluster {
    store: StoreId,
}

#[derive(Deserialize)]
struct Group {
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    name: GroupName,
}

impl Summary {
    fn of(backup: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            content: Summary,
        }
        Ok(serde_json::from_str::<Envelope>(&decode(backup).map_err(Error::msg)?)?.content)
    }
}
