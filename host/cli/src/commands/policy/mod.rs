//! `reeve policy`: looking at policies, and the commands that install and write them.

mod install;

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use reeve_api::{ClientError, WITHOUT_MACHINES};
use reeve_model::Table;
use reeve_model::ids::PolicyName;
use reeve_model::policy::{CopyState, PolicyInfo};
use reeve_model::status::{PolicyState, PolicyStatus, Status};
use reeve_model::time::format_duration;
use reeve_wasm::{Inspection, MAX_MODULE_SIZE, Sandbox, builtin_module};
use serde_json::json;

use crate::connection::Connection;
use crate::output::{self, Format, Page, Text, Tone, list};
use crate::{authoring, files};

/// List, inspect and install policies, or write one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy list
  reeve policy inspect ./backup.wasm
  reeve policy install backup.wasm
  reeve policy export max-lifetime > max-lifetime.wasm
  reeve policy new backup --lang python --kind update")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the policies in the order in which they are asked, and the hosts that have each ready
    #[command(after_help = "\
Examples:
  reeve policy list
  reeve policy list --json")]
    List(Format),
    /// Describe a loaded policy, or say what a file is and what it lacks to be one
    #[command(after_help = "\
Examples:
  reeve policy inspect max-lifetime
  reeve policy inspect policies.d/backup.wasm")]
    Inspect {
        /// A .wasm or .toml file, read with its partner and without a host, or a policy's name
        #[arg(value_name = "FILE|NAME")]
        subject: String,
        #[command(flatten)]
        format: Format,
    },
    Install(install::Args),
    /// Take a policy out of force on every host
    #[command(after_help = "Example:\n  reeve policy uninstall backup")]
    Uninstall {
        /// The policy's name
        #[arg(value_parser = NonEmptyStringValueParser::new().map(PolicyName::from))]
        name: PolicyName,
    },
    New(authoring::NewArgs),
    Build(authoring::BuildArgs),
    Test(authoring::TestArgs),
    /// Write a loaded or built-in module to standard output
    #[command(after_help = "Example:\n  reeve policy export max-lifetime > max-lifetime.wasm")]
    Export {
        /// The policy's name; builtin:NAME is the built-in even where a file overrides it
        name: String,
    },
    /// Uninstall a policy, and so stop waiting for it if no host can supply it
    #[command(after_help = "Example:\n  reeve policy forget backup")]
    Forget {
        /// The policy's name
        #[arg(value_parser = NonEmptyStringValueParser::new().map(PolicyName::from))]
        name: PolicyName,
    },
}

impl Args {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        match self.action {
            Action::List(format) => {
                let status = connection.client()?.status(&WITHOUT_MACHINES).await?;
                format.show(&status.policies, |page, _| describe_all(page, &status))
            }
            Action::Install(args) => args.run(&connection.client()?).await,
            Action::Inspect { subject, format } => inspect(connection, &subject, format).await,
            Action::New(args) => args.run(),
            Action::Build(args) => args.run(),
            Action::Test(args) => args.run(),
            Action::Export { name } => export(connection, &name).await,
            Action::Uninstall { name } | Action::Forget { name } => {
                output::say(&connection.client()?.uninstall(&name).await?.message)
            }
        }
    }
}

async fn loaded(connection: &Connection) -> Result<Vec<PolicyStatus>> {
    Ok(connection.client()?.status(&WITHOUT_MACHINES).await?.policies)
}

/// Why a host does not run the cluster's version of a policy.
fn why_not_ready(status: &Status, url: &str, name: &PolicyName) -> String {
    let copy = status.hosts.iter().find(|host| host.url == url).and_then(|host| host.copies.get(name));
    match copy.map(|copy| (copy.state, &copy.error)) {
        Some((_, Some(error))) => error.clone(),
        Some((CopyState::Differs, _)) => {
            "it has files of its own, which differ and which win while it leads".into()
        }
        _ => String::new(),
    }
}

fn no_host(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ClientError::Unreachable { .. }))
}

async fn export(connection: &Connection, name: &str) -> Result<()> {
    ensure!(!std::io::stdout().is_terminal(), "a component is not text: add `> {name}.wasm`");
    if let Some(name) = name.strip_prefix("builtin:") {
        return output::write(builtin_module(name).with_context(|| format!("no built-in is named {name}"))?);
    }
    let module = connection.client()?.policy_module(&name.into()).await.map_err(anyhow::Error::from);
    match (module, builtin_module(name)) {
        (Err(error), Some(builtin)) if no_host(&error) => output::write(builtin),
        (module, _) => output::write(&module?),
    }
}

async fn inspect(connection: &Connection, subject: &str, format: Format) -> Result<()> {
    let path = Path::new(subject);
    let unloaded = |info: &PolicyInfo| format.show(info, describe_info);
    if subject.ends_with(".toml") {
        return unloaded(Sandbox::new(None)?.load_file(path)?.info());
    }
    if path.is_file() || subject.ends_with(".wasm") || subject.contains('/') {
        return inspect_component(subject, format);
    }
    let policies = match loaded(connection).await {
        Err(error) if no_host(&error) => {
            let builtins = Sandbox::new(None)?.builtins();
            return unloaded(
                builtins.iter().find(|it| it.info().name.as_str() == subject).ok_or(error)?.info(),
            );
        }
        policies => policies?,
    };
    let policy = policies.iter().find(|policy| policy.info.name.as_str() == subject);
    let policy =
        policy.with_context(|| format!("no file or policy is named {subject}: see `reeve policy list`"))?;
    format.show(policy, |page, policy| {
        if policy.is_loaded() {
            describe_info(page, &policy.info);
        }
        if policy.state == PolicyState::Compiling {
            page.line(format!("policy {subject} is being copied or compiled, or waits for its sidecar"));
        }
        describe_errors(page, std::slice::from_ref(policy));
    })
}

/// What a host would make of a component and the sidecar beside it.
fn inspect_component(file: &str, format: Format) -> Result<()> {
    let (path, sandbox) = (Path::new(file), Sandbox::new(None)?);
    let bytes = files::read(path, MAX_MODULE_SIZE)?;
    let loaded = match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm")) {
        true => sandbox.load_file(path),
        false => sandbox.load(&path.file_stem().unwrap_or_default().to_string_lossy(), &bytes, None),
    };
    let mut inspection = sandbox.inspect(file, &bytes);
    if inspection.problems.is_empty() {
        inspection.problems.extend(loaded.as_ref().err().map(ToString::to_string));
    }
    let info = loaded.as_ref().ok().map(|policy| policy.info());
    let mut fields: Table = serde_json::from_value(json!(inspection))?;
    fields.extend(serde_json::from_value::<Option<Table>>(json!(info))?.unwrap_or_default());
    format.show(&fields, |page, _| describe_file(page, info, &inspection))?;
    ensure!(inspection.problems.is_empty(), "{file} is not a policy: {}", inspection.problems.join("; "));
    Ok(())
}

fn describe_all(page: &mut Page, status: &Status) {
    let rows = status.policies.iter().map(|policy @ PolicyStatus { info, state, hosts, .. }| {
        let tone = match state {
            PolicyState::Active => Tone::Good,
            PolicyState::Shadow => Tone::Quiet,
            PolicyState::Compiling => Tone::Busy,
            PolicyState::Rejected => Tone::Bad,
        };
        let known = |text: String| Text::optional(policy.is_loaded().then_some(text));
        let ready = hosts.values().filter(|state| **state == CopyState::Ready).count();
        [
            (&info.name).into(),
            tone.of(state),
            list(&info.kinds).into(),
            known(info.priority.to_string()),
            known(yes_or_no(info.serial).into()),
            known(info.scope.to_string()),
            (&info.version).into(),
            (&info.module).into(),
            Tone::Quiet.of(format!("{:.12}", info.digest)),
            if ready == hosts.len() { Tone::Plain } else { Tone::Busy }
                .of(format!("{ready}/{}", hosts.len())),
        ]
    });
    page.table(
        ["NAME", "STATE", "KINDS", "PRIORITY", "SERIAL", "GROUPS", "VERSION", "MODULE", "DIGEST", "READY"],
        rows,
    );
    describe_hosts(page, status);
    describe_errors(page, &status.policies);
}

/// Every host has the built-ins, so only the other policies are shown host by host.
fn describe_hosts(page: &mut Page, status: &Status) {
    let copied = status.policies.iter().filter(|it| !it.is_loaded() || !it.info.files.is_empty());
    let rows: Vec<_> = copied
        .flat_map(|policy| policy.hosts.iter().map(|(url, state)| (&policy.info.name, url, *state)))
        .map(|(name, url, state)| {
            let tone = if state == CopyState::Ready { Tone::Good } else { Tone::Busy };
            [name.into(), url.into(), tone.of(state), why_not_ready(status, url, name).into()]
        })
        .collect();
    if status.hosts.len() > 1 && !rows.is_empty() {
        page.gap();
        page.table(["POLICY", "HOST", "COPY", "WHY"], rows);
    }
}

pub fn describe_errors(page: &mut Page, policies: &[PolicyStatus]) {
    for PolicyStatus { info, state, error, .. } in policies {
        if let Some(error) = error {
            page.gap();
            let trouble = if *state == PolicyState::Rejected { "is rejected" } else { "has an error" };
            page.line(Tone::Bad.of(format!("policy {} {trouble}", info.name)));
            page.indented(|page| page.block(Tone::Plain, error));
        }
    }
}

fn describe_info(page: &mut Page, info: &PolicyInfo) {
    page.row([Tone::Strong.of(&info.name), (&info.version).into(), (&info.description).into()]);
    let settings = info.settings.iter().map(|(key, value)| format!("{key} = {value}"));
    page.fields([
        ("kinds", list(&info.kinds).into()),
        ("mode", info.mode.into()),
        ("priority", info.priority.into()),
        ("serial", yes_or_no(info.serial).into()),
        ("groups", info.scope.into()),
        ("timeout", format_duration(info.timeout).into()),
        ("on failure", info.on_failure.into()),
        ("needs", list(&info.needs).into()),
        ("may run", list(&info.allow.exec).into()),
        ("may fetch", list(&info.allow.http).into()),
        ("secrets", list(&info.allow.secrets).into()),
        ("signals", list(&info.signals).into()),
        ("settings", list(settings).into()),
        ("module", (&info.module).into()),
        ("files", list(&info.files).into()),
        ("digest", (&info.digest).into()),
    ]);
}

fn describe_file(page: &mut Page, info: Option<&PolicyInfo>, inspection: &Inspection) {
    let Inspection { size, exports, imports, .. } = inspection;
    if let Some(info) = info {
        describe_info(page, &PolicyInfo { module: format!("{}, {size} bytes", info.module), ..info.clone() });
    }
    for (title, names) in [("Exports", exports), ("Imports", imports)] {
        if !names.is_empty() {
            page.gap();
            page.line(Tone::Strong.of(title));
            page.indented(|page| names.iter().for_each(|name| page.line(name)));
        }
    }
}

fn yes_or_no(value: bool) -> &'static str {
    if value { "yes" } else { "no" }
}
