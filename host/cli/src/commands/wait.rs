use std::time::{Duration, Instant};

use anyhow::Result;
use reeve_api::Client;
use reeve_model::control::{Accepted, StatusQuery};
use reeve_model::ids::GroupName;
use reeve_model::time::parse_duration;

use crate::wait::{Goal, reach};

/// Wait until a group is steady or at its canary; fail as soon as it halts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve wait web --for canary
  reeve wait web --for steady --timeout 10m")]
pub struct Args {
    /// The group's name
    group: GroupName,
    /// What to wait for
    #[arg(long = "for", value_name = "STATE", default_value = "steady")]
    state: State,
    /// Wait no longer than this, such as 10m; the work itself goes on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

#[derive(Clone, clap::ValueEnum)]
enum State {
    Steady,
    Canary,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let goal = match self.state {
            State::Steady => Goal::Steady,
            State::Canary => Goal::Canary,
        };
        // A mistyped name is refused here, and not taken for a group that has been destroyed.
        client.status(&StatusQuery::brief(Some(self.group.clone()))).await?;
        let any_status = Accepted { group: Some(self.group), ..Accepted::default() };
        reach(goal, client, &any_status, self.timeout, Instant::now()).await
    }
}
