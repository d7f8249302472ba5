use anyhow::Result;
use reeve_api::{Client, RolloutVerb};
use reeve_model::ids::{GroupName, PolicyName};
use reeve_model::status::{RolloutEntry, RolloutOutcome};

use crate::output::{self, Format, Page, Text, Tone, list, local_time};
use crate::wait::{Goal, Wait};

/// Pause, resume, promote, undo, retry or restart a group's rollout, or see its history
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve rollout promote web --wait
  reeve rollout undo web --wait
  reeve rollout skip web backup")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Hold disruptions, also those under way; repairs and launches go on
    #[command(after_help = "Example:\n  reeve rollout pause web")]
    Pause {
        /// The group's name
        group: GroupName,
    },
    /// End a pause
    #[command(after_help = "Example:\n  reeve rollout resume web --wait")]
    Resume(Awaited),
    /// Accept the canaries, and roll the other machines
    #[command(after_help = "Example:\n  reeve rollout promote web --wait")]
    Promote(Awaited),
    /// Go back to the [machine] table before this one
    #[command(after_help = "Example:\n  reeve rollout undo web --wait")]
    Undo(Awaited),
    /// Go on after a halt, with the same revision
    #[command(after_help = "Example:\n  reeve rollout retry web --wait")]
    Retry(Awaited),
    /// Replace each machine at the same revision, within the group's budget
    #[command(after_help = "Example:\n  reeve rollout restart web --wait")]
    Restart(Awaited),
    /// Go on without a handler that holds a machine up; later machines go through it again
    #[command(after_help = "Example:\n  reeve rollout skip web backup --wait")]
    Skip {
        #[command(flatten)]
        awaited: Awaited,
        /// The handler's name
        policy: PolicyName,
    },
    /// List the group's revisions, and what came of each
    #[command(after_help = "Example:\n  reeve rollout history web")]
    History {
        /// The group's name
        group: GroupName,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
struct Awaited {
    /// The group's name
    group: GroupName,
    #[command(flatten)]
    wait: Wait,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (verb, Awaited { group, wait }) = match self.action {
            Action::Resume(awaited) => (RolloutVerb::Resume, awaited),
            Action::Promote(awaited) => (RolloutVerb::Promote, awaited),
            Action::Undo(awaited) => (RolloutVerb::Undo, awaited),
            Action::Retry(awaited) => (RolloutVerb::Retry, awaited),
            Action::Restart(awaited) => (RolloutVerb::Restart, awaited),
            Action::Pause { group } => {
                return output::say(&client.rollout(&group, RolloutVerb::Pause).await?.message);
            }
            Action::Skip { awaited: Awaited { group, wait }, policy } => {
                return wait.submit(Goal::Shipped, client, client.skip(&group, policy)).await;
            }
            Action::History { group, format } => {
                return format.show(client.history(&group).await?.as_slice(), describe);
            }
        };
        wait.submit(Goal::Shipped, client, client.rollout(&group, verb)).await
    }
}

fn describe(page: &mut Page, history: &[RolloutEntry]) {
    let rows = history.iter().map(|entry| {
        let tone = match entry.outcome {
            RolloutOutcome::Completed => Tone::Good,
            RolloutOutcome::InProgress => Tone::Busy,
            RolloutOutcome::Halted | RolloutOutcome::Undone => Tone::Bad,
            RolloutOutcome::Superseded => Tone::Quiet,
        };
        [
            entry.number.into(),
            (&entry.revision).into(),
            local_time(entry.applied_at).into(),
            tone.of(entry.outcome),
            list(&entry.changed).into(),
            Text::optional(entry.cause.as_ref()),
        ]
    });
    page.table(["#", "REVISION", "APPLIED", "OUTCOME", "CHANGED", "CAUSE"], rows);
}
