use anyhow::Result;
use reeve_api::Client;
use reeve_model::event::PolicyAnswer;
use reeve_model::status::Explanation;

use super::events;
use crate::output::{Format, Page, Text, Tone, local_time};

/// Say why a group or a machine is as it is: each policy's answer, and the guard's verdict
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  reeve explain web\n  reeve explain web-k3f9x2ab")]
pub struct Args {
    /// A group's name or a machine's id
    #[arg(value_name = "GROUP|ID")]
    subject: String,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        self.format.show(&client.explain(&self.subject).await?, describe)
    }
}

fn describe(page: &mut Page, explanation: &Explanation) {
    explanation.summary.iter().for_each(|line| page.line(line));
    for decision in &explanation.decisions {
        page.gap();
        page.row([
            Tone::Strong.of(format!("Latest {} decision", decision.kind)),
            Text::optional(decision.machine.as_ref()),
            Tone::Quiet.of(local_time(decision.at)),
        ]);
        let verdict = [Tone::Quiet.of("verdict"), "".into(), (&decision.verdict).into()];
        page.indented(|page| page.columns(decision.answers.iter().map(answer).chain([verdict])));
    }
    if !explanation.events.is_empty() {
        page.gap();
        page.line(Tone::Strong.of("What led here"));
    }
    page.indented(|page| {
        for event in &explanation.events {
            events::describe(page, event);
            page.indented(|page| page.columns(event.answers.iter().map(answer)));
        }
    });
}

fn answer(PolicyAnswer { policy, answer, message, shadow, .. }: &PolicyAnswer) -> [Text; 3] {
    let said = if message.is_empty() { answer.clone() } else { format!("{answer}: {message}") };
    [policy.into(), Tone::Quiet.of(if *shadow { "shadow" } else { "" }), said.into()]
}
