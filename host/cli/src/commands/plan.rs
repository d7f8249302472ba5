use std::path::PathBuf;

use anyhow::Result;
use reeve_api::Client;
use reeve_model::status::{Plan, PlanAction};
use reeve_model::template::Change;

use crate::files;
use crate::output::{Format, Page, Text, Tone, count, list};

/// Show what applying a group file would do, and change nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reeve plan web.toml")]
pub struct Args {
    /// The group file, in TOML or JSON; - reads standard input
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        self.format.show(&client.plan(&files::read_group(&self.file)?).await?, describe)
    }
}

fn describe(page: &mut Page, plan: &Plan) {
    let Plan { group, revision, target, target_before, .. } = plan;
    let (revision, target) = match &plan.revision_before {
        None => (format!("new, at revision {revision}"), format!("target {target}")),
        Some(before) => {
            (transition("revision", before, revision), transition("target", target_before, target))
        }
    };
    page.row([Tone::Strong.of(group), revision.into(), target.into()]);
    page.indented(|page| page.columns(plan.changes.iter().map(change)));
    page.gap();
    if plan.launches > 0 {
        page.line(format!("{} would be launched.", count(plan.launches as usize, "machine")));
    } else if plan.steps.is_empty() {
        page.line("No machine would be touched.");
    }
    let steps = plan.steps.iter().zip(1..).map(|(step, number)| {
        let tone = match step.action {
            PlanAction::InPlace => Tone::Good,
            PlanAction::Replace => Tone::Busy,
            PlanAction::Remove => Tone::Bad,
            PlanAction::Leave => Tone::Quiet,
        };
        [
            number.into(),
            (&step.machine).into(),
            Text::optional(step.member.as_ref()),
            tone.of(step.action),
            step.reason.into(),
            list(&step.handlers).into(),
            Text::optional(step.note.as_ref()),
        ]
    });
    page.table(["STEP", "MACHINE", "MEMBER", "ACTION", "REASON", "HANDLERS", "NOTE"], steps);
    plan.notes.iter().for_each(|note| page.line(note));
}

fn transition<T: PartialEq + std::fmt::Display>(what: &str, before: &T, after: &T) -> String {
    if before == after { format!("{what} {after}") } else { format!("{what} {before} -> {after}") }
}

fn change(Change { field, before, after }: &Change) -> [Text; 2] {
    match (before, after) {
        (Some(before), Some(after)) => {
            [Tone::Busy.of(format!("~ {field}")), format!("{before} -> {after}").into()]
        }
        (None, after) => [Tone::Good.of(format!("+ {field}")), Text::optional(after.as_ref())],
        (Some(before), None) => [Tone::Bad.of(format!("- {field}")), before.into()],
    }
}
