//! `reeve replay`: recorded decisions, made again by the same modules or by a candidate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reeve_api::{Client, ErrorCode};
use reeve_model::Table;
use reeve_model::control::StatusQuery;
use reeve_model::ids::{Digest, GroupName, MachineId, PolicyName};
use reeve_model::policy::{Called, Decision, FailureKind, Policy};
use reeve_model::time::Timestamp;
use reeve_wasm::Sandbox;
use serde::Serialize;

use super::cases::validate_and_call;
use super::outcome::{diff, flatten};
use super::project::shared_tools;
use super::quick::sandbox;
use crate::output::{Format, Page, Tone, local_time};

/// The sidecar that a recorded module runs under. Its own may have allowed more time than its
/// manifest does, and this computer may be slower than the leader.
const LONG_TIMEOUT_SIDECAR: &[u8] = b"timeout = \"30s\"";
/// How many differences the text shows. The JSON has all.
const MAX_SHOWN: usize = 20;

/// Make recorded decisions again, and show any that come out differently
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve replay --group web
  reeve replay --policy floor --candidate higher.wasm")]
pub struct ReplayArgs {
    /// Only this group's decisions
    #[arg(long)]
    group: Option<String>,
    /// Only this policy's decisions [default with a candidate: the stem of its file]
    #[arg(long)]
    policy: Option<String>,
    /// Show what this module would have decided in the policy's place
    #[arg(long, value_name = "FILE.wasm")]
    candidate: Option<PathBuf>,
    /// How many of the latest decisions to replay
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    format: Format,
}

#[derive(Default, Serialize)]
struct Report {
    replayed: usize,
    identical: usize,
    /// How many decisions could not be replayed, by the reason.
    skipped: BTreeMap<String, usize>,
    differences: Vec<Difference>,
}

#[derive(Serialize)]
struct Difference {
    at: Timestamp,
    group: GroupName,
    policy: PolicyName,
    digest: Digest,
    machine: Option<MachineId>,
    recorded: Table,
    replayed: Table,
}

impl ReplayArgs {
    pub async fn run(self, client: &Client) -> Result<()> {
        let sandbox = sandbox(shared_tools())?;
        let candidate = self.candidate.as_ref().map(|file| sandbox.load_file(file)).transpose()?;
        let policy = self.policy.as_deref().or(candidate.as_ref().map(|it| it.info().name.as_str()));
        let decisions = self.fetch(client, policy).await?;

        let mut report = Report::default();
        let mut modules = BTreeMap::new();
        for decision in &decisions {
            if let Some(candidate) = &candidate {
                report.try_candidate(decision, candidate.as_ref());
                continue;
            }
            if !modules.contains_key(&decision.digest) {
                modules.insert(decision.digest.clone(), recorded_module(client, &sandbox, decision).await?);
            }
            report.repeat(decision, modules[&decision.digest].as_deref());
        }

        self.format.show(&report, |page, report| report.describe(page, candidate.is_some()))?;
        ensure!(decisions.is_empty() || report.replayed > 0, "none of the decisions could be replayed");
        ensure!(candidate.is_some() || report.differences.is_empty(), "the same modules gave other answers");
        Ok(())
    }

    async fn fetch(&self, client: &Client, policy: Option<&str>) -> Result<Vec<Decision>> {
        // The host filters by group alone, and its record is bounded.
        let asked = if policy.is_some() { u32::MAX } else { self.limit };
        let group = self.group.as_deref().map(GroupName::from);
        let mut decisions = client.decisions(group.as_ref(), asked as usize).await?;
        if decisions.is_empty() {
            self.check_names(client, group).await?;
        }
        if let Some(policy) = policy {
            let recorded: BTreeSet<_> = decisions.iter().map(|decision| decision.policy.as_str()).collect();
            if !recorded.is_empty() && !recorded.contains(policy) {
                let recorded = Vec::from_iter(recorded).join(", ");
                bail!("no decision of {policy} is recorded: give --policy one of {recorded}");
            }
            decisions.retain(|decision| decision.policy.as_str() == policy);
        }
        Ok(decisions.split_off(decisions.len().saturating_sub(self.limit as usize)))
    }

    /// Tells a mistyped name from one that has no decisions yet. Those that have some need not exist
    /// any more.
    async fn check_names(&self, client: &Client, group: Option<GroupName>) -> Result<()> {
        let policies = client.status(&StatusQuery::brief(group)).await?.policies;
        match &self.policy {
            Some(name) if policies.iter().all(|policy| policy.info.name.as_str() != name) => {
                bail!("there is no policy {name}: see `reeve policy list`")
            }
            _ => Ok(()),
        }
    }
}

/// `None` if the host no longer has it.
async fn recorded_module(
    client: &Client,
    sandbox: &Sandbox,
    decision: &Decision,
) -> Result<Option<Arc<dyn Policy>>> {
    let bytes = match client.module(&decision.digest).await {
        Err(error) if error.code() == Some(ErrorCode::NotFound) => return Ok(None),
        result => result.with_context(|| format!("cannot fetch the module of {}", decision.policy))?,
    };
    Ok(Some(sandbox.load(decision.policy.as_str(), &bytes, Some(LONG_TIMEOUT_SIDECAR))?))
}

impl Report {
    /// The same module must give the same result, to the letter.
    fn repeat(&mut self, decision: &Decision, module: Option<&dyn Policy>) {
        let timed_out =
            decision.called.result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Timeout);
        match module {
            _ if timed_out => self.skip("the call timed out, which depends on the computer".into()),
            None => self.skip(format!(
                "the host no longer has module {:.12} of {}",
                decision.digest, decision.policy
            )),
            Some(module) => {
                let called = module.call(&decision.call);
                self.count(decision, &called, called.result == decision.called.result);
            }
        }
    }

    /// Another module may word its messages as it likes.
    fn try_candidate(&mut self, decision: &Decision, candidate: &dyn Policy) {
        let kind = decision.call.question.kind();
        if !candidate.info().kinds.contains(&kind) {
            return self.skip(format!("the candidate is no {kind} policy"));
        }
        let called = validate_and_call(candidate, &decision.call);
        let substance = |called: &Called| {
            let mut flat = flatten(&decision.call, called);
            flat.remove("message");
            flat
        };
        self.count(decision, &called, substance(&called) == substance(&decision.called));
    }

    fn skip(&mut self, reason: String) {
        *self.skipped.entry(reason).or_default() += 1;
    }

    fn count(&mut self, decision: &Decision, called: &Called, is_identical: bool) {
        self.replayed += 1;
        if is_identical {
            self.identical += 1;
            return;
        }
        let machine = decision.call.question.subject().map(|subject| &subject.id);
        self.differences.push(Difference {
            at: decision.call.now,
            group: decision.call.group.name.clone(),
            policy: decision.policy.clone(),
            digest: decision.digest.clone(),
            machine: machine.cloned(),
            recorded: flatten(&decision.call, &decision.called),
            replayed: flatten(&decision.call, called),
        });
    }

    fn describe(&self, page: &mut Page, by_candidate: bool) {
        let differing = self.differences.len();
        for difference in self.differences.iter().take(MAX_SHOWN) {
            let Difference { at, group, policy, machine, recorded, replayed, .. } = difference;
            let subject = machine.as_ref().map_or(group.as_str(), MachineId::as_str);
            page.row([Tone::Quiet.of(local_time(*at)), Tone::Strong.of(format!("{policy} on {subject}"))]);
            let lines = diff(recorded, replayed, |key| recorded.get(key) != replayed.get(key));
            page.indented(|page| lines.iter().for_each(|(tone, line)| page.line(tone.of(line))));
        }
        if differing > MAX_SHOWN {
            page.line(format!("and {} more, which --json shows", differing - MAX_SHOWN));
        }
        page.gap();
        self.skipped.iter().for_each(|(reason, count)| page.line(format!("{count} skipped: {reason}")));
        let verb = if by_candidate { "would have differed" } else { "differed" };
        page.line(match self.replayed {
            0 if self.skipped.is_empty() => "No decision is recorded yet.".into(),
            count => format!("Replayed {count}: {} identical, {differing} {verb}.", self.identical),
        });
    }
}
