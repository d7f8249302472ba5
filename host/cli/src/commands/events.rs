use std::time::Duration;

use anyhow::Result;
use reeve_api::{Client, WITHOUT_MACHINES};
use reeve_model::control::StatusQuery;
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::GroupName;
use reeve_model::time::parse_duration;

use crate::output::{self, Format, Page, Text, Tone, local_time};

/// Show what has happened, and why
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve events web --since 1h
  reeve events --follow --json   # one JSON object a line")]
pub struct Args {
    /// Only this group's events
    group: Option<GroupName>,
    /// Go on printing events as they happen
    #[arg(long, short)]
    follow: bool,
    /// Only those of this last span of time, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        if !self.follow {
            let events = client.events(self.group.as_ref(), self.since).await?;
            // A group that is gone may still have events. A mistyped one is refused here.
            if events.is_empty() && self.group.is_some() {
                client.status(&StatusQuery::brief(self.group)).await?;
            }
            return self.format.show(events.as_slice(), |page, events| {
                events.iter().for_each(|event| describe(page, event));
            });
        }
        let mut events = client.follow(self.group.as_ref(), self.since);
        let print = async {
            while !output::reader_gone() {
                let event = events.next().await?;
                if self.format.json {
                    output::json_line(&event)
                } else {
                    self.format.show(&event, describe)
                }?;
            }
            Ok(())
        };
        // The status tells the client of the other hosts, in case the one that it follows goes.
        let learn_hosts = async {
            let mut watch = client.watch(&WITHOUT_MACHINES);
            while watch.next().await.is_ok() {}
            std::future::pending().await
        };
        tokio::select! {
            printed = print => printed,
            never = learn_hosts => never,
        }
    }
}

/// One line, with fixed widths, since the lines to come are not known. A machine's output follows it.
pub fn describe(page: &mut Page, event: &Event) {
    use EventKind::*;
    let tone = match event.kind {
        Ready | Completed | Updated => Tone::Good,
        LaunchFailed | Unhealthy | Lost | Refused | Halted | Undone => Tone::Bad,
        _ => Tone::Plain,
    };
    let width = EventKind::ALL.iter().map(|kind| kind.as_str().len()).max().unwrap_or(0);
    let subject =
        event.machine.as_ref().map(|id| id.as_str()).or(event.group.as_ref().map(|name| name.as_str()));
    let (message, output) = match event.kind {
        Output => event.message.split_once('\n').unwrap_or((&event.message, "")),
        _ => (event.message.as_str(), ""),
    };
    page.row([
        Tone::Quiet.of(local_time(event.at)),
        tone.of(format!("{:width$}", event.kind)),
        Text::optional(subject.filter(|subject| !message.contains(subject))),
        event.by.as_ref().map_or(message.into(), |by| format!("{message} (by {by})")).into(),
    ]);
    output.lines().for_each(|line| page.line(format!("  | {line}")));
}
