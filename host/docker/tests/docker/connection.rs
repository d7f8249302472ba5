use std::fs;
use std::path::Path;

use futures::StreamExt;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reeve_docker::{DockerBackend, DockerSwarm, Engine};
use reeve_model::ports::backend::BackendError::Unknown;
use reeve_model::ports::backend::{Backend, BackendEvent};
use reeve_model::ports::swarm::{Swarm, SwarmError};
use reeve_support::docker::{IMAGE, NEEDS, Network};
use reeve_support::{TIMEOUT, require};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::task::block_in_place;
use tokio::time::timeout;

use crate::backend::page;
use crate::{assert_fails, backend_of, engine, handle, launch, run};

/// One certificate serves both the engine and its client.
fn write_certificates(folder: &Path) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["10.77.0.2".to_owned()]).unwrap().signed_by(&key, &authority);
    let files = [
        ("ca.pem", authority.pem()),
        ("cert.pem", certificate.unwrap().pem()),
        ("key.pem", key.serialize_pem()),
    ];
    files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
}

#[tokio::test]
async fn a_remote_engine_is_reached_by_tls_and_its_containers_at_published_ports() {
    if !require(NEEDS) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    write_certificates(folder.path());
    let files = [("cacert", "ca"), ("cert", "cert"), ("key", "key")];
    let files = files.map(|(flag, name)| format!("--tls{flag}={}/{name}.pem", folder.path().display()));
    let flags = files.iter().map(String::as_str).chain(["--tlsverify", "--host=tcp://0.0.0.0:2376"]);
    let engine = Network::start()
        .start_machine("remote", &flags.flat_map(|flag| ["--engine", flag]).collect::<Vec<_>>());
    let (_in_hub, host) = (engine.network().enter(), format!("tcp://{}:2376", engine.address()));

    let backend = DockerBackend::new(Engine::with_tls(&host, folder.path()));
    let launch = launch("remote", json!({"ports": ["8080"]}));
    let instance = run(&backend, &launch).await;
    assert_eq!((instance.ip.clone(), page(&instance)), (Some(engine.address().into()), "ok".into()));
    assert_eq!(backend.list(&launch.marks.cluster).await.unwrap(), std::slice::from_ref(&instance));

    assert_fails!(
        DockerBackend::new(Engine::at(&host)).inspect(&handle(&instance)).await,
        Unknown(_),
        "HTTPS"
    );
    fs::remove_file(folder.path().join("key.pem")).unwrap();
    let keyless = DockerBackend::new(Engine::with_tls(&host, folder.path()));
    assert_fails!(keyless.inspect(&handle(&instance)).await, Unknown(_), "key.pem");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_is_unknown_and_events_resume_after_it() {
    if !require(NEEDS) {
        return;
    }
    let engine = Network::start().start_machine("restarted", &["--engine", "--live-restore"]);
    let (backend, launch) = (backend_of(&engine), launch("outage", json!({})));
    let instance = run(&backend, &launch).await;
    let mut events = backend.events(&launch.marks.cluster);
    let mut next = async || timeout(TIMEOUT, events.next()).await.unwrap().unwrap();
    assert_eq!(next().await, BackendEvent::Relist);

    let all_is_unknown = async {
        assert_fails!(backend.validate(&launch.machine, "/".as_ref()).await, Unknown(_), &engine.host());
        assert_fails!(backend.create(&launch).await, Unknown(_), "refused");
        assert_fails!(backend.list(&launch.marks.cluster).await, Unknown(_), "list containers");
        assert_fails!(backend.inspect(&handle(&instance)).await, Unknown(_), "");
        assert_fails!(backend.terminate(&handle(&instance)).await, Unknown(_), "");
    };
    block_in_place(|| engine.without_daemon(|| Handle::current().block_on(all_is_unknown)));

    assert_eq!(next().await, BackendEvent::Relist);
    let unmarked = engine.docker(&["run", "--detach", IMAGE, "sleep", "600"]);
    assert_eq!(next().await, BackendEvent::Changed { backend_id: unmarked.into(), group: None });
    backend.terminate(&handle(&instance)).await.unwrap();
    let ours = BackendEvent::Changed { backend_id: instance.backend_id.unwrap(), group: Some("web".into()) };
    assert_eq!(next().await, ours);
}

#[tokio::test]
async fn a_missing_socket_or_an_unusable_host_says_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    for host in [format!("unix://{}/absent", folder.path().display()), "engine".into()] {
        assert_fails!(
            DockerBackend::new(Engine::at(host)).list(&"a".into()).await,
            Unknown(_),
            "DOCKER_HOST"
        );
    }
}

#[tokio::test]
async fn an_engine_outside_any_swarm_says_so() {
    let Some(engine) = engine() else { return };
    let swarm = DockerSwarm::new(Engine::at(engine.host()));
    assert_eq!(swarm.own_node().await, Ok(None));
    assert_fails!(swarm.view().await, SwarmError::Unavailable(_), "not a swarm manager");
    assert_fails!(swarm.remove_node(&"a".into()).await, SwarmError::Unavailable(_), "not a swarm manager");
}

#[tokio::test]
async fn an_engine_has_one_location_by_any_route_and_after_a_restart_and_its_neighbour_another() {
    if !require(NEEDS) {
        return;
    }
    let network = Network::start();
    let options = ["--hostname", "twin", "--engine", "--host=tcp://0.0.0.0:2375", "--engine", "--tls=false"];
    let [engine, neighbour] = ["one", "two"].map(|name| network.start_machine(name, &options));
    let backend = backend_of(&engine);
    let location = backend.location().await.unwrap();
    assert_ne!(backend_of(&neighbour).location().await.unwrap(), location);

    let _in_hub = network.enter();
    let by_tcp = DockerBackend::new(Engine::at(format!("tcp://{}:2375", engine.address())));
    assert_eq!(by_tcp.location().await.as_ref(), Ok(&location));
    engine.without_daemon(|| ());
    engine.docker(&["swarm", "init", "--advertise-addr", &engine.address()]);
    assert_eq!(crate::eventually("an answer", async || backend.location().await.ok()).await, location);

    // And so has a Swarm.
    neighbour.docker(&["swarm", "init", "--advertise-addr", &neighbour.address()]);
    let swarm_of = async |host: String| DockerSwarm::new(Engine::at(host)).location().await.unwrap();
    let swarm = swarm_of(engine.host()).await;
    assert!(swarm.as_str().ends_with(&engine.docker(&["info", "--format", "{{.Swarm.Cluster.ID}}"])));
    assert_ne!(swarm_of(neighbour.host()).await, swarm);
}
