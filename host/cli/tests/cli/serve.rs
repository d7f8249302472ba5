//! Starting and stopping a host.

use reeve_support::host::Launch;
use reeve_support::wait_until;
use serde_json::Value;

use crate::{stage, web};

#[test]
fn a_flag_beats_a_variable_which_beats_the_config_file() {
    let stage = stage();
    stage.write(
        "etc/reeve.toml",
        "cluster = \"from-file\"\nstate_dir = \"kept\"\nlog-format = \"json\"\ndev = false",
    );
    let launch = stage.host().without_env("REEVE_STATE_DIR").args(&["--config", "etc/reeve.toml"]);
    let by_variable = launch.clone().env("REEVE_CLUSTER", "from-variable");
    let by_flag = by_variable.clone().args(&["--cluster", "from-flag"]);
    for (launch, cluster) in [(launch, "from-file"), (by_variable, "from-variable"), (by_flag, "from-flag")] {
        let mut host = launch.start();
        assert_eq!(host.status().cluster.as_str(), cluster);
        assert!(host.terminate().success());
        assert!(host.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{}", host.log());
    }
    assert!(stage.path("etc/kept").is_dir());
}

#[test]
fn a_host_that_is_set_up_wrongly_says_how_and_does_not_start() {
    let stage = stage();
    let refused = |launch: Launch| launch.try_start().err().expect("a refusal");
    let with_config = |text: &str| refused(stage.host().env("REEVE_CONFIG", stage.write("reeve.toml", text)));
    with_config("\nclustr = \"a\"")
        .failure(2, "reeve.toml:2:1: clustr: unknown key; did you mean `cluster`?");
    with_config("lease-ttl = 5").failure(2, "has no unit");
    with_config("token = \"secret\"").failure(2, "token-file");
    refused(stage.host().args(&["--coordinator", "zookeeper"])).failure(2, "etcd://");
    refused(stage.host().args(&["--tls-cert", "host.pem"])).failure(2, "--tls-key");
    refused(stage.host().args(&["--etcd-key", "host.pem"])).failure(2, "--etcd-cert");
    refused(stage.host().env("INFRAKIT_GROUP_POLICY_LEADER_SELF_UPDATE", "first"))
        .failure(1, "last or never");
    stage.write("web.toml", web("web", 1, 1).replace("interval", "intervl"));
    refused(stage.host().args(&["--bootstrap", "web.toml"])).failure(1, "web.toml:10:");
    let host = stage.start();
    refused(stage.host().env("REEVE_LISTEN", &host.url()["http://".len()..])).failure(1, "--listen");
}

#[test]
fn the_client_finds_a_generated_token_and_the_read_token_changes_nothing() {
    let stage = stage();
    let host = stage.host().without_env("REEVE_TOKEN").env("REEVE_READ_TOKEN", "reader").start();
    host.apply(&web("web", 0, 1));
    let stranger = host.client().env("REEVE_STATE_DIR", stage.path("other"));
    stranger.run(&["scale", "web", "1"]).failure(1, "read-only");
    assert_eq!(stranger.status().groups[0].target, 0);
    stranger.without_env("REEVE_READ_TOKEN").run(&["status"]).failure(1, "Set REEVE_TOKEN");
}

#[test]
fn the_client_waits_for_the_token_of_a_host_that_is_just_starting() {
    let stage = stage();
    let host = stage.host().without_env("REEVE_TOKEN").start();
    let client = host.client().env("REEVE_STATE_DIR", stage.path("late"));
    let mut status = client.command(&["status"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    std::os::unix::fs::symlink(stage.state_dir(), stage.path("late")).unwrap();
    assert!(status.wait().unwrap().success());
}

#[test]
fn bootstrap_creates_a_group_once_and_sigterm_spares_its_machines() {
    let stage = stage();
    stage.write("web.toml", web("web", 1, 1));
    let mut host = stage.host().args(&["--bootstrap", "web.toml"]).start();
    host.wait_steady("web");
    host.run(&["scale", "web", "2", "--wait"]).success();
    let before = stage.machines();
    assert!(host.terminate().success());
    host.restart();
    wait_until("the second bootstrap", || host.log().matches("bootstrap: ").count() == 2);
    assert_eq!(host.wait_steady("web").target, 2);
    assert_eq!(stage.machines(), before);
}
