//! `reeve logs`, through a follower.

use std::fs;

use reeve_support::docker::{Dockerd, IMAGE, NEEDS};
use reeve_support::host::{Host, Stage, TOKEN};
use reeve_support::{require, wait_for, wait_until};
use serde_json::{Value, json};

use crate::harness::{REEVE, group, http, launch, succeed};

const SECRET: &str = "correct-horse-battery";
/// The same line again and again must not confuse a follower, and a burst must lose none.
const SCRIPT: &str = "echo \"key $KEY\"; until test -e $GO/go; do sleep 0.1; done; \
    echo same; sleep 1; echo same; seq 60000; printf 'last words'; exit 3";

fn hosts(stage: &Stage, docker: Option<&Dockerd>) -> [Host; 2] {
    fs::create_dir(stage.path("secrets")).unwrap();
    stage.write("secrets/key", SECRET);
    let launch = launch(stage).args(&["--secret-dir", "secrets"]);
    let launch = docker.into_iter().fold(launch, |launch, docker| launch.env("DOCKER_HOST", docker.host()));
    let leader = launch.clone().start();
    leader.status();
    [leader, launch.start()]
}

fn web(backend: &str, mut machine: Value, go: &str) -> String {
    machine["env"] = json!({"KEY": "{{reeve.secret.key}}", "GO": go});
    json!({"name": "web", "backend": backend, "size": 1, "machine": machine, "health": {"stable_for": "100ms"}}).to_string()
}

#[test]
fn a_process_is_followed_to_its_crash_and_read_after_it() {
    let stage = Stage::new(REEVE);
    let [_leader, host] = hosts(&stage, None);
    let script = SCRIPT.replace("echo same;", "rm -f $GO/go; echo same;");
    host.apply(&web("process", json!({"command": ["sh", "-c", script]}), stage.dir().to_str().unwrap()));
    let first = host.wait_steady("web").machines.remove(0).id;
    assert_eq!(succeed(&host, "logs web"), format!("{first} | key [secret]\n"));
    // No cursor starts a page inside the secret.
    for offset in 1..SECRET.len() + 4 {
        let url = format!("{}/v1/machines/{first}/log?after={offset}", host.url());
        assert_eq!(http().get(url).bearer_auth(TOKEN).send().unwrap().json::<Value>().unwrap()["text"], "");
    }

    let one = host.client().spawn(&["logs", first.as_str(), "--follow"]);
    let all = host.client().spawn(&["logs", "web", "--follow"]);
    wait_until("both to follow", || one.stdout().contains("key") && all.stdout().contains("key"));
    stage.write("go", "");
    let numbers: String = (1..=60_000).map(|number| format!("{number}\n")).collect();
    assert!(one.wait().success() == format!("key [secret]\nsame\nsame\n{numbers}last words\n"));
    let second = wait_for("a replacement", || stage.machines().pop().filter(|it| it.id != first.as_str())).id;
    for line in [format!("{first} | last words"), format!("{second} | key [secret]")] {
        wait_until(&line, || all.stdout().contains(&line));
        assert!(succeed(&host, "logs web").contains(&line));
    }
    assert!(succeed(&host, &format!("logs {first}")).ends_with("60000\nlast words\n"));
    host.run(&["logs", "wbe"]).failure(1, "wbe");

    fs::remove_file(stage.path("secrets/key")).unwrap();
    host.run(&["logs", &second]).failure(1, "is withheld");
}

#[test]
fn the_secret_of_a_forgotten_revision_stays_hidden_and_a_trimmed_log_keeps_its_end() {
    let stage = Stage::new(REEVE);
    let [mut host, _] = hosts(&stage, None);
    let flood = "seq 1300000; echo \"key $KEY\" http://a/b; sleep 600";
    host.apply(&web("process", json!({"command": ["sh", "-c", flood]}), ""));
    let first = host.wait_steady("web").machines.remove(0).id;
    wait_until("the flood", || succeed(&host, "logs web").contains("key"));
    (0..12).for_each(|release| host.apply(&group("web", 0, release, "")));
    host.wait_steady("web");
    host.restart();
    let reader = host.client().env("REEVE_TOKEN", succeed(&host, "token create r --role read").trim());
    assert!(
        reader.run(&["logs", first.as_str()]).success().ends_with("\n1300000\nkey [secret] http://a/b\n")
    );
}

#[test]
fn a_container_is_followed_and_its_last_words_outlive_it() {
    if !require(NEEDS) {
        return;
    }
    let (docker, stage) = (Dockerd::start(), Stage::new(REEVE));
    let [_leader, host] = hosts(&stage, Some(&docker));
    let script = SCRIPT.replace("seq 60000;", "seq 3000; until test -e /end; do sleep 0.1; done;");
    host.apply(&web("docker", json!({"image": IMAGE, "command": ["sh", "-c", script]}), ""));
    let machine = host.wait_steady("web").machines.remove(0);
    let (id, container) = (machine.id.as_str(), machine.backend_id.unwrap());
    let following = host.client().spawn(&["logs", id, "--follow"]);
    wait_until("the first line", || following.stdout() == "key [secret]\n");
    docker.docker(&["exec", container.as_str(), "touch", "/go"]);
    wait_until("the burst", || following.stdout().ends_with("\n3000\n"));
    let numbers: String = (1..=3000).map(|number| format!("{number}\n")).collect();
    assert_eq!(following.stdout(), format!("key [secret]\nsame\nsame\n{numbers}"));

    let _ = docker.try_docker(&["exec", container.as_str(), "touch", "/end"]);
    assert!(following.wait().success().ends_with("\n2999\n3000\nlast words\n"));
    wait_until("its removal", || docker.try_docker(&["inspect", container.as_str()]).is_err());
    assert!(succeed(&host, &format!("logs {id}")).ends_with("3000\nlast words\n"));
}
