use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use reeve_contracts::{Abilities, BackendFixture, Clock};
use reeve_docker::{Engine, own_container};
use reeve_model::Table;
use reeve_model::ids::BackendId;
use reeve_model::ports::backend::BackendError::{Invalid, Refused};
use reeve_model::ports::backend::{Backend, Handle, Instance, InstanceState};
use reeve_support::docker::{Dockerd, IMAGE, SERVER};
use reeve_support::{free_port, wait_for};
use serde_json::json;

use crate::{assert_fails, backend_of, engine, eventually, handle, id, launch, run};

struct Fixture(&'static Dockerd);

impl Clock for Fixture {}

impl BackendFixture for Fixture {
    fn connect(&self) -> Arc<dyn Backend> {
        Arc::new(backend_of(self.0))
    }

    fn machine(&self) -> Table {
        launch("", json!({})).machine
    }

    async fn kill(&self, instance: &Instance) {
        self.0.docker(&["kill", id(instance)]);
    }

    async fn copy(&self, original: &Instance) -> Option<BackendId> {
        let image = self.0.docker(&["commit", "--pause=false", id(original)]);
        Some(self.0.docker(&["run", "--detach", &image]).into())
    }

    fn abilities(&self) -> Abilities {
        Abilities { hints: true, adoption: true, output: Some("serving"), ..Abilities::default() }
    }
}

mod contract {
    reeve_contracts::backend_contract!(crate::engine().map(super::Fixture));
}

/// What the instance serves at its address. The thread must be on its engine's network.
pub fn page(instance: &Instance) -> String {
    wait_for("the container to serve", || {
        let mut stream =
            TcpStream::connect((instance.ip.as_ref().unwrap().as_str(), instance.port.unwrap())).ok()?;
        let mut reply = String::new();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut reply)).ok()?;
        Some(reply.split_once("\r\n\r\n")?.1.trim().to_owned())
    })
}

#[tokio::test]
async fn every_key_reaches_the_container() {
    let Some(engine) = engine() else { return };
    let (backend, folder) = (backend_of(engine), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("index.html"), "mounted").unwrap();
    engine.docker(&["network", "create", "keys"]);
    let mut launch = launch(
        "keys",
        json!({
            "env": {"PORT": "{{reeve.port}}", "KEY": "{{reeve.secret.key}}"}, "labels": {"team": "a"},
            "ports": [8080, "127.0.0.1:18081:81"], "network": "keys", "cpus": 0.5, "memory": "64MiB",
            "mounts": [format!("{}:/www:ro", folder.path().display()), "data:/data"],
        }),
    );
    launch.values.set("secret.key", "hidden");
    backend.validate(&launch.machine, "/".as_ref()).await.unwrap();
    let instance = run(&backend, &launch).await;

    let real = engine.inspect("container", id(&instance));
    for variable in ["PORT=8080", "KEY=hidden", "REEVE_MACHINE_ID=keys", "REEVE_GROUP=web"] {
        assert!(real["Config"]["Env"].as_array().unwrap().contains(&json!(variable)), "{variable}");
    }
    assert_eq!(real["Config"]["Labels"]["team"], "a");
    assert_eq!([&real["HostConfig"]["NanoCpus"], &real["HostConfig"]["Memory"]], [500_000_000, 64 << 20]);
    assert_eq!(engine.docker(&["port", id(&instance), "81"]), "127.0.0.1:18081");
    assert_eq!(real["NetworkSettings"]["Networks"]["keys"]["IPAddress"], json!(instance.ip));
    assert!(
        engine.try_docker(&["exec", id(&instance), "touch", "/www/x"]).unwrap_err().contains("Read-only")
    );
    assert_eq!(backend.list(&launch.marks.cluster).await.unwrap(), std::slice::from_ref(&instance));
    let _inside = engine.enter();
    assert_eq!(page(&instance), "mounted");
    backend.terminate(&handle(&instance)).await.unwrap();
    assert_eq!(engine.inspect("volume", "data")["Name"], "data");
}

#[tokio::test]
async fn a_container_on_the_host_network_is_reached_on_loopback() {
    let Some(engine) = engine() else { return };
    let _inside = engine.enter();
    let command = ["httpd", "-f", "-p", "{{reeve.port}}", "-h", "/www"];
    let launch = launch("hosted", json!({"network": "host", "ports": [free_port()], "command": command}));
    assert_eq!(page(&run(&backend_of(engine), &launch).await), "ok");
}

#[tokio::test]
async fn what_cannot_work_is_refused_with_the_engines_reason() {
    let Some(engine) = engine() else { return };
    let backend = backend_of(engine);
    let validate = async |keys| backend.validate(&launch("", keys).machine, "/".as_ref()).await;
    assert_fails!(validate(json!({"network": "absent"})).await, Invalid { .. }, "no network absent");
    assert_fails!(validate(json!({"image": "Capital"})).await, Invalid { .. }, "lowercase");
    let unmountable = launch("unmountable", json!({"mounts": ["/no/such/folder:/www"]}));
    assert_fails!(backend.create(&unmountable).await, Refused(_), "/no/such/folder");
    let mistyped = launch("mistyped", json!({"command": ["htpd"]}));
    let created = backend.create(&mistyped).await.unwrap();
    assert_fails!(backend.start(&handle(&created), &mistyped).await, Refused(_), "htpd");
}

#[tokio::test]
async fn a_stranger_with_a_matching_name_or_id_is_left_alone() {
    let Some(engine) = engine() else { return };
    let backend = backend_of(engine);
    let stranger = engine.docker(&["create", "--name", "reeve-taken", IMAGE, "true"]);
    assert_fails!(backend.create(&launch("taken", json!({}))).await, Refused(_), "another container");
    for backend_id in [None, Some("reeve-taken".into()), Some(stranger[..12].into()), Some("".into())] {
        let handle =
            Handle { machine: "taken".into(), backend_id, known_for: Default::default(), adopted: None };
        assert_eq!(backend.inspect(&handle).await, Ok(None));
        backend.terminate(&handle).await.unwrap();
    }
    assert_eq!(engine.inspect("container", &stranger)["State"]["Status"], "created");
}

#[tokio::test]
async fn a_stranger_is_found_by_name_and_followed_to_its_end() {
    let Some(engine) = engine() else { return };
    let backend = backend_of(engine);
    let stranger = engine
        .docker(&[&["run", "--detach", "--name", "old", "--expose", "8080", IMAGE][..], &SERVER].concat());
    let found = backend.find("old").await.unwrap();
    assert_eq!((id(&found), &found.marks, found.port), (&*stranger, &None, Some(8080)));
    assert_eq!(backend.find(&stranger[..12]).await.as_ref(), Ok(&found));
    engine.docker(&["pause", "old"]);
    assert_eq!(backend.inspect(&handle(&found)).await.unwrap().unwrap().state, InstanceState::Stopped);
    backend.terminate(&handle(&found)).await.unwrap();
    assert!(engine.try_docker(&["container", "inspect", "old"]).is_err());
}

#[tokio::test]
async fn a_container_that_ended_tells_its_code_and_its_last_lines() {
    let Some(engine) = engine() else { return };
    let backend = backend_of(engine);
    let script = "for n in $(busybox seq 99); do echo line $n >&2; done; exit 3";
    let launch = launch("failing", json!({"command": ["sh", "-c", script]}));
    let instance = run(&backend, &launch).await;
    let ended = eventually("the end", async || {
        backend.list(&launch.marks.cluster).await.unwrap().pop().filter(|it| it.state == InstanceState::Ended)
    });
    let ended = ended.await;
    assert_eq!(ended.detail, "exited with code 3");
    assert_eq!(backend.inspect(&handle(&instance)).await, Ok(Some(ended)));
    let tail = backend.log_tail(&handle(&instance)).await.unwrap();
    assert!(tail.starts_with("line 50\n") && tail.ends_with("line 99\n"), "{tail}");
}

/// Runs itself inside a container, and beside one.
#[tokio::test]
async fn a_host_knows_its_own_container() {
    if env::var_os("PRINT_OWN_CONTAINER").is_some() {
        return println!("{:?}", own_container(&Engine::from_env()).await);
    }
    let Some(engine) = engine() else { return };
    let (test, host) = (env::current_exe().unwrap(), engine.host());
    let (test, socket) = (test.to_str().unwrap(), host.strip_prefix("unix://").unwrap());
    let shared = ["/lib", "/lib64", test, socket].into_iter().filter(|path| fs::exists(path).unwrap());
    let mounts: Vec<_> = shared.map(|path| format!("--volume={path}:{path}:ro")).collect();
    let (variable, only_this) = (format!("--env=DOCKER_HOST={host}"), ["--nocapture", "a_host_knows"]);
    let mut arguments =
        vec!["run", "--name=own", "--hostname=other", "--env=PRINT_OWN_CONTAINER=1", &variable];
    arguments.extend(mounts.iter().map(String::as_str).chain([IMAGE, test]).chain(only_this));
    let inside = engine.docker(&arguments);
    assert!(inside.contains(&format!("Some({})", engine.inspect("container", "own")["Id"])), "{inside}");
    let beside =
        Command::new(test).args(only_this).env("PRINT_OWN_CONTAINER", "1").env("DOCKER_HOST", host).output();
    assert!(String::from_utf8_lossy(&beside.unwrap().stdout).contains("None"));
}

/// No test engine has a GPU, so these containers are never started.
#[tokio::test]
async fn gpus_are_requested_from_the_engine() {
    let Some(engine) = engine() else { return };
    for (name, gpus, count, ids) in [
        ("gpus-all", json!("all"), -1, json!([])),
        ("gpus-two", json!(2), 2, json!([])),
        ("gpus-named", json!([{"driver": "nvidia", "device_ids": [0, "GPU-1"]}]), 0, json!(["0", "GPU-1"])),
    ] {
        let created = backend_of(engine).create(&launch(name, json!({"gpus": gpus}))).await.unwrap();
        let request = engine.inspect("container", id(&created))["HostConfig"]["DeviceRequests"][0].take();
        assert_eq!((&request["Count"], &request["DeviceIDs"]), (&json!(count), &ids), "{name}");
        assert_eq!(request["Capabilities"], json!([["gpu"]]));
    }
}

#[tokio::test]
async fn a_start_that_follows_one_cut_short_joins_the_remaining_networks() {
    let Some(engine) = engine() else { return };
    let names = ["joined-c", "joined-b", "joined-a"];
    names.into_iter().for_each(|name| drop(engine.docker(&["network", "create", name])));
    let (backend, launch) = (backend_of(engine), launch("joined", json!({"networks": names})));
    let created = backend.create(&launch).await.unwrap();
    engine.docker(&["network", "connect", names[1], id(&created)]);
    let started = backend.start(&handle(&created), &launch).await.unwrap();
    let networks = engine.inspect("container", id(&started))["NetworkSettings"]["Networks"].take();
    assert!(names.iter().all(|name| networks[name]["IPAddress"].as_str().is_some_and(|ip| !ip.is_empty())));
    assert_eq!(networks[names[0]]["IPAddress"], started.ip.as_ref().unwrap().as_str());
    assert_eq!(backend.list(&launch.marks.cluster).await.unwrap(), [started]);
}

#[tokio::test]
async fn a_listing_shows_the_same_health_as_an_inspection() {
    use reeve_model::ports::backend::ContainerHealth::*;
    let Some(engine) = engine() else { return };
    let backend = backend_of(engine);
    for (name, check, expected) in [
        ("check-passes", json!({"test": "true", "interval": "100ms"}), Some(Healthy)),
        ("check-fails", json!({"test": ["CMD", "false"], "interval": "100ms"}), Some(Unhealthy)),
        ("check-waits", json!({"test": "true", "interval": "1h"}), Some(Starting)),
        ("check-is-off", json!({"test": "false", "disable": true}), None),
    ] {
        let launch = launch(name, json!({"healthcheck": check}));
        let handle = handle(&run(&backend, &launch).await);
        let both = async || {
            let listed = backend.list(&launch.marks.cluster).await.unwrap().remove(0);
            [listed.health, backend.inspect(&handle).await.unwrap().unwrap().health]
        };
        crate::eventually(name, async || (both().await == [expected; 2]).then_some(())).await;
        backend.terminate(&handle).await.unwrap();
    }
}
