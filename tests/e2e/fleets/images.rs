//! Tags that move, and images that have to be pulled.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

use parking_lot::Mutex;
use reeve_support::docker::{Dockerd, IMAGE};
use reeve_support::wait_until;
use serde_json::json;

use crate::engines::{containers, host_of, permit, web};
use crate::operator::Reeve;

#[test]
fn a_revision_keeps_its_image_when_the_tag_moves() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let images = || {
        BTreeSet::from_iter(
            containers(&engine, &[]).iter().map(|id| engine.inspect("container", id)["Image"].to_string()),
        )
    };
    let mut reeve = host_of(&engine);
    reeve.converge(&web("size = 1", 1));
    let first = images();

    let stand_in = engine.docker(&["create", IMAGE, "true"]);
    let moved = engine.docker(&["commit", "--change", "ENV MOVED=1", &stand_in, IMAGE]);
    reeve.restart();
    reeve.converge(&web("size = 2", 1));
    assert_eq!(images(), first);
    reeve.converge(&web("size = 2", 2));
    assert_eq!(images(), [json!(moved).to_string()].into());
}

/// Passes connections on to an engine, and gives all that clients have sent.
fn tap(engine: &Dockerd, socket: &std::path::Path) -> Arc<Mutex<Vec<u8>>> {
    let (listener, sent) = (UnixListener::bind(socket).unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (target, all) = (engine.host().replace("unix://", ""), sent.clone());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(mut engine) = UnixStream::connect(&target) else { continue };
            let (mut replies, mut back, all) =
                (engine.try_clone().unwrap(), client.try_clone().unwrap(), all.clone());
            std::thread::spawn(move || std::io::copy(&mut replies, &mut back));
            std::thread::spawn(move || {
                let mut requests = BufReader::new(client);
                while let Ok(chunk @ [_, ..]) = requests.fill_buf().map(<[u8]>::to_vec).as_deref() {
                    all.lock().extend(chunk);
                    requests.consume(chunk.len());
                    let _ = engine.write_all(chunk);
                }
            });
        }
    });
    sent
}

#[test]
fn twelve_containers_share_one_pull_with_a_helpers_login_and_every_call_has_its_version() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    // The header for this password has a `/` in plain base64, wherever the password starts.
    let registry = reeve_support::docker::registry::start(Some("me:pa??????ss"));
    let folder = tempfile::tempdir().unwrap();
    let (helper, socket) = (folder.path().join("docker-credential-vault"), folder.path().join("sock"));
    fs::write(
        &helper,
        r#"#!/bin/sh
cat >/dev/null; echo '{"Username": "me", "Secret": "pa??????ss"}'"#,
    )
    .unwrap();
    fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
    let sent = tap(&engine, &socket);
    let reeve = Reeve::start(&[
        ("DOCKER_HOST", format!("unix://{}", socket.display())),
        ("DOCKER_CONFIG", folder.path().display().to_string()),
        ("PATH", format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap())),
    ]);
    let file = format!("name = 'web'\nbackend = 'docker'\nsize = 12\nmachine.image = '{registry}/web'");
    let use_helper = |name: &str| {
        fs::write(folder.path().join("config.json"), json!({"credHelpers": {&registry: name}}).to_string())
            .unwrap()
    };
    use_helper("vault");
    reeve.apply(&file);
    wait_until("twelve containers", || containers(&engine, &[]).len() == 12);
    let sent = String::from_utf8_lossy(&sent.lock()).into_owned();
    assert_eq!(sent.matches("/images/create").count(), 1);
    let paths = sent.match_indices(" HTTP/1.1\r\n").map(|(end, _)| sent[..end].rsplit(' ').next().unwrap());
    let unversioned: BTreeSet<_> = paths.filter(|path| !path.starts_with("/v1.")).collect();
    assert_eq!(unversioned, ["/version"].into());

    use_helper("absent");
    reeve.apply(&format!("name = 'api'\nbackend = 'docker'\nsize = 1\nmachine.image = '{registry}/api'"));
    reeve.until_it_says("api", "no login was sent, because the credential helper");
}
