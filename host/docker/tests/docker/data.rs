//! What is not Reeve's to remove: copies of its containers, volumes, and containers that restart.

use reeve_model::ports::backend::BackendError::Refused;
use reeve_model::ports::backend::{Backend, Handle, InstanceState, Provenance};
use reeve_support::docker::{Dockerd, IMAGE, SERVER};
use serde_json::json;

use crate::{assert_fails, backend_of, engine, eventually, handle, id, launch, run};

/// The name of the container's only volume.
fn volume_of(engine: &Dockerd, container: &str) -> String {
    engine.inspect("container", container)["Mounts"][0]["Name"].as_str().unwrap().to_owned()
}

fn has_volume(engine: &Dockerd, name: &str) -> bool {
    engine.try_docker(&["volume", "inspect", name]).is_ok()
}

#[tokio::test]
async fn a_container_of_a_committed_image_is_unproven_even_under_the_machines_name() {
    let Some(engine) = engine() else { return };
    let (backend, launch) = (backend_of(engine), launch("committed", json!({})));
    let original = run(&backend, &launch).await;
    let image = engine.docker(&["commit", id(&original)]);
    backend.terminate(&handle(&original)).await.unwrap();
    let copy = engine.docker(&["create", "--name", "reeve-committed", &image]);

    let listed = backend.list(&launch.marks.cluster).await.unwrap().remove(0);
    assert_eq!((id(&listed), listed.provenance), (&*copy, Provenance::Unproven));
    assert_fails!(backend.create(&launch).await, Refused(_), "another container");
    let by_machine = Handle { backend_id: None, ..handle(&original) };
    assert_fails!(backend.start(&by_machine, &launch).await, Refused(_), "no container");
    backend.terminate(&by_machine).await.unwrap();
    assert_eq!(engine.inspect("container", &copy)["State"]["Status"], "created");
}

#[tokio::test]
async fn a_launch_from_a_committed_image_inherits_none_of_its_marks() {
    let Some(engine) = engine() else { return };
    let backend = backend_of(engine);
    let mut parent = launch("parent", json!({"ports": [9000], "remove_volumes": true}));
    parent.marks.member = Some("a".into());
    engine.docker(&["commit", "--change=VOLUME /data", id(&run(&backend, &parent).await), "parent"]);

    let launch = launch("child", json!({"image": "parent", "ports": []}));
    let child = run(&backend, &launch).await;
    assert_eq!((child.marks.as_ref(), child.provenance), (Some(&launch.marks), Provenance::Name));
    assert_eq!(engine.inspect("container", id(&child))["Config"]["Labels"]["reeve.port"], "");
    let volume = volume_of(engine, id(&child));
    backend.terminate(&handle(&child)).await.unwrap();
    assert!(has_volume(engine, &volume));
}

#[tokio::test]
async fn an_anonymous_volume_goes_only_if_the_table_says_so_and_never_with_an_adopted_container() {
    let Some(engine) = engine() else { return };
    let backend = backend_of(engine);
    engine.docker(&[
        "commit",
        "--change=VOLUME /data",
        &engine.docker(&["create", IMAGE, "true"]),
        "stateful",
    ]);
    for (name, keys, managed_as, kept) in [
        ("silent", json!({"image": "stateful"}), "silent", true),
        ("willing", json!({"image": "stateful", "remove_volumes": true}), "willing", false),
        ("orphaned", json!({"image": "stateful", "remove_volumes": true}), "adopted", true),
    ] {
        let instance = run(&backend, &launch(name, keys)).await;
        let volume = volume_of(engine, id(&instance));
        backend.terminate(&Handle { machine: managed_as.into(), ..handle(&instance) }).await.unwrap();
        assert!(engine.try_docker(&["container", "inspect", id(&instance)]).is_err(), "{name}");
        assert_eq!(has_volume(engine, &volume), kept, "{name}");
    }
}

#[tokio::test]
async fn an_adopted_container_that_is_down_is_stopped_and_not_ended() {
    let Some(engine) = engine() else { return };
    let backend = backend_of(engine);
    let state = async |handle: &Handle| backend.inspect(handle).await.unwrap().unwrap().state;
    let server = engine.docker(&[&["run", "--detach", "--init", IMAGE][..], &SERVER].concat());
    let adopted = handle(&backend.find(&server).await.unwrap());
    engine.docker(&["stop", &server]);
    assert_eq!(state(&adopted).await, InstanceState::Stopped);
    engine.docker(&["start", &server]);
    assert_eq!(state(&adopted).await, InstanceState::Running);

    let looping = engine.docker(&["run", "--detach", "--restart=always", IMAGE, "true"]);
    let adopted = handle(&backend.find(&looping).await.unwrap());
    let down = eventually("a restart", async || {
        Some(state(&adopted).await).filter(|it| *it != InstanceState::Running)
    });
    assert_eq!(down.await, InstanceState::Stopped);
    backend.terminate(&adopted).await.unwrap();
    assert_eq!(backend.inspect(&adopted).await, Ok(None));
}
