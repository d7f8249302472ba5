//! The real adapters, put together for the controller.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use reeve_api::{PeerModules, ServerSettings};
use reeve_docker::{DockerSwarm, Engine, SwarmCoordinator};
use reeve_etcd::{EtcdCoordinator, EtcdOptions};
use reeve_local::{
    ExecProviders, FileCoordinator, FileJournal, HttpSignals, LocalEffects, LocalProber, SecretDir,
    TokioRuntime,
};
use reeve_model::ports::Ports;
use reeve_model::ports::coordinator::Coordinator;
use reeve_wasm::{CopyFolder, PolicyDirectory, Safeguards, Sandbox};

use super::options::{Args, CoordinatorChoice};
use crate::connection::Connection;
use crate::{backends, files, token};

pub fn assemble(
    args: &Args,
    connection: &Connection,
    state_dir: &Path,
    engine: &Engine,
    api: &ServerSettings,
) -> Result<Ports> {
    if let Some(dir) = &args.secret_dir {
        ensure!(dir.is_dir(), "--secret-dir {} is not a directory", dir.display());
        files::check_trusted("secret directory", dir)?;
    }
    let cache_dir = args.cache_dir.clone().unwrap_or_else(|| state_dir.join("cache"));
    files::make_trusted_dir("cache directory", &cache_dir)?;
    let safeguards = Safeguards::for_host(reeve_local::check_ownership);
    let sandbox = Sandbox::new(Some(&cache_dir))?;
    let policies = PolicyDirectory::open(sandbox.clone(), &args.policy_dir, state_dir, safeguards)
        .with_context(|| format!("cannot use the policy directory {}", args.policy_dir.display()))?;
    let secrets = Arc::new(SecretDir::new(args.secret_dir.clone()));
    Ok(Ports {
        runtime: Arc::new(TokioRuntime::new()),
        coordinator: coordinator(args, connection, state_dir, engine)?,
        backends: backends::built_in(state_dir, engine),
        providers: Arc::new(ExecProviders::new(secrets.clone())),
        swarm: Arc::new(DockerSwarm::new(engine.clone())),
        policies,
        copies: Arc::new(CopyFolder::new(sandbox, state_dir, &args.cluster)),
        peers: Arc::new(PeerModules { transport: api.transport.clone(), token: api.token.clone() }),
        prober: Arc::new(LocalProber::new()),
        effects: Arc::new(LocalEffects::new()),
        secrets,
        signals: Arc::new(HttpSignals::new()),
        journal: Arc::new(FileJournal::new(state_dir)),
    })
}

fn coordinator(
    args: &Args,
    connection: &Connection,
    state_dir: &Path,
    engine: &Engine,
) -> Result<Arc<dyn Coordinator>> {
    Ok(match &args.coordinator {
        CoordinatorChoice::File => Arc::new(FileCoordinator::open(state_dir, &args.cluster)?),
        CoordinatorChoice::Swarm => Arc::new(SwarmCoordinator::new(engine.clone(), args.cluster.clone())),
        CoordinatorChoice::Etcd(endpoints) => {
            let options = EtcdOptions {
                endpoints: endpoints.clone(),
                ca: args.etcd_ca.clone(),
                cert: args.etcd_cert.clone(),
                key: args.etcd_key.clone(),
                user: args.etcd_user.clone(),
                password: token::secret(args.etcd_password_file.as_deref(), "REEVE_ETCD_PASSWORD")?,
                allow_plain_http: connection.allow_plain_http,
                epoch_file: Some(state_dir.join(format!("etcd-epoch-{}", args.cluster))),
            };
            Arc::new(EtcdCoordinator::new(options, &args.cluster)?)
        }
    })
}
