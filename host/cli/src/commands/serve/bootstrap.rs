//! `--bootstrap`: a group that is created once this host leads, unless it exists.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use reeve_api::RawFile;
use reeve_model::control::{Command, Control, ControlError, GroupCommand};
use reeve_model::spec::GroupFile;

use crate::files;

/// How soon it is tried again after a refusal. At boot, the backend may not be up yet.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub struct Bootstrap {
    raw: RawFile,
    file: GroupFile,
}

impl Bootstrap {
    pub fn read(path: &Path) -> Result<Self> {
        files::check_trusted("bootstrap file", path)?;
        let raw = files::read_group(path, &files::Variables::default())?;
        Ok(Self { file: raw.parse()?, raw })
    }

    pub async fn submit(self, control: Arc<dyn Control>) {
        let command = Command::Group(self.file.spec.name.clone(), GroupCommand::Bootstrap(self.file.into()));
        let mut changes = control.changes();
        let mut logged = None;
        loop {
            match control.submit(Default::default(), command.clone()).await {
                Ok(accepted) => return tracing::info!("bootstrap: {}", accepted.message),
                Err(ControlError::NotLeader) => {
                    drop(tokio::time::timeout(RETRY_INTERVAL, changes.next()).await)
                }
                Err(error) => {
                    if logged.replace(error.clone()) != logged {
                        tracing::error!("cannot bootstrap yet: {}", self.raw.explain(error));
                    }
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }
}
