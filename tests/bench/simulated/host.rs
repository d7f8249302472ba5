//! The simulated host's own process, wired as `reeve serve` is.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use reeve_api::{Listener, PeerModules, Server, ServerSettings, Sources, Transport};
use reeve_controller::{Controller, Settings};
use reeve_docker::{DockerSwarm, Engine};
use reeve_local::{ExecProviders, FileCoordinator, FileJournal, HttpSignals, LocalEffects, SecretDir};
use reeve_model::ports::Ports;
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::spec::BackendKind;
use reeve_support::host::TOKEN;
use reeve_wasm::{CopyFolder, PolicyDirectory, Safeguards, Sandbox};
use serde_json::json;

use super::Request;
use super::backend::{Machines, Passing};
use super::meters::{MeteredRuntime, MeteredStore, Meters};

#[global_allocator]
static HEAP: reeve_local::Heap = reeve_local::Heap;

/// Runs in a stage's folder, until the standard input ends.
pub fn serve(folder: &Path, cache: &Path) -> ExitCode {
    reeve_local::share_heap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let meters = Arc::<Meters>::default();
    let machines = Arc::new(Machines::new(meters.clone()));
    let (url, _server) = runtime.block_on(start(folder, cache, &machines, &meters));
    println!("{}", json!(url));
    for line in std::io::stdin().lines() {
        let answer = match serde_json::from_str(&line.unwrap()).unwrap() {
            Request::Totals => json!(meters.totals()),
            Request::Pick => json!(machines.pick()),
            Request::Runs(machine) => json!(machines.runs(&machine)),
            Request::Releases => json!(machines.releases()),
            Request::Pass(groups) => {
                let (began, passes) = (Instant::now(), meters.totals().passes);
                machines.ask_for_listing();
                meters.wait_for_passes(passes + groups);
                json!(began.elapsed())
            }
        };
        println!("{answer}");
    }
    runtime.shutdown_background();
    ExitCode::SUCCESS
}

async fn start(
    folder: &Path,
    cache: &Path,
    machines: &Arc<Machines>,
    meters: &Arc<Meters>,
) -> (String, Server) {
    let state = folder.join("state");
    std::fs::create_dir(&state).unwrap();
    let listener = Listener::bind("127.0.0.1:0", None).await.unwrap();
    let host = HostRecord { id: "simulated".into(), url: listener.url(), ..HostRecord::default() };
    let settings = Settings { host: host.clone(), ..Settings::default() };
    let sandbox = Sandbox::new(Some(cache)).unwrap();
    let store = FileCoordinator::open(&state, &settings.cluster).unwrap();
    let ports = Ports {
        runtime: Arc::new(MeteredRuntime::new(meters.clone())),
        coordinator: Arc::new(MeteredStore { store, meters: meters.clone() }),
        backends: [(BackendKind::Docker, machines.clone() as _)].into(),
        providers: Arc::new(ExecProviders::new(Arc::new(SecretDir::new(None)))),
        // No group here uses a Swarm.
        swarm: Arc::new(DockerSwarm::new(Engine::at(format!("unix://{}/no-docker.sock", folder.display())))),
        copies: Arc::new(CopyFolder::new(sandbox.clone(), &state, &settings.cluster)),
        peers: Arc::new(PeerModules { transport: Transport::new(None).unwrap(), token: TOKEN.into() }),
        policies: PolicyDirectory::open(sandbox, &folder.join("policies.d"), &state, Safeguards::NONE)
            .unwrap(),
        prober: Arc::new(Passing),
        effects: Arc::new(LocalEffects::new()),
        secrets: Arc::new(SecretDir::new(None)),
        signals: Arc::new(HttpSignals::new()),
        journal: Arc::new(FileJournal::new(&state)),
    };
    // A built-in is compiled when it is first called. All are to count in what is measured.
    ports.policies.current().in_order().iter().for_each(|policy| drop(policy.validate(&Default::default())));
    let api = ServerSettings {
        id: host.id,
        url: host.url.clone(),
        token: TOKEN.into(),
        read_token: None,
        lease_ttl: settings.lease_ttl,
        transport: Transport::new(None).unwrap(),
    };
    let (policies, journal) = (ports.policies.clone(), ports.journal.clone());
    let sources = Sources { control: Controller::start(ports, settings), policies, journal };
    (host.url, Server::start(listener, sources, api))
}
