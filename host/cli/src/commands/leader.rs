use anyhow::Result;
use reeve_api::Client;

use crate::output::{self, Format, Text};

/// Show which host leads, or make it step down
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  reeve leader --json\n  reeve leader step-down")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Hand the lease to another host
    #[command(after_help = "Example:\n  reeve leader step-down")]
    StepDown,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self.action {
            Some(Action::StepDown) => output::say(&client.step_down().await?.message),
            None => self.format.show(&client.leader().await?, |page, leader| {
                page.fields([
                    ("url", (&leader.url).into()),
                    ("host", (&leader.host).into()),
                    ("machine", Text::optional(leader.machine.as_ref())),
                    ("epoch", leader.epoch.into()),
                ]);
            }),
        }
    }
}
