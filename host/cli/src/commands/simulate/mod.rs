//! `reeve simulate`: groups and policies on the real controller, in virtual time.

mod chart;
mod figures;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use reeve_model::input::MAX_FILE_SIZE;
use reeve_model::policy::{Policy, PolicySource};
use reeve_model::time::format_duration;
use reeve_sim::simulate::{self, Report, Scenario};
use reeve_wasm::{PolicyDirectory, Safeguards, Sandbox};
use serde::Serialize;

use crate::output::{self, Format};
use crate::{authoring, files};

/// Run groups and policies against a described load, in virtual time
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve simulate week.toml --html week.html
  reeve simulate week.toml --policy-dir policies.d --compare candidate.d")]
pub struct Args {
    /// The scenario's file
    scenario: PathBuf,
    /// The policies to run beside the built-in ones [default: the scenario's policy_dir]
    #[arg(long, value_name = "DIR")]
    policy_dir: Option<PathBuf>,
    /// Run again with this directory's policies, and show both results
    #[arg(long, value_name = "DIR")]
    compare: Option<PathBuf>,
    /// In place of the scenario's seed
    #[arg(long)]
    seed: Option<u64>,
    /// Also write a page with charts of demand and capacity over time
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    variables: files::Variables,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Outcome {
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    /// The policy directory, or `built-in`.
    policies: String,
    #[serde(flatten)]
    report: Report,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let folder = self.scenario.parent().unwrap_or(Path::new(""));
        let name = self.scenario.display().to_string();
        let beside =
            |path: &str, limit| files::read(&folder.join(path), limit).map_err(|error| format!("{error:#}"));
        let group = |path: &str| {
            let file = files::read_group(&folder.join(path), &self.variables);
            file.map(|file| file.bytes.into()).map_err(|error| format!("{error:#}"))
        };
        let mut scenario =
            Scenario::parse(&name, &files::read(&self.scenario, MAX_FILE_SIZE)?, group, beside)?;
        scenario.seed = self.seed.unwrap_or(scenario.seed);

        let sandbox = authoring::sandbox(authoring::shared_tools())?;
        let first = self.policy_dir.or(scenario.policy_dir.as_ref().map(|dir| folder.join(dir)));
        let mut sets = Vec::new();
        for dir in [first].into_iter().chain(self.compare.map(Some)) {
            sets.push(match dir {
                Some(dir) => (dir.display().to_string(), load(&sandbox, &dir).await?),
                None => ("built-in".to_owned(), sandbox.builtins()),
            });
        }
        let mut outcome = Outcome { runs: Vec::new() };
        for (label, policies) in sets {
            let began = Instant::now();
            // Off this task, or tokio would ration the simulation's channels as if they were its own.
            let copy = scenario.clone();
            let report = tokio::task::spawn_blocking(move || simulate::run(&copy, &policies)).await??;
            // Apart from the result, which is the same on every run.
            let (took, span) = (began.elapsed().as_secs_f64(), scenario.duration());
            eprintln!(
                "Simulated {} in {took:.1}s, {:.0} times faster than real time.",
                format_duration(span),
                span.as_secs_f64() / took
            );
            outcome.runs.push(Run { policies: label, report });
        }
        self.format.show(&outcome, |page, outcome| figures::describe(page, &outcome.runs))?;
        let groups = outcome.runs.iter().flat_map(|run| &run.report.groups);
        if groups.into_iter().any(|group| group.policy_failures > 0) {
            output::notice(
                "A policy failed. If it reads what a command or a URL answers, script that under [[replies]].",
            );
        }
        if let Some(path) = &self.html {
            std::fs::write(path, chart::page(&name, &outcome.runs))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

/// A directory's policies, as a host would have them.
async fn load(sandbox: &Sandbox, dir: &Path) -> Result<Vec<Arc<dyn Policy>>> {
    ensure!(dir.is_dir(), "the policy directory {} does not exist", dir.display());
    let state = tempfile::tempdir().context("cannot make a temporary directory")?;
    let directory = PolicyDirectory::open(sandbox.clone(), dir, state.path(), Safeguards::NONE)?;
    let mut changes = directory.changes();
    while !directory.current().loading.is_empty() && changes.next().await.is_some() {}
    let set = directory.current();
    if let Some(rejected) = set.rejected.first() {
        bail!("{}", rejected.error);
    }
    Ok(set.in_order().to_vec())
}
