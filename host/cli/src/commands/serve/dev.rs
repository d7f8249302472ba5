//! `--dev`: an example group that comes and goes with the host.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use reeve_api::{Client, ClientError, ErrorCode, RawFile, WITHOUT_MACHINES};
use reeve_model::control::StatusQuery;
use reeve_model::ids::{ClusterName, GroupName};
use reeve_model::status::{GroupStatus, Phase};

use crate::connection::{DEFAULT_ADDRESS, default_state_dir};
use crate::output::{self, Page, Tone, list};
use crate::wait::{self, Goal};

const GROUP_FILE: &str = include_str!("demo.toml");
const NAME: &str = "demo";
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Demo {
    client: Client,
    name: GroupName,
    /// Written before the group is made and removed after it, so that a host that was killed
    /// leaves proof of which group was its own.
    file: PathBuf,
}

impl Demo {
    /// Makes the group under a name that none of the user's has, or takes back an earlier demo.
    pub async fn start(client: Client, state_dir: &Path, cluster: &ClusterName) -> Result<Self> {
        let groups = client.status(&WITHOUT_MACHINES).await?.groups;
        let folder = state_dir.join("dev").join(cluster.as_str());
        let mut demo = Self { client, name: NAME.into(), file: PathBuf::new() };
        for attempt in 2.. {
            demo.file = folder.join(format!("{}.toml", demo.name));
            match groups.iter().find(|group| group.name == demo.name) {
                Some(group) if group.destroying || !demo.made(group).await? => {}
                _ => break,
            }
            demo.name = format!("{NAME}-{attempt}").into();
        }
        let raw = demo.bundled();
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(&demo.file, &raw.bytes))
            .with_context(|| format!("cannot write {}", demo.file.display()))?;
        demo.client.apply(&raw).await?;
        Ok(demo)
    }

    fn bundled(&self) -> RawFile {
        let text = GROUP_FILE.replace(&format!("{NAME:?}"), &format!("{:?}", self.name));
        RawFile { name: self.file.display().to_string(), bytes: text.into() }
    }

    /// The file alone is no proof: the user may since have put a group of their own in its place.
    async fn made(&self, group: &GroupStatus) -> Result<bool> {
        let bundled = self.bundled().parse()?.template.revision();
        let history = self.client.history(&group.name).await?;
        Ok(self.file.exists() && history.first().is_some_and(|first| first.revision == bundled))
    }

    /// Waits for the web servers, and says where they are and what to try.
    pub async fn announce(&self, url: &str, dashboard: &str, state_dir: &Path) -> Result<()> {
        let mut watch = self.client.watch(&StatusQuery::whole(self.name.clone()));
        let group = loop {
            let settled = |group: &GroupStatus| group.phase == Phase::Steady || group.halted.is_some();
            if let Some(group) = watch.next().await?.groups.into_iter().find(settled) {
                break group;
            }
        };
        if let Some(failure) = &group.halted {
            anyhow::bail!("the example group does not start: {}", wait::describe(failure));
        }
        let (name, file, reeve) = (&self.name, self.file.display(), invocation());
        let mut page = Page::default();
        page.line("");
        page.line(Tone::Strong.of(format!("The group {name} is up, with these web servers:")));
        let servers = group.machines.iter().filter_map(|machine| {
            Some([
                Tone::Good.of(format!("http://{}:{}/", machine.ip.as_ref()?, machine.port?)),
                (&machine.id).into(),
            ])
        });
        page.indented(|page| page.columns(servers));
        page.gap();
        page.line(
            Tone::Strong.of("Watch it in the dashboard. The link holds the token, so keep it to yourself:"),
        );
        page.indented(|page| page.line(Tone::Good.of(dashboard)));
        page.gap();
        page.line(Tone::Strong.of("Try, in another terminal:"));
        let pid = group.machines.iter().find_map(|machine| machine.backend_id.as_ref());
        let steps = [
            (url != format!("http://{DEFAULT_ADDRESS}")).then(|| (format!("export REEVE_URL={url}"), "")),
            (Some(state_dir) != default_state_dir().as_deref())
                .then(|| (format!("export REEVE_STATE_DIR={}", state_dir.display()), "")),
            Some((format!("{reeve} status --watch"), "# see the group")),
            pid.map(|pid| (format!("kill {pid}"), "# a lost machine is replaced")),
            Some((format!("{reeve} scale {name} 5 --wait"), "")),
            Some((format!("$EDITOR {file}"), "# change RELEASE")),
            Some((format!("{reeve} apply {file} --wait"), "# roll it out")),
        ];
        page.indented(|page| {
            steps.into_iter().flatten().for_each(|(step, why)| page.row([step.into(), Tone::Quiet.of(why)]));
        });
        page.gap();
        page.line(format!("Ctrl-C stops the host and removes {name}."));
        page.gap();
        page.print()
    }

    pub async fn remove(&self) -> Result<()> {
        let destroy = self.client.destroy(&self.name);
        match wait::until(Goal::Gone, &self.client, destroy, Some(REMOVAL_TIMEOUT)).await {
            Err(error) if error.downcast_ref().and_then(ClientError::code) == Some(ErrorCode::NotFound) => {}
            removed => removed?,
        }
        // Another host that shares the state directory may have been quicker.
        let _ = std::fs::remove_file(&self.file);
        let others = self.client.status(&WITHOUT_MACHINES).await?.groups;
        if !others.is_empty() {
            output::say(&format!(
                "your own groups keep running: {}",
                list(others.iter().map(|it| &it.name))
            ))?;
        }
        Ok(())
    }
}

/// How this program was called, which under `cargo run` is not by a name on the path.
fn invocation() -> String {
    std::env::args_os().next().map_or("reeve".into(), |program| program.to_string_lossy().into_owned())
}
