//! `reeve backend test`: the backend's contract, checked on one real machine.

mod advice;
mod trial;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use reeve_api::random_hex;
use reeve_docker::Engine;
use reeve_local::{ExecBackend, SecretDir};
use reeve_model::ids::{ClusterName, check_name};
use reeve_model::placeholders::{Values, names_in_json, secret_name};
use reeve_model::ports::backend::{Backend, Launch, Marks};
use reeve_model::ports::local::Secrets;
use reeve_model::spec::GroupFile;

use self::trial::Trial;
use crate::signals::Signals;
use crate::{backends, files, output};

/// Values with which a machine cannot join a Swarm.
const NO_SWARM: [(&str, &str); 3] =
    [("swarm_token", "SWMTKN-1-none"), ("swarm_manager", "127.0.0.1:1"), ("swarm_managers", "127.0.0.1:1")];

/// Check a backend or a provider on one real machine
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reeve backend test web.toml")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Launch one machine of a group file, check every call on it, and remove it; needs no host
    #[command(after_help = "\
Run it as the hosts' user, in their working directory and with their credentials.

Examples:
  reeve backend test web.toml
  reeve backend test workers.toml --secret-dir /etc/reeve/secrets")]
    Test(Test),
}

#[derive(clap::Args)]
struct Test {
    /// The group file, in TOML or JSON; - reads standard input
    file: PathBuf,
    /// The cluster whose name the machine is marked with, on which an IAM policy may depend
    #[arg(long, env = "REEVE_CLUSTER", value_name = "NAME", default_value = "default")]
    #[arg(value_parser = |name: &str| check_name(name).map(|()| ClusterName::from(name)))]
    cluster: ClusterName,
    /// A directory with one file for each {{reeve.secret.NAME}}
    #[arg(long, env = "REEVE_SECRET_DIR", value_name = "DIR")]
    secret_dir: Option<PathBuf>,
    #[command(flatten)]
    variables: files::Variables,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Action::Test(test) = self.action;
        let signals = Signals::new().context("cannot catch signals")?;
        let file = files::read_group(&test.file, &test.variables)?.parse()?;
        let secrets = Arc::new(SecretDir::new(test.secret_dir));
        let launch = launch(&file, test.cluster, &*secrets).await?;
        let state_dir = tempfile::tempdir().context("cannot make a temporary directory")?;
        let provider =
            file.spec.provider.as_ref().map(|it| Arc::new(ExecBackend::new(it, &launch.base_dir, secrets)));
        let kind = file.spec.backend;
        let backend = match &provider {
            Some(provider) => provider.clone() as Arc<dyn Backend>,
            None => backends::built_in(state_dir.path(), &Engine::from_env()).remove(&kind).ok_or_else(|| {
                anyhow!("this build of Reeve has no {kind} backend: use a release package, or build with `--features {kind}`")
            })?,
        };
        let failures = Trial::new(backend, provider, file.spec, launch).run(signals).await;
        ensure!(failures.is_empty(), "the {kind} backend failed the test, in {}", failures.join(" and "));
        output::say(&format!("The {kind} backend passed."))
    }
}

/// The machine has a store id of its own, so that no host takes it for one of its own.
async fn launch(file: &GroupFile, cluster: ClusterName, secrets: &dyn Secrets) -> Result<Launch> {
    let (group, member) = (&file.spec.name, file.spec.members.first());
    let marks = Marks {
        cluster,
        store: format!("test{}", random_hex::<6>()).into(),
        group: group.clone(),
        member: member.cloned(),
        machine: format!("{group}-{}", random_hex::<4>()).into(),
        revision: file.template.revision(),
    };
    let (machine, mut values) = (file.template.for_member(member), Values::default());
    values.set("machine", &marks.machine);
    values.set("group", group);
    values.set("revision", &marks.revision);
    values.set("member", member.cloned().unwrap_or_default());
    values.set("exe", std::env::current_exe().context("cannot find this program's own file")?.display());
    NO_SWARM.iter().for_each(|(name, value)| values.set(name, value));
    let names: Vec<_> = machine.values().flat_map(names_in_json).collect();
    for (name, secret) in names.iter().filter_map(|name| Some((name, secret_name(name)?))) {
        values.set(name, secrets.read(secret).await.map_err(anyhow::Error::msg)?);
    }
    if names.iter().any(|name| name.starts_with("swarm_")) {
        output::notice("The machine gets no real join token, so it stays out of the Swarm.");
    }
    let base_dir = std::env::current_dir().context("cannot find the working directory")?;
    Ok(Launch { marks, machine, values, base_dir, ..Launch::default() })
}
