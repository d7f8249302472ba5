use anyhow::Result;
use reeve_api::Client;
use reeve_model::status::{Plan, PlanAction};
use reeve_model::template::Change;

use crate::deployment::Deployment;
use crate::output::{Format, Page, Text, Tone, count, list};

/// Ends `plan --exit-code` with its own code, and no message.
#[derive(Debug, thiserror::Error)]
#[error("there are changes")]
pub struct HasChanges;

/// Show what applying group files would do, and change nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve plan web.toml
  reeve plan groups/ --var release=1.4.2 --exit-code")]
pub struct Args {
    #[command(flatten)]
    deployment: Deployment,
    /// Exit with 3 if a group would change, and with 0 if none would
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let planned = self.deployment.plan(client).await?;
        let plans: Vec<_> = planned.iter().map(|it| &it.plan).collect();
        match plans[..] {
            [only] if self.deployment.is_one_file() => self.format.show(only, describe)?,
            _ => self.format.show(&plans, |page, _| {
                for file in &planned {
                    match file.why_left_out() {
                        Some(why) => page.line(why),
                        None => describe(page, &file.plan),
                    }
                    page.gap();
                }
            })?,
        }
        let has_changes = planned.iter().any(|it| it.plan.has_changes());
        if self.exit_code && has_changes { Err(HasChanges.into()) } else { Ok(()) }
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
