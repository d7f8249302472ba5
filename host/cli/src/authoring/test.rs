//! `reeve policy test`: the real module, in the real sandbox, on the cases in `tests/`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reeve_model::input::MAX_FILE_SIZE;
use reeve_model::policy::Called;
use reeve_wasm::plain::question::Question;

use super::build::build;
use super::cases::{CaseFile, CaseResult, Failure};
use super::project::{Language, Project, files_in, shared_tools};
use super::quick;
use crate::files;
use crate::output::{self, Page, Tone};

/// Run the policy in this folder on its cases, after building it if it has changed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy test
  reeve policy test --module backup.wasm cases.toml
  reeve policy test --show-input")]
pub struct TestArgs {
    /// Files of cases, or folders of them [default: tests/]
    cases: Vec<PathBuf>,
    /// Test this module, with the sidecar beside it, and build nothing
    #[arg(long, value_name = "FILE.wasm")]
    module: Option<PathBuf>,
    /// Also print each question, as the JSON that a plain policy reads
    #[arg(long)]
    show_input: bool,
}

impl TestArgs {
    pub fn run(self) -> Result<()> {
        let (module, project) = match self.module {
            Some(module) => (module, None),
            None => Project::find().map(|project| (project.module(), Some(project)))?,
        };
        let files = match (self.cases.as_slice(), &project) {
            ([], Some(project)) => read_cases(&[project.cases()]),
            ([], None) => read_cases(&["tests".into()]),
            (given, _) => read_cases(given),
        }?;
        if let Some(project) = project.as_ref().filter(|project| project.is_stale()) {
            build(project)?;
        }
        let tools = project.as_ref().map(Project::tools).or_else(shared_tools);
        let policy = quick::load(&module, tools)?;
        // These print the policy's own stack to its log. The frames of their runtimes say nothing about it.
        let with_stack =
            !project.is_some_and(|it| matches!(it.language, Language::Python | Language::Js | Language::Go));

        let (mut passed, mut failed) = (0, 0);
        for result in files.iter().flat_map(|file| file.run(policy.as_ref())) {
            let (CaseResult { name, calls, failure }, mut page) = (result?, Page::default());
            match failure {
                None => {
                    page.row([Tone::Good.of("ok  "), name.into()]);
                    passed += 1;
                }
                Some(failure) => {
                    let turn = failure.turn.map(|turn| format!(", turn {turn}")).unwrap_or_default();
                    page.row([Tone::Bad.of("FAIL"), (name + &turn).into()]);
                    page.indented(|page| describe(page, &failure, with_stack));
                    failed += 1;
                }
            }
            page.print()?;
            for call in calls.iter().filter(|_| self.show_input) {
                output::json_line(&Question::of(call))?;
            }
        }
        output::say(&format!("{passed} passed, {failed} failed"))?;
        ensure!(failed == 0, "{failed} of {} cases failed", passed + failed);
        Ok(())
    }
}

fn read_cases(paths: &[PathBuf]) -> Result<Vec<CaseFile>> {
    let mut files = Vec::new();
    for path in paths {
        let found = match path.is_dir() {
            true => [files_in(path, "toml")?, files_in(path, "json")?].concat(),
            false => vec![path.clone()],
        };
        ensure!(!found.is_empty(), "there are no cases in {}: add a .toml file of them", path.display());
        files.extend(found);
    }
    let here = std::env::current_dir().context("cannot find the current folder")?;
    let read = |file: &Path| -> Result<CaseFile> {
        let name = file.strip_prefix(&here).unwrap_or(file).display().to_string();
        Ok(CaseFile::read(&name, files::read(file, MAX_FILE_SIZE)?)?)
    };
    files.iter().map(|file| read(file)).collect()
}

fn describe(page: &mut Page, failure: &Failure, with_stack: bool) {
    let Called { result, log } = &failure.called;
    page.row([Tone::Bad.of("- expected"), Tone::Good.of("+ actual")]);
    failure.diff.iter().for_each(|(tone, line)| page.line(tone.of(line)));
    let stack = result.as_ref().err().filter(|_| with_stack).map(|failure| failure.stack.join("\n"));
    for (title, text) in [("log:", log.as_str()), ("stack, innermost first:", &stack.unwrap_or_default())] {
        if !text.trim().is_empty() {
            page.line(Tone::Strong.of(title));
            page.indented(|page| page.block(Tone::Plain, text));
        }
    }
}
