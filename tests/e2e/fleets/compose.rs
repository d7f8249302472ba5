//! Containers with the keys of a Compose file, and with a HEALTHCHECK of their own.

use reeve_support::docker::{Dockerd, IMAGE, SERVER};
use reeve_support::{assert_says, wait_until};
use serde_json::json;

use crate::engines::{containers, host_of, permit, run_server};
use crate::operator::Reeve;

fn group(size: u32, rest: &str) -> String {
    format!("name = 'web'\nbackend = 'docker'\nsize = {size}\n[machine]\n{rest}")
}

#[test]
fn the_keys_of_a_compose_file_take_effect_in_the_container() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    ["front", "back"].into_iter().for_each(|name| drop(engine.docker(&["network", "create", name])));
    let reeve = host_of(&engine);
    let keys = r#"
        entrypoint = "sh -c 'trap exit TERM; sleep 600 & wait' {{reeve.machine}}"
        user = "1000:1001"
        working_dir = "/www"
        hostname = "{{reeve.machine}}"
        cap_drop = ["ALL"]
        cap_add = ["KILL"]
        read_only = true
        init = true
        shm_size = "8MiB"
        ulimits = { core = 0, nofile = { soft = 100, hard = 200 } }
        logging = { driver = "json-file", options = { max-size = "1m", max-file = 2 } }
    "#;
    let file = |networks| group(1, &format!("image = '{IMAGE}'\n{keys}\nnetworks = {networks}"));
    assert_says(&reeve.refuses_file(&file("['front', 'absent']")), &["machine.networks", "absent"]);
    reeve.converge(&file("['front', 'back']"));

    let (id, machine) = (reeve.only("web", "backend_id"), reeve.only("web", "id"));
    let inside = |script| engine.docker(&["exec", &id, "sh", "-c", script]);
    assert_eq!(inside("echo $(id -u):$(id -g) $PWD $(hostname)"), format!("1000:1001 /www {machine}"));
    assert_eq!(inside("echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -Hc)"), "100 200 0");
    assert_says(&inside("grep CapBnd /proc/self/status"), &["0000000000000020"]);
    assert_says(&inside("grep ' /dev/shm ' /proc/mounts"), &["size=8192k"]);
    assert_says(&inside("grep ' / ' /proc/mounts"), &[" ro,"]);
    assert_says(&inside("cat /proc/1/comm"), &["init"]);
    let shown = engine.inspect("container", &id);
    assert_eq!(
        shown["Config"]["Entrypoint"],
        json!(["sh", "-c", "trap exit TERM; sleep 600 & wait", machine])
    );
    assert_eq!(shown["HostConfig"]["LogConfig"]["Config"], json!({"max-size": "1m", "max-file": "2"}));
    let networks = &shown["NetworkSettings"]["Networks"];
    assert_eq!(networks["front"]["IPAddress"], reeve.only("web", "ip"));
    assert_says(&inside("ip address"), &[networks["back"]["IPAddress"].as_str().unwrap()]);

    reeve.converge(&file("{ front = { aliases = ['shop'] }, back = { aliases = ['store'] } }"));
    let shown = engine.inspect("container", &reeve.only("web", "backend_id"));
    for (network, alias) in [("front", "shop"), ("back", "store")] {
        assert_says(&shown["NetworkSettings"]["Networks"][network]["Aliases"].to_string(), &[alias]);
    }
}

#[test]
fn a_container_gets_its_stop_signal_once_and_a_grace_period_longer_than_any_other_call() {
    let Some(_permit) = permit() else { return };
    let (engine, folder) = (Dockerd::start(), tempfile::tempdir().unwrap());
    let _inside = engine.enter();
    let reeve = host_of(&engine);
    let script = "trap 'echo signal >>/out/log; left=35' USR1; echo up >>/out/log; left=600; \
        while [ $left -gt 0 ]; do left=$((left - 1)); sleep 1; done; echo finished >>/out/log";
    let keys = format!(
        "image = '{IMAGE}'\ncommand = {}\nmounts = ['{}:/out']\nstop_signal = 'usr1'\nstop_grace_period = '2m'",
        json!(["sh", "-c", script]),
        folder.path().display()
    );
    reeve.converge(&group(1, &keys));
    let log = || std::fs::read_to_string(folder.path().join("log")).unwrap_or_default();
    wait_until("the start", || log() == "up\n");
    reeve.run(&["scale", "web", "0"]);
    wait_until("the removal", || containers(&engine, &["--all"]).is_empty());
    assert_eq!(log(), "up\nsignal\nfinished\n");
}

#[test]
fn the_last_output_of_a_crashed_container_outlives_it() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let reeve = host_of(&engine);
    let script = "until [ -e /crash ]; do sleep 0.1; done; echo out of cheese >&2; exit 3";
    reeve.converge(&group(1, &format!("image = '{IMAGE}'\ncommand = {}", json!(["sh", "-c", script]))));
    let (id, machine) = (reeve.only("web", "backend_id"), reeve.only("web", "id"));
    let _ = engine.try_docker(&["exec", &id, "touch", "/crash"]);
    wait_until("the removal", || !containers(&engine, &["--all"]).contains(&id));
    wait_until("the output", || reeve.run(&["explain", &machine]).contains("out of cheese"));
}

#[test]
fn a_slow_healthcheck_gets_its_first_run_and_no_secret_that_it_prints_is_shown() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let secrets = tempfile::tempdir().unwrap();
    std::fs::write(secrets.path().join("key"), "hunter2hunter2").unwrap();
    let secret_dir = secrets.path().display().to_string();
    let reeve = Reeve::start(&[("DOCKER_HOST", engine.host()), ("REEVE_SECRET_DIR", secret_dir)]);
    let file = |release, interval| {
        let check =
            format!("{{ test = 'echo login $KEY; test ! -e /sick', interval = '{interval}', retries = 1 }}");
        let env = format!("{{ RELEASE = {release}, KEY = '{{{{reeve.secret.key}}}}' }}");
        let keys =
            format!("image = '{IMAGE}'\ncommand = {}\nenv = {env}\nhealthcheck = {check}", json!(SERVER));
        group(1, &format!("{keys}\n[health]\nstart_timeout = '1s'\nunhealthy_after = '1h'"))
    };
    reeve.converge(&file(1, "200ms"));
    reeve.converge(&file(2, "4s"));
    assert!(!reeve.run(&["events"]).contains("not ready within"));

    let id = reeve.only("web", "backend_id");
    engine.docker(&["exec", &id, "touch", "/sick"]);
    wait_until("the output", || reeve.run(&["status", "--json"]).contains("fails: login [secret]"));
    reeve.run(&["machine", "release", &id]);
    reeve.run(&["machine", "adopt", "web", &id]);
    assert!(!(reeve.run(&["status", "--json"]) + &reeve.run(&["events"])).contains("hunter2"));
}

#[test]
fn an_images_healthcheck_counts_unless_the_file_says_otherwise() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let check =
        "--change=HEALTHCHECK --interval=200ms --retries=1 CMD ! ls /sick* 2>/dev/null && [ -z $BROKEN ]";
    let model = run_server(&engine, &[]);
    engine.docker(&["commit", check, &model, "checked"]);
    engine.docker(&["rm", "--force", &model]);
    let reeve = host_of(&engine);
    let file = |rest| group(2, &format!("image = 'checked'\n{rest}"));
    reeve.converge(&file("[health]\nunhealthy_after = '3s'"));
    let first = containers(&engine, &["--filter", "health=healthy"]);
    assert_eq!(first.len(), 2);

    let sick = first.first().unwrap();
    engine.docker(&["exec", sick, "touch", "/sick-of-it"]);
    wait_until("the repair", || !containers(&engine, &["--all"]).contains(sick));
    assert_says(&reeve.run(&["events"]), &["its HEALTHCHECK fails: /sick-of-it"]);
    reeve.until_steady("web");

    let good = containers(&engine, &[]);
    reeve.apply(&file("env.BROKEN = 1\n[health]\nstart_timeout = '3s'"));
    let halted = reeve.until("web", "to halt", |group| group.halted.is_some()).halted.unwrap();
    assert_says(&halted.cause, &["HEALTHCHECK"]);
    assert!(containers(&engine, &[]).is_superset(&good));

    reeve.converge(&file("env.BROKEN = 2\n[health]\ncontainer = false\nstable_for = '1s'"));
    assert_eq!(containers(&engine, &["--filter", "health=unhealthy"]).len(), 2);
    reeve.converge(&file("env.BROKEN = 2\nhealthcheck.test = 'true'\n[health]\ncontainer = true"));
    assert_eq!(containers(&engine, &["--filter", "health=healthy"]).len(), 2);
}
