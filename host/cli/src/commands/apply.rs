use anyhow::{Context, Result, ensure};
use reeve_api::Client;

use crate::deployment::{Deployment, Planned};
use crate::output;
use crate::wait::{Goal, Wait};

/// Create groups from their files, or bring them up to date
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve apply web.toml
  reeve apply groups/ --var release=1.4.2 --wait --timeout 10m")]
pub struct Args {
    #[command(flatten)]
    deployment: Deployment,
    #[command(flatten)]
    wait: Wait,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        if self.deployment.is_one_file() {
            return self.wait.submit(Goal::Shipped, client, client.apply(&self.deployment.read_one()?)).await;
        }
        let planned = self.deployment.plan(client).await.context("nothing is applied")?;
        let left_out: Vec<_> = planned.iter().filter_map(Planned::why_left_out).collect();
        // In this order, each group finds those that it comes after changed already.
        let commands =
            planned.iter().filter(|it| it.why_left_out().is_none()).map(|it| client.apply(&it.file));
        if left_out.is_empty() {
            return self.wait.submit_all(Goal::Shipped, client, commands).await;
        }
        // The folder will not ship, and groups that come after one that is left out would wait for ever.
        crate::wait::send(commands).await?;
        ensure!(!self.wait.is_asked(), left_out.join("\n"));
        left_out.iter().try_for_each(|why| output::say(why))
    }
}
